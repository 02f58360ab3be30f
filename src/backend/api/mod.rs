//! The `api` backend: the streaming Messages API.

mod body;
mod client;
mod failure;
mod stream;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, Url};
use serde::Deserialize;

use self::failure::Attempt;
use super::{Backend, Failure, Host, Progress, Query, Reply};
use crate::process::Environment;
use crate::session::{BackendKind, Limits};
use crate::{Error, Result};

const LIMITS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(crate) struct Api {
    client: Client,
    base: Url,
    max_retries: u32,
}

impl Api {
    pub(crate) fn has_credentials(env: &Environment) -> bool {
        client::credential(env).is_some()
    }

    pub(crate) fn new(env: &Environment, max_retries: u32) -> Result<Self> {
        let base = client::base_url(env)?;
        Ok(Self { client: client::build(env, &base)?, base, max_retries })
    }

    /// Which variable holds the credential, and where it would go.
    pub(crate) fn describe(&self, env: &Environment) -> String {
        format!("{} for {}", client::credential(env).unwrap_or_default().0, self.base.origin().ascii_serialization())
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push("v1").extend(segments);
        }
        url
    }

    async fn attempt(&self, body: Vec<u8>, model: &str, host: &mut dyn Host) -> Result<Reply, Attempt> {
        let sent = self
            .client
            .post(self.url(&["messages"]))
            .header("content-type", "application/json")
            .body(body)
            .send()
            .await;
        let response = sent.map_err(|error| {
            Attempt::broken(&format!("cannot reach {}", self.base.origin().ascii_serialization()), &error.without_url())
        })?;
        if !response.status().is_success() {
            return Err(Attempt::of_response(response).await);
        }
        stream::read(response, model, host).await
    }
}

#[async_trait]
impl Backend for Api {
    fn kind(&self) -> BackendKind {
        BackendKind::Api
    }

    fn endpoint(&self) -> &str {
        self.base.as_str()
    }

    async fn limits(&mut self, model: &str) -> Option<Limits> {
        #[derive(Deserialize)]
        struct ModelInfo {
            max_input_tokens: std::num::NonZeroU64,
            max_tokens: Option<std::num::NonZeroU64>,
        }
        let response = self.client.get(self.url(&["models", model])).timeout(LIMITS_TIMEOUT).send().await.ok()?;
        let info: ModelInfo = serde_json::from_slice(&response.error_for_status().ok()?.bytes().await.ok()?).ok()?;
        let max_output = info.max_tokens.map_or(super::models::ASSUMED_LIMITS.max_output, u64::from);
        Some(Limits { window: info.max_input_tokens.get(), max_output })
    }

    async fn respond(&mut self, query: &Query<'_>, host: &mut dyn Host) -> Result<Reply, Failure> {
        let mut attempt = 0;
        loop {
            let body =
                body::encode(query).map_err(|error| Error::backend(format!("cannot encode the request: {error}")))?;
            let (cause, asked_delay) = match self.attempt(body, query.model, host).await {
                Ok(reply) => return Ok(reply),
                Err(Attempt::Final(failure)) => return Err(failure),
                Err(Attempt::Passing { cause, delay }) => (cause, delay),
            };
            attempt += 1;
            if attempt > self.max_retries {
                return Err(Error::backend(if attempt > 1 {
                    format!("{cause} (tried {attempt} times)")
                } else {
                    cause
                })
                .into());
            }
            let delay = asked_delay.unwrap_or_else(|| backoff(attempt));
            host.progress(Progress::Retrying { attempt, delay, cause: &cause })?;
            tokio::time::sleep(delay).await;
        }
    }
}

/// Half a second, doubling up to eight, less up to a quarter so that clients spread out.
fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(250 << attempt.min(5)).mul_f64(rand::random_range(0.75..=1.0))
}
