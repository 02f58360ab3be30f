//! What the engine asks of a model, and what comes back.

use std::time::Duration;

use async_trait::async_trait;

use crate::Error;
use crate::session::context::Request;
use crate::session::models::Effort;
use crate::session::models::table::Models;
use crate::session::{Block, Cost, Limits, ReplyInfo, Usage, Withheld};

/// One request, and how to run it.
#[derive(Debug)]
pub(crate) struct Query<'a> {
    pub request: &'a Request,
    pub model: &'a str,
    pub models: &'a Models,
    pub max_tokens: u64,
    pub effort: Option<Effort>,
    /// How long the request is kept in the prompt cache. `None` if no later one will extend it.
    pub cache: Option<CacheLife>,
    /// Whether another model would take over from this one.
    pub has_fallback: bool,
    pub search: Option<SearchTool<'a>>,
}

/// The server's own tool for searching the web.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub(crate) struct SearchTool<'a> {
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub allowed_domains: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub blocked_domains: &'a [String],
    pub max_uses: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum CacheLife {
    FiveMinutes,
    OneHour,
}

#[derive(Debug, Default)]
pub(crate) struct Reply {
    pub content: Vec<Block>,
    pub info: ReplyInfo,
    /// What the model or the server said beside the content.
    pub remarks: Vec<String>,
}

impl Reply {
    /// The text as it was streamed.
    pub(crate) fn text(&self) -> String {
        self.content.iter().filter_map(Block::as_text).collect()
    }
}

/// Why there is no reply. The engine can mend the first three by changing the request.
#[derive(Debug)]
pub(crate) enum Failure {
    /// The request does not fit. The server may have named its window.
    TooLong {
        window: Option<u64>,
        message: String,
    },
    /// The server refuses blocks that a request can do without.
    Refuses {
        blocks: Withheld,
        message: String,
    },
    /// The server does not know this model, or does not let this account use it.
    NoSuchModel(Error),
    /// This model does not answer for now, and another may.
    Unavailable(Error),
    Fatal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::TooLong { message, .. } | Failure::Refuses { message, .. } => Self::backend(message),
            Failure::NoSuchModel(error) => {
                Self::backend(format!("{error}; choose another model, or have this one enabled"))
            }
            Failure::Unavailable(error) | Failure::Fatal(error) => error,
        }
    }
}

/// News of a reply that is on its way.
#[derive(Debug)]
pub(crate) enum Progress<'a> {
    /// The prompt has been read, and will be billed whatever follows.
    Started(Usage, Cost),
    Text(&'a str),
    Thinking(&'a str),
    /// The text starts again from the beginning.
    Restarted,
    /// The attempt failed. The next one starts its text from the beginning.
    Retrying {
        attempt: u32,
        delay: Duration,
        cause: &'a str,
    },
}

/// Takes the news of a reply. An error means that it could not be stored.
pub(crate) trait ProgressSink: Send {
    fn progress(&mut self, progress: Progress<'_>) -> crate::Result<()>;

    /// Charges for the attempt that has failed, and tells whether the budget allows another.
    fn can_afford_retry(&mut self) -> crate::Result<bool> {
        Ok(true)
    }
}

/// What a server says of a model's limits.
#[derive(Debug)]
pub(crate) enum ServerLimits {
    Known(Limits),
    /// It has answered, and does not name them.
    Unlisted,
    /// It may know when it is asked again.
    NoAnswer,
}

/// Something that answers requests. qport runs the calls in its replies.
#[async_trait]
pub(crate) trait ModelClient: Send + Sync + std::fmt::Debug {
    /// Tells this server from others that use the same model names.
    fn endpoint(&self) -> &str;

    /// What the server says of a model's limits.
    async fn limits(&self, _model: &str) -> ServerLimits {
        ServerLimits::Unlisted
    }

    /// Gets the next reply. Dropping the future abandons it.
    async fn respond(&self, query: &Query<'_>, sink: &mut dyn ProgressSink) -> Result<Reply, Failure>;
}
