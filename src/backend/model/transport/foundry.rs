//! Microsoft Foundry.

use reqwest::header::{AUTHORIZATION, HeaderName};

use super::endpoint::{KEY_HEADER, Transport, label};
use super::key_helper::KeyHelper;
use crate::error::Input;
use crate::session::Provider;
use crate::system::process::Environment;
use crate::{Error, Result};

const BASE_URL: &str = "ANTHROPIC_FOUNDRY_BASE_URL";
const RESOURCE: &str = "ANTHROPIC_FOUNDRY_RESOURCE";
const KEY: &str = "ANTHROPIC_FOUNDRY_API_KEY";
const TOKEN: &str = "ANTHROPIC_FOUNDRY_AUTH_TOKEN";

pub(super) fn connect(env: &Environment, helper: Option<KeyHelper>) -> Result<Transport> {
    let resource = env.get(RESOURCE).or(env.get(BASE_URL).map(|_| "RESOURCE"));
    let resource = label(
        RESOURCE,
        resource.ok_or_else(|| {
            Error::invalid(Input::Setting, format!("Foundry needs {RESOURCE} or {BASE_URL}; set one"))
        })?,
    )?;
    let transport = Transport::new(
        Provider::Foundry,
        env,
        BASE_URL,
        &format!("https://{resource}.services.ai.azure.com/anthropic"),
    )?;
    match (env.get(TOKEN), env.get(KEY), helper) {
        (Some(token), ..) => transport.with_key(AUTHORIZATION, TOKEN, token),
        (_, Some(key), _) => {
            transport.with_key(HeaderName::from_static("api-key"), KEY, key)?.with_key(KEY_HEADER, KEY, key)
        }
        _ if env.is_on("CLAUDE_CODE_SKIP_FOUNDRY_AUTH") => transport.behind_gateway(env),
        (.., Some(helper)) => Ok(transport.with_credentials(KeyHelper::NAME, helper.for_tokens())),
        _ => Err(Error::invalid(
            Input::Setting,
            format!("Foundry has no credentials; set {KEY} or {TOKEN}, or an apiKeyHelper that prints a token"),
        )),
    }
}
