//! Reads a transcript of Claude Code's. The format is private, so nothing in it is relied on.
//!
//! Lines are taken in the order of the file. Following the parent links back from the last line
//! would lose the results of parallel calls, which hang on sibling branches, and all before a gap.
//! The links only show where the user has gone back to an earlier point.

use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::draft::{Draft, UNREADABLE, read_text};
use super::input::kind_of_input;
use super::line_id::line_id_in;
use super::message::NativeMessage;
use crate::session::context::retell::{self, Detail};
use crate::session::models::Models;
use crate::session::{
    BackendKind, Block, ClaudeIds, Compaction, CompactionMethod, Content, Kind, Message, ReplyInfo, Usage,
};

/// Lines that hold nothing of the conversation.
#[rustfmt::skip]
const BOOKKEEPING: [&str; 17] = [
    "agent-name", "api-request", "api-request-blob", "api-request-route", "api-request-shape", "atis-latch", "call-started",
    "cost-state", "file-history-snapshot", "last-prompt", "mode", "permission-mode", "progress", "queue-operation", "relocated",
    "tools-used", "worktree-state",
];

/// A transcript as it was read. Nothing in it is redacted yet.
#[derive(Debug, Default)]
pub(crate) struct ClaudeTranscript {
    pub draft: Draft,
    /// What each message follows.
    pub anchors: Vec<Anchor>,
    /// Claude Code's ID for the session whose messages this one starts with.
    pub fork_of: Option<String>,
    /// Whether the user chose the title.
    pub has_custom_title: bool,
}

/// The nearest message among a line's ancestors.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Anchor {
    Start,
    /// By its index.
    Message(usize),
    /// An ancestor is not in the file.
    Unknown,
}

/// Whose transcript a file is.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Thread {
    #[default]
    Main,
    Subagent,
}

/// The fields that any line may have.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    /// The parent of a compaction's boundary.
    logical_parent_uuid: Option<String>,
    session_id: Option<String>,
    /// A fork keeps this in the replies that it takes over.
    request_session_id: Option<String>,
    prompt_id: Option<String>,
    timestamp: Option<String>,
    cwd: Option<String>,
    is_sidechain: bool,
    is_meta: bool,
    is_compact_summary: bool,
    compact_metadata: Option<Boundary>,
    #[serde(alias = "customTitle", alias = "aiTitle")]
    summary: Option<String>,
    /// Bookkeeping lines may use these names for other things.
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    attachment: Option<&'a RawValue>,
    #[serde(borrow)]
    origin: Option<&'a RawValue>,
    #[serde(borrow)]
    forked_from: Option<&'a RawValue>,
}

/// What the user has typed during a turn arrives as one of these.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Attachment {
    QueuedCommand { prompt: Content, origin: Option<Origin> },
}

