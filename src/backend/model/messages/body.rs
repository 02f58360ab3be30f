//! The JSON of a request.

use serde::Serialize;

use crate::backend::model::interface::{CacheLife, Query, SearchTool};
use crate::backend::model::transport::{Beta, Route, Transport};
use crate::session::models::Effort;
use crate::session::models::table::{Thinking, split_suffix};
use crate::session::{Block, Role, ToolDefinition};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    anthropic_beta: Vec<&'static str>,
    max_tokens: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Thinking>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<OutputConfig>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Message<'a>>,
}

#[derive(Serialize)]
struct OutputConfig {
    effort: Effort,
}

#[derive(Serialize)]
#[serde(tag = "type")]
enum Tool<'a> {
    #[serde(rename = "web_search_20250305")]
    Search {
        name: &'static str,
        #[serde(flatten)]
        limits: SearchTool<'a>,
    },
    #[serde(untagged)]
    Own {
        #[serde(flatten)]
        definition: &'a ToolDefinition,
        /// Without it, the server holds a long input back until it is whole.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        eager_input_streaming: bool,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        defer_loading: bool,
    },
}

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Marked<'a>>,
}

#[derive(Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    block: &'a Block,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<CacheControl>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum CacheControl {
    Ephemeral {
        #[serde(skip_serializing_if = "Option::is_none")]
        ttl: Option<&'static str>,
    },
}

/// Returns the body, and the betas that it needs. `model` is the provider's name for it.
pub(super) fn encode(
    query: &Query<'_>,
    model: &str,
    transport: &Transport,
) -> serde_json::Result<(Vec<u8>, Vec<Beta>)> {
    let preamble = &query.request.preamble;
    let defers = !preamble.deferred_tools.is_empty() && query.models.loads_tools(query.model);
    let with_references = defers.then(|| query.request.messages_with_references());
    let marked = |blocks, is_breakpoint: bool| {
        let mut marked: Vec<_> = <[Block]>::iter(blocks).map(|block| Marked { block, cache_control: None }).collect();
        if let Some(last) = marked
            .last_mut()
            .filter(|last| is_breakpoint && query.cache.is_some() && !matches!(last.block, Block::Other(_)))
        {
            last.cache_control =
                Some(CacheControl::Ephemeral { ttl: (query.cache == Some(CacheLife::OneHour)).then_some("1h") });
        }
        marked
    };
    // One mark writes this request to the cache. Another, where the last request ended, finds
    // that one however many blocks have come since.
    let messages = with_references.as_ref().unwrap_or(&query.request.messages);
    let last_reply = messages.iter().rposition(|message| message.role == Role::Assistant);
    let is_breakpoint = |index: usize| {
        messages[index].role == Role::User && (index + 1 == messages.len() || Some(index + 1) == last_reply)
    };
    let messages = messages.iter().enumerate().map(|(index, message)| Message {
        role: message.role,
        content: marked(&message.content, is_breakpoint(index)),
    });

    let system: Vec<_> =
        Some(&preamble.system).filter(|text| !text.trim().is_empty()).map(Block::text).into_iter().collect();
    let thinking = query.models.thinking(query.model, query.max_tokens);
    let effort = query.effort.and_then(|effort| query.models.effort(query.model, effort));
    let betas = [
        split_suffix(query.model).1.then_some(Beta::LongWindow),
        matches!(thinking, Some(Thinking::Enabled { .. })).then_some(Beta::InterleavedThinking),
        effort.map(|_| Beta::Effort),
        defers.then_some(Beta::ToolSearch),
        query.search.map(|_| Beta::WebSearch),
    ];
    let betas: Vec<_> = betas.into_iter().flatten().collect();
    let own = |definition, defer_loading| Tool::Own {
        definition,
        eager_input_streaming: transport.streams_inputs,
        defer_loading,
    };
    let tools = preamble.tools.iter().map(|tool| own(tool, false));
    let tools = tools.chain(preamble.deferred_tools.iter().map(|tool| own(tool, defers)));
    let anthropic_version = transport.route.version_in_body();
    let body = Body {
        model: anthropic_version.is_none().then_some(model),
        anthropic_version,
        anthropic_beta: transport.betas_in_body(&betas),
        max_tokens: query.max_tokens,
        stream: transport.route != Route::InvokeModel,
        thinking,
        output_config: effort.map(|effort| OutputConfig { effort }),
        tools: tools.chain(query.search.map(|limits| Tool::Search { name: "web_search", limits })).collect(),
        system: marked(&system, true),
        messages: messages.collect(),
    };
    Ok((serde_json::to_vec(&body)?, betas))
}
