//! Takes secrets out of a message's blocks.

use super::block::{Block, Content};
use crate::system::text::Redaction;

/// Redacts blocks that another program made. Their thinking is never replayed, so it may change.
pub(crate) fn redact_blocks(blocks: &mut [Block], redaction: &Redaction) {
    for block in blocks {
        match block {
            Block::Text { text } | Block::Thinking { thinking: text, .. } => *text = redaction.apply(text),
            Block::ToolUse(call) => call.input.values_mut().for_each(|value| redaction.apply_within(value)),
            Block::ToolResult(result) => match &mut result.content {
                Content::Text(text) => *text = redaction.apply(text),
                Content::Blocks(blocks) => redact_blocks(blocks, redaction),
            },
            Block::Other(fields) => fields.values_mut().for_each(|value| redaction.apply_within(value)),
            Block::Image(_) | Block::Document(_) | Block::RedactedThinking { .. } => {}
        }
    }
}
