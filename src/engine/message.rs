//! A message of the conversation as the host sees it.

use serde::Serialize;

use super::question::ToolCall;
use crate::session::context::RequestMessage;
use crate::session::{Block, Cost, Kind, Message, ReplyInfo, Role, StopReason, Usage};

/// A reply of the model's, or what is sent to it. It serialises in the shape of the Messages API.
#[derive(Debug, Clone, Serialize)]
pub struct ModelMessage {
    role: Role,
    content: Vec<Block>,
    #[serde(flatten)]
    reply: Option<ReplyFields>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "type", rename = "message")]
struct ReplyFields {
    id: Option<String>,
    model: Option<String>,
    stop_reason: Option<StopReason>,
    usage: Usage,
    #[serde(skip)]
    cost: Cost,
}

/// What the model is told of one of its calls.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolOutcome {
    /// The ID of the call.
    pub tool_use_id: String,
    /// The text of the result.
    pub text: String,
    /// Whether the call failed or was denied.
    pub is_error: bool,
}

impl ModelMessage {
    pub(super) fn of(Message { role, content, kind, .. }: Message) -> Self {
        let reply = match kind {
            Kind::Reply(ReplyInfo { id, model, stop_reason, usage, cost_usd: cost, .. }) => {
                Some(ReplyFields { id, model, stop_reason, usage, cost })
            }
            _ => None,
        };
        Self { role, content, reply }
    }

    pub(super) fn of_request(RequestMessage { role, content }: RequestMessage) -> Self {
        Self { role, content, reply: None }
    }

    /// Whether the model wrote it.
    pub fn is_reply(&self) -> bool {
        self.role == Role::Assistant
    }

    /// For a reply in an event: whether it ended at a limit. If another follows, its text continues this one's.
    pub fn is_cut_off(&self) -> bool {
        self.reply.as_ref().and_then(|reply| reply.stop_reason.as_ref()).is_some_and(StopReason::is_limit)
    }

    /// Its text, without thinking, calls and results.
    pub fn text(&self) -> String {
        Block::joined_text(&self.content)
    }

    /// The calls that it asks for. None has been judged yet.
    pub fn calls(&self) -> impl Iterator<Item = ToolCall> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolUse(call) => Some(ToolCall::of(call)),
            _ => None,
        })
    }

    /// The results of calls that it holds.
    pub fn results(&self) -> impl Iterator<Item = ToolOutcome> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolResult(result) => Some(ToolOutcome {
                tool_use_id: result.tool_use_id.clone(),
                text: result.content.text(),
                is_error: result.is_error,
            }),
            _ => None,
        })
    }

    /// For a reply in an [event](crate::Event::Message): the model that gave it.
    pub fn model(&self) -> Option<&str> {
        self.reply.as_ref()?.model.as_deref()
    }

    /// For a reply in an event: the tokens of its request.
    pub fn usage(&self) -> Option<Usage> {
        self.reply.as_ref().map(|reply| reply.usage)
    }

    /// For a reply in an event: what its request cost.
    pub fn cost(&self) -> Option<Cost> {
        self.reply.as_ref().map(|reply| reply.cost)
    }
}
