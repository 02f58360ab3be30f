//! Sorts the ways in which a request fails by what can be done about them.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Response;
use reqwest::header::HeaderMap;
use serde::Deserialize;

use crate::Error;
use crate::backend::model::interface::Failure;
use crate::session::Withheld;
use crate::system::text::one_line;

const MAX_MESSAGE_BYTES: usize = 600;
const MAX_BODY_BYTES: usize = 64 * 1024;

/// Why one attempt failed.
#[derive(Debug)]
pub(super) enum Attempt {
    /// The same request may succeed later, after the delay if the server named one.
    Retryable {
        error: Error,
        delay: Option<Duration>,
    },
    Final(Failure),
}

impl From<Error> for Attempt {
    fn from(error: Error) -> Self {
        Self::Final(error.into())
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum ErrorBody {
    // First, because serde would also read a list as the fields of a struct.
    Google([Envelope; 1]),
    Anthropic(Envelope),
    Amazon {
        #[serde(alias = "Message")]
        message: String,
    },
}

#[derive(Deserialize)]
struct Envelope {
    error: ApiError,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ApiError {
    #[serde(rename = "type")]
    kind: String,
    message: String,
    details: Option<Details>,
    /// The window, from llama.cpp.
    n_ctx: Option<u64>,
}

#[derive(Debug, Deserialize)]
struct Details {
    error_code: Option<String>,
}

impl Attempt {
    pub(super) fn broken(what: &str, error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Retryable { error: Error::backend_because(what, error), delay: None }
    }

    /// For a stream that breaks the protocol.
    pub(super) fn malformed(message: String) -> Self {
        Self::Retryable { error: Error::backend(message), delay: None }
    }

    pub(super) fn stalled(stall_timeout: Duration) -> Self {
        Self::malformed(format!("the reply made no progress for {} s", stall_timeout.as_secs()))
    }

    /// `sent` are the request's headers.
    pub(super) async fn of_response(mut response: Response, sent: &HeaderMap) -> Self {
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.ok().flatten().filter(|_| body.len() < MAX_BODY_BYTES) {
            body.extend_from_slice(&chunk);
        }
        let body = without_credentials(String::from_utf8_lossy(&body).into_owned(), sent);
        let error = match serde_json::from_str(&body) {
            Ok(ErrorBody::Google([Envelope { error }]) | ErrorBody::Anthropic(Envelope { error })) => error,
            Ok(ErrorBody::Amazon { message }) => ApiError { message, ..ApiError::default() },
            Err(_) => ApiError { message: body, ..ApiError::default() },
        };
        error.classify(response.status().as_u16(), response.headers())
    }

    /// For an error that arrives inside a stream, after the status was 200.
    pub(super) fn of_event(error: ApiError) -> Self {
        let status = match error.kind.as_str() {
            "invalid_request_error" | "exceed_context_size_error" => 400,
            "authentication_error" => 401,
            "billing_error" => 402,
            "permission_error" => 403,
            "rate_limit_error" => 429,
            "overloaded_error" => 529,
            _ => 500,
        };
        error.classify(status, &HeaderMap::new())
    }
}

impl ApiError {
    fn classify(self, status: u16, headers: &HeaderMap) -> Attempt {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let answer = format!("{}: {}", format!("{status} {}", self.kind).trim_end(), self.message);
        let mut message =
            format!("the API answered {}", one_line(&answer, MAX_MESSAGE_BYTES).trim_end_matches([':', ' ']));
        if let Some(id) = header("request-id") {
            message += &format!(" (request {id})");
        }
        let code = self.details.as_ref().and_then(|details| details.error_code.as_deref()).unwrap_or_default();
        let is_temporary = match header("x-should-retry") {
            _ if status == 401 || code.ends_with("spend_limit_reached") => false,
            Some(advice) => advice == "true",
            None => matches!(status, 408 | 409 | 429 | 500..),
        };
        // These three have no error code, so their wording is all there is.
        let says = |phrases: &[&str]| {
            status == 400 && phrases.iter().any(|phrase| self.message.to_lowercase().contains(phrase))
        };
        Attempt::Final(match status {
            401 => Error::unauthorized(message).into(),
            // That is how AWS refuses credentials.
            403 if ["security token", "signature"].iter().any(|word| self.message.to_lowercase().contains(word)) => {
                Error::unauthorized(message).into()
            }
            _ if status == 413
                || self.n_ctx.is_some()
                || says(&[
                    "prompt is too long",
                    "input is too long",
                    "context limit",
                    "context size",
                    "context length",
                ]) =>
            {
                Failure::TooLong { window: self.n_ctx.or_else(|| number_after(&self.message, '>')), message }
            }
            _ if says(&["thinking block", "`thinking`", "signature", "different conversation"]) => {
                Failure::Refuses { blocks: Withheld::Thinking, message }
            }
            _ if says(&["image", "pdf", "document"]) => Failure::Refuses { blocks: Withheld::Images, message },
            _ if is_temporary => {
                return Attempt::Retryable {
                    error: Error::backend(message),
                    delay: retry_delay(header("retry-after-ms"), header("retry-after")),
                };
            }
            404 => Failure::Unavailable(Error::backend(message)),
            _ => Error::backend(message).into(),
        })
    }
}

/// A server may quote the request that it refuses, and errors end up in the logs of CI.
fn without_credentials(body: String, sent: &HeaderMap) -> String {
    // A shorter one is a dummy, and may be part of an ordinary word.
    const MIN_BYTES: usize = 12;
    const NAMES: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-amz-security-token"];
    sent.iter()
        .filter(|(name, value)| value.is_sensitive() || NAMES.contains(&name.as_str()))
        .filter_map(|(_, value)| value.to_str().ok()?.rsplit(' ').next())
        .filter(|credential| credential.len() >= MIN_BYTES)
        .fold(body, |body, credential| body.replace(credential, "[REDACTED:credential]"))
}

/// The limit in "prompt is too long: 210000 tokens > 200000 maximum".
fn number_after(text: &str, mark: char) -> Option<u64> {
    text.rsplit_once(mark)?.1.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn retry_delay(milliseconds: Option<&str>, after: Option<&str>) -> Option<Duration> {
    let seconds =
        |text: &str, per_second: f64| Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? / per_second).ok();
    let until_date =
        || Timestamp::now().duration_until(jiff::fmt::rfc2822::parse(after?).ok()?.timestamp()).try_into().ok();
    milliseconds.and_then(|text| seconds(text, 1000.0)).or_else(|| seconds(after?, 1.0)).or_else(until_date)
}
