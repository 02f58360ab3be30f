//! Everything that an engine is told from outside.

use std::ffi::OsString;
use std::path::PathBuf;

use super::settings::Extensions;
use super::subagent::Subagent;
use crate::Result;
use crate::model::Effort;
use crate::permission::{PermissionMode, Rule};
use crate::process::Environment;
use crate::session::BackendKind;
use crate::store::Store;
use crate::text::Redaction;
use crate::workspace::Workspace;

/// The settings of a [`QueryEnginePort`](crate::QueryEnginePort).
///
/// ```
/// let mut config = qport::Config::new(".").with_env([("ANTHROPIC_API_KEY", "…")]);
/// config.permission_mode = qport::PermissionMode::AcceptEdits;
/// config.allowed_tools.push("Bash(cargo test:*)".parse()?);
/// # Ok::<(), qport::Error>(())
/// ```
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// Where tools run. The workspace is the git work tree around it, or else this folder.
    pub working_dir: PathBuf,
    /// Where sessions are kept, in place of the workspace's `.port_sessions`.
    pub sessions_dir: Option<PathBuf>,
    /// `None` takes the first backend that is available. A named one never falls back.
    pub backend: Option<BackendKind>,
    /// A model's ID or alias. `None` keeps the session's, or takes the default.
    pub model: Option<String>,
    /// `None` leaves it to the model.
    pub effort: Option<Effort>,
    /// The context window in tokens, in place of the model's own.
    pub context_window: Option<u64>,
    /// The most requests in one turn.
    pub max_turns: u32,
    /// A turn sends no further request once it has used this many tokens, cached ones included.
    pub max_budget_tokens: Option<u64>,
    /// A turn sends no further request once it has cost this much.
    pub max_budget_usd: Option<f64>,
    /// How often a request that failed in passing is sent again.
    pub max_retries: u32,
    /// What may run without a rule.
    pub permission_mode: PermissionMode,
    /// Calls that run unasked.
    pub allowed_tools: Vec<Rule>,
    /// Calls that need the user's word, in any mode.
    pub asked_tools: Vec<Rule>,
    /// Calls that never run, in any mode.
    pub disallowed_tools: Vec<Rule>,
    /// The most commands and tools that a prompt is routed to.
    pub route_limit: usize,
    /// Whether credentials in prompts and tool output are replaced before they are sent or stored.
    pub redact: bool,
    /// Whether opening a session blocks until another writer is done, rather than failing.
    pub wait: bool,
    /// Instructions for the model, after those from files.
    pub append_system_prompt: Option<String>,
    /// Whether to leave out instructions, commands, skills and settings files, and to start Claude Code with `--bare`.
    pub bare: bool,
    /// The `claude` program. `None` takes `CLAUDE_PATH`, or looks on `PATH`.
    pub claude_bin: Option<PathBuf>,
    /// Further arguments for it. Those that would break the protocol are refused.
    pub claude_args: Vec<String>,
    /// Whether a turn may run offline when no model can be reached, rather than fail.
    pub allow_offline: bool,
    /// When a command fails in the same way this often in a turn, the model is told to stop and report. 0 is never.
    pub repeated_failure_limit: u32,
    /// Whether it is told so at once if a failure looks like a missing variable or service.
    pub stop_on_missing_environment: bool,
    pub(super) extensions: Extensions,
    pub(super) subagent: Option<Subagent>,
    pub(super) env: Environment,
}

impl Config {
    /// Below this, the tools' definitions leave no room for work.
    pub const MIN_CONTEXT_WINDOW: u64 = 4000;

    /// The defaults for a folder, with an empty environment: no credentials, and no `PATH` for tools.
    pub fn new(working_dir: impl Into<PathBuf>) -> Self {
        Self {
            working_dir: working_dir.into(),
            sessions_dir: None,
            backend: None,
            model: None,
            effort: None,
            context_window: None,
            max_turns: 100,
            max_budget_tokens: None,
            max_budget_usd: None,
            max_retries: 2,
            permission_mode: PermissionMode::default(),
            allowed_tools: Vec::new(),
            disallowed_tools: Vec::new(),
            route_limit: 5,
            redact: true,
            wait: false,
            append_system_prompt: None,
            bare: false,
            claude_bin: None,
            claude_args: Vec::new(),
            allow_offline: true,
            asked_tools: Vec::new(),
            repeated_failure_limit: 3,
            stop_on_missing_environment: true,
            extensions: Extensions::default(),
            subagent: None,
            env: Environment::default(),
        }
    }

    /// Sets the environment, usually to [`std::env::vars_os`].
    ///
    /// Credentials, the endpoint, proxies and the home folder are taken from it, and commands run
    /// in it, less the credentials.
    #[must_use]
    pub fn with_env(mut self, vars: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        self.env = Environment::new(vars.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        self
    }

    /// The store that these settings lead to.
    pub fn store(&self) -> Result<Store> {
        self.locate().map(|(_, store)| store)
    }

    pub(super) fn redaction(&self) -> Redaction {
        Redaction::new(self.redact)
    }

    pub(super) fn locate(&self) -> Result<(Workspace, Store)> {
        let mut workspace = Workspace::discover(&self.working_dir, self.env.clone())?;
        workspace.is_bare = self.bare;
        let store = Store::of(&workspace, self.sessions_dir.as_deref());
        Ok((workspace, store))
    }
}
