//! Chooses the provider by the variables that Claude Code goes by.

use super::endpoint::Transport;
use super::key_helper::KeyHelper;
use super::{anthropic, bedrock, foundry, vertex};
use crate::Result;
use crate::session::Provider;
use crate::system::process::Environment;

/// `None` if no cloud is switched on, and there is no key either.
pub(crate) fn provider_in(env: &Environment, has_key_helper: bool) -> Option<Provider> {
    Provider::cloud_in(env).or_else(|| (has_key_helper || anthropic::has_key(env)).then_some(Provider::Anthropic))
}

/// It is an error if the variables ask for the provider wrongly. Nothing is sent yet.
pub(crate) async fn connect(provider: Provider, env: &Environment, helper: Option<KeyHelper>) -> Result<Transport> {
    match provider {
        Provider::Anthropic => anthropic::connect(env, helper),
        Provider::Bedrock | Provider::Mantle => bedrock::connect(provider, env).await,
        Provider::Foundry => foundry::connect(env, helper),
        Provider::Vertex => vertex::connect(env),
    }
}
