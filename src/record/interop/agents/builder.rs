//! Turns another agent's conversation into messages that Claude accepts.
//!
//! A shell command becomes a call to `Bash`. Any other call is retold as text, since Claude has no such tool.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::record::interop::claude_transcript::{Draft, UNREADABLE};
use crate::session::{Block, Content, Extra, Kind, Message, PromptInfo, ReplyInfo, StopReason, ToolResult, ToolUse};

pub(super) const REASONING: &str = "reasoning was left out, since it cannot be sent to Claude";
pub(super) const INJECTED: &str = "context that the agent had added was left out";
pub(super) const COMPACTION: &str = "a compaction was left out; the messages that it stood for are imported";

/// A message's content, as all these agents write it.
#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Words {
    Text(String),
    Pieces(Vec<Piece>),
}

#[derive(Deserialize)]
pub(super) struct Piece {
    #[serde(rename = "type")]
    pub kind: String,
    pub text: Option<String>,
}

enum OpenCall {
    /// With the ID that it has here.
    Shell(String),
    /// With its tool's name.
    Retold(String),
}

#[derive(Default)]
pub(super) struct Builder {
    pub draft: Draft,
    /// Where in the file the reader is, and the time and the model there.
    pub position: usize,
    pub at: Option<Timestamp>,
    pub model: Option<String>,
    /// By the agent's own IDs.
    open_calls: HashMap<String, OpenCall>,
    shell_calls: usize,
    /// Retold results. Nothing may stand between a call and its result, so they wait for the next message.
    notes: Vec<Message>,
}

impl Builder {
    /// Every line of a file that parses, with its number.
    pub(super) fn lines<T: DeserializeOwned>(&mut self, text: &str) -> Vec<(usize, T)> {
        let mut parsed = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            for piece in self.draft.pieces_of(line, number) {
                match serde_json::from_slice(&piece) {
                    Ok(value) => parsed.push((number, value)),
                    Err(_) => self.draft.remark(UNREADABLE, number),
                }
            }
        }
        parsed
    }

    pub(super) fn remark(&mut self, remark: &str) {
        self.draft.remark(remark, self.position);
    }

    pub(super) fn skip_unknown(&mut self, kind: &str) {
        self.remark(&format!("the unknown type {kind:.40?} was skipped"));
    }

    /// The texts among `words`.
    pub(super) fn texts(&mut self, words: Option<Words>) -> Vec<String> {
        let pieces = match words {
            Some(Words::Text(text)) => return vec![text],
            Some(Words::Pieces(pieces)) => pieces,
            None => Vec::new(),
        };
        let text_of = |Piece { kind, text }| {
            text.or_else(|| {
                self.remark(&format!("a part of the type {kind:.40?} was left out"));
                None
            })
        };
        pieces.into_iter().filter_map(text_of).collect()
    }

    fn message(&self, kind: Kind, content: Vec<Block>) -> Message {
        Message { at: self.at, ..Message::new(kind, content) }
    }

    /// Starts a message that no earlier call's result can follow.
    fn open(&mut self, kind: Kind, content: Vec<Block>) {
        self.open_calls.clear();
        self.draft.messages.append(&mut self.notes);
        self.draft.messages.push(self.message(kind, content));
    }

    pub(super) fn prompt(&mut self, texts: &[String]) {
        if texts.iter().any(|text| !text.trim().is_empty()) {
            self.open(Kind::Prompt(PromptInfo::default()), vec![Block::text(texts.join("\n"))]);
        }
    }

    /// Adds to the reply that is under way, or starts one.
    fn add_to_reply(&mut self, block: Block) {
        let is_under_way = self.draft.messages.last().is_some_and(Message::is_reply);
        if !is_under_way || !self.notes.is_empty() {
            let info =
                ReplyInfo { model: self.model.clone(), stop_reason: Some(StopReason::EndTurn), ..ReplyInfo::default() };
            self.open(Kind::Reply(info), Vec::new());
        }
        if let Some(Message { kind: Kind::Reply(info), content, .. }) = self.draft.messages.last_mut() {
            if matches!(block, Block::ToolUse(_)) {
                info.stop_reason = Some(StopReason::ToolUse);
            }
            content.push(block);
        }
    }

    pub(super) fn say(&mut self, text: String) {
        if !text.trim().is_empty() {
            self.add_to_reply(Block::text(text));
        }
    }

    pub(super) fn run(&mut self, id: String, command: String) {
        self.shell_calls += 1;
        // The agent's own IDs may repeat, or have characters that the API refuses.
        let own_id = format!("toolu_imported_{}", self.shell_calls);
        let input = Extra::from_iter([("command".to_owned(), command.into())]);
        self.add_to_reply(Block::ToolUse(ToolUse::new(&own_id, "Bash", input)));
        self.open_calls.insert(id, OpenCall::Shell(own_id));
    }

    /// A call to any tool. One to `bash` with a `command` is a shell command.
    pub(super) fn call(&mut self, id: String, tool: String, input: &Value) {
        if let Some(command) = input["command"].as_str().filter(|_| tool == "bash") {
            return self.run(id, command.to_owned());
        }
        self.remark(&format!("calls to {tool:.40?} were retold as text"));
        let input = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
        self.say(format!("[Called {tool}: {input}]"));
        self.open_calls.insert(id, OpenCall::Retold(tool));
    }

    pub(super) fn result(&mut self, id: &str, text: String, is_error: bool) {
        match self.open_calls.remove(id) {
            Some(OpenCall::Shell(tool_use_id)) => {
                let result = Block::ToolResult(ToolResult { tool_use_id, content: Content::Text(text), is_error });
                self.draft.messages.push(self.message(Kind::ToolResult { log: None }, vec![result]));
            }
            call => {
                let tool = if let Some(OpenCall::Retold(tool)) = &call { tool } else { "an earlier call" };
                self.note(format!("[{} of {tool}]\n{text}", if is_error { "Error" } else { "Result" }));
            }
        }
    }

    pub(super) fn note(&mut self, text: String) {
        self.notes.push(self.message(Kind::Note, vec![Block::text(text)]));
    }

    /// Forgets the last turns, which the user has taken back.
    pub(super) fn take_back(&mut self, turns: usize) {
        let messages = &mut self.draft.messages;
        let prompts = (0..messages.len()).rev().filter(|index| messages[*index].is_prompt());
        if let Some(first) = prompts.take(turns).last() {
            messages.truncate(first);
            self.notes.clear();
            self.remark("turns that were taken back were left out");
        }
    }

    pub(super) fn finish(mut self) -> Draft {
        self.draft.messages.append(&mut self.notes);
        self.draft
    }
}
