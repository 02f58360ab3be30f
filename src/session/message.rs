//! The entries of a transcript.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BackendKind, Block, ClaudeIds, Cost, Preamble, Todo, ToolResult, ToolUse, Usage};

/// One entry. It is written once and never serialised again, so fields not named here survive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub role: Role,
    pub content: Vec<Block>,
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// The system prompt and tools from this message on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preamble: Option<Box<Preamble>>,
    /// Set if it comes from Claude Code's own session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub claude_ids: Option<Box<ClaudeIds>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    User,
    Assistant,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Kind {
    /// Opens a turn.
    Prompt(PromptInfo),
    /// What the model answered to one request.
    Reply(ReplyInfo),
    /// The result of one call.
    ToolResult {
        /// The file in the store that holds more than the result shows.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        log: Option<String>,
    },
    /// Context for the model that the user did not type.
    Note,
    /// A `/command` that qport answered itself. Never sent.
    Command,
    /// An answer from qport, not from a model. Never sent.
    Local,
    /// Text that was shown before a retry answered differently. Never sent.
    Abandoned,
    /// The API refused earlier blocks of this sort, so they stay out of requests.
    Withhold {
        blocks: Withheld,
    },
    Pin,
    Unpin,
    /// The conversation goes on from message `to_message`, or as it was if only files went back.
    Rewind {
        to_message: Option<usize>,
    },
    /// Opens an empty context.
    Clear {
        pins: Vec<String>,
    },
    /// Opens a context that stands for everything before it.
    Compaction(Box<Compaction>),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PromptInfo {
    /// What the user typed, if a template made the content from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub typed: Option<String>,
    /// The turn before stopped early, so its task is still open.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continues: bool,
    /// It was the first of the queued messages.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_queued: bool,
    /// Sent ahead of the content.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Note {
    pub topic: Topic,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Topic {
    Attachment,
    Command,
    Date,
    Drift,
    Hints,
    Hook,
    Instructions,
    Interruption,
    Job,
    Mode,
    Report,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ReplyInfo {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<BackendKind>,
    /// `None` if the reply was cut off.
    pub stop_reason: Option<StopReason>,
    pub usage: Usage,
    pub cost_usd: Cost,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StopReason {
    EndTurn,
    StopSequence,
    ToolUse,
    PauseTurn,
    Compaction,
    MaxTokens,
    ModelContextWindowExceeded,
    ServerTimeout,
    Refusal,
    SchemaEnforcementFailed,
    #[serde(untagged)]
    Other(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Withheld {
    Thinking,
    /// Thinking goes with them, since it was signed over them.
    Images,
}

/// All that the model is told of the messages before a compaction.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Compaction {
    pub method: CompactionMethod,
    pub tokens_before: u64,
    pub tokens_after: u64,
    pub pins: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub todos: Vec<Todo>,
    /// The number of the last `/clear`. Files from before it are not listed.
    #[serde(default)]
    pub cleared_at: usize,
    /// The prompt of the latest turn, after those of the unfinished ones before it, verbatim.
    pub task: Vec<Block>,
    pub task_message: usize,
    pub files_read: Vec<String>,
    pub files_changed: Vec<String>,
    /// What the user has typed and decided since the last `/clear`, as far as its share of the window holds it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prompts: Vec<Step>,
    /// Those of them that this context shows apart, because `history` and `task` lack them.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub earlier_prompts: String,
    /// The latest reports of subagents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<Step>,
    /// The skills that are loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<Step>,
    pub summary: String,
    /// The model that was asked for the summary, and what that cost.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub summary_requests: Option<ReplyInfo>,
    /// What happened since the summary, one step each, with tool output as stubs.
    pub history: Vec<Step>,
    /// The latest results in full, and notes that the model had not seen yet.
    pub fresh: Vec<Block>,
}

/// A message of the transcript, retold as text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub message: usize,
    pub text: String,
    #[serde(default, skip_serializing_if = "StepKind::is_plain")]
    pub kind: StepKind,
}

/// What a step is, if that decides how long it lasts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StepKind {
    /// The user's answers to the model's questions.
    Answer,
    /// The user's reason for refusing a call.
    Refusal,
    /// A plan that the user has approved.
    Plan,
    /// What a subagent has reported.
    Report,
    Skill,
    #[default]
    #[serde(other)]
    Plain,
}

impl Step {
    pub(crate) fn new(message: usize, text: String) -> Self {
        Self { message, text, kind: StepKind::Plain }
    }
}

impl StepKind {
    fn is_plain(&self) -> bool {
        *self == Self::Plain
    }

    pub(crate) fn is_decision(self) -> bool {
        matches!(self, Self::Answer | Self::Refusal | Self::Plan)
    }
}

/// How a compaction made room.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CompactionMethod {
    /// Old tool output became one-line stubs. No model was called.
    #[default]
    Stubs,
    /// The model updated the summary.
    Summary,
    /// No summary could be had, so the history was abridged without a model.
    Digest,
    /// Claude Code compacted, and wrote the summary.
    ClaudeCode,
}

impl StopReason {
    /// Whether the reply was cut off at a limit of the server's.
    pub(crate) fn is_limit(&self) -> bool {
        matches!(self, Self::MaxTokens | Self::ModelContextWindowExceeded | Self::ServerTimeout)
    }
}

impl Compaction {
    /// The text of its message.
    pub(crate) const NOTICE: &str = "The context was compacted.";

    /// Adds a step to those of its kind that outlast the history.
    pub(crate) fn keep(&mut self, step: Step) {
        match step.kind {
            StepKind::Report => self.reports.push(step),
            StepKind::Skill => self.skills.push(step),
            StepKind::Plain | StepKind::Answer | StepKind::Refusal | StepKind::Plan => self.prompts.push(step),
        }
    }
}

impl Message {
    pub(crate) fn new(kind: Kind, content: Vec<Block>) -> Self {
        let role = match kind {
            Kind::Reply(_) | Kind::Local | Kind::Abandoned => Role::Assistant,
            _ => Role::User,
        };
        Self { role, content, kind, at: Some(Timestamp::now()), preamble: None, claude_ids: None }
    }

    pub(crate) fn of_text(kind: Kind, text: impl Into<String>) -> Self {
        Self::new(kind, vec![Block::text(text)])
    }

    /// Takes the place of a message that was lost to damage, so that the later ones keep their numbers.
    pub(crate) fn lost(kind: Kind) -> Self {
        Self { at: None, ..Self::of_text(kind, "[This message was lost when the session's file was damaged.]") }
    }

    pub(crate) fn of_result(result: ToolResult, log: Option<String>) -> Self {
        Self::new(Kind::ToolResult { log }, vec![Block::ToolResult(result)])
    }

    pub(crate) fn with_preamble(self, preamble: Option<Preamble>) -> Self {
        Self { preamble: preamble.map(Box::new), ..self }
    }

    /// Its first line in Claude Code's transcript.
    pub(crate) fn claude_line(&self) -> Option<&str> {
        self.claude_ids.as_ref()?.line.as_deref()
    }

    pub(crate) fn is_prompt(&self) -> bool {
        matches!(self.kind, Kind::Prompt(_))
    }

    pub(crate) fn is_reply(&self) -> bool {
        matches!(self.kind, Kind::Reply(_))
    }

    /// Whether it is a reply that says something and calls nothing, as the last one of a turn does.
    pub(crate) fn is_answer(&self) -> bool {
        self.is_reply() && self.calls().next().is_none() && self.content.iter().any(|block| block.as_text().is_some())
    }

    pub(crate) fn text(&self) -> String {
        Block::joined_text(&self.content)
    }

    /// The text as the user typed it, before any template.
    pub(crate) fn typed(&self) -> String {
        match &self.kind {
            Kind::Prompt(PromptInfo { typed: Some(typed), .. }) => typed.clone(),
            _ => self.text(),
        }
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolUse> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolUse(call) => Some(call),
            _ => None,
        })
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = &ToolResult> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// Whether requests start here, and need nothing older.
    pub(crate) fn opens_context(&self) -> bool {
        matches!(self.kind, Kind::Compaction(_) | Kind::Clear { .. })
    }

    /// What the requests behind it used.
    pub(crate) fn requests(&self) -> Option<&ReplyInfo> {
        match &self.kind {
            Kind::Reply(reply) => Some(reply),
            Kind::Compaction(compaction) => compaction.summary_requests.as_ref(),
            _ => None,
        }
    }
}
