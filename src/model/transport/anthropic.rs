//! Anthropic's own service, or a gateway that looks like it.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Url};

use super::interface::Transport;
use super::key_helper::KeyHelper;
use crate::process::Environment;
use crate::{Error, Result};

const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";
const HELPER: &str = "the output of the key helper";
const VERSION: &str = "2026-10-21";

#[derive(Debug)]
struct Anthropic {
    base: Url,
    headers: HeaderMap,
    credential_source: &'static str,
    /// Asked before each request, if no variable holds the key.
    helper: Option<Arc<KeyHelper>>,
}

pub(super) fn from_env(env: &Environment, helper: Option<&Arc<KeyHelper>>) -> Option<Result<Box<dyn Transport>>> {
    let variable =
        ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"].into_iter().find_map(|name| Some((name, env.get(name)?)));
    let (credential_source, credential) = variable.or(helper.map(|_| (HELPER, "")))?;
    Some(base_url(env).and_then(|base| {
        let (headers, helper) =
            (headers(env, credential_source, credential)?, helper.filter(|_| variable.is_none()).cloned());
        Ok(Box::new(Anthropic { base, headers, credential_source, helper }) as Box<dyn Transport>)
    }))
}

impl Anthropic {
    async fn current_headers(&self) -> Result<HeaderMap> {
        let mut headers = self.headers.clone();
        if let Some(helper) = &self.helper {
            // Gateways that hand out such keys look in either header.
            let key = helper.key().await?;
            headers.insert(AUTHORIZATION, secret(HELPER, &format!("Bearer {key}"))?);
            headers.insert("x-api-key", secret(HELPER, &key)?);
        }
        Ok(headers)
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1").extend(segments);
        }
        url
    }
}

#[async_trait]
impl Transport for Anthropic {
    fn base_url(&self) -> &Url {
        &self.base
    }

    fn credential_source(&self) -> &str {
        self.credential_source
    }

    async fn messages(&self, client: &Client, body: Vec<u8>) -> Result<RequestBuilder> {
        let request = client.post(self.url(&["messages"])).headers(self.current_headers().await?);
        Ok(request
            .headers([(CONTENT_TYPE, HeaderValue::from_static("application/json"))].into_iter().collect())
            .body(body))
    }

    async fn model_info(&self, client: &Client, model: &str) -> Option<RequestBuilder> {
        Some(client.get(self.url(&["models", model])).headers(self.current_headers().await.ok()?))
    }
}

fn base_url(env: &Environment) -> Result<Url> {
    let url = Url::parse(env.get("ANTHROPIC_BASE_URL").unwrap_or(DEFAULT_BASE_URL)).ok();
    url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::Invalid(format!("ANTHROPIC_BASE_URL is not an http or https URL; write it like {DEFAULT_BASE_URL}"))
    })
}

fn secret(source: &str, text: &str) -> Result<HeaderValue> {
    let invalid = |_| Error::Invalid(format!("{source} holds a character that a header cannot; set it again"));
    let mut value = HeaderValue::from_str(text).map_err(invalid)?;
    value.set_sensitive(true);
    Ok(value)
}

fn headers(env: &Environment, variable: &str, credential: &str) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    headers.insert("anthropic-version", HeaderValue::from_static(VERSION));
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
