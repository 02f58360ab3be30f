//! Puts a reply together from the events of its stream.

use serde::Deserialize;
use serde_json::Value;

use super::failure::{ApiError, Attempt};
use crate::backend::model::interface::{Progress, ProgressSink, Reply};
use crate::session::models::table::Models;
use crate::session::{BackendKind, Block, Cost, Extra, ReplyInfo, StopReason, Usage, UsageUpdate};
use crate::system::text::parse_json;

/// A block is stored a few levels down in a file that must parse again, at 128 levels at most.
const MAX_BLOCK_DEPTH: usize = 100;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Event {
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
        usage: Option<Billed>,
    },
    MessageStop,
    Error {
        error: ApiError,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub(super) struct Opening {
    id: Option<String>,
    model: Option<String>,
    usage: Option<Billed>,
}

#[derive(Default, Deserialize)]
pub(super) struct Billed {
    #[serde(flatten)]
    usage: UsageUpdate,
    iterations: Option<Vec<Iteration>>,
}

/// One of the times that a model ran for a reply. A compaction or an advisor is not part of the reply's own counts.
#[derive(Deserialize)]
struct Iteration {
    #[serde(rename = "type")]
    kind: String,
    model: Option<String>,
    #[serde(flatten)]
    usage: UsageUpdate,
}

#[derive(Deserialize)]
pub(super) struct Closing {
    stop_reason: Option<StopReason>,
    stop_details: Option<StopDetails>,
}

#[derive(Deserialize)]
struct StopDetails {
    explanation: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "type")]
