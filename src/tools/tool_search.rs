//! Finds the tools of MCP servers whose definitions are too many to send with every request.

use std::cmp::Reverse;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, input_schema};
use crate::policy::permission::Access;
use crate::session::context::deferred::{TOOL_SEARCH, found_tools};
use crate::session::{Extra, ToolDefinition};
use crate::system::text::is_stop_word;

const MAX_FOUND: usize = 5;

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// Names of tools, or words for what one does
    query: String,
}

pub(super) struct ToolSearch {
    query: String,
    tools: Vec<ToolDefinition>,
}

impl ToolSearch {
    pub(super) fn definition(deferred: &[ToolDefinition]) -> ToolDefinition {
        let names: Vec<_> = deferred.iter().map(|tool| tool.name.as_str()).collect();
        ToolDefinition {
            name: TOOL_SEARCH.to_owned(),
            description: format!("Load tools, so that you can call them. These need it: {}", names.join(", ")),
            input_schema: input_schema::<Input>(),
        }
    }

    pub(super) fn prepare(input: &Extra, tools: Vec<ToolDefinition>) -> serde_json::Result<Box<dyn Call>> {
        Ok(Box::new(Self { query: Input::deserialize(input)?.query, tools }))
    }

    /// The tools that the query names, or else those that fit its words best. A word in a name counts thrice.
    fn best(&self) -> Vec<&str> {
        let query = self.query.to_lowercase();
        let words = query.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c));
        let words: Vec<_> = words.filter(|word| !word.is_empty() && !is_stop_word(word)).collect();
        let names = self.tools.iter().map(|tool| tool.name.as_str());
        let named: Vec<_> = names.filter(|name| words.contains(&name.to_lowercase().as_str())).collect();
        if !named.is_empty() {
            return named;
        }
        let score = |tool: &ToolDefinition| {
            let count = |text: String| words.iter().filter(|word| text.contains(**word)).count();
            3 * count(tool.name.to_lowercase()) + count(tool.description.to_lowercase())
        };
        let mut scored: Vec<_> = self.tools.iter().map(|tool| (score(tool), tool.name.as_str())).collect();
        scored.sort_by_key(|(score, _)| Reverse(*score));
        scored.into_iter().take(MAX_FOUND).filter(|(score, _)| *score > 0).map(|(_, name)| name).collect()
    }
}

#[async_trait]
impl Call for ToolSearch {
    fn access(&self) -> Access {
        Access::Harmless
    }

    async fn run(self: Box<Self>, _: Context) -> CallResult {
        match self.best().as_slice() {
            [] => {
                Ok(Outcome::text("No tool fits. Try other words, or a name from this tool's description.".to_owned()))
            }
            names => Ok(Outcome::text(found_tools(names))),
        }
    }
}
