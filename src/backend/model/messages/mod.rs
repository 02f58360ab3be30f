//! The streaming Messages API, which is the `api` backend.

mod api;
mod assembly;
mod body;
mod failure;
#[cfg(feature = "clouds")]
mod frames;
mod stream;

pub(crate) use api::MessagesApi;
