//! The API's address, credentials and headers.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};

use crate::process::Environment;
use crate::{Error, Result};

const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";
const VERSION: &str = "2026-10-21";
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

/// The variable that holds the credential, and its value.
pub(super) fn credential(env: &Environment) -> Option<(&'static str, &str)> {
    ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"].into_iter().find_map(|name| Some((name, env.get(name)?)))
}

pub(super) fn base_url(env: &Environment) -> Result<Url> {
    let url = Url::parse(env.get("ANTHROPIC_BASE_URL").unwrap_or(DEFAULT_BASE_URL)).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::Invalid(format!("ANTHROPIC_BASE_URL is not an http or https URL; write it like {DEFAULT_BASE_URL}"))
    })
}

pub(super) fn build(env: &Environment, base: &Url) -> Result<Client> {
    let builder = crate::http::client_for(base, env)?.default_headers(headers(env)?).read_timeout(IDLE_TIMEOUT);
    builder.build().map_err(|error| Error::backend(super::failure::with_causes("cannot set up HTTP", &error)))
}

fn headers(env: &Environment) -> Result<HeaderMap> {
    let secret = |variable: &str, text: &str| {
        let invalid = |_| Error::Invalid(format!("{variable} holds a character that a header cannot; set it again"));
        let mut value = HeaderValue::from_str(text).map_err(invalid)?;
        value.set_sensitive(true);
        Ok::<_, Error>(value)
    };
    let mut headers = HeaderMap::new();
    headers.insert("anthropic-version", HeaderValue::from_static(VERSION));
    let (variable, credential) =
        credential(env).ok_or_else(|| Error::NoCredentials("the api backend has no credentials".to_owned()))?;
    headers.insert(AUTHORIZATION, secret(variable, &format!("Bearer {credential}"))?);

    const CUSTOM: &str = "ANTHROPIC_CUSTOM_HEADERS";
    for line in env.get(CUSTOM).unwrap_or_default().lines().filter(|line| !line.trim().is_empty()) {
        let parsed = line
            .split_once(':')
            .and_then(|(name, value)| Some((name.trim().parse::<HeaderName>().ok()?, value.trim())));
        let (name, value) =
            parsed.ok_or_else(|| Error::Invalid(format!("{CUSTOM} must hold one `Name: value` to a line")))?;
        // A gateway that wants the key in the older header gets it there only.
        if name == "x-api-key" {
            headers.remove(AUTHORIZATION);
        }
        headers.insert(name, secret(CUSTOM, value)?);
    }
    Ok(headers)
}
