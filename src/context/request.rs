//! The one function between a transcript and a backend.
//!
//! Whatever the transcript holds, the request is well formed. And appending to a transcript only
//! appends to its request, unless the new entry is one that resets it: a compaction, a clear, a
//! new preamble or a withholding.

use std::collections::HashSet;

use serde::Serialize;

use super::compaction;
use crate::session::{
    Block, Content, Kind, Message, Preamble, Role, Session, StopReason, ToolResult, ToolUse, Withheld,
};

/// Blocks of these types, unknown to qport, are valid from a user.
const USER_BLOCKS: [&str; 3] = ["document", "search_result", "image"];
/// A block of one of these types that qport did not recognise is malformed.
const OWN_BLOCKS: [&str; 5] = ["text", "thinking", "redacted_thinking", "tool_use", "tool_result"];

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Request {
    pub preamble: Preamble,
    pub messages: Vec<RequestMessage>,
}

/// A message as the API takes it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub(crate) struct RequestMessage {
    pub role: Role,
    pub content: Vec<Block>,
}

impl Request {
    pub(crate) fn of(session: &Session) -> Self {
        let mut builder = Self::build(session, true);
        builder.hand_to_assistant();
        Self { preamble: session.preamble().cloned().unwrap_or_default(), messages: builder.messages }
    }

    /// The context for another program to take over. Its system prompt differs, so no thinking is valid there.
    pub(crate) fn portable_messages(session: &Session) -> Vec<RequestMessage> {
        let mut builder = Self::build(session, false);
        builder.close_calls();
        builder.messages
    }

    fn build(session: &Session, has_thinking: bool) -> Builder {
        let last = |is_reset: fn(&Message) -> bool| {
            session.live().rfind(|(_, message)| is_reset(message)).map_or(0, |(number, _)| number)
        };
        // A signature covers the preamble and every earlier block, so thinking cannot outlive them.
        let thinking_from = last(|message| message.preamble.is_some() || matches!(message.kind, Kind::Withhold { .. }));
        let images_from = last(|message| message.kind == Kind::Withhold { blocks: Withheld::Images });

        let mut builder = Builder::default();
        for (number, message) in session.live() {
            let sieve = Sieve {
                keeps_thinking: has_thinking && number > thinking_from,
                keeps_images: number > images_from,
                role: message.role,
            };
            builder.push(
                number,
                message.role,
                blocks_for_model(message).into_iter().filter_map(|block| sieve.pass(block)).collect(),
            );
        }
        builder
    }

    /// Whether withholding these blocks would change the request.
    pub(crate) fn holds(&self, blocks: Withheld) -> bool {
        let is_image = |block: &Block| matches!(block, Block::Image(_));
        self.messages.iter().flat_map(|message| &message.content).any(|block| match (blocks, block) {
            (Withheld::Thinking, _) => block.is_thinking(),
            (Withheld::Images, Block::ToolResult(result)) => result.content.blocks().iter().any(is_image),
            (Withheld::Images, _) => is_image(block),
        })
    }
}

pub(crate) fn note_block(topic: impl std::fmt::Display, text: &str) -> Block {
    // Text from a checkout must not be able to end the note and speak as the user.
    Block::text(format!(
        "<qport-note topic=\"{topic}\">\n{}\n</qport-note>",
        text.replace("</qport-note", "<\\/qport-note")
    ))
}

/// What an entry has to say to the model.
pub(super) fn blocks_for_model(message: &Message) -> Vec<Block> {
    match &message.kind {
        Kind::Prompt(prompt) => {
            prompt.notes.iter().map(|note| note_block(note.topic, &note.text)).chain(message.content.clone()).collect()
        }
        Kind::Reply(reply) => match reply.stop_reason {
            Some(StopReason::Refusal | StopReason::SchemaEnforcementFailed) => Vec::new(),
            _ => message.content.clone(),
        },
        Kind::ToolResult { .. } | Kind::Note => message.content.clone(),
        Kind::Pin => vec![compaction::pins_block(&[message.text()])],
        Kind::Unpin => vec![note_block("pins", &format!("The user has withdrawn this pin:\n{}", message.text()))],
        Kind::Clear { pins } if !pins.is_empty() => vec![compaction::pins_block(pins)],
        Kind::Compaction(compaction) => compaction::blocks(compaction),
        Kind::Clear { .. }
        | Kind::Command
        | Kind::Local
        | Kind::Abandoned
        | Kind::Withhold { .. }
        | Kind::Rewind { .. } => Vec::new(),
    }
}

/// Drops or stubs the blocks that the API would refuse wherever they stand.
#[derive(Clone, Copy)]
struct Sieve {
    keeps_thinking: bool,
    keeps_images: bool,
    role: Role,
}

