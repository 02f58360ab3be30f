//! Chooses the provider by the variables that Claude Code goes by.

use super::endpoint::Transport;
use super::key_helper::KeyHelper;
use super::{anthropic, bedrock, foundry, vertex};
use crate::Result;
use crate::session::Provider;
use crate::system::process::Environment;

const SWITCHES: [(&str, Provider); 4] = [
    ("CLAUDE_CODE_USE_BEDROCK", Provider::Bedrock),
    ("CLAUDE_CODE_USE_MANTLE", Provider::Mantle),
    ("CLAUDE_CODE_USE_FOUNDRY", Provider::Foundry),
    ("CLAUDE_CODE_USE_VERTEX", Provider::Vertex),
];

/// `None` if no cloud is switched on, and there is no key either.
pub(crate) fn provider_in(env: &Environment, has_key_helper: bool) -> Option<Provider> {
    let cloud = SWITCHES.into_iter().find(|(switch, _)| env.is_on(switch)).map(|(_, provider)| provider);
    cloud.or_else(|| (has_key_helper || anthropic::key_in(env).is_some()).then_some(Provider::Anthropic))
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
