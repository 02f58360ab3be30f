//! Backends that run a whole turn, with tools of their own.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::{Effort, Host, Reply};
use crate::Result;
use crate::context::RequestMessage;
use crate::session::{Block, Cost, Extra, NativeSession, ToolResult, ToolUse, TurnStatus, Usage};
use crate::text::Redaction;

/// A turn to run.
#[derive(Debug)]
pub(crate) struct Assignment {
    /// An addition to the agent's system prompt.
    pub instructions: String,
    pub history: Vec<RequestMessage>,
    /// The agent's own copy of `history`, if it has one that is up to date.
    pub native: Option<NativeSession>,
    pub input: Vec<Block>,
    pub model: String,
    pub effort: Option<Effort>,
    pub is_planning: bool,
    pub max_turns: u32,
    pub redaction: Redaction,
    pub cancel: CancellationToken,
}

/// How the turn ended.
#[derive(Debug)]
pub(crate) struct Handback {
    pub status: Result<TurnStatus>,
    /// The agent's copy as it stands now. `last_message` is left for the host to fill in.
    pub native: Option<NativeSession>,
    /// All that the turn used, in replies or not, if the agent said.
    pub spent: Option<(Usage, Cost)>,
}

/// What an agent needs from the engine while it runs.
#[async_trait]
pub(crate) trait AgentHost: Host {
    fn reply(&mut self, reply: Reply) -> Result<()>;

    fn tool_result(&mut self, result: ToolResult) -> Result<()>;

    /// Records the agent's own compaction, and returns what it must be told again.
    async fn compacted(&mut self, summary: &str) -> Result<Option<String>>;

    /// The input with which a call may run, or what to tell the model.
    async fn permit(&mut self, call: &ToolUse) -> Result<Result<Extra, String>>;

    /// Why no further request may be sent, if so.
    fn reason_to_stop(&self) -> Option<TurnStatus>;

    fn warn(&mut self, warning: String);
}

#[async_trait]
pub(crate) trait Agent: Send {
    async fn run_turn(&mut self, assignment: Assignment, host: &mut dyn AgentHost) -> Result<Handback>;
}
