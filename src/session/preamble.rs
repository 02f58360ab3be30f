//! The fixed start of every request: the system prompt and the tools.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Digest;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Preamble {
    pub system: String,
    pub tools: Vec<ToolDefinition>,
    /// These take no room until the model has searched for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deferred_tools: Vec<ToolDefinition>,
    /// A digest of the host's own system prompt, tools and schema, if it has any. When it changes, a new preamble is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame: Option<Digest>,
}

/// A tool as the model is told of it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// The name to call it by.
    pub name: String,
    /// What it does.
    pub description: String,
    /// The JSON Schema of its input.
    pub input_schema: Value,
}

impl ToolDefinition {
    pub(crate) const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

    /// Why the API would refuse the schema although it is valid JSON Schema, if so.
    pub(crate) fn fault(&self) -> Option<String> {
        let is_plain = |key: &&String| {
            (1..=64).contains(&key.len())
                && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
        };
        let mut keys = self.input_schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
        if let Some(combinator) = Self::COMBINATORS.iter().find(|key| self.input_schema.get(key).is_some()) {
            Some(format!("the API takes no {combinator} at a schema's root"))
        } else if self.input_schema["type"] != "object" {
            Some("its type must be \"object\"".to_owned())
        } else {
            keys.find(|key| !is_plain(key)).map(|key| format!("the API takes no property named {key:.80?}"))
        }
    }
}