pub(super) enum Delta {
    #[serde(rename = "text_delta")]
    Text { text: String },
    #[serde(rename = "thinking_delta")]
    Thinking { thinking: String },
    #[serde(rename = "signature_delta")]
    Signature { signature: String },
    #[serde(rename = "input_json_delta")]
    Input { partial_json: String },
    #[serde(rename = "citations_delta")]
    Citation { citation: Value },
    /// It has the block's final fields.
    #[serde(rename = "compaction_delta")]
    Compaction(Extra),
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
            match parse_json::<Value>(&self.input_json) {
                Ok(input) if input.is_object() && depth(&input) < MAX_BLOCK_DEPTH => {
                    drop(self.fields.insert("input".to_owned(), input))
                }
                // The call goes on with no input, so that the model is told and can try again.
                _ if matches!(stop_reason, Some(StopReason::ToolUse | StopReason::EndTurn)) => {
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

pub(super) struct Assembly {
    models: Models,
    reply: Reply,
    parts: Vec<Part>,
    price_factor: f64,
    /// What the server has run beside the reply, such as a compaction.
    side_work: Vec<Iteration>,
}

impl Assembly {
    pub(super) fn new(asked_model: &str, models: &Models) -> Self {
        let info =
            ReplyInfo { model: Some(asked_model.to_owned()), backend: Some(BackendKind::Api), ..ReplyInfo::default() };
        Self {
            models: models.clone(),
            reply: Reply { info, ..Reply::default() },
            parts: Vec::new(),
            price_factor: 1.0,
            side_work: Vec::new(),
        }
    }

    fn cost(&self) -> Cost {
        let model = self.reply.info.model.as_deref().unwrap_or_default();
        let mut cost = self.models.cost(model, self.reply.info.usage);
        for work in &self.side_work {
            cost += self.models.cost(work.model.as_deref().unwrap_or(model), work.usage.over(Usage::default()));
        }
        cost.times(self.price_factor)
    }

    fn take_usage(&mut self, billed: Option<Billed>) {
        let Billed { usage: update, iterations } = billed.unwrap_or_default();
        if let Some(iterations) = iterations {
            self.side_work = iterations
                .into_iter()
                .filter(|work| ["compaction", "advisor_message"].contains(&work.kind.as_str()))
                .collect();
        }
        self.reply.info.usage = update.over(self.reply.info.usage);
        self.price_factor = update.price_factor().unwrap_or(self.price_factor);
    }

    /// Whether the last block that has begun is a call.
    pub(super) fn is_in_call(&self) -> bool {
        self.parts.last().is_some_and(|part| part.fields.contains_key("input"))
    }

    pub(super) fn take(&mut self, event: Event, sink: &mut dyn ProgressSink) -> Result<(), Attempt> {
        let info = &mut self.reply.info;
        match event {
            Event::MessageStart { message } => {
                info.id = message.id;
                info.model = message.model.or(info.model.take());
                // A gateway that tries again within one stream starts the reply anew.
                info.stop_reason = None;
                if !std::mem::take(&mut self.parts).is_empty() {
                    self.reply.remarks.clear();
                    sink.progress(Progress::Restarted)?;
                }
                self.take_usage(message.usage);
                sink.progress(Progress::Started(self.reply.info.usage, self.cost()))?;
            }
            Event::ContentBlockStart { index, content_block: fields } => {
                if let Some(text) = fields.get("text").and_then(Value::as_str) {
                    sink.progress(Progress::Text(text))?;
                }
                // A call that is started again must run only once.
                if let Some(id) = fields.get("id") {
                    self.parts.pop_if(|last| last.index == index && last.fields.get("id") == Some(id));
                }
                self.parts.push(Part { index, fields, input_json: String::new() });
            }
            Event::ContentBlockDelta { index, delta } => {
                let Some(part) = self.parts.iter_mut().rfind(|part| part.index == index) else {
                    return Err(Attempt::malformed(format!(
                        "the stream continues block {index}, which it never started"
                    )));
                };
                match delta {
                    Delta::Text { text } => {
                        part.extend("text", &text);
                        sink.progress(Progress::Text(&text))?;
                    }
                    Delta::Thinking { thinking } => {
                        part.extend("thinking", &thinking);
                        sink.progress(Progress::Thinking(&thinking))?;
                    }
                    Delta::Signature { signature } => {
                        drop(part.fields.insert("signature".to_owned(), signature.into()))
                    }
                    Delta::Input { partial_json } => part.input_json += &partial_json,
                    Delta::Citation { citation } => match part.fields.get_mut("citations") {
                        Some(Value::Array(citations)) => citations.push(citation),
                        _ => drop(part.fields.insert("citations".to_owned(), vec![citation].into())),
                    },
                    Delta::Compaction(fields) => part.fields.extend(fields),
                    Delta::Other => {}
                }
            }
            Event::MessageDelta { delta, usage } => {
                info.stop_reason = delta.stop_reason.or(info.stop_reason.take());
                self.take_usage(usage);
                self.reply.remarks.extend(delta.stop_details.and_then(|details| details.explanation));
            }
            Event::Error { error } => return Err(Attempt::of_event(error)),
            Event::MessageStop | Event::Other => {}
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Reply {
        let cost = self.cost();
        let Self { mut reply, parts, .. } = self;
        let info = &mut reply.info;
        info.stop_reason.get_or_insert(StopReason::EndTurn);
        info.cost_usd = cost;
        for (block, remark) in parts.into_iter().map(|part| part.finish(info.stop_reason.as_ref())) {
            reply.content.extend(block);
            reply.remarks.extend(remark);
        }
        reply
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::backend::model::interface::Failure;

    impl ProgressSink for String {
        fn progress(&mut self, progress: Progress<'_>) -> crate::Result<()> {
            if let Progress::Text(text) = progress {
                self.push_str(text);
            }
            Ok(())
        }
    }

    /// The reply, and the text that was reported on the way.
    fn assemble(events: &[Value]) -> Result<(Reply, String), Attempt> {
        let mut assembly = Assembly::new("claude-haiku-4-5", &Models::default());
        let mut shown = String::new();
        for event in events {
            assembly.take(Event::deserialize(event).unwrap(), &mut shown)?;
        }
        Ok((assembly.finish(), shown))
    }

    fn start(index: usize, block: Value) -> Value {
        json!({"type": "content_block_start", "index": index, "content_block": block})
    }

    fn delta(index: usize, delta: Value) -> Value {
        json!({"type": "content_block_delta", "index": index, "delta": delta})
    }

    fn call_with(input: &str, stop_reason: &str) -> Reply {
        let events = [
            start(0, json!({"type": "tool_use", "id": "a", "name": "Read", "input": {}})),
            delta(0, json!({"type": "input_json_delta", "partial_json": input})),
            json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}}),
        ];
        assemble(&events).unwrap().0
    }

    #[test]
    fn interleaved_deltas_reach_their_own_blocks_and_unknown_blocks_are_kept() {
        let (reply, shown) = assemble(&[
            json!({"type": "message_start", "message": {"id": "m", "usage": {"input_tokens": 1_000_000}}}),
            start(0, json!({"type": "thinking", "thinking": ""})),
            start(1, json!({"type": "text", "text": "Hel"})),
            delta(0, json!({"type": "thinking_delta", "thinking": "hm"})),
            delta(1, json!({"type": "text_delta", "text": "lo"})),
            delta(0, json!({"type": "signature_delta", "signature": "s"})),
            start(2, json!({"type": "novel", "x": 1})),
            delta(2, json!({"type": "novel_delta"})),
            json!({"type": "ping"}),
        ])
        .unwrap();
        let blocks = json!([
            {"type": "thinking", "thinking": "hm", "signature": "s"}, {"type": "text", "text": "Hello"}, {"type": "novel", "x": 1},
        ]);
        assert_eq!((json!(reply.content), shown.as_str()), (blocks, "Hello"));
        assert_eq!((reply.info.stop_reason, reply.info.cost_usd.usd()), (Some(StopReason::EndTurn), Some(1.0)));
    }

    #[test]
    fn a_call_with_broken_input_is_kept_empty_unless_it_was_cut_off() {
        assert_eq!(json!(call_with(r#"{"a": 1}"#, "tool_use").content)[0]["input"], json!({"a": 1}));
        let too_deep = format!(r#"{{"a": {}{}}}"#, "[".repeat(MAX_BLOCK_DEPTH), "]".repeat(MAX_BLOCK_DEPTH));
        for input in [r#"{"a": "#, "[]", &too_deep] {
            let kept = call_with(input, "tool_use");
            let cut = call_with(input, "max_tokens");
            assert_eq!((&json!(kept.content)[0]["input"], kept.remarks.len()), (&json!({}), 1));
            assert_eq!((cut.content.len(), cut.remarks.len()), (0, 1));
        }
    }

    #[test]
    fn what_is_started_again_replaces_what_came_before() {
        let opening = json!({"type": "message_start", "message": {"id": "m"}});
        let call = |id: &str| start(0, json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}}));
        let ending = json!({"type": "message_delta", "delta": {"stop_reason": "max_tokens"}});
        for events in [
            vec![opening.clone(), call("a"), opening.clone(), call("b")],
            vec![opening.clone(), call("b"), ending, opening.clone(), call("b")],
            vec![opening.clone(), call("b"), call("b")],
        ] {
            let (reply, _) = assemble(&events).unwrap();
            assert_eq!(json!(reply.content), json!([{"type": "tool_use", "id": "b", "name": "Bash", "input": {}}]));
            assert_eq!(reply.info.stop_reason, Some(StopReason::EndTurn));
        }
    }

    #[test]
    fn inference_in_the_us_costs_a_tenth_more() {
        for (region, usd) in
            [(json!("us"), 1.1), (json!("global"), 1.0), (json!("not_available"), 1.0), (json!(null), 1.0)]
        {
            let usage = json!({"input_tokens": 1_000_000, "inference_geo": region});
            let (reply, _) = assemble(&[
                json!({"type": "message_start", "message": {"usage": usage}}),
                json!({"type": "message_delta", "delta": {}, "usage": {"output_tokens": 0}}),
            ])
            .unwrap();
            assert_eq!(reply.info.cost_usd.usd(), Some(usd));
        }
    }

    #[test]
    fn citations_and_the_servers_own_work_are_kept_and_priced() {
        let citation = json!({"type": "web_search_result_location", "url": "https://example.org"});
        let iterations =
            json!([{"type": "compaction", "input_tokens": 2_000_000}, {"type": "message", "input_tokens": 1_000_000}]);
        let usage = json!({"input_tokens": 1_000_000, "server_tool_use": {"web_search_requests": 50}, "iterations": iterations});
        let (reply, _) = assemble(&[
            start(0, json!({"type": "compaction", "content": null})),
            delta(0, json!({"type": "compaction_delta", "content": "So far"})),
            start(1, json!({"type": "text", "text": "Cited", "citations": null})),
            delta(1, json!({"type": "citations_delta", "citation": citation})),
            start(2, json!({"type": "text", "text": "Plain", "citations": []})),
            json!({"type": "message_delta", "delta": {}, "usage": usage}),
        ])
        .unwrap();
        let blocks = json!([
            {"type": "compaction", "content": "So far"},
            {"type": "text", "text": "Cited", "citations": [citation]},
            {"type": "text", "text": "Plain"},
        ]);
        assert_eq!((json!(reply.content), reply.info.cost_usd.usd()), (blocks, Some(3.5)));
    }

    #[test]
    fn only_temporary_errors_in_a_stream_are_retried() {
        let error = |kind: &str| assemble(&[json!({"type": "error", "error": {"type": kind, "message": "no"}})]);
        assert!(matches!(error("overloaded_error"), Err(Attempt::Retryable { .. })));
        assert!(matches!(error("billing_error"), Err(Attempt::Final(Failure::Fatal(_)))));
        let orphan = delta(3, json!({"type": "text_delta", "text": "x"}));
        assert!(matches!(assemble(&[orphan]), Err(Attempt::Retryable { .. })));
    }
}
