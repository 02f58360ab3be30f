//! What an engine reports while it works.

use std::time::Duration;

use serde::Serialize;

use super::message::ModelMessage;
use super::question::{PermissionRequest, QuestionRequest, Subagent, ToolCall};
use crate::Warning;
use crate::policy::permission::Rule;
use crate::session::{BackendKind, CompactionMethod, Cost, SessionId, TurnStatus, Usage};
use crate::tools::mcp::ServerState;
use crate::tools::route::RouteMatch;
use crate::workspace::Drift;

/// Something that happened in a turn. What an event reports is in the store by then.
///
/// A subagent's calls, retries and warnings arrive like the turn's own, and name the subagent. All else that it
/// reports is wrapped in [`Event::Subagent`].
///
/// Its texts come from models, files and commands; escape them before they reach a terminal or a page.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// The prompt is stored, and nothing has been sent yet.
    Started(TurnStart),
    /// The workspace changed since the session last saw it. The model is told too.
    Drift(Drift),
    /// More of the answer. A retry that repeats text does not repeat the events.
    Text(String),
    /// The text since the last [`Event::Message`] is void: a retry answered differently.
    TextWithdrawn,
    /// More of the summary of the model's thinking.
    Thinking(String),
    /// A reply or a tool result is complete.
    Message(ModelMessage),
    /// A tool call starts.
    ToolStarted(ToolCall),
    /// A tool call that started has ended.
    #[non_exhaustive]
    ToolFinished {
        /// The same as in [`Event::ToolStarted`].
        call: ToolCall,
        /// Whether it failed.
        is_error: bool,
        /// The text of its result.
        output: String,
        /// What an edit has changed, with [`Config::reports_details`](crate::Config::reports_details).
        diff: Option<String>,
        /// The file with all of a command's output, if `output` has only a part.
        log: Option<std::path::PathBuf>,
    },
    /// A command has printed more, with [`Config::reports_details`](crate::Config::reports_details).
    #[non_exhaustive]
    ToolOutput {
        /// The same as in [`Event::ToolStarted`].
        call: ToolCall,
        /// The end of all that it has printed.
        last_lines: String,
    },
    /// A message that was [queued](crate::Controls::send) has become a prompt, and goes with the next request.
    Dequeued(String),
    /// A call needs the user's approval. The turn waits for it; dropping the request denies the call.
    Permission(PermissionRequest),
    /// The model asks the user. The turn waits; dropping the request tells it that nobody can answer.
    Questions(QuestionRequest),
    /// A call was not run.
    Denied(Denial),
    /// A request failed, and will be sent again.
    #[non_exhaustive]
    Retrying {
        /// The number of this retry, from 1.
        attempt: u32,
        /// The wait before it.
        delay: Duration,
        /// What went wrong.
        cause: String,
        /// The subagent whose request it was, if any.
        subagent: Option<Subagent>,
    },
    /// The context was compacted.
    Compacted(CompactionReport),
    /// This many secrets were replaced by placeholders.
    Redacted(usize),
    /// Something was skipped, cut or worked around.
    Warning(Warning),
    /// The last event of every turn that [started](Event::Started), also of one that failed.
    Finished(TurnResult),
    /// Something happened in a subagent's own session: it started, spoke, compacted or finished.
    #[non_exhaustive]
    Subagent {
        /// Whose event it is.
        subagent: Subagent,
        /// The event of the subagent's turn.
        event: Box<Event>,
    },
}

/// Where a turn's events go.
pub(super) type EventSink<'a> = &'a mut (dyn FnMut(Event) + Send);

impl Event {
    /// A subagent's event as its parent's turn reports it.
    pub(super) fn attributed_to(mut self, origin: &Subagent) -> Self {
        match &mut self {
            Self::ToolStarted(call)
            | Self::ToolFinished { call, .. }
            | Self::ToolOutput { call, .. }
            | Self::Permission(PermissionRequest { call, .. })
            | Self::Questions(QuestionRequest { call, .. })
            | Self::Denied(Denial { call, .. }) => call.subagent = Some(origin.clone()),
            Self::Retrying { subagent, .. } => *subagent = Some(origin.clone()),
            Self::Warning(warning) => {
                *warning = Warning::new(warning.kind().clone(), format!("subagent {}: {warning}", origin.session_id));
            }
            // The count is for the turn as a whole.
            Self::Redacted(_) => {}
            _ => return Self::Subagent { subagent: origin.clone(), event: Box::new(self) },
        }
        self
    }
}

/// How a turn is set up.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TurnStart {
    /// The session that the turn belongs to.
    pub session_id: SessionId,
    /// What carries the turn out.
    pub backend: BackendKind,
    /// The model's ID.
    pub model: String,
    /// The names of the tools that the model can call.
    pub tools: Vec<String>,
    /// The names of the commands in the catalogue.
    pub commands: Vec<String>,
    /// The MCP servers.
    pub servers: Vec<ServerState>,
}

/// A call that was not run.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Denial {
    /// The call.
    #[serde(flatten)]
    pub call: ToolCall,
    /// Why it was not run.
    pub reason: String,
    /// The rules that would have allowed it; none if a rule or plan mode forbids it.
    pub allowed_by: Vec<Rule>,
}

/// What a compaction did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CompactionReport {
    /// How room was made.
    pub method: CompactionMethod,
    /// The size of the context before, in tokens.
    pub tokens_before: u64,
    /// Its estimated size afterwards.
    pub tokens_after: u64,
    /// Whether it ran because the prompt cache had expired, rather than for room.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_cache_cold: bool,
}

/// What came of a turn.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TurnResult {
    /// The session that the turn belongs to.
    pub session_id: SessionId,
    /// How it ended.
    pub status: TurnStatus,
    /// The text of the last reply that had any, or qport's own answer.
    pub text: String,
    /// The answer in the shape of [`Config::json_schema`](crate::Config::json_schema), if the model gave one. `text` is then its JSON.
    pub structured_output: Option<serde_json::Value>,
    /// What carried it out.
    pub backend: BackendKind,
    /// The commands and tools that the prompt was routed to.
    pub matches: Vec<RouteMatch>,
    /// The calls that were not run.
    pub permission_denials: Vec<Denial>,
    /// The number of replies that the model was asked for, summaries aside.
    pub requests: u32,
    /// The tokens of this turn, compaction included.
    pub usage: Usage,
    /// What this turn cost.
    pub cost: Cost,
    /// What the whole session has cost.
    pub session_cost: Cost,
    /// About how many tokens the context holds now.
    pub context_tokens: u64,
    /// How many it can hold.
    pub context_window: u64,
    /// How long the turn took.
    pub duration: Duration,
    /// How long its requests to the model took together. With Claude Code, that is all the time that it ran.
    pub api_duration: Duration,
}
