//! Tools whose definitions enter the context only once the model has searched for them.
//!
//! A transcript holds a search's result as text, which any backend can take. Only a request to a server that knows
//! deferred tools has references in its place.

use std::collections::HashSet;

use super::request::{Request, RequestMessage};
use crate::session::{Block, Content, Extra};

pub(crate) const TOOL_SEARCH: &str = "ToolSearch";
const FOUND: &str = "You can now call: ";
const SEPARATOR: &str = ", ";

/// The result of a search that has found these tools.
pub(crate) fn found_tools(names: &[&str]) -> String {
    format!("{FOUND}{}", names.join(SEPARATOR))
}

fn reference_to(name: &str) -> Block {
    Block::Other(Extra::from_iter([("type".into(), "tool_reference".into()), ("tool_name".into(), name.into())]))
}

impl Request {
    /// The messages with references as the results of searches. A reference must stand alone, so the text follows the results.
    pub(crate) fn messages_with_references(&self) -> Vec<RequestMessage> {
        let is_deferred = |name: &&str| self.preamble.deferred_tools.iter().any(|tool| tool.name == *name);
        let mut searches = HashSet::new();
        let mut messages = self.messages.clone();
        for message in &mut messages {
            let mut texts = Vec::new();
            for block in &mut message.content {
                match block {
                    Block::ToolUse(call) if call.name == TOOL_SEARCH => drop(searches.insert(call.id.clone())),
                    Block::ToolResult(result) if searches.contains(&result.tool_use_id) => {
                        let text = result.content.text();
                        let names = text.lines().next().and_then(|line| line.strip_prefix(FOUND)).unwrap_or_default();
                        let references: Vec<_> = names.split(SEPARATOR).filter(is_deferred).map(reference_to).collect();
                        if !references.is_empty() {
                            result.content = Content::Blocks(references);
                            texts.push(Block::text(text));
                        }
                    }
                    _ => {}
                }
            }
            message.content.append(&mut texts);
        }
        messages
    }
}
