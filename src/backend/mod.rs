//! The ways to reach a model.

mod agent;
mod api;
pub(crate) mod claude_cli;
mod claude_tui;
pub(crate) mod models;

use std::time::Duration;

pub(crate) use agent::{Agent, AgentHost, Assignment, Handback};
pub(crate) use api::Api;
use async_trait::async_trait;
pub(crate) use claude_cli::ClaudeCli;
pub(crate) use claude_tui::ClaudeTui;
pub use claude_tui::{PipeOptions, PipeResult, ScreenRole, ScreenTurn};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::context::Request;
use crate::session::{BackendKind, Block, Limits, ReplyInfo, Usage, Withheld};

/// How hard the model should work on a reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names are the API's levels")]
pub enum Effort {
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

/// One request, and how to run it.
#[derive(Debug)]
pub(crate) struct Query<'a> {
    pub request: &'a Request,
    pub model: &'a str,
    pub max_tokens: u64,
    pub effort: Option<Effort>,
    /// Whether a later request will extend this one.
    pub is_worth_caching: bool,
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
            Failure::Fatal(error) => error,
        }
    }
}

/// News of a reply that is on its way.
#[derive(Debug)]
pub(crate) enum Progress<'a> {
    /// The prompt has been read, and will be billed whatever follows.
    Started(Usage),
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

/// What a backend reports to while it works.
pub(crate) trait Host: Send {
    fn progress(&mut self, progress: Progress<'_>) -> crate::Result<()>;
}

/// For a reply that nobody watches.
pub(crate) struct Unwatched;

impl Host for Unwatched {
    fn progress(&mut self, _: Progress<'_>) -> crate::Result<()> {
        Ok(())
    }
}

#[async_trait]
pub(crate) trait Backend: Send + Sync + std::fmt::Debug {
    fn kind(&self) -> BackendKind;

    /// Tells this server from others that use the same model names. Claude Code chooses its own.
    fn endpoint(&self) -> &str {
        "claude"
    }

    /// What the server says of a model's limits.
    async fn limits(&mut self, _model: &str) -> Option<Limits> {
        None
    }

    /// The backend as one that runs whole turns itself, if it does.
    fn as_agent(&mut self) -> Option<&mut dyn Agent> {
        None
    }

    /// Gets the model's next reply. Dropping the future abandons it.
    async fn respond(&mut self, query: &Query<'_>, host: &mut dyn Host) -> Result<Reply, Failure>;
}
