//! How a session refers to what its calls changed in the work tree.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SessionId;

/// The changes of one call, or of a rewind.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// `None` for a rewind.
    pub turn: Option<usize>,
    /// The length of the transcript when it began.
    pub message: usize,
    pub at: Timestamp,
    /// When it ended, if it is a subagent's. Those of other subagents may overlap it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(flatten)]
    pub state: CheckpointState,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum CheckpointState {
    Closed {
        changes: SnapshotId,
    },
    /// The call is running, or its end was not seen.
    Open {
        opening: SnapshotId,
    },
    /// A subagent is running. Its own session has the checkpoints, until they are copied here.
    Subagent {
        subagent: SessionId,
    },
    /// The whole work tree before and after a turn.
    Format1 {
        before: SnapshotId,
        /// `None` if the turn crashed.
        after: Option<SnapshotId>,
        /// The files that were too large for `before`.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left_out: Vec<String>,
        /// The files that only their owner could read.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        private: Vec<String>,
    },
}

/// The name of a record among the store's snapshots.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct SnapshotId(pub String);

impl Checkpoint {
    /// Whether it belongs to the first `messages` entries. A checkpoint comes before its call's result, so the last entry has none.
    pub(crate) fn is_within(&self, messages: usize) -> bool {
        self.message < messages
    }

    pub(crate) fn is_open(&self) -> bool {
        !matches!(self.state, CheckpointState::Closed { .. } | CheckpointState::Format1 { after: Some(_), .. })
    }

    /// The session of the subagent that it waits for.
    pub(crate) fn subagent(&self) -> Option<&SessionId> {
        if let CheckpointState::Subagent { subagent } = &self.state { Some(subagent) } else { None }
    }

    /// The records that it names.
    pub(crate) fn records(&self) -> Vec<SnapshotId> {
        match &self.state {
            CheckpointState::Closed { changes: record } | CheckpointState::Open { opening: record } => {
                vec![record.clone()]
            }
            CheckpointState::Subagent { .. } => Vec::new(),
            CheckpointState::Format1 { before, after, .. } => [before].into_iter().chain(after).cloned().collect(),
        }
    }
}
