//! Reads a transcript of Claude Code's. The format is private, so nothing in it is relied on.
//!
//! Lines are taken in the order of the file. Following the parent links back from the last line
//! would lose the results of parallel calls, which hang on sibling branches, and all before a gap.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;

use crate::claude_code::message::NativeMessage;
use crate::context::retell::{self, Detail};
use crate::model::Models;
use crate::session::{
    BackendKind, Block, Checkout, Compaction, CompactionMethod, Kind, Message, PromptInfo, ReplyInfo, Usage, title_from,
};
use crate::text::{Redaction, decode, mend_surrogates};
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 2 << 30;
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

#[derive(Debug, Default)]
pub(crate) struct NativeTranscript {
    pub id: String,
    pub title: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub checkout: Checkout,
    pub messages: Vec<Message>,
    pub has_redacted: bool,
    pub warnings: Vec<String>,
}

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
    transcript: NativeTranscript,
    /// For each line, the message that it became part of.
    lines: HashMap<String, Option<usize>>,
    replies: HashMap<String, usize>,
    prompt_parents: HashSet<String>,
    boundary: Boundary,
    times: Option<(Timestamp, Timestamp)>,
    has_custom_title: bool,
    /// The numbers of the lines that each remark applies to.
    remarks: BTreeMap<String, Vec<usize>>,
}

pub(crate) fn read(path: &Path, redaction: &Redaction) -> Result<NativeTranscript> {
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::Invalid(format!("cannot import {}: {cause}; name a .jsonl transcript of Claude Code", path.display()))
    };
    let bytes = crate::disk::read_regular(path, MAX_FILE_BYTES).map_err(|error| unusable(&error))?;
    let mut reader = Reader::default();
    for (number, line) in (1..).zip(decode(&bytes).lines()) {
        if line.contains('\0') {
            reader.remark("NUL bytes were skipped", number);
        }
        for piece in line.split('\0').filter(|piece| !piece.trim().is_empty()) {
            let mut piece = piece.as_bytes().to_vec();
            if mend_surrogates(&mut piece) > 0 {
                reader.remark("half a character became U+FFFD", number);
            }
            if serde_json::from_slice(&piece).and_then(|line| reader.take(line, number)).is_err() {
                reader.remark("unreadable text was skipped", number);
            }
        }
    }
    if reader.transcript.messages.is_empty() {
        return Err(unusable(&"it holds no messages"));
    }
    let modified = path
        .metadata()
        .and_then(|metadata| metadata.modified())
        .ok()
        .and_then(|time| time.try_into().ok())
        .unwrap_or_default();
    Ok(reader.finish(path, modified, redaction))
}

/// The messages of a transcript as they are, or none if it cannot be read.
pub(crate) fn messages_in(path: &Path) -> Vec<Message> {
    read(path, &Redaction::new(false)).map(|transcript| transcript.messages).unwrap_or_default()
}

impl Reader {
    fn remark(&mut self, remark: &str, line: usize) {
        self.remarks.entry(remark.to_owned()).or_default().push(line);
    }

    fn take(&mut self, mut line: Line<'_>, number: usize) -> serde_json::Result<()> {
        if line.uuid.as_ref().is_some_and(|uuid| self.lines.contains_key(uuid)) {
            return Ok(());
        }
        if line.parent_uuid.as_ref().is_some_and(|parent| !self.lines.contains_key(parent)) {
            self.remark("there is a gap: the parent is not in the file", number);
        }
        let mut index = None;
        match (line.kind.as_str(), line.message) {
            ("user" | "assistant", _) if line.is_sidechain => self.remark("a subagent's messages were skipped", number),
            ("user" | "assistant", Some(message)) => {
                index = self.take_message(&line, serde_json::from_str(message.get())?, number)
            }
            ("system", _) => self.boundary = line.compact_metadata.take().unwrap_or(std::mem::take(&mut self.boundary)),
            ("summary" | "ai-title", _) if self.has_custom_title => {}
            (kind @ ("summary" | "ai-title" | "custom-title"), _) => {
                self.has_custom_title = kind == "custom-title";
                self.transcript.title = line.summary.take().unwrap_or_default();
            }
            (kind, _) if BOOKKEEPING.contains(&kind) => {}
            (kind, _) => self.remark(&format!("the unknown type {kind:.40?} was skipped"), number),
        }
        self.lines.extend(line.uuid.map(|uuid| (uuid, index)));
        Ok(())
    }

