//! Seeded sessions: turns of a prompt, a call, its output and an answer, in qport's format and in pi's.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const WORDS: &str = "the a of to in is that for it with as error value parser test function returns when module file \
                     line should cache request because after before index buffer token session commit branch failed \
                     let mut self pub fn impl match Some(x) Ok(()) -> => \"name\" { } [] i32 String Vec<u8> größe";
const TIME: &str = "2026-01-31T12:00:00Z";

pub(crate) struct Writer {
    random: StdRng,
    words: Vec<&'static str>,
}

pub(crate) struct Turn {
    id: String,
    pub prompt: String,
    output: String,
    answer: String,
}

impl Writer {
    pub(crate) fn new() -> Self {
        Self { random: StdRng::seed_from_u64(1), words: WORDS.split_whitespace().collect() }
    }

    fn text(&mut self, bytes: usize) -> String {
        let mut text = String::new();
        while text.len() < bytes {
            text += self.words.choose(&mut self.random).unwrap();
            text.push(if self.random.random_ratio(1, 10) { '\n' } else { ' ' });
        }
        text
    }

    /// A turn that takes about 5 KB in a file.
    pub(crate) fn turn(&mut self) -> Turn {
        let id = format!("toolu_{:016x}", self.random.random::<u64>());
        Turn { id, prompt: self.text(200), output: self.text(3200), answer: self.text(600) }
    }
}

fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

impl Turn {
    pub(crate) fn for_qport(&self) -> [Value; 4] {
        let reply = |content: Value, stop_reason: &str| {
            let usage = json!({"input_tokens": 12, "output_tokens": 150, "cache_read_input_tokens": 9000});
            json!({"role": "assistant", "content": content, "kind": "reply", "model": "claude-opus-5-6",
                   "stop_reason": stop_reason, "usage": usage, "cost_usd": 0.01, "at": TIME})
        };
        let result = json!([{"type": "tool_result", "tool_use_id": self.id, "content": self.output}]);
        [
            json!({"role": "user", "content": text(&self.prompt), "kind": "prompt", "at": TIME}),
            reply(
                json!([{"type": "tool_use", "id": self.id, "name": "Bash", "input": {"command": "make"}}]),
                "tool_use",
            ),
            json!({"role": "user", "content": result, "kind": "tool_result", "at": TIME}),
            reply(text(&self.answer), "end_turn"),
        ]
    }

    pub(crate) fn for_pi(&self) -> [Value; 4] {
        let reply = |content: Value, stop_reason: &str| {
            let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0.01});
            let usage = json!({"input": 12, "output": 150, "cacheRead": 9000, "cacheWrite": 0, "totalTokens": 9162, "cost": cost});
            json!({"role": "assistant", "content": content, "api": "anthropic-messages", "provider": "anthropic",
                   "model": "claude-opus-5-5", "usage": usage, "stopReason": stop_reason, "timestamp": 0})
        };
        [
            json!({"role": "user", "content": self.prompt, "timestamp": 0}),
            reply(
                json!([{"type": "toolCall", "id": self.id, "name": "bash", "arguments": {"command": "make"}}]),
                "toolUse",
            ),
            json!({"role": "toolResult", "toolCallId": self.id, "toolName": "bash", "content": text(&self.output),
                   "isError": false, "timestamp": 0}),
            reply(text(&self.answer), "stop"),
        ]
    }
}

/// Writes a session in the layout of the format's first version.
pub(crate) fn write_session(store: &Path, id: &str, messages: &[String]) {
    let metadata = json!({"message_count": messages.len(), "turn_count": messages.len() / 4, "last_status": "success"});
    let workspace = json!({"root": store.parent(), "branch": "main"});
    let mut file = BufWriter::new(File::create(store.join(format!("{id}.json"))).unwrap());
    write!(
        file,
        "{{\"format_version\":1,\n\"session_id\":\"{id}\",\n\"title\":\"Find out why the build of {id} fails\",\n\
         \"created_at\":\"{TIME}\",\n\"updated_at\":\"{}\",\n\"metadata\":{metadata},\n\
         \"workspace_context\":{workspace},\n\"messages\":[\n{}\n]}}\n",
        jiff::Timestamp::now(),
        messages.join(",\n")
    )
    .unwrap();
}

/// Stores about `bytes` of turns, and a compaction after them, as a session of qport's.
pub(crate) fn compacted_for_qport(store: &Path, id: &str, bytes: usize) {
    let mut writer = Writer::new();
    let mut messages = lines_up_to(bytes, || writer.turn().for_qport().map(|message| message.to_string()));
    let compaction = json!({"role": "user", "content": text("The context was compacted."), "kind": "compaction",
        "method": "summary", "tokens_before": 150_000, "tokens_after": 2000, "pins": [], "task": [], "task_message": 0,
        "files_read": [], "files_changed": [], "summary": writer.text(6000), "history": [], "fresh": []});
    messages.push(compaction.to_string());
    write_session(store, id, &messages);
}

/// The same as a session of pi's.
pub(crate) fn compacted_for_pi(path: &Path, bytes: usize) {
    let (mut writer, mut count) = (Writer::new(), 0_u32);
    let mut entry = |mut fields: Value| {
        count += 1;
        (fields["id"], fields["timestamp"]) = (json!(format!("{count:08x}")), json!(TIME));
        fields["parentId"] = json!((count > 1).then(|| format!("{:08x}", count - 1)));
        fields.to_string()
    };
    let mut lines = lines_up_to(bytes, || {
        writer.turn().for_pi().map(|message| entry(json!({"type": "message", "message": message})))
    });
    let kept = format!("{:08x}", lines.len() - 3);
    let summary = writer.text(6000);
    lines.push(entry(
        json!({"type": "compaction", "summary": summary, "firstKeptEntryId": kept, "tokensBefore": 150_000}),
    ));
    let header = json!({"type": "session", "version": 3, "id": "large", "timestamp": TIME, "cwd": path.parent()});
    std::fs::write(path, format!("{header}\n{}\n", lines.join("\n"))).unwrap();
}

fn lines_up_to(bytes: usize, mut turn: impl FnMut() -> [String; 4]) -> Vec<String> {
    let (mut lines, mut total) = (Vec::new(), 0);
    while total < bytes {
        lines.extend(turn().into_iter().inspect(|line| total += line.len() + 1));
    }
    lines
}
