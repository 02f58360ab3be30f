//! What a hook has seen, as it lies in the journal. It is redacted before it is written.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::record::store::Source;
use crate::session::{Checkout, ClaudeId, Digest, SessionId, SnapshotId, ToolResult, ToolUse, TurnStatus};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The name of the entry's file. It is empty until the entry has been read back.
    #[serde(skip)]
    pub name: String,
    pub at: Timestamp,
    pub source: Source,
    /// The subagent in which it happened.
    pub agent: Option<ClaudeId>,
    /// The name that the user has given the session.
    pub title: Option<String>,
    pub checkout: Option<Checkout>,
    pub event: Event,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    /// A process has taken the session up. After `/clear`, it has just left another.
    Opened {
        cleared: Option<SessionId>,
    },
    /// A queued prompt has the ID of the one whose turn is running.
    Prompt {
        id: Option<String>,
        text: String,
        is_queued: bool,
    },
    /// A call comes up to three times: before it runs, with its output, and with the result as the model gets it.
    /// Only the first result knows whether the call failed.
    Call {
        call: ToolUse,
        result: Option<ToolResult>,
    },
    Effects(Effects),
    /// A turn or a subagent has stopped, so the transcript is about to be whole.
    Rest {
        prompt: Option<String>,
        answer: Option<String>,
        status: Option<TurnStatus>,
    },
    Compacted {
        summary: String,
    },
    Closed,
}

/// What a call did to the work tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Effects {
    pub call_id: String,
    pub watched: Option<Watched>,
    pub files: Vec<FileUse>,
}

/// The record of what changed between two looks at the work tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Watched {
    /// The call's own entries are not synced, so a power cut may leave only this copy.
    pub call: ToolUse,
    pub at: Timestamp,
    pub until: Timestamp,
    pub changes: SnapshotId,
}

/// A file that a call read or wrote, and its content afterwards. `None` if it is gone.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileUse {
    pub name: String,
    pub content: Option<Digest>,
    /// Whether the model knows that content.
    pub is_seen: bool,
    pub is_written: bool,
}

impl Entry {
    pub(crate) fn new(at: Timestamp, source: Source, event: Event) -> Self {
        Self { name: String::new(), at, source, agent: None, title: None, checkout: None, event }
    }
}

impl Event {
    /// Whether a turn is running afterwards, if it tells.
    pub(super) fn is_in_turn(&self) -> Option<bool> {
        match self {
            Self::Prompt { is_queued: false, .. } | Self::Call { result: None, .. } => Some(true),
            Self::Opened { .. } | Self::Rest { .. } | Self::Closed => Some(false),
            _ => None,
        }
    }

    /// Opening a session and closing it again is no reason to record it.
    pub(super) fn is_work(&self) -> bool {
        !matches!(self, Self::Opened { .. } | Self::Closed)
    }
}
