//! Puts a reply together from server-sent events.

use std::time::Duration;

use futures_util::StreamExt;
use reqwest::Response;
use serde::Deserialize;
use serde_json::Value;
use sse_stream::SseByteStream;

use super::failure::{ApiError, Attempt};
use crate::Error;
use crate::backend::{Host, Progress, Reply, models};
use crate::session::{BackendKind, Block, Extra, StopReason, UsageUpdate};

/// Far beyond any `max_tokens`, framing included.
const MAX_STREAM_BYTES: usize = 256 << 20;
/// A block is stored a few levels down in a file that must parse again, at 128 levels at most.
const MAX_BLOCK_DEPTH: usize = 100;
/// The connection is reused only if the body is read to its end.
const END_PATIENCE: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    MessageStart {
        message: Opening,
    },
    ContentBlockStart {
        index: usize,
        content_block: Extra,
    },
    ContentBlockDelta {
        index: usize,
        delta: Delta,
    },
    MessageDelta {
        delta: Closing,
        usage: Option<UsageUpdate>,
    },
    MessageStop,
    Error {
        error: ApiError,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Opening {
    id: Option<String>,
    model: Option<String>,
    usage: Option<UsageUpdate>,
}

#[derive(Deserialize)]
struct Closing {
    stop_reason: Option<StopReason>,
    stop_details: Option<StopDetails>,
}

#[derive(Deserialize)]
struct StopDetails {
    explanation: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: String },
    #[serde(other)]
    Other,
}

/// A block that is still arriving. Its type may be one that qport does not know.
struct Part {
    index: usize,
    fields: Extra,
    input_json: String,
}

impl Part {
    fn extend(&mut self, key: &str, more: &str) {
        match self.fields.get_mut(key) {
            Some(Value::String(text)) => *text += more,
            _ => drop(self.fields.insert(key.to_owned(), more.into())),
        }
    }

    /// The block, and a remark if its input was unusable.
    fn finish(mut self, stop_reason: Option<&StopReason>) -> (Option<Block>, Option<String>) {
        let is_call = self.fields.get("type").is_some_and(|kind| kind == "tool_use");
        let mut remark = None;
        if is_call && !self.fields.get("input").is_some_and(Value::is_object) {
            self.fields.insert("input".to_owned(), Extra::new().into());
        }
        if !self.input_json.trim().is_empty() {
            match serde_json::from_str::<Value>(&self.input_json) {
                Ok(input) if input.is_object() && depth(&input) < MAX_BLOCK_DEPTH => {
                    drop(self.fields.insert("input".to_owned(), input))
                }
                // The call goes on with no input, so that the model is told and can try again.
                _ if stop_reason == Some(&StopReason::ToolUse) => {
                    remark = Some("the input of a tool call was not a usable JSON object")
                }
                _ => return (None, Some("a tool call was cut off, and is not run".to_owned())),
            }
        }
        let block = Some(Value::Object(self.fields)).filter(|block| depth(block) <= MAX_BLOCK_DEPTH);
        (block.and_then(|block| Block::deserialize(block).ok()), remark.map(str::to_owned))
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub(super) async fn read(response: Response, model: &str, host: &mut dyn Host) -> Result<Reply, Attempt> {
    let content_type = response.headers().get("content-type").and_then(|value| value.to_str().ok()).unwrap_or_default();
    if ["text/html", "application/json"].iter().any(|wrong| content_type.starts_with(wrong)) {
        return Err(Error::backend(format!(
            "the server answered with {content_type}, not an event stream; check ANTHROPIC_BASE_URL"
        ))
        .into());
    }
    let mut received = 0;
    let bytes = response.bytes_stream().take_while(move |chunk| {
        received += chunk.as_ref().map_or(0, |chunk| chunk.len());
        std::future::ready(received <= MAX_STREAM_BYTES)
    });
    let mut events = std::pin::pin!(SseByteStream::new(bytes));
    let mut assembly = Assembly::default();
    while let Some(event) = events.next().await {
        let Some(data) = event.map_err(|error| Attempt::broken("the stream broke", &error))?.data else { continue };
        match serde_json::from_str(&data)
            .map_err(|error| Attempt::broken("the stream holds a malformed event", &error))?
        {
            Event::MessageStop => {
                let _ = tokio::time::timeout(END_PATIENCE, events.next()).await;
                return Ok(assembly.finish(model));
            }
            event => assembly.take(event, host)?,
        }
    }
    Err(Attempt::Passing { cause: "the stream ended before the reply did".to_owned(), delay: None })
}

#[derive(Default)]
struct Assembly {
    reply: Reply,
    parts: Vec<Part>,
}

impl Assembly {
    fn take(&mut self, event: Event, host: &mut dyn Host) -> Result<(), Attempt> {
        let info = &mut self.reply.info;
        match event {
            Event::MessageStart { message } => {
                (info.id, info.model) = (message.id, message.model);
                info.usage = message.usage.map_or(info.usage, |update| update.over(info.usage));
                host.progress(Progress::Started(info.usage))?;
            }
            Event::ContentBlockStart { index, content_block: fields } => {
                if let Some(text) = fields.get("text").and_then(Value::as_str) {
                    host.progress(Progress::Text(text))?;
                }
                self.parts.push(Part { index, fields, input_json: String::new() });
            }
            Event::ContentBlockDelta { index, delta } => {
                let Some(part) = self.parts.iter_mut().rfind(|part| part.index == index) else {
                    return Err(Attempt::Passing {
                        cause: format!("the stream continues block {index}, which it never started"),
                        delay: None,
                    });
                };
                match delta {
                    Delta::Text { text } => {
                        part.extend("text", &text);
                        host.progress(Progress::Text(&text))?;
                    }
                    Delta::Thinking { thinking } => {
                        part.extend("thinking", &thinking);
                        host.progress(Progress::Thinking(&thinking))?;
                    }
                    Delta::Signature { signature } => {
                        drop(part.fields.insert("signature".to_owned(), signature.into()))
                    }
                    Delta::Input { partial_json } => part.input_json += &partial_json,
                    Delta::Other => {}
                }
            }
            Event::MessageDelta { delta, usage } => {
                info.stop_reason = delta.stop_reason.or(info.stop_reason.take());
                info.usage = usage.map_or(info.usage, |update| update.over(info.usage));
                self.reply.remarks.extend(delta.stop_details.and_then(|details| details.explanation));
            }
            Event::Error { error } => return Err(Attempt::of_event(error)),
            Event::MessageStop | Event::Other => {}
        }
        Ok(())
    }

    fn finish(self, asked_model: &str) -> Reply {
        let Self { mut reply, parts } = self;
        let info = &mut reply.info;
        info.backend = Some(BackendKind::Api);
        info.stop_reason.get_or_insert(StopReason::EndTurn);
        info.cost_usd = models::cost(info.model.get_or_insert_with(|| asked_model.to_owned()), info.usage);
        for (block, remark) in parts.into_iter().map(|part| part.finish(info.stop_reason.as_ref())) {
            reply.content.extend(block);
            reply.remarks.extend(remark);
        }
        reply
    }
}
