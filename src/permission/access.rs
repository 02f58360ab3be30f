//! What a call would do, in the terms that rules and modes are about.

use std::path::PathBuf;

/// What a call would do. Paths are as the model wrote them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Access {
    /// Read or change only the conversation itself.
    Session,
    /// Start a subagent, whose own calls are judged one by one.
    Subagent,
    /// Put questions to the user.
    AskUser,
    /// Show the user a plan. Their approval ends plan mode.
    ProposePlan(String),
    /// Write the file in which Claude Code drafts a plan. It lies outside the workspace.
    PlanFile,
    Read(PathBuf),
    Write(PathBuf),
    Run(String),
    /// Anything: qport does not know the tool.
    Unknown,
}

impl Access {
    /// Whether the call itself leaves the workspace as it is.
    pub(crate) fn is_read_only(&self) -> bool {
        !matches!(self, Self::Write(_) | Self::Run(_) | Self::Unknown)
    }

    /// Whether files may have changed by the time that the call ends.
    pub(crate) fn may_change_files(&self) -> bool {
        !self.is_read_only() || *self == Self::Subagent
    }

    /// The tool whose rules cover every call with this access.
    pub(super) fn family(&self) -> Option<&'static str> {
        match self {
            Self::Read(_) => Some("Read"),
            Self::Write(_) => Some("Edit"),
            _ => None,
        }
    }
}
