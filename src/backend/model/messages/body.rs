//! The JSON of a request.

use serde::Serialize;
use serde_json::{Value, json};

use crate::backend::model::interface::{CacheLife, Query};
use crate::backend::model::transport::API_VERSION;
use crate::session::{Block, Role, ToolDefinition};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    anthropic_version: Option<&'static str>,
    max_tokens: u64,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_config: Option<Value>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [ToolDefinition],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    system: Vec<Marked<'a>>,
    messages: Vec<Message<'a>>,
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

/// `model` is the provider's name for it, unless that goes into the address.
pub(super) fn encode(query: &Query<'_>, model: Option<&str>) -> serde_json::Result<Vec<u8>> {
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
    let messages = &query.request.messages;
    let last_reply = messages.iter().rposition(|message| message.role == Role::Assistant);
    let is_breakpoint = |index: usize| {
        messages[index].role == Role::User && (index + 1 == messages.len() || Some(index + 1) == last_reply)
    };
    let messages = messages.iter().enumerate().map(|(index, message)| Message {
        role: message.role,
        content: marked(&message.content, is_breakpoint(index)),
    });

    let system: Vec<_> = Some(&query.request.preamble.system)
        .filter(|text| !text.trim().is_empty())
        .map(Block::text)
        .into_iter()
        .collect();
    serde_json::to_vec(&Body {
        model,
        anthropic_version: model.is_none().then_some(API_VERSION),
        max_tokens: query.max_tokens,
        stream: true,
        thinking: query
            .models
            .thinks_adaptively(query.model)
            .then(|| json!({"type": "adaptive", "display": "summarized"})),
        output_config: query
            .effort
            .and_then(|effort| query.models.effort(query.model, effort))
            .map(|effort| json!({"effort": effort})),
        tools: &query.request.preamble.tools,
        system: marked(&system, true),
        messages: messages.collect(),
    })
}
