//! Searches the web, through a request to the model's server.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::session::{Block, Cost, Usage};
use crate::system::text::one_line;

const MAX_TITLE_BYTES: usize = 200;

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct WebSearch {
    pub query: String,
    #[serde(default)]
    pub allowed_domains: Vec<String>,
    #[serde(default)]
    pub blocked_domains: Vec<String>,
}

/// Has the model's server run a search. The engine implements it, since it holds the model and the budget.
#[async_trait]
pub(crate) trait Searcher: Send + Sync {
    /// The blocks of the reply, or why there is none, and what was spent either way.
    async fn search(&self, search: &WebSearch) -> (Result<Vec<Block>, String>, (Usage, Cost));
}

/// A page that was found or cited.
#[derive(Deserialize)]
struct Source {
    url: String,
    title: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Found {
    Pages(Vec<Source>),
    Failure { error_code: String },
}

impl TypedTool for WebSearch {
    const NAME: &str = "WebSearch";
    const DESCRIPTION: &str = "Search the web. Name the sources that you use in your answer.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for WebSearch {
    fn access(&self) -> Access {
        Access::Search
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let searcher = context.searcher.as_ref().ok_or_else(|| "This backend cannot search the web.".to_owned())?;
        if !self.allowed_domains.is_empty() && !self.blocked_domains.is_empty() {
            return Err("Give allowed_domains or blocked_domains, not both.".to_owned().into());
        }
        let (reply, spent) = searcher.search(&self).await;
        let outcome = match reply.and_then(|blocks| with_sources(&blocks)) {
            Ok(text) => Outcome::text(context.fit(&text)),
            Err(text) => Outcome::error(context.fit(&text)),
        };
        Ok(Outcome { spent, ..outcome })
    }
}

/// The reply's text with a number after each cited passage, and then the sources. Those that were cited come first.
fn with_sources(blocks: &[Block]) -> Result<String, String> {
    let mut sources = Vec::<Source>::new();
    let mut number_of = |source: Source| match sources.iter().position(|known| known.url == source.url) {
        Some(index) => index + 1,
        None => {
            sources.push(source);
            sources.len()
        }
    };
    let mut answer = String::new();
    let mut searches = Vec::new();
    for block in blocks {
        match block {
            Block::Text { text, citations } => {
                let cited = citations.iter().flatten().filter_map(|citation| Source::deserialize(citation).ok());
                let mut marks: Vec<_> = cited.map(|source| format!("[{}]", number_of(source))).collect();
                marks.dedup();
                answer += &format!("{text}{}", marks.concat());
            }
            Block::Other(fields) if fields.get("type").is_some_and(|kind| kind == "web_search_tool_result") => {
                searches.extend(fields.get("content").and_then(|content| Found::deserialize(content).ok()));
            }
            _ => {}
        }
    }
    // What the model says without a search would pass for a result.
    let mut failure = Some("The server ran no search.".to_owned());
    for found in searches {
        match found {
            Found::Pages(pages) => {
                failure = None;
                for page in pages {
                    number_of(page);
                }
            }
            Found::Failure { error_code } => failure = failure.map(|_| format!("The search failed: {error_code}")),
        }
    }
    let line = |(number, Source { url, title }): (usize, &Source)| {
        format!("\n[{number}] {} <{url}>", one_line(title.as_deref().unwrap_or_default(), MAX_TITLE_BYTES))
    };
    let list: String = (1..).zip(&sources).map(line).collect();
    failure.map_or_else(|| Ok(format!("{}\n\nSources:{list}", answer.trim())), Err)
}
