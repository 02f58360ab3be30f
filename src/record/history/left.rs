//! The changes that a rewind leaves as they are, and why.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::record::snapshot::{Skip, Spared, Uncertainty};
use crate::session::SessionId;

/// A change to a file that is not taken back, or not counted as the session's. It displays as the reason.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LeftFile {
    /// The file or folder, from the root of the workspace.
    pub file: String,
    /// Why it is left.
    pub reason: LeftReason,
    /// The other session, if that is the reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    /// Whether the session may have made the change, so that [`Rewind::uncertain`](crate::changes::Rewind::uncertain) takes it back.
    pub is_uncertain: bool,
}

/// Why a change is left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LeftReason {
    /// The call was cut off, so the change may have been made afterwards.
    Unfinished,
    /// It came with commits that were merged, pulled or checked out, or from a stash that is gone.
    Commit,
    /// Another session made it, or had a call running at the same time.
    OtherSession,
    /// The file may have been moved here from a place of which no copy is kept.
    MovedIn,
    /// It happened during a long command that does not name the file, so a person may have made it.
    LongCommand,
    /// It happened while a background job was running.
    BackgroundJob,
    /// Git ignores the file.
    Ignored,
    /// The file is, or was, over 8 MiB.
    TooLarge,
    /// It is, or was, a pipe, a socket or a device.
    Special,
    /// It could not be read.
    Unreadable,
    /// Its earlier content is gone from the store.
    CopyLost,
    /// It was made in another work tree. If that has been removed, the change is uncertain.
    OtherWorkTree,
    /// It may have happened while Claude Code asked for permission to run the call.
    PermissionDialog,
}

impl LeftFile {
    pub(super) fn of(path: &Path, spared: Spared) -> Self {
        let is_uncertain = matches!(spared, Spared::Uncertain(_));
        let (reason, session_id) = match spared {
            Spared::Uncertain(Uncertainty::Unfinished) => (LeftReason::Unfinished, None),
            Spared::Uncertain(Uncertainty::Commit) => (LeftReason::Commit, None),
            Spared::Uncertain(Uncertainty::OtherSession(id)) => (LeftReason::OtherSession, Some(id)),
            Spared::Uncertain(Uncertainty::MovedIn) => (LeftReason::MovedIn, None),
            Spared::Uncertain(Uncertainty::Unnamed) => (LeftReason::LongCommand, None),
            Spared::Uncertain(Uncertainty::Job) => (LeftReason::BackgroundJob, None),
            Spared::Uncertain(Uncertainty::Dialog) => (LeftReason::PermissionDialog, None),
            Spared::Skipped(Skip::IgnoredFile | Skip::IgnoredFolder) => (LeftReason::Ignored, None),
            Spared::Skipped(Skip::TooLarge) => (LeftReason::TooLarge, None),
            Spared::Skipped(Skip::Special) => (LeftReason::Special, None),
            Spared::Skipped(Skip::Unreadable) => (LeftReason::Unreadable, None),
            Spared::Uncertain(Uncertainty::RemovedTree) | Spared::OtherTree => (LeftReason::OtherWorkTree, None),
            Spared::CopyLost => (LeftReason::CopyLost, None),
        };
        Self { file: path.display().to_string(), reason, session_id, is_uncertain }
    }

    pub(super) fn changed_by(path: &Path, session: &SessionId) -> Self {
        Self { is_uncertain: false, ..Self::of(path, Spared::Uncertain(Uncertainty::OtherSession(session.clone()))) }
    }
}

impl fmt::Display for LeftFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let other = self.session_id.as_ref().map_or("", SessionId::as_str);
        f.write_str(match self.reason {
            LeftReason::OtherSession if self.is_uncertain => {
                return write!(f, "another session, {other}, was at work when it changed");
            }
            LeftReason::OtherSession => return write!(f, "another session, {other}, changed it"),
            LeftReason::Unfinished => "the call was cut off, so someone else may have changed it afterwards",
            LeftReason::Commit => "it came with commits that were merged, pulled or checked out, or from a stash",
            LeftReason::MovedIn => "it may have been moved here, and be the only copy",
            LeftReason::LongCommand => {
                "it changed during a long command that does not name it, so you may have changed it"
            }
            LeftReason::BackgroundJob => "a background job may have changed it",
            LeftReason::PermissionDialog => "you may have changed it while Claude Code asked for permission",
            LeftReason::Ignored => "git ignores it, so no copy was kept",
            LeftReason::TooLarge => "it is or was over 8 MiB, and no copy is kept of such a file",
            LeftReason::Special => "it is or was not a plain file",
            LeftReason::Unreadable => "it could not be read",
            LeftReason::CopyLost => "its earlier content is gone from the store, or damaged",
            LeftReason::OtherWorkTree if self.is_uncertain => "it was changed in a work tree that has been removed",
            LeftReason::OtherWorkTree => "it was changed in another work tree, where it can be rewound",
        })
    }
}
