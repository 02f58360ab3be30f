//! Content blocks, in the Messages API's shape.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Document, Image};

/// Fields that qport does not know and passes on.
pub(crate) type Extra = serde_json::Map<String, Value>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Block {
    Text {
        text: String,
        /// The sources of this passage, as the server gave them.
        #[serde(default, skip_serializing_if = "has_none")]
        citations: Option<Vec<Value>>,
    },
    Thinking {
        thinking: String,
        #[serde(default)]
        signature: String,
    },
    RedactedThinking {
        data: String,
    },
    Image(Image),
    Document(Document),
    ToolUse(ToolUse),
    ToolResult(ToolResult),
    /// A block of a type that qport does not know.
    #[serde(untagged)]
    Other(Extra),
}

fn has_none(citations: &Option<Vec<Value>>) -> bool {
    citations.as_ref().is_none_or(Vec::is_empty)
}

impl Block {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), citations: None }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Whether it is an image or a PDF.
    pub(crate) fn is_visual(&self) -> bool {
        matches!(self, Self::Image(_) | Self::Document(_))
    }

    pub(crate) fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking { .. } | Self::RedactedThinking { .. })
    }

    /// The text blocks among `blocks`, a line break between each two.
    pub(crate) fn joined_text(blocks: &[Self]) -> String {
        blocks.iter().filter_map(Self::as_text).collect::<Vec<_>>().join("\n")
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolUse {
    pub id: String,
    pub name: String,
    /// Kept as the model wrote it: thinking signatures cover it.
    pub input: Extra,
    #[serde(flatten)]
    pub extra: Extra,
}

impl ToolUse {
    /// The name that `Recall` has in Claude Code, through qport's plugin.
    pub(crate) const PLUGIN_RECALL: &str = "mcp__plugin_qport_qport__recall";

    pub(crate) fn new(id: impl Into<String>, name: impl Into<String>, input: Extra) -> Self {
        Self { id: id.into(), name: name.into(), input, extra: Extra::new() }
    }

    /// Whether it asks to go on beside the turn.
    pub(crate) fn is_for_background(&self) -> bool {
        self.input.get("run_in_background").is_some_and(|value| value == true)
    }

    /// Its result only quotes other messages.
    pub(crate) fn is_recall(&self) -> bool {
        ["Recall", Self::PLUGIN_RECALL].contains(&self.name.as_str())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolResult {
    pub tool_use_id: String,
    #[serde(default)]
    pub content: Content,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}

impl ToolResult {
    pub(crate) fn error(tool_use_id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { tool_use_id: tool_use_id.into(), content: Content::Text(text.into()), is_error: true }
    }
}

/// What a tool result holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

impl Content {
    /// A text, and the images or PDFs that follow it.
    pub(crate) fn with_visuals(text: String, visuals: Vec<Block>) -> Self {
        if visuals.is_empty() { Self::Text(text) } else { Self::Blocks([vec![Block::text(text)], visuals].concat()) }
    }

    pub(crate) fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Blocks(blocks) => Block::joined_text(blocks),
        }
    }

    pub(crate) fn blocks(&self) -> &[Block] {
        match self {
            Self::Text(_) => &[],
            Self::Blocks(blocks) => blocks,
        }
    }
}

impl From<Content> for Vec<Block> {
    fn from(content: Content) -> Self {
        match content {
            Content::Text(text) => vec![Block::text(text)],
            Content::Blocks(blocks) => blocks,
        }
    }
}

impl Default for Content {
    fn default() -> Self {
        Self::Text(String::new())
    }
}
