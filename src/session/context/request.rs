//! The one function between a transcript and a backend.
//!
//! Whatever the transcript holds, the request is well formed. And appending to a transcript only
//! appends to its request, unless the new entry is one that resets it: a compaction, a clear, a
//! new preamble, a withholding or a refusal.

use std::collections::HashSet;

use serde::Serialize;

use super::blocks::{blocks_for_model, note_block};
use super::declined::without_declined;
use crate::session::{
    Block, Content, Kind, Message, Preamble, Role, Session, ToolResult, ToolUse, Withheld, is_identifier,
};

/// The longest ID or name that a call in a request may have.
const MAX_NAME_LEN: usize = 128;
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
        Self::numbered_portable_messages(session).into_iter().map(|(_, message)| message).collect()
    }

    /// The same, each with the number of the entry that it comes from. A filler has that of the entry before it.
    pub(crate) fn numbered_portable_messages(session: &Session) -> Vec<(usize, RequestMessage)> {
        let mut builder = Self::build(session, false);
        builder.close_calls();
        let last = builder.numbers.last().copied().unwrap_or_default();
        builder.numbers.into_iter().chain(std::iter::repeat(last)).zip(builder.messages).collect()
    }

    fn build(session: &Session, has_thinking: bool) -> Builder {
        let last = |is_reset: fn(&Message) -> bool| {
            session.live().rfind(|(_, message)| is_reset(message)).map_or(0, |(number, _)| number)
        };
        // A signature covers the preamble and every earlier block, so thinking cannot outlive them.
        let thinking_from = last(|message| message.preamble.is_some() || matches!(message.kind, Kind::Withhold { .. }));
        let images_from = last(|message| message.kind == Kind::Withhold { blocks: Withheld::Images });

        let mut builder = Builder::default();
        for (number, message) in without_declined(session) {
            let filter = BlockFilter {
                keeps_thinking: has_thinking && number > thinking_from,
                keeps_images: number > images_from,
                role: message.role,
            };
            builder.push(
                number,
                message.role,
                blocks_for_model(&message).into_iter().filter_map(|block| filter.pass(block)).collect(),
            );
        }
        builder
    }

    /// Whether withholding these blocks would change the request.
    pub(crate) fn holds(&self, blocks: Withheld) -> bool {
        self.messages.iter().flat_map(|message| &message.content).any(|block| match (blocks, block) {
            (Withheld::Thinking, _) => block.is_thinking(),
            (Withheld::Images, Block::ToolResult(result)) => result.content.blocks().iter().any(Block::is_visual),
            (Withheld::Images, _) => block.is_visual(),
        })
    }
}

/// Drops or stubs the blocks that the API would refuse wherever they stand.
#[derive(Clone, Copy)]
struct BlockFilter {
    keeps_thinking: bool,
    keeps_images: bool,
    role: Role,
}

