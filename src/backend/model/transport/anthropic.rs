//! Anthropic's own service, or a gateway that looks like it.

use super::endpoint::Transport;
use super::key_helper::KeyHelper;
use crate::Result;
use crate::session::Provider;
use crate::system::process::Environment;

pub(super) fn has_key(env: &Environment) -> bool {
    Transport::KEYS.iter().any(|(variable, _)| env.get(variable).is_some())
}

pub(super) fn connect(env: &Environment, helper: Option<KeyHelper>) -> Result<Transport> {
    let mut transport = Transport::new(Provider::Anthropic, env, "ANTHROPIC_BASE_URL", "https://api.anthropic.com")?;
    transport.streams_inputs |= transport.base.host_str() == Some("api.anthropic.com");
    match helper.filter(|_| !has_key(env)) {
        Some(helper) => Ok(transport.with_credentials(KeyHelper::NAME, helper)),
        None => transport.with_keys_in(env),
    }
}
