//! Sends a request, and sends it again after a temporary error.

use std::num::NonZeroU64;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, Response};
use serde::Deserialize;
use tokio::time::timeout;

use super::assembly::Assembly;
use super::failure::Attempt;
use super::{body, stream};
use crate::backend::model::interface::{Failure, ModelClient, Progress, ProgressSink, Query, Reply, ServerLimits};
use crate::backend::model::transport::Transport;
use crate::session::Limits;
use crate::session::models::table::{ASSUMED_LIMITS, split_suffix};
use crate::system::http;
use crate::system::process::Environment;
use crate::{Error, Result};

const LIMITS_TIMEOUT: Duration = Duration::from_secs(5);
/// A server that asks for a longer wait is not tried again.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(300);
/// Another model is better than minutes of waiting.
const RETRIES_BEFORE_FALLBACK: u32 = 2;

#[derive(Debug)]
pub(crate) struct MessagesApi {
    client: Client,
    transport: Transport,
    max_retries: u32,
    /// The longest wait for the next part of a reply.
    stall_timeout: Duration,
}

impl MessagesApi {
    pub(crate) fn new(
        transport: Transport,
        env: &Environment,
        max_retries: u32,
        stall_timeout: Duration,
    ) -> Result<Self> {
        let client = http::client_for(&transport.base, env)?
            .build()
            .map_err(|error| Error::backend_because("cannot set up HTTP", error))?;
        Ok(Self { client, transport, max_retries, stall_timeout })
    }

    /// Where the credentials come from, and where they would go.
    pub(crate) fn describe(&self) -> String {
        let Transport { provider, credential_source, .. } = &self.transport;
        format!("credentials from {credential_source} for {} (provider: {provider})", self.origin())
    }

    /// Gets the credentials as for a request, and sends none.
    pub(crate) async fn find_credentials(&self) -> Result<()> {
        self.transport.messages("", &[], Vec::new()).await.map(drop)
    }

    fn origin(&self) -> String {
        self.transport.base.origin().ascii_serialization()
    }

    #[tracing::instrument(name = "request", level = "debug", skip_all, fields(model = query.model, to = self.origin()))]
    async fn attempt(&self, query: &Query<'_>, sink: &mut dyn ProgressSink) -> Result<Reply, Attempt> {
        let model = self.transport.name_of(split_suffix(query.model).0);
        let (body, betas) = body::encode(query, &model, &self.transport)
            .map_err(|error| Error::backend_because("cannot encode the request", error))?;
        let request = self.transport.messages(&model, &betas, body).await.map_err(|error| {
            match error {
                // The server that hands out the credentials could not be reached.
                Error::Backend { .. } => Attempt::Retryable { error, delay: None },
                other => other.into(),
            }
        })?;
        let stalled = |_| Attempt::stalled(self.stall_timeout);
        let headers = request.headers().clone();
        let sent = timeout(self.stall_timeout, self.client.execute(request)).await.map_err(stalled)?;
        let response = sent.map_err(|error| Attempt::unreachable(&self.origin(), error))?;
        tracing::debug!(status = response.status().as_u16(), "the response has begun");
        if !response.status().is_success() {
            return Err(timeout(self.stall_timeout, Attempt::of_response(response, &headers))
                .await
                .map_err(stalled)?);
        }
        stream::read(response, &headers, Assembly::new(query.model, query.models), self.stall_timeout, sink).await
    }
}

#[async_trait]
impl ModelClient for MessagesApi {
    fn endpoint(&self) -> &str {
        self.transport.base.as_str()
    }

    #[tracing::instrument(name = "model_limits", level = "debug", skip(self))]
    async fn limits(&self, model: &str) -> ServerLimits {
        #[derive(Deserialize)]
        struct ModelInfo {
            max_input_tokens: NonZeroU64,
            max_tokens: Option<NonZeroU64>,
        }
        let mut request = match self.transport.model_info(model).await {
            Ok(Some(request)) => request,
            Ok(None) => return ServerLimits::Unlisted,
            Err(_) => return ServerLimits::NoAnswer,
        };
        *request.timeout_mut() = Some(LIMITS_TIMEOUT);
        let is_answer = |response: &Response| {
            response.status().is_success() || matches!(response.status().as_u16(), 400 | 404 | 405 | 501)
        };
        let Some(response) = self.client.execute(request).await.ok().filter(is_answer) else {
            return ServerLimits::NoAnswer;
        };
        let Ok(body) = response.bytes().await else { return ServerLimits::NoAnswer };
        serde_json::from_slice(&body).map_or(ServerLimits::Unlisted, |info: ModelInfo| {
            let max_output = info.max_tokens.map_or(ASSUMED_LIMITS.max_output, u64::from);
            ServerLimits::Known(Limits { window: info.max_input_tokens.get(), max_output })
        })
    }

    async fn respond(&self, query: &Query<'_>, sink: &mut dyn ProgressSink) -> Result<Reply, Failure> {
        let mut attempt = 0;
        let mut has_renewed = false;
        let max_retries = self.max_retries.min(if query.has_fallback { RETRIES_BEFORE_FALLBACK } else { u32::MAX });
        loop {
            let (error, asked_delay) = match self.attempt(query, sink).await {
                Ok(reply) => return Ok(reply),
                Err(Attempt::Final(Failure::Fatal(Error::Unauthorized { .. })))
                    if !has_renewed && self.transport.renew().await =>
                {
                    has_renewed = true;
                    continue;
                }
                Err(Attempt::Final(failure)) => return Err(failure),
                Err(Attempt::Retryable { error, delay }) => (error, delay),
            };
            attempt += 1;
            if max_retries == 0 || !sink.can_afford_retry()? {
                return Err(Failure::Unavailable(error));
            } else if attempt > max_retries {
                let message = format!("{error} (tried {attempt} times)");
                return Err(Failure::Unavailable(Error::Backend { message, cause: Some(Box::new(error)) }));
            }
            let delay = asked_delay.unwrap_or_else(|| backoff(attempt));
            if delay > MAX_RETRY_DELAY {
                let asked = delay.as_secs();
                let most = MAX_RETRY_DELAY.as_secs();
                let message = format!("{error}; it asks for a wait of {asked} s, and qport waits at most {most} s");
                return Err(Failure::Unavailable(Error::Backend { message, cause: Some(Box::new(error)) }));
            }
            sink.progress(Progress::Retrying { attempt, delay, cause: &error.to_string() })?;
            tracing::debug!(attempt, ?delay, "waiting to retry");
            tokio::time::sleep(delay).await;
        }
    }
}

/// Half a second, doubling up to 32, less up to a quarter so that clients spread out.
fn backoff(attempt: u32) -> Duration {
    Duration::from_millis(250 << attempt.min(7)).mul_f64(rand::random_range(0.75..=1.0))
}