#[derive(Deserialize)]
struct Origin {
    kind: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ForkedFrom {
    session_id: String,
}

fn parsed<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

fn is_human(origin: Option<Origin>) -> bool {
    origin.is_none_or(|origin| origin.kind == "human")
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Boundary {
    pre_tokens: u64,
    post_tokens: u64,
    preserved_messages: Preserved,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Preserved {
    uuids: Vec<String>,
}

#[derive(Default)]
struct Reader {
    thread: Thread,
    draft: Draft,
    anchors: Vec<Anchor>,
    /// For each line, what its children follow.
    lines: HashMap<String, Anchor>,
    replies: HashMap<String, usize>,
    prompt_id: Option<String>,
    boundary: Option<Boundary>,
    fork_of: Option<String>,
    has_custom_title: bool,
}

pub(crate) fn parse(text: &str, thread: Thread) -> ClaudeTranscript {
    let mut reader = Reader { thread, ..Reader::default() };
    for (number, line) in (1..).zip(text.lines()) {
        for piece in reader.draft.pieces_of(line, number) {
            if serde_json::from_slice(&piece).and_then(|line| reader.take(line, number)).is_err() {
                reader.draft.remark(UNREADABLE, number);
            }
        }
    }
    let Reader { mut draft, anchors, fork_of, has_custom_title, .. } = reader;
    // Only the end of a turn is asked for by its prompt.
    for reply in draft.messages.iter_mut().filter(|message| message.is_reply() && !message.is_answer()) {
        reply.claude_ids.get_or_insert_default().prompt = None;
    }
    ClaudeTranscript { draft, anchors, fork_of, has_custom_title }
}

/// A transcript that is missing or cannot be read counts as an empty one.
pub(crate) fn read_transcript(path: &Path, thread: Thread) -> ClaudeTranscript {
    read_text(path).map(|text| parse(&text, thread)).unwrap_or_default()
}

impl Reader {
    fn take(&mut self, mut line: Line<'_>, number: usize) -> serde_json::Result<()> {
        if line.uuid.as_ref().is_some_and(|uuid| self.lines.contains_key(uuid)) {
            return Ok(());
        }
        if line.parent_uuid.as_ref().is_some_and(|parent| !self.lines.contains_key(parent)) {
            self.draft.remark("there is a gap: the parent is not in the file", number);
        }
        let anchor = match line.parent_uuid.as_ref().or(line.logical_parent_uuid.as_ref()) {
            Some(parent) => self.lines.get(parent).copied().unwrap_or(Anchor::Unknown),
            None if line.uuid.is_none() || line.compact_metadata.is_some() => Anchor::Unknown,
            None => Anchor::Start,
        };
        let mut index = None;
        match (line.kind.as_str(), line.message) {
            ("user" | "assistant", _) if line.is_sidechain && self.thread == Thread::Main => {
                self.draft.remark("a subagent's messages were skipped", number)
            }
            ("user" | "assistant", Some(message)) => {
                index = self.take_message(&line, serde_json::from_str(message.get())?, number)
            }
            ("attachment", _) => index = self.take_attachment(&line, number),
            ("system", _) => self.boundary = line.compact_metadata.take().or(self.boundary.take()),
            ("summary" | "ai-title", _) if self.has_custom_title => {}
            (kind @ ("summary" | "ai-title" | "custom-title"), _) => {
                self.has_custom_title = kind == "custom-title";
                self.draft.title = line.summary.take().unwrap_or_default();
            }
            (kind, _) if BOOKKEEPING.contains(&kind) => {}
            (kind, _) => self.draft.remark(&format!("the unknown type {kind:.40?} was skipped"), number),
        }
        self.anchors.resize(self.draft.messages.len(), anchor);
        self.lines.extend(line.uuid.map(|uuid| (uuid, index.map_or(anchor, Anchor::Message))));
        Ok(())
    }

    /// Adds a message that starts at this line, and returns its index.
    fn push(&mut self, line: &Line<'_>, number: usize, kind: Kind, content: Vec<Block>) -> usize {
        let prompt = match kind {
            Kind::Reply(_) => self.prompt_id.clone(),
            Kind::Prompt(_) | Kind::Note | Kind::Command if !line.is_meta => line.prompt_id.clone(),
            _ => None,
        };
        let own_id = if let Kind::Compaction(compaction) = &kind { line_id_in(&compaction.summary) } else { None };
        let id = own_id.or(line.uuid.as_deref()).map_or_else(|| format!("line {number}"), str::to_owned);
        let claude_ids = Some(Box::new(ClaudeIds { line: Some(id), prompt }));
        let at = line.timestamp.as_deref().and_then(|text| text.parse::<Timestamp>().ok());
        self.draft.messages.push(Message { at, claude_ids, ..Message::new(kind, content) });
        self.draft.messages.len() - 1
    }

    fn take_attachment(&mut self, line: &Line<'_>, number: usize) -> Option<usize> {
        let Attachment::QueuedCommand { prompt, origin } = parsed(line.attachment)?;
        let kind = kind_of_input(&prompt.text(), is_human(origin))?;
        (!line.is_sidechain || self.thread == Thread::Subagent).then(|| self.push(line, number, kind, prompt.into()))
    }

    /// Adds a line's content, and returns the index of the message that holds it.
    fn take_message(&mut self, line: &Line<'_>, mut native: NativeMessage, number: usize) -> Option<usize> {
        self.draft.id = line.session_id.clone().unwrap_or(std::mem::take(&mut self.draft.id));
        if self.draft.folder.is_empty() {
            self.draft.folder = line.cwd.clone().unwrap_or_default();
        }
        let parent = parsed(line.forked_from).map(|ForkedFrom { session_id }| session_id);
        let parent = parent.or(line.request_session_id.clone()).filter(|parent| *parent != self.draft.id);
        self.fork_of = parent.or(self.fork_of.take());
        self.prompt_id = line.prompt_id.clone().or(self.prompt_id.take());

        let mut content = native.content.take().map(Vec::from).unwrap_or_default();
        let text = Block::joined_text(&content);
        let kind = match line.kind.as_str() {
            "assistant" if native.is_synthetic() => Kind::Local,
            "assistant" => return Some(self.take_reply(line, number, native, content)),
            _ if content.iter().any(|block| matches!(block, Block::ToolResult(_))) => Kind::ToolResult { log: None },
            _ if line.is_compact_summary || (self.boundary.is_some() && line_id_in(&text).is_some()) => {
                content = vec![Block::text(Compaction::NOTICE)];
                Kind::Compaction(Box::new(self.compaction(text)))
            }
            _ => kind_of_input(&text, !line.is_meta && is_human(parsed(line.origin)))?,
        };
        Some(self.push(line, number, kind, content))
    }

    /// A reply has a line for each block, and each repeats the usage as far as it was known.
    fn take_reply(&mut self, line: &Line<'_>, number: usize, native: NativeMessage, content: Vec<Block>) -> usize {
        let count = self.draft.messages.len();
        let index = native.id.clone().map_or(count, |id| *self.replies.entry(id).or_insert(count));
        if index == count {
            let info = ReplyInfo {
                id: native.id,
                model: native.model,
                backend: Some(BackendKind::Cli),
                ..ReplyInfo::default()
            };
            self.push(line, number, Kind::Reply(info), Vec::new());
        }
        let messages = &mut self.draft.messages;
        messages[index].content.extend(content);
        if let Kind::Reply(info) = &mut messages[index].kind {
            let update = native.usage.unwrap_or_default();
            let usage = update.over(Usage::default());
            info.usage = std::cmp::max_by_key(info.usage, usage, |usage| usage.output_tokens);
            let at_list_price = Models::default().cost(info.model.as_deref().unwrap_or_default(), info.usage);
            info.cost_usd = at_list_price.times(update.price_factor().unwrap_or(1.0));
            info.stop_reason = native.stop_reason.or(info.stop_reason.take());
        }
        index
    }

    fn compaction(&mut self, summary: String) -> Compaction {
        let Boundary { pre_tokens, post_tokens, preserved_messages } = self.boundary.take().unwrap_or_default();
        let index_of = |uuid| if let Anchor::Message(index) = self.lines.get(uuid)? { Some(*index) } else { None };
        let mut preserved: Vec<_> = preserved_messages.uuids.iter().filter_map(index_of).collect();
        preserved.dedup();
        let history = preserved
            .into_iter()
            .filter_map(|index| retell::step(index + 1, &self.draft.messages[index], Detail::Excerpts));
        let method = CompactionMethod::ClaudeCode;
        let history = history.collect();
        Compaction {
            method,
            tokens_before: pre_tokens,
            tokens_after: post_tokens,
            summary,
            history,
            ..Compaction::default()
        }
    }
}