    /// Adds a line's content, and returns the index of the message that holds it.
    fn take_message(&mut self, line: &Line<'_>, mut native: NativeMessage, number: usize) -> Option<usize> {
        let at = line.timestamp.as_deref().and_then(|text| text.parse::<Timestamp>().ok());
        self.times =
            at.map(|at| self.times.map_or((at, at), |(first, last)| (first.min(at), last.max(at)))).or(self.times);
        self.transcript.id = line.session_id.clone().unwrap_or(std::mem::take(&mut self.transcript.id));
        if self.transcript.checkout.root.is_empty() {
            self.transcript.checkout.root = line.cwd.clone().unwrap_or_default();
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
            self.remark("the conversation branches; all branches are kept, in the order of the file", number);
        }
        let content = if line.is_compact_summary { vec![Block::text("The context was compacted.")] } else { content };
        self.transcript.messages.push(Message { at, ..Message::new(kind, content) });
        Some(self.transcript.messages.len() - 1)
    }

    /// A reply has a line for each block, and each repeats the usage as far as it was known.
    fn take_reply(&mut self, native: NativeMessage, content: Vec<Block>, at: Option<Timestamp>) -> usize {
        let messages = &mut self.transcript.messages;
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
            let usage = native.usage.unwrap_or_default().over(Usage::default());
            info.usage = std::cmp::max_by_key(info.usage, usage, |usage| usage.output_tokens);
            info.cost_usd = Models::default().cost(info.model.as_deref().unwrap_or_default(), info.usage);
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
            .filter_map(|index| retell::step(index + 1, &self.transcript.messages[index], Detail::Excerpts));
        let (method, history) = (CompactionMethod::ClaudeCode, history.collect());
        Compaction {
            method,
            tokens_before: pre_tokens,
            tokens_after: post_tokens,
            summary,
            history,
            ..Compaction::default()
        }
    }

    fn finish(self, path: &Path, modified: Timestamp, redaction: &Redaction) -> NativeTranscript {
        const LISTED_LINES: usize = 5;
        let mut transcript = self.transcript;
        for message in &mut transcript.messages {
            redaction.apply_to_blocks(&mut message.content);
            if let Kind::Compaction(compaction) = &mut message.kind {
                let texts = compaction.history.iter_mut().map(|step| &mut step.text).chain([&mut compaction.summary]);
                texts.for_each(|text| *text = redaction.apply(text));
            }
        }
        let first_prompt =
            transcript.messages.iter().find(|message| matches!(message.kind, Kind::Prompt(_))).map(Message::text);
        transcript.title = title_from(
            &Some(redaction.apply(&transcript.title))
                .filter(|title| !title.is_empty())
                .or(first_prompt)
                .unwrap_or_default(),
        );
        (transcript.created_at, transcript.updated_at) = self.times.unwrap_or((modified, modified));
        if transcript.id.is_empty() {
            transcript.id = path.canonicalize().unwrap_or_default().display().to_string();
        }
        for (remark, lines) in self.remarks {
            let listed: Vec<_> = lines.iter().take(LISTED_LINES).map(usize::to_string).collect();
            let more = if lines.len() > LISTED_LINES {
                format!(" and {} more", lines.len() - LISTED_LINES)
            } else {
                String::new()
            };
            transcript.warnings.push(format!("line {}{more}: {remark}", listed.join(", ")));
        }
        if let count @ 1.. = redaction.take_count() {
            transcript.has_redacted = true;
            transcript.warnings.push(format!("secrets were redacted, {count} in all"));
        }
        transcript
    }
}
