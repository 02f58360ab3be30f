//! Takes secrets out of a message's blocks.

use super::block::{Block, Content, ToolResult, ToolUse};
use super::message::{Kind, Message};
use crate::system::text::Redaction;

/// Redacts a message that another program made.
pub(crate) fn redact_message(message: &mut Message, redaction: &Redaction) {
    redact_blocks(&mut message.content, redaction);
    let texts: Vec<_> = match &mut message.kind {
        Kind::Prompt(prompt) => prompt.typed.iter_mut().collect(),
        Kind::Compaction(compaction) => {
            compaction.history.iter_mut().map(|step| &mut step.text).chain([&mut compaction.summary]).collect()
        }
        _ => Vec::new(),
    };
    for text in texts {
        *text = redaction.apply(text);
    }
}

pub(crate) fn redact_call(call: &mut ToolUse, redaction: &Redaction) {
    for value in call.input.values_mut() {
        redaction.apply_within(value);
    }
}

pub(crate) fn redact_result(result: &mut ToolResult, redaction: &Redaction) {
    match &mut result.content {
        Content::Text(text) => *text = redaction.apply(text),
        Content::Blocks(blocks) => redact_blocks(blocks, redaction),
    }
}

/// Redacts blocks that another program made. Their thinking is never replayed, so it may change.
pub(crate) fn redact_blocks(blocks: &mut [Block], redaction: &Redaction) {
    for block in blocks {
        match block {
            Block::Text { text, citations } => {
                *text = redaction.apply(text);
                citations.iter_mut().flatten().for_each(|citation| redaction.apply_within(citation));
            }
            Block::Thinking { thinking, .. } => *thinking = redaction.apply(thinking),
            Block::ToolUse(call) => redact_call(call, redaction),
            Block::ToolResult(result) => redact_result(result, redaction),
            Block::Other(fields) => fields.values_mut().for_each(|value| redaction.apply_within(value)),
            Block::Image(_) | Block::Document(_) | Block::RedactedThinking { .. } => {}
        }
    }
}
