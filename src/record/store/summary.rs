//! What a listing says of one session.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::session::{Head, SessionId, TurnStatus};

/// One row of a listing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionSummary {
    /// The session's ID.
    pub session_id: SessionId,
    /// The title; empty if there is none, or the file cannot be read.
    pub title: String,
    /// When the session was started.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
    /// The number of entries in its transcript.
    pub message_count: usize,
    /// The branch that it was last on.
    pub branch: Option<String>,
    /// Whether it can be continued now.
    pub status: SessionStatus,
    /// Whether it is a subagent's.
    #[serde(default)]
    pub is_subagent: bool,
}

/// The state of a stored session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SessionStatus {
    /// It can be continued.
    Ready,
    /// A writer has it open.
    Running,
    /// Its last turn was cut off. It can be continued.
    Interrupted,
    /// Its file cannot be read; see [`Store::repair`](crate::Store::repair).
    Damaged,
    /// A later release wrote it.
    NewerFormat,
}

impl SessionSummary {
    pub(crate) fn of(head: &Head, is_running: bool) -> Self {
        let status = match head.metadata.last_status {
            _ if is_running => SessionStatus::Running,
            Some(TurnStatus::Interrupted) => SessionStatus::Interrupted,
            _ => SessionStatus::Ready,
        };
        Self {
            session_id: head.session_id.clone(),
            title: head.title.clone(),
            created_at: head.created_at,
            updated_at: head.updated_at,
            message_count: head.metadata.message_count,
            branch: head.workspace_context.checkout.branch.clone(),
            status,
            is_subagent: head.is_subagent(),
        }
    }

    pub(super) fn unreadable(id: &SessionId, modified: Timestamp, error: &Error) -> Self {
        let status = if matches!(error, Error::NewerFormat { .. }) {
            SessionStatus::NewerFormat
        } else {
            SessionStatus::Damaged
        };
        Self { status, ..Self::of(&Head::new(id.clone(), modified), false) }
    }
}
