//! Reads a transcript of Claude Code's. The format is private, so nothing in it is relied on.
//!
//! Lines are taken in the order of the file. Following the parent links back from the last line
//! would lose the results of parallel calls, which hang on sibling branches, and all before a gap.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use super::draft::{Draft, UNREADABLE, read_text};
use super::message::NativeMessage;
use crate::session::context::retell::{self, Detail};
use crate::session::models::Models;
use crate::session::{BackendKind, Block, Compaction, CompactionMethod, Kind, Message, PromptInfo, ReplyInfo, Usage};

/// Lines that hold nothing of the conversation.
const BOOKKEEPING: [&str; 14] = [
    "agent-name",
    "api-request",
    "api-request-blob",
    "api-request-route",
    "api-request-shape",
    "atis-latch",
    "attachment",
    "cost-state",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "progress",
    "queue-operation",
    "tools-used",
];
const INTERRUPT_SENTINEL: &str = "[Request interrupted by user";
const COMMAND_TAGS: [&str; 5] =
    ["<command-name>", "<command-message>", "<local-command-", "<bash-input>", "<bash-stdout>"];

/// The fields that any line may have.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: String,
    uuid: Option<String>,
    parent_uuid: Option<String>,
    session_id: Option<String>,
    timestamp: Option<String>,
    cwd: Option<String>,
    is_sidechain: bool,
    is_meta: bool,
    is_compact_summary: bool,
    compact_metadata: Option<Boundary>,
    #[serde(alias = "customTitle", alias = "aiTitle")]
    summary: Option<String>,
    /// Bookkeeping lines use this name for other things.
    #[serde(borrow)]
    message: Option<&'a serde_json::value::RawValue>,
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
    draft: Draft,
    /// For each line, the message that it became part of.
    lines: HashMap<String, Option<usize>>,
    replies: HashMap<String, usize>,
    prompt_parents: HashSet<String>,
    boundary: Boundary,
    has_custom_title: bool,
}

pub(crate) fn parse(text: &str) -> Draft {
    let mut reader = Reader::default();
    for (number, line) in (1..).zip(text.lines()) {
        for piece in reader.draft.pieces_of(line, number) {
            if serde_json::from_slice(&piece).and_then(|line| reader.take(line, number)).is_err() {
                reader.draft.remark(UNREADABLE, number);
            }
        }
    }
    reader.draft
}

/// The messages of a transcript as they are, or none if it cannot be read.
pub(crate) fn messages_in(path: &Path) -> Vec<Message> {
    read_text(path).map(|text| parse(&text).messages).unwrap_or_default()
}

impl Reader {
    fn take(&mut self, mut line: Line<'_>, number: usize) -> serde_json::Result<()> {
        if line.uuid.as_ref().is_some_and(|uuid| self.lines.contains_key(uuid)) {
            return Ok(());
        }
        if line.parent_uuid.as_ref().is_some_and(|parent| !self.lines.contains_key(parent)) {
            self.draft.remark("there is a gap: the parent is not in the file", number);
        }
        let mut index = None;
        match (line.kind.as_str(), line.message) {
            ("user" | "assistant", _) if line.is_sidechain => {
                self.draft.remark("a subagent's messages were skipped", number)
            }
            ("user" | "assistant", Some(message)) => {
                index = self.take_message(&line, serde_json::from_str(message.get())?, number)
            }
            ("system", _) => self.boundary = line.compact_metadata.take().unwrap_or(std::mem::take(&mut self.boundary)),
            ("summary" | "ai-title", _) if self.has_custom_title => {}
            (kind @ ("summary" | "ai-title" | "custom-title"), _) => {
                self.has_custom_title = kind == "custom-title";
                self.draft.title = line.summary.take().unwrap_or_default();
            }
            (kind, _) if BOOKKEEPING.contains(&kind) => {}
            (kind, _) => self.draft.remark(&format!("the unknown type {kind:.40?} was skipped"), number),
        }
        self.lines.extend(line.uuid.map(|uuid| (uuid, index)));
        Ok(())
    }

    /// Adds a line's content, and returns the index of the message that holds it.
    fn take_message(&mut self, line: &Line<'_>, mut native: NativeMessage, number: usize) -> Option<usize> {
        let at = line.timestamp.as_deref().and_then(|text| text.parse::<Timestamp>().ok());
        self.draft.id = line.session_id.clone().unwrap_or(std::mem::take(&mut self.draft.id));
        if self.draft.folder.is_empty() {
            self.draft.folder = line.cwd.clone().unwrap_or_default();
        }
        let content = native.content.take().map(Vec::from).unwrap_or_default();
        let text = Block::joined_text(&content);
        let kind = match line.kind.as_str() {
            "assistant" if native.is_synthetic() => Kind::Local,
            "assistant" => return Some(self.take_reply(native, content, at)),
            _ if content.iter().any(|block| matches!(block, Block::ToolResult(_))) => Kind::ToolResult { log: None },
            _ if line.is_compact_summary => Kind::Compaction(Box::new(self.compaction(text))),
            _ if text.starts_with(INTERRUPT_SENTINEL) => return None,
            _ if COMMAND_TAGS.iter().any(|tag| text.starts_with(tag)) => Kind::Command,
            _ if line.is_meta => Kind::Note,
            _ => Kind::Prompt(PromptInfo::default()),
        };
        if matches!(kind, Kind::Prompt(_))
            && line.parent_uuid.as_ref().is_some_and(|parent| !self.prompt_parents.insert(parent.clone()))
        {
            self.draft.remark("the conversation branches; all branches are kept, in the order of the file", number);
        }
        let content = if line.is_compact_summary { vec![Block::text("The context was compacted.")] } else { content };
        self.draft.messages.push(Message { at, ..Message::new(kind, content) });
        Some(self.draft.messages.len() - 1)
    }

    /// A reply has a line for each block, and each repeats the usage as far as it was known.
    fn take_reply(&mut self, native: NativeMessage, content: Vec<Block>, at: Option<Timestamp>) -> usize {
        let messages = &mut self.draft.messages;
        let index = native.id.clone().map_or(messages.len(), |id| *self.replies.entry(id).or_insert(messages.len()));
        if index == messages.len() {
            let info = ReplyInfo {
                id: native.id,
                model: native.model,
                backend: Some(BackendKind::Cli),
                ..ReplyInfo::default()
            };
            messages.push(Message { at, ..Message::new(Kind::Reply(info), Vec::new()) });
        }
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
        let Boundary { pre_tokens, post_tokens, preserved_messages } = std::mem::take(&mut self.boundary);
        let mut preserved: Vec<_> = preserved_messages.uuids.iter().filter_map(|uuid| *self.lines.get(uuid)?).collect();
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
