//! Sorts the ways in which a request fails by what can be done about them.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Response;
use reqwest::header::HeaderMap;
use serde::Deserialize;

use crate::Error;
use crate::backend::model::interface::Failure;
use crate::session::Withheld;
use crate::system::http;
use crate::system::text::one_line;

const MAX_MESSAGE_BYTES: usize = 600;
const MAX_BODY_BYTES: usize = 64 * 1024;

/// How AWS refuses credentials, with a 403.
const REFUSED_CREDENTIALS: [&str; 5] =
    ["security token", "signature", "api key", "bearer token", "authentication failed"];
/// How the API, Bedrock and Vertex say that an account may not use a model.
const REFUSED_MODEL: [&str; 8] = [
    "data retention",
    "data sharing",
    "model identifier is invalid",
    "invalid model name",
    "on-demand throughput",
    "access to the model",
    "not available for this account",
    "not authorized to perform: bedrock:invokemodel",
];
const TOO_LONG: [&str; 8] = [
    "prompt is too long",
    "input is too long",
    "input too large",
    "context limit",
    "context size",
    "context length",
    "context window",
    "contextwindowexceeded",
];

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
    /// From gateways that follow OpenAI. Others put the status here.
    code: serde_json::Value,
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

    /// A certificate that is refused now would be refused again.
    pub(super) fn unreachable(origin: &str, error: reqwest::Error) -> Self {
        match http::certificate_fault(&error) {
            Some(fault) => Error::backend(format!("the certificate of {origin} is refused: {fault}")).into(),
            None => Self::broken(&format!("cannot reach {origin}"), error.without_url()),
        }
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
        ApiError::of_body(body).classify(response.status().as_u16(), response.headers())
    }

    /// For an exception of this name inside a stream of Bedrock's.
    #[cfg(feature = "clouds")]
    pub(super) fn of_exception(name: &str, payload: &[u8], sent: &HeaderMap) -> Self {
        let status = match name {
            "validationException" => 400,
            "throttlingException" => 429,
            _ => 500,
        };
        let error = ApiError::of_body(without_credentials(String::from_utf8_lossy(payload).into_owned(), sent));
        ApiError { kind: name.to_owned(), ..error }.classify(status, &HeaderMap::new())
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
    pub(super) fn without_credentials(self, sent: &HeaderMap) -> Self {
        Self { message: without_credentials(self.message, sent), ..self }
    }

    fn of_body(body: String) -> Self {
        match serde_json::from_str(&body) {
            Ok(ErrorBody::Google([Envelope { error }]) | ErrorBody::Anthropic(Envelope { error })) => error,
            Ok(ErrorBody::Amazon { message }) => Self { message, ..Self::default() },
            Err(_) => Self { message: body, ..Self::default() },
        }
    }

    fn classify(self, status: u16, headers: &HeaderMap) -> Attempt {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let answer = format!("{}: {}", format!("{status} {}", self.kind).trim_end(), self.message);
        let mut message =
            format!("the API answered {}", one_line(&answer, MAX_MESSAGE_BYTES).trim_end_matches([':', ' ']));
        if let Some(id) = header("request-id").or_else(|| header("x-amzn-requestid")) {
            message += &format!(" (request {id})");
        }
        let code = self.details.as_ref().and_then(|details| details.error_code.as_deref()).unwrap_or_default();
        let is_temporary = match header("x-should-retry") {
            _ if status == 401 || code.ends_with("spend_limit_reached") => false,
            Some(advice) => advice == "true",
            None => matches!(status, 408 | 409 | 429 | 500..),
        };
        // These have no error code, so their wording is all there is.
        let wording = self.message.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| wording.contains(phrase));
        let says = |phrases: &[&str]| status == 400 && mentions(phrases);
        Attempt::Final(match status {
            401 => Error::unauthorized(message).into(),
            403 if mentions(&REFUSED_CREDENTIALS) => Error::unauthorized(message).into(),
            400 | 403 if mentions(&REFUSED_MODEL) => Failure::NoSuchModel(Error::backend(message)),
            _ if status == 413 || self.n_ctx.is_some() || self.code == "context_length_exceeded" || says(&TOO_LONG) => {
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
            // A web page may quote the address, which has the word too.
            404 if mentions(&["model", "deployment"]) && !mentions(&["<html"]) => {
                Failure::NoSuchModel(Error::backend(message))
            }
            404 => Failure::Unavailable(Error::backend(format!("{message}; check the base URL"))),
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
