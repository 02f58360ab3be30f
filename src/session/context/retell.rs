//! Retells messages as plain text, in which no call needs a result and no thinking a signature.

use serde_json::Value;

use super::blocks::{ASSISTANT, USER, blocks_for_model, is_note_on};
use super::decisions::asks_the_user;
use crate::session::{Block, Kind, Message, Role, Step, ToolResult, ToolUse, Topic, describe};
use crate::system::text::{cap, one_line};

/// Output this short is its own stub.
const SHORT_OUTPUT_BYTES: usize = 80;
const EXCERPT_BYTES: usize = 1500;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    /// Calls and their output on one line each.
    Stubs,
    /// With the start and end of each, for a summariser.
    Excerpts,
}

pub(crate) fn step(number: usize, message: &Message, detail: Detail) -> Option<Step> {
    let mut lines = Vec::new();
    let blocks = match &message.kind {
        Kind::Prompt(prompt) => {
            // The new preamble has the date and the instructions, and routed output is stale by now.
            let lasting = prompt.notes.iter().filter(|note| matches!(note.topic, Topic::Drift | Topic::Interruption));
            lines.extend(lasting.map(|note| format!("Note: {}", note.text)));
            message.content.clone()
        }
        // What the model may do is told anew.
        Kind::Note if is_note_on(Topic::Mode, message) => return None,
        Kind::Reply(_) | Kind::ToolResult { .. } | Kind::Note => blocks_for_model(message),
        _ => return None,
    };
    let speaker = match message.kind {
        Kind::Note => "Note: ",
        _ if message.role == Role::User => USER,
        _ => ASSISTANT,
    };
    let told = blocks.iter().filter_map(|block| match block {
        // A note may be a whole attached file.
        Block::Text { text, .. } if message.kind == Kind::Note => {
            Some(format!("{speaker}{}", cap(text, EXCERPT_BYTES)))
        }
        Block::Text { text, .. } if !text.trim().is_empty() => Some(format!("{speaker}{text}")),
        Block::Image(_) => Some(format!("{speaker}[an image]")),
        Block::ToolUse(call) => Some(call_line(call, detail)),
        Block::ToolResult(result) => Some(result_line(result, detail)),
        _ => None,
    });
    lines.splice(0..0, told);
    (!lines.is_empty()).then(|| Step::new(number, lines.join("\n")))
}

fn call_line(call: &ToolUse, detail: Detail) -> String {
    match detail {
        // Its input is prose, which must not be cut. What the user says to it is kept whole.
        Detail::Stubs if asks_the_user(call) => format!("Call: {}", call.name),
        Detail::Stubs => format!("Call: {}", describe(call)),
        Detail::Excerpts => {
            format!("Call: {} {}", call.name, cap(&Value::Object(call.input.clone()).to_string(), EXCERPT_BYTES))
        }
    }
}

fn result_line(result: &ToolResult, detail: Detail) -> String {
    let text = result.content.text();
    let label = if result.is_error { "Error" } else { "Result" };
    let size = format!("{} lines, {} bytes", text.lines().count(), text.len());
    let told = match detail {
        _ if text.is_empty() && !result.content.blocks().is_empty() => "[an image]".to_owned(),
        Detail::Excerpts => cap(&text, EXCERPT_BYTES),
        Detail::Stubs if text.len() <= SHORT_OUTPUT_BYTES => one_line(&text, SHORT_OUTPUT_BYTES),
        Detail::Stubs if result.is_error => {
            format!("{} [{size}]", one_line(text.lines().next().unwrap_or_default(), SHORT_OUTPUT_BYTES))
        }
        Detail::Stubs => format!("[{size}]"),
    };
    format!("{label}: {told}")
}
