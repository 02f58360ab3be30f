//! The kinds of backend, and what each of them does by itself.

use serde::{Deserialize, Serialize};

/// What carries out a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum BackendKind {
    /// A model that only answers, with qport's own tools: the Messages API, or the host's own model.
    Api,
    /// The Claude Code program, with its tools and qport's permissions.
    Cli,
    /// Claude Code's interactive screen. Stored sessions may name it, but it runs no turn.
    Tui,
    /// No model: routed local commands only.
    Offline,
}

/// What a backend does by itself. qport does the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// A model answers. Without one, a prompt is only stored.
    pub has_model: bool,
    /// It has tools of its own, with a shell, skills, subagents and MCP servers.
    pub runs_tools: bool,
    /// It runs the user's trusted hooks.
    pub runs_hooks: bool,
    /// It writes its own requests and prices them. Its model never sees what qport adds to a call's result.
    pub builds_requests: bool,
}

impl BackendKind {
    pub(crate) fn capabilities(self) -> Capabilities {
        let nothing = Capabilities { has_model: false, runs_tools: false, runs_hooks: false, builds_requests: false };
        match self {
            Self::Api => Capabilities { has_model: true, ..nothing },
            Self::Cli | Self::Tui => {
                Capabilities { has_model: true, runs_tools: true, runs_hooks: true, builds_requests: true }
            }
            Self::Offline => nothing,
        }
    }
}

impl Capabilities {
    /// Whether a model is offered qport's tools.
    pub(crate) fn needs_tools(self) -> bool {
        self.has_model && !self.runs_tools
    }

    /// Whether qport writes requests for a model.
    pub(crate) fn needs_requests(self) -> bool {
        self.has_model && !self.builds_requests
    }
}
