//! A session as plain data, and what follows from it alone: the request that the model sees, and its cost. No I/O happens here.

mod backend;
mod block;
mod checkpoint;
mod claude_id;
pub(crate) mod context;
mod describe;
mod document;
mod head;
mod id;
mod image;
mod message;
pub(crate) mod models;
mod preamble;
mod redact;
mod todo;
mod usage;

pub use backend::BackendKind;
pub(crate) use backend::Capabilities;
pub(crate) use block::{Block, Content, Extra, ToolResult, ToolUse};
pub(crate) use checkpoint::{Checkpoint, CheckpointState, SnapshotId};
pub(crate) use claude_id::{ClaudeId, ClaudeIds};
pub(crate) use describe::{describe, handle, words_to_user};
pub(crate) use document::Document;
pub use head::TurnStatus;
pub(crate) use head::{
    Checkout, Digest, FORMAT_VERSION, FileMark, Head, Import, JobMark, Limits, Metadata, ModelKnowledge, NativeSession,
    Parent, Provider, Settings, ShellFolder, ToldMode, WorkspaceContext,
};
pub use id::SessionId;
pub(crate) use id::is_identifier;
pub use image::Image;
pub use message::CompactionMethod;
pub(crate) use message::{
    Compaction, Kind, Message, Note, PromptInfo, ReplyInfo, Role, Step, StepKind, StopReason, Topic, Withheld,
};
pub(crate) use preamble::Preamble;
pub use preamble::ToolDefinition;
pub(crate) use redact::{redact_blocks, redact_call, redact_message, redact_result};
pub(crate) use todo::TODO_TOOL;
pub use todo::{Todo, TodoStatus};
pub(crate) use usage::UsageUpdate;
pub use usage::{Cost, Usage};

const TITLE_CHARS: usize = 60;

/// A head and the transcript it sums up.
#[derive(Debug, Clone)]
pub(crate) struct Session {
    pub head: Head,
    /// The end of the transcript: all of it, or at least the live context.
    pub messages: Vec<Message>,
}

impl Session {
    pub(crate) fn id(&self) -> &SessionId {
        &self.head.session_id
    }

    /// Appends a message and keeps the head's totals in step.
    pub(crate) fn push(&mut self, message: Message) {
        let metadata = &mut self.head.metadata;
        metadata.message_count += 1;
        if let Kind::Reply(reply) = &message.kind {
            metadata.usage += reply.usage;
            metadata.total_cost_usd += reply.cost_usd;
        }
        if let Kind::Prompt(prompt) = &message.kind {
            // One record does both, so that a crash can neither lose a queued message nor repeat it.
            metadata.queued.drain(..metadata.queued.len().min(usize::from(prompt.was_queued)));
            metadata.turn_count += 1;
            // True until the turn says otherwise, so a crash needs no record of its own.
            metadata.last_status = Some(TurnStatus::Interrupted);
            if self.head.title.is_empty() {
                self.head.title = title_from(&message.typed());
            }
        }
        self.messages.push(message);
    }

    /// The messages of the conversation from the last compaction or `/clear` on, with their numbers (from 1).
    pub(crate) fn live(&self) -> impl DoubleEndedIterator<Item = (usize, &Message)> + Clone {
        let mut live = Vec::new();
        for (number, message) in self.back_from(self.head.metadata.message_count) {
            live.push((number, message));
            if message.opens_context() {
                break;
            }
        }
        live.into_iter().rev()
    }

    /// How many of `messages` lie before the live context, so that no request needs them.
    pub(crate) fn retired(&self) -> usize {
        let first = self.live().next().filter(|(_, message)| message.opens_context());
        first.map_or(0, |(number, _)| number - 1 - self.archived())
    }

    fn archived(&self) -> usize {
        self.head.metadata.message_count - self.messages.len()
    }

    /// Walks the conversation backwards from message `end`, leaping over what was rewound.
    pub(crate) fn back_from(&self, end: usize) -> impl Iterator<Item = (usize, &Message)> {
        let numbered =
            move |number: usize| Some((number, self.messages.get(number.checked_sub(self.archived() + 1)?)?));
        std::iter::successors(numbered(end), move |(number, message)| match message.kind {
            Kind::Rewind { to_message: Some(target) } => numbered(target.min(number - 1)),
            _ => numbered(number - 1),
        })
    }

    /// The numbers, ascending, of the messages that made up the conversation when it had `end`.
    pub(crate) fn thread(&self, end: usize) -> Vec<usize> {
        self.back_from(end).map(|(number, _)| number).collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// The number of each turn of a whole transcript, with that of its prompt.
    pub(crate) fn turns(&self) -> impl Iterator<Item = (usize, usize)> {
        let prompts = (1..).zip(&self.messages).filter(|(_, message)| message.is_prompt());
        (1..).zip(prompts.map(|(number, _)| number))
    }

    /// The system prompt and tools in force.
    pub(crate) fn preamble(&self) -> Option<&Preamble> {
        self.live().rev().find_map(|(_, message)| message.preamble.as_deref())
    }

    /// The pinned texts, oldest first.
    pub(crate) fn pins(&self) -> Vec<String> {
        let mut pins = Vec::new();
        for (_, message) in self.live() {
            match &message.kind {
                Kind::Compaction(compaction) => pins.clone_from(&compaction.pins),
                Kind::Clear { pins: kept } => pins.clone_from(kept),
                Kind::Pin => pins.push(message.text()),
                Kind::Unpin => pins.retain(|pin| *pin != message.text()),
                _ => {}
            }
        }
        pins
    }

    /// The todo list, as the last call that succeeded left it.
    pub(crate) fn todos(&self) -> Vec<Todo> {
        let mut succeeded = std::collections::HashSet::new();
        for (_, message) in self.live().rev() {
            succeeded.extend(message.results().filter(|result| !result.is_error).map(|result| &result.tool_use_id));
            if let Some(todos) =
                message.calls().filter(|call| succeeded.contains(&call.id)).filter_map(todo::set_by).last()
            {
                return todos;
            } else if let Kind::Compaction(compaction) = &message.kind {
                return compaction.todos.clone();
            }
        }
        Vec::new()
    }

    /// The checkpoints whose calls are running, or were cut off.
    pub(crate) fn open_checkpoints(&self) -> Vec<Checkpoint> {
        self.head.workspace_context.checkpoints.iter().filter(|checkpoint| checkpoint.is_open()).cloned().collect()
    }

    /// The calls of the last reply that have no result yet.
    pub(crate) fn unanswered_calls(&self) -> Vec<ToolUse> {
        let mut answered = Vec::new();
        for (_, message) in self.live().rev() {
            match message.kind {
                Kind::ToolResult { .. } => answered.extend(message.results().map(|result| &result.tool_use_id)),
                Kind::Reply(_) => {
                    return message.calls().filter(|call| !answered.contains(&&call.id)).cloned().collect();
                }
                _ => break,
            }
        }
        Vec::new()
    }
}

/// The first line of a prompt, short enough for a table.
pub(crate) fn title_from(prompt: &str) -> String {
    let line = prompt.trim().lines().next().unwrap_or_default();
    match line.char_indices().nth(TITLE_CHARS) {
        Some((cut, _)) => format!("{}…", line[..cut].trim_end()),
        None => line.trim_end().to_owned(),
    }
}
