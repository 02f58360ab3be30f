//! The ways to reach the Messages API. Each provider is one file, which makes a [`Transport`] from the variables.

mod anthropic;
mod bedrock;
mod choice;
mod endpoint;
mod foundry;
#[cfg(feature = "clouds")]
mod google;
mod key_helper;
#[cfg(feature = "clouds")]
mod sigv4;
mod vertex;

pub(crate) use choice::{connect, provider_in};
pub(crate) use endpoint::{Beta, Route, Transport};
pub(crate) use key_helper::KeyHelper;
