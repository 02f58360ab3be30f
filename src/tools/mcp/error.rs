//! Why a server cannot be used.

use std::io;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ServerError {
    #[error("the variable {0} is not set")]
    UnsetVariable(String),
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
    #[error(transparent)]
    Handshake(#[from] Box<rmcp::service::ClientInitializeError>),
    #[error(transparent)]
    Protocol(#[from] rmcp::ServiceError),
    #[error("it did not answer within {} s", .0.as_secs_f64())]
    NoAnswer(Duration),
    #[error("it ended, and said: {said}")]
    Ended { said: String, source: Box<Self> },
}