impl BlockFilter {
    fn pass(self, block: Block) -> Option<Block> {
        let is_assistant = self.role == Role::Assistant;
        let is_kept = match &block {
            Block::Text { text, .. } => !text.trim().is_empty(),
            Block::Thinking { signature, .. } => is_assistant && self.keeps_thinking && !signature.is_empty(),
            Block::RedactedThinking { .. } => is_assistant && self.keeps_thinking,
            Block::ToolUse(_) => is_assistant,
            Block::Image(_) | Block::Document(_) | Block::ToolResult(_) => !is_assistant,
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
            // The API takes citations only from the model.
            Block::Text { text, .. } if !is_assistant => Block::text(text),
            Block::Image(_) if !self.keeps_images => Block::text("[An image is left out: the API refused it.]"),
            Block::Document(_) if !self.keeps_images => Block::text("[A PDF is left out: the API refused it.]"),
            Block::Document(document) => Block::Document(document.for_request()),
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
    /// The number of the entry behind each.
    numbers: Vec<usize>,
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
        if self.messages.len() > self.numbers.len() {
            let before = self.numbers.last().copied().unwrap_or(number);
            self.numbers.resize(self.messages.len() - 1, before);
            self.numbers.push(number);
        }
    }

    fn push_reply(&mut self, number: usize, mut content: Vec<Block>) {
        self.hand_to_assistant();
        for (index, block) in content.iter_mut().enumerate() {
            if let Block::ToolUse(ToolUse { id, name, .. }) = block {
                let stored = id.clone();
                if !is_identifier(id, MAX_NAME_LEN) || !self.used_ids.insert(id.clone()) {
                    *id = format!("toolu_qport_{number}_{index}");
                }
                if !is_identifier(name, MAX_NAME_LEN) {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::session::{Head, PromptInfo, ReplyInfo, SessionId};

    fn message(kind: Kind, blocks: Value) -> Message {
        Message::new(kind, serde_json::from_value(blocks).unwrap())
    }

    fn prompt(text: &str) -> Message {
        Message::of_text(Kind::Prompt(PromptInfo::default()), text)
    }

    fn calling(id: &str) -> Message {
        let thinking = json!({"type": "thinking", "thinking": "hm", "signature": "s"});
        message(
            Kind::Reply(ReplyInfo::default()),
            json!([thinking, {"type": "tool_use", "id": id, "name": "Read", "input": {}}]),
        )
    }

    fn result(id: &str) -> Message {
        Message::of_result(
            ToolResult { tool_use_id: id.into(), content: Content::Text("ok".into()), is_error: false },
            None,
        )
    }

    fn request(messages: &[Message]) -> Vec<RequestMessage> {
        let mut session =
            Session { head: Head::new(SessionId::random(), jiff::Timestamp::now()), messages: Vec::new() };
        for message in messages.iter() {
            session.push(message.clone());
        }
        Request::of(&session).messages
    }

    /// Each message as its role and its blocks' types, with the ID where there is one.
    fn outline(messages: &[Message]) -> Vec<String> {
        let block = |block: &Block| match block {
            Block::ToolUse(call) => format!("call:{}", call.id),
            Block::ToolResult(result) => {
                format!("{}:{}", if result.is_error { "error" } else { "result" }, result.tool_use_id)
            }
            other => json!(other)["type"].as_str().unwrap().to_owned(),
        };
        let line = |message: &RequestMessage| {
            format!("{:?} {}", message.role, message.content.iter().map(block).collect::<Vec<_>>().join(" "))
        };
        request(messages).iter().map(line).collect()
    }

    #[test]
    fn a_call_without_a_result_is_answered_and_a_result_without_a_call_becomes_text() {
        assert_eq!(
            outline(&[prompt("a"), calling("x"), prompt("b"), result("y")]),
            ["User text", "Assistant thinking call:x", "User error:x", "User text", "User text"]
        );
    }

    #[test]
    fn an_id_that_is_repeated_or_invalid_is_replaced_in_the_call_and_its_result() {
        for id in ["x", "not valid"] {
            let lines = outline(&[prompt("a"), calling("x"), result("x"), calling(id), result(id)]);
            assert_eq!(lines[3..], ["Assistant thinking call:toolu_qport_4_1", "User result:toolu_qport_4_1"]);
        }
    }

    #[test]
    fn thinking_does_not_outlive_the_preamble_that_it_was_signed_over() {
        let reopened = prompt("b").with_preamble(Some(Preamble::default()));
        let lines = outline(&[prompt("a"), calling("x"), result("x"), reopened, calling("y"), result("y")]);
        assert_eq!([&lines[1], &lines[4]], ["Assistant call:x", "Assistant thinking call:y"]);
    }

    #[test]
    fn appending_to_a_transcript_extends_its_request() {
        let local = Message::of_text(Kind::Local, "never sent");
        let messages =
            [prompt("a"), calling("x"), result("x"), local, Message::of_text(Kind::Pin, "rule"), prompt("b")];
        for (earlier, later) in [(1, 3), (3, 4), (4, 5), (5, 6)] {
            assert!(request(&messages[..later]).starts_with(&request(&messages[..earlier])), "{earlier} to {later}");
        }
        assert!(!json!(request(&messages)).to_string().contains("never sent"));
    }
}
