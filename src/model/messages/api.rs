//! Sends a request, and sends it again after a temporary error.

use std::num::NonZeroU64;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Client;
use serde::Deserialize;

use super::failure::Attempt;
use super::{body, stream};
use crate::blocking::unblock;
use crate::model::interface::{Failure, Model, Progress, ProgressSink, Query, Reply};
use crate::model::table::ASSUMED_LIMITS;
use crate::model::transport::Transport;
use crate::process::Environment;
use crate::session::Limits;
use crate::{Error, Result, http};

const LIMITS_TIMEOUT: Duration = Duration::from_secs(5);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(crate) struct MessagesApi {
    client: Client,
    transport: Box<dyn Transport>,
    max_retries: u32,
}

impl MessagesApi {
    pub(crate) async fn new(transport: Box<dyn Transport>, env: &Environment, max_retries: u32) -> Result<Self> {
        let builder = http::client_for(transport.base_url(), env)?.read_timeout(IDLE_TIMEOUT);
        // Building a client reads the system's certificates.
        let client = unblock(|| builder.build()).await;
        let client = client.map_err(|error| Error::backend_because("cannot set up HTTP", error))?;
        Ok(Self { client, transport, max_retries })
    }

    /// Where the credentials come from, and where they would go.
    pub(crate) fn describe(&self) -> String {
        format!("{} for {}", self.transport.credential_source(), self.origin())
    }

    fn origin(&self) -> String {
        self.transport.base_url().origin().ascii_serialization()
    }

    async fn attempt(&self, query: &Query<'_>, sink: &mut dyn ProgressSink) -> Result<Reply, Attempt> {
        let body = body::encode(query).map_err(|error| Error::backend_because("cannot encode the request", error))?;
        let sent = self.transport.messages(&self.client, body).await?.send().await;
        let response =
            sent.map_err(|error| Attempt::broken(&format!("cannot reach {}", self.origin()), error.without_url()))?;
        if !response.status().is_success() {
            return Err(Attempt::of_response(response).await);
        }
        stream::read(response, query.model, sink).await
    }
}

#[async_trait]
impl Model for MessagesApi {
    fn endpoint(&self) -> &str {
        self.transport.base_url().as_str()
    }

    async fn limits(&self, model: &str) -> Option<Limits> {
        #[derive(Deserialize)]
        struct ModelInfo {
            max_input_tokens: NonZeroU64,
            max_tokens: Option<NonZeroU64>,
        }
        let response = self.transport.model_info(&self.client, model)?.timeout(LIMITS_TIMEOUT).send().await.ok()?;
        let info: ModelInfo = serde_json::from_slice(&response.error_for_status().ok()?.bytes().await.ok()?).ok()?;
        let max_output = info.max_tokens.map_or(ASSUMED_LIMITS.max_output, u64::from);
        Some(Limits { window: info.max_input_tokens.get(), max_output })
    }

    async fn respond(&self, query: &Query<'_>, sink: &mut dyn ProgressSink) -> Result<Reply, Failure> {
        let mut attempt = 0;
        loop {
            let (error, asked_delay) = match self.attempt(query, sink).await {
                Ok(reply) => return Ok(reply),
                Err(Attempt::Final(failure)) => return Err(failure),
                Err(Attempt::Retryable { error, delay }) => (error, delay),
            };
            attempt += 1;
            if self.max_retries == 0 {
                return Err(error.into());
            } else if attempt > self.max_retries {
                let message = format!("{error} (tried {attempt} times)");
                return Err(Error::Backend { message, source: Some(Box::new(error)) }.into());
            }
            let delay = asked_delay.unwrap_or_else(|| backoff(attempt));
            sink.progress(Progress::Retrying { attempt, delay, cause: &error.to_string() })?;
            tokio::time::sleep(delay).await;
        }
    }
}

/// Half a second, doubling up to eight, less up to a quarter so that clients spread out.
fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(250 << attempt.min(5)).mul_f64(rand::random_range(0.75..=1.0))
}
