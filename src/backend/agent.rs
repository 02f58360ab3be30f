//! The trait of an agent: a program that runs a whole turn, with tools of its own.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::backend::model::{ModelClient, ProgressSink, Reply};
use crate::policy::hooks::Hook;
use crate::policy::permission::Policy;
use crate::policy::sandbox::Sandbox;
use crate::session::context::RequestMessage;
use crate::session::models::{Effort, Models};
use crate::session::{Block, Cost, Extra, NativeSession, SessionId, ToolResult, ToolUse, TurnStatus, Usage};
use crate::system::text::Redaction;
use crate::tools::mcp::ServerConfig;

/// What an agent has to enforce and to load itself.
///
/// qport's gate sees each call, but not the files that a search finds, nor what a hook makes of a call afterwards.
#[derive(Debug)]
pub(crate) struct AgentGuards {
    pub policy: Policy,
    pub sandbox: Option<Arc<Sandbox>>,
    pub hooks: Vec<Hook>,
    /// The MCP servers that are in effect, by their names.
    pub servers: Vec<(String, ServerConfig)>,
}

/// A turn to run.
#[derive(Debug)]
pub(crate) struct AgentTask {
    pub session_id: SessionId,
    /// Where it may put temporary copies of the session.
    pub scratch_folder: std::path::PathBuf,
    /// An addition to the agent's system prompt.
    pub instructions: String,
    pub history: Vec<RequestMessage>,
    /// The agent's own copy of `history`, if it has one that is up to date.
    pub native: Option<NativeSession>,
    pub input: Vec<Block>,
    pub model: String,
    pub models: Models,
    pub effort: Option<Effort>,
    pub is_planning: bool,
    pub guards: Arc<AgentGuards>,
    pub max_turns: u32,
    pub redaction: Redaction,
    pub cancel: CancellationToken,
}

/// How the turn ended.
#[derive(Debug)]
pub(crate) struct AgentOutcome {
    pub status: Result<TurnStatus>,
    /// The agent's copy as it stands now. `last_message` is left for the host to fill in.
    pub native: Option<NativeSession>,
    /// All that the turn used, in replies or not, if the agent said.
    pub spent: Option<(Usage, Cost)>,
    /// Set if the agent had to be stopped in the middle of its work: what to tell it when it is started again.
    pub restart_note: Option<String>,
}

/// Why an agent asks about a call that was permitted.
#[derive(Debug)]
pub(crate) struct Objection {
    pub reason: String,
    /// Whether it also holds in the mode that bypasses permissions.
    pub holds_in_every_mode: bool,
}

/// Whether a call may run.
#[derive(Debug)]
pub(crate) enum Permit {
    /// With this input.
    Granted(Extra),
    /// With what to tell the model.
    Refused(String),
}

/// What an agent needs from the engine while it runs.
#[async_trait]
pub(crate) trait AgentHost: ProgressSink {
    fn reply(&mut self, reply: Reply) -> Result<()>;

    async fn tool_result(&mut self, result: ToolResult) -> Result<()>;

    /// Records the agent's own compaction, and returns what it must be told again.
    async fn compacted(&mut self, summary: &str) -> Result<Option<String>>;

    /// Says where the agent's shell stands, before a call is judged.
    fn shell_is_in(&mut self, folder: std::path::PathBuf);

    async fn permit(&mut self, call: &ToolUse) -> Result<Permit>;

    /// Asks the user about a call that was permitted, unless they have already approved it.
    async fn confirm(&mut self, call: &ToolUse, objection: Objection) -> Permit;

    /// Says that a call of one of the agent's subagents has ended. Its result is not reported.
    async fn subagent_call_ended(&mut self, id: &str);

    /// Why the agent must send no further request: a budget or a hook. It counts its requests itself.
    fn reason_to_stop(&self) -> Option<TurnStatus>;

    fn warn(&mut self, warning: String);
}

#[async_trait]
pub(crate) trait Agent: Send + Sync + std::fmt::Debug {
    /// A model that can write the summary for a compaction.
    fn summariser(&self) -> Arc<dyn ModelClient>;

    /// Dropping the future ends the agent's process. An error is the host's; the agent's own is in the outcome.
    async fn run_turn(&mut self, task: AgentTask, host: &mut dyn AgentHost) -> Result<AgentOutcome>;
}
