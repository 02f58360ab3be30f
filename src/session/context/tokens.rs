//! How many tokens a context takes.
//!
//! The API's last usage is exact for all that it covered. Only what came after is estimated, and
//! only if its length in bytes could matter, because loading the tokeniser takes a tenth of a second.

use serde_json::json;

use super::blocks::blocks_for_model;
use crate::session::{Block, Document, Kind, Message, Preamble, Session};

/// The tokeniser's pattern gives up, by panicking, on a long enough run of blanks.
const CHUNK_BYTES: usize = 8 * 1024;
/// Beyond this many chunks, evenly spaced ones stand for the rest.
const MAX_CHUNKS: usize = 128;
/// cl100k is not Claude's tokeniser: it counts up to a fifth low, and more on code.
const MARGIN_PERCENT: u64 = 130;
const IMAGE_TOKENS: u64 = 1600;

/// The size of a context: tokens that are known already, and text that is counted only on demand.
#[derive(Debug, Default)]
pub(crate) struct TokenEstimate {
    counted: u64,
    text: String,
}

impl TokenEstimate {
    /// The context of the next request.
    pub(crate) fn of_context(session: &Session) -> Self {
        let mut size = Self::default();
        let mut since_usage: Vec<&Message> = Vec::new();
        let mut is_same_prefix = true;
        for (_, message) in session.live().rev() {
            match &message.kind {
                Kind::Reply(reply)
                    if is_same_prefix && reply.stop_reason.is_some() && reply.usage.prompt_tokens() > 0 =>
                {
                    size.counted = reply.usage.total_tokens();
                    break;
                }
                _ => since_usage.push(message),
            }
            is_same_prefix &= message.preamble.is_none();
        }
        if let Some(preamble) = session.preamble().filter(|_| size.counted == 0) {
            size = size.with_preamble(preamble);
        }
        since_usage.into_iter().fold(size, |size, message| size.with_blocks(&blocks_for_model(message)))
    }

    pub(crate) fn with_text(mut self, text: &str) -> Self {
        self.text += text;
        self
    }

    pub(crate) fn with_preamble(self, preamble: &Preamble) -> Self {
        self.with_text(&preamble.system).with_text(&json!(preamble.tools).to_string())
    }

    pub(crate) fn with_blocks(self, blocks: &[Block]) -> Self {
        blocks.iter().fold(self, |mut size, block| match block {
            Block::Text { text, .. } | Block::Thinking { thinking: text, .. } => {
                size.with_text(text).with_text("\n<block>\n")
            }
            Block::Image(_) => {
                size.counted = size.counted.saturating_add(IMAGE_TOKENS);
                size
            }
            Block::Document(document) => {
                size.counted = size.counted.saturating_add(document.pages.saturating_mul(Document::TOKENS_PER_PAGE));
                size
            }
            Block::ToolResult(result) if result.content.blocks().is_empty() => {
                size.with_text(&result.tool_use_id).with_text(&result.content.text())
            }
            Block::ToolResult(result) => size.with_text(&result.tool_use_id).with_blocks(result.content.blocks()),
            other => size.with_text(&json!(other).to_string()),
        })
    }

    pub(crate) fn tokens(&self) -> u64 {
        self.counted.saturating_add(estimate(&self.text))
    }

    /// Good enough to show, and without the tokeniser.
    pub(crate) fn rough_tokens(&self) -> u64 {
        self.counted.saturating_add(self.text.len() as u64 / 4)
    }

    /// Whether the context could be over `limit`. It is quick: no token is shorter than a byte.
    pub(crate) fn may_exceed(&self, limit: u64) -> bool {
        self.counted.saturating_add(self.text.len() as u64) > limit
    }

    /// The number of tokens, if it is over `limit`.
    pub(crate) fn tokens_over(&self, limit: u64) -> Option<u64> {
        self.may_exceed(limit).then(|| self.tokens()).filter(|tokens| *tokens > limit)
    }
}

pub(crate) fn estimate(text: &str) -> u64 {
    if text.is_empty() {
        return 0;
    }
    let tokeniser = tiktoken_rs::cl100k_base_singleton();
    let stride = CHUNK_BYTES * text.len().div_ceil(CHUNK_BYTES * MAX_CHUNKS);
    let mut tokens = 0;
    let mut bytes = 0;
    for start in (0..text.len()).step_by(stride) {
        let chunk = &text[text.floor_char_boundary(start)..text.floor_char_boundary(start + CHUNK_BYTES)];
        tokens += tokeniser.count_ordinary(chunk) as u64;
        bytes += chunk.len() as u64;
    }
    let len = text.len() as u64;
    // Runs of one character are nearly free in cl100k, which says little about other tokenisers.
    (tokens * len / bytes.max(1) * MARGIN_PERCENT / 100).max(len.div_ceil(4))
}

/// The start and end of `text`, in at most about `limit` tokens.
pub(crate) fn fit(text: &str, limit: u64) -> String {
    match TokenEstimate::default().with_text(text).tokens_over(limit) {
        Some(tokens) => crate::system::text::cap(text, (text.len() as u64 * limit / tokens) as usize),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_breaks_the_tokeniser_is_counted() {
        let text = " ".repeat(1 << 20) + "x";
        assert_eq!(estimate(&text), text.len().div_ceil(4) as u64);
    }

    #[test]
    fn sampling_stays_close_to_the_full_count() {
        let line = "fn größe(x: u32) -> u32 { x + 12345 } // 🦀\n";
        let small = estimate(&line.repeat(1000));
        let large = estimate(&line.repeat(100_000));
        assert!(large.abs_diff(small * 100) < large / 50, "{small} and {large}");
    }
}
