//! The streaming Messages API, which is the `api` backend.

mod api;
mod assembly;
mod body;
mod failure;
mod stream;

pub(crate) use api::MessagesApi;
