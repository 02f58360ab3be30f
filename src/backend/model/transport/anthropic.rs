//! Anthropic's own service, or a gateway that looks like it.

use reqwest::header::AUTHORIZATION;

use super::endpoint::Transport;
use super::key_helper::KeyHelper;
use crate::Result;
use crate::session::Provider;
use crate::system::process::Environment;

/// The variable that holds the key, and the key.
pub(super) fn key_in(env: &Environment) -> Option<(&str, &str)> {
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"].into_iter().find_map(|name| Some((name, env.get(name)?)))
}

pub(super) fn connect(env: &Environment, helper: Option<KeyHelper>) -> Result<Transport> {
    let transport = Transport::new(Provider::Anthropic, env, "ANTHROPIC_BASE_URL", "https://api.anthropic.com")?;
    match (key_in(env), helper) {
        (Some((variable, key)), _) => transport.with_key(AUTHORIZATION, variable, key),
        (None, Some(helper)) => Ok(transport.with_credentials(KeyHelper::NAME, helper)),
        (None, None) => Ok(transport),
    }
}
