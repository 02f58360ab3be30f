//! Why a server cannot be used.

use std::io;
use std::time::Duration;

use rmcp::ServiceError;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;
use rmcp::transport::auth::AuthError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error("it wants you to sign in, or another key in its headers")]
    NeedsLogin,
    // What follows a `?` may be a key.
    #[error("signing in has failed: {}", .0.to_string().split('?').next().unwrap_or_default())]
    Login(#[from] AuthError),
    #[error("cannot start {command}: {source}")]
    Start { command: String, source: io::Error },
    #[error("the old sse transport is not supported; use http")]
    SseTransport,
    #[error("its url is invalid: {0}")]
    Url(#[source] <reqwest::Url as std::str::FromStr>::Err),
    #[error("its header {0} is invalid")]
    Header(String),
    #[error(transparent)]
    Proxy(#[from] crate::Error),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error("{}", match &**.0 { ClientInitializeError::TransportError { error, .. } => causes(error), other => other.to_string() })]
    Handshake(Box<ClientInitializeError>),
    #[error("{}", match .0 { ServiceError::TransportSend(error) => causes(error), other => other.to_string() })]
    Protocol(ServiceError),
    #[error("it did not answer within {} s", .0.as_secs_f64())]
    NoAnswer(Duration),
    #[error("it ended, and said: {said}")]
    Ended { said: String, source: Box<Self> },
}

/// The innermost cause. The library's own message names a Rust type.
fn causes(error: &DynamicTransportError) -> String {
    let first: &dyn std::error::Error = &*error.error;
    std::iter::successors(Some(first), |error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

/// The library knows a 401 for what it is only if that names a way to sign in.
fn is_refusal(error: &DynamicTransportError) -> bool {
    error.error.to_string().contains("HTTP 401")
}

impl From<ClientInitializeError> for ServerError {
    fn from(error: ClientInitializeError) -> Self {
        let is_refused = matches!(&error, ClientInitializeError::TransportError { error, .. } if is_refusal(error));
        if is_refused || error.is_authorization_required() {
            Self::NeedsLogin
        } else {
            Self::Handshake(Box::new(error))
        }
    }
}

impl From<ServiceError> for ServerError {
    fn from(error: ServiceError) -> Self {
        let is_refused = matches!(&error, ServiceError::TransportSend(error) if is_refusal(error));
        if is_refused || error.is_authorization_required() { Self::NeedsLogin } else { Self::Protocol(error) }
    }
}