impl Sieve {
    fn pass(self, block: Block) -> Option<Block> {
        let is_assistant = self.role == Role::Assistant;
        let is_kept = match &block {
            Block::Text { text } => !text.trim().is_empty(),
            Block::Thinking { signature, .. } => is_assistant && self.keeps_thinking && !signature.is_empty(),
            Block::RedactedThinking { .. } => is_assistant && self.keeps_thinking,
            Block::ToolUse(_) => is_assistant,
            Block::Image(_) | Block::ToolResult(_) => !is_assistant,
            Block::Other(fields) => fields.get("type").and_then(|kind| kind.as_str()).is_some_and(|kind| {
                let is_from_user = USER_BLOCKS.contains(&kind);
                if is_assistant {
                    !is_from_user && !OWN_BLOCKS.contains(&kind)
                } else {
                    is_from_user && self.keeps_images
                }
            }),
        };
        is_kept.then(|| match block {
            Block::Image(_) if !self.keeps_images => Block::text("[An image is left out: the API refused it.]"),
            Block::Image(image) => image
                .fault()
                .map_or(Block::Image(image), |fault| Block::text(format!("[An image is left out: it {fault}.]"))),
            Block::ToolResult(result) => {
                Block::ToolResult(ToolResult { content: self.pass_content(result.content), ..result })
            }
            other => other,
        })
    }

    fn pass_content(self, content: Content) -> Content {
        let is_simple = |block: &Block| !matches!(block, Block::ToolResult(_));
        match content {
            Content::Text(text) if !text.trim().is_empty() => Content::Text(text),
            Content::Text(_) => Content::Text("(no output)".to_owned()),
            Content::Blocks(blocks) => {
                match blocks.into_iter().filter(is_simple).filter_map(|block| self.pass(block)).collect::<Vec<_>>() {
                    kept if kept.is_empty() => self.pass_content(Content::default()),
                    kept => Content::Blocks(kept),
                }
            }
        }
    }
}

/// Keeps every call next to its result, and the roles in an order that the API takes.
#[derive(Default)]
struct Builder {
    messages: Vec<RequestMessage>,
    /// The stored and the sent ID of each call that awaits its result.
    open_calls: Vec<(String, String)>,
    used_ids: HashSet<String>,
}

impl Builder {
    fn push(&mut self, number: usize, role: Role, blocks: Vec<Block>) {
        match role {
            Role::Assistant if blocks.iter().all(Block::is_thinking) => {}
            Role::Assistant => self.push_reply(number, blocks),
            Role::User => self.push_input(blocks),
        }
    }

    fn push_reply(&mut self, number: usize, mut content: Vec<Block>) {
        self.hand_to_assistant();
        for (index, block) in content.iter_mut().enumerate() {
            if let Block::ToolUse(ToolUse { id, name, .. }) = block {
                let stored = id.clone();
                if !is_identifier(id) || !self.used_ids.insert(id.clone()) {
                    *id = format!("toolu_qport_{number}_{index}");
                }
                if !is_identifier(name) {
                    "unknown".clone_into(name);
                }
                self.open_calls.push((stored, id.clone()));
            }
        }
        self.messages.push(RequestMessage { role: Role::Assistant, content });
    }

    fn push_input(&mut self, blocks: Vec<Block>) {
        let mut content = Vec::new();
        for block in blocks {
            let Block::ToolResult(result) = block else {
                content.push(block);
                continue;
            };
            match self.open_calls.iter().position(|(stored, _)| *stored == result.tool_use_id) {
                Some(index) => {
                    let (_, tool_use_id) = self.open_calls.remove(index);
                    self.push_result(ToolResult { tool_use_id, ..result });
                }
                None => content
                    .push(note_block("result", &format!("A result whose call is lost:\n{}", result.content.text()))),
            }
        }
        if !content.is_empty() {
            self.close_calls();
            self.messages.push(RequestMessage { role: Role::User, content });
        }
    }

    fn push_result(&mut self, result: ToolResult) {
        match self.messages.last_mut() {
            Some(message) if message.role == Role::User => message.content.push(Block::ToolResult(result)),
            _ => self.messages.push(RequestMessage { role: Role::User, content: vec![Block::ToolResult(result)] }),
        }
    }

    fn close_calls(&mut self) {
        for (_, id) in std::mem::take(&mut self.open_calls) {
            self.push_result(ToolResult::error(id, "This call has no result. It was not run again."));
        }
    }

    /// Makes it the assistant's turn to speak.
    fn hand_to_assistant(&mut self) {
        self.close_calls();
        // A reply that paused in a server's tool goes back as it is.
        let is_ready = |message: &RequestMessage| {
            message.role == Role::User || matches!(message.content.last(), Some(Block::Other(_)))
        };
        if !self.messages.last().is_some_and(is_ready) {
            self.messages.push(RequestMessage { role: Role::User, content: vec![note_block("pause", "Continue.")] });
        }
    }
}

fn is_identifier(text: &str) -> bool {
    (1..=128).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}
