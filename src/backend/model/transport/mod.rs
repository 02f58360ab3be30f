//! The ways to reach the Messages API. Each provider is one file, which makes a [`Transport`] from the variables.

mod anthropic;
mod bedrock;
mod choice;
#[cfg(feature = "clouds")]
mod cloud;
#[cfg(feature = "clouds")]
mod crypto;
mod endpoint;
mod foundry;
#[cfg(feature = "clouds")]
mod google;
mod key_helper;
#[cfg(feature = "clouds")]
mod sigv4;
mod vertex;

pub(crate) use choice::{connect, provider_in};
pub(crate) use endpoint::{API_VERSION, Transport};
pub(crate) use key_helper::KeyHelper;
