//! What a call would do, in the terms that rules and modes are about.

use std::path::PathBuf;

use reqwest::Url;

use super::domain::host_of;

/// What a call would do. Paths are as the model wrote them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Access {
    /// Read or change only the conversation itself.
    Harmless,
    /// Start the subagent of this name. Its own calls are judged one by one.
    Subagent(String),
    /// Load the skill of this name, whose rules then hold for the turn.
    Skill(String),
    /// Put questions to the user.
    AskUser,
    /// Show the user a plan. Their approval ends plan mode.
    ProposePlan(String),
    /// Write the file in which Claude Code drafts a plan. It lies outside the workspace.
    PlanFile,
    Read(PathBuf),
    Write(PathBuf),
    Run(String),
    /// Get a page from this host, which is in the form that [`Access::of_url`] gives it.
    Fetch(String),
    /// Send words to a search engine.
    Search,
    /// Anything, through an MCP server.
    Remote {
        /// The tool's name as the server gives it, which the model's may differ from.
        name: String,
        /// Whether the server wants the user to approve each call.
        needs_user: bool,
    },
    /// Anything: qport does not know the tool.
    Unknown,
}

impl Access {
    /// The agent that a call gets if it names none.
    pub(crate) const GENERAL_AGENT: &str = "general-purpose";

    pub(crate) fn of_subagent(name: Option<&str>) -> Self {
        Self::Subagent(name.filter(|name| !name.is_empty()).unwrap_or(Self::GENERAL_AGENT).to_owned())
    }

    pub(crate) fn of_url(url: &Url) -> Self {
        Self::Fetch(host_of(url))
    }

    /// Whether the call itself leaves the workspace as it is.
    pub(crate) fn is_read_only(&self) -> bool {
        !matches!(self, Self::Write(_) | Self::Run(_) | Self::Remote { .. } | Self::Unknown)
    }

    /// The further names under which rules cover every call with this access.
    pub(super) fn other_tool_names(&self) -> Vec<&str> {
        match self {
            Self::Read(_) => vec!["Read"],
            Self::Write(_) => vec!["Edit"],
            Self::Run(_) => vec!["Bash"],
            Self::Subagent(_) => vec!["Agent", "Task"],
            Self::Remote { name, .. } => vec![name],
            _ => Vec::new(),
        }
    }
}
