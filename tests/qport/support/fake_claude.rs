//! A `claude` that prints what a test tells it to, and records what it was given.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::World;

pub(crate) const NATIVE_ID: &str = "11111111-2222-4333-8444-555555555555";

/// After each prompt it plays the lines of `turnN`. It waits for an answer to a control request,
/// and runs a line that starts with `!`.
const SCRIPT: &str = r#"#!/bin/sh
home=$HOME/fake
case $1 in
  --version) echo '2.1.0 (Claude Code)'; exit ;;
  auth) cat "$home/auth"; exit ;;
esac
echo "$*" >> "$home/args"
for arg; do case $arg in *.jsonl) cat "$arg" > "$home/seed" ;; esac; done
while read -r line; do
  printf '%s\n' "$line" >> "$home/input"
  case $line in '{"type":"user"'*) ;; *) continue ;; esac
  turn=$(grep -c '^{"type":"user"' "$home/input")
  while read -r out <&3; do
    case $out in '!'*) eval "${out#!}"; continue ;; esac
    printf '%s\n' "$out"
    case $out in *'"control_request"'*) read -r line; printf '%s\n' "$line" >> "$home/input" ;; esac
  done 3< "$home/turn$turn"
done
"#;

pub(crate) fn install(world: &World, name: &str, script: &str) {
    let path = world.root.join("bin").join(name);
    // Written by another process: a file that any thread here has open for writing cannot be run.
    let written = world.program("sh").args(["-c", "printf %s \"$1\" > \"$0\""]).arg(&path).arg(script).status();
    assert!(written.unwrap().success());
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// A world without a key, whose signed-in `claude` plays these turns. A string is a line as it is.
pub(crate) fn world(turns: &[Vec<Value>]) -> World {
    let world = World::new().offline();
    install(&world, "claude", SCRIPT);
    world.write("../home/fake/auth", r#"{"loggedIn": true, "authMethod": "claude.ai"}"#);
    for (number, lines) in (1..).zip(turns) {
        let line = |line: &Value| line.as_str().map_or_else(|| line.to_string(), str::to_owned) + "\n";
        world.write(&format!("../home/fake/turn{number}"), lines.iter().map(line).collect::<String>());
    }
    world
}

/// The arguments of each start.
pub(crate) fn starts(world: &World) -> Vec<String> {
    world.read("../home/fake/args").lines().map(str::to_owned).collect()
}

pub(crate) fn input(world: &World, kind: &str) -> Vec<Value> {
    let lines = world.read("../home/fake/input");
    lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).filter(|line| line["type"] == kind).collect()
}

pub(crate) fn init() -> Value {
    json!({"type": "system", "subtype": "init"})
}

pub(crate) fn event(event: Value) -> Value {
    json!({"type": "stream_event", "event": event})
}

/// The start of a reply, as far as these deltas.
pub(crate) fn begun(id: &str, deltas: &[&str]) -> Vec<Value> {
    let start = json!({"type": "message_start", "message": {"id": id, "model": "claude-opus-5-6", "usage": {"input_tokens": 100, "output_tokens": 1}}});
    let deltas =
        deltas.iter().map(|text| json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}}));
    [start].into_iter().chain(deltas).map(event).collect()
}

pub(crate) fn reply(id: &str, block: Value, stop_reason: &str) -> Vec<Value> {
    let mut lines = begun(id, &block["text"].as_str().unwrap_or_default().split_inclusive(' ').collect::<Vec<_>>());
    lines.push(json!({"type": "assistant", "uuid": NATIVE_ID, "message": {"id": id, "content": [block]}}));
    lines.push(event(
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 7}}),
    ));
    lines.push(event(json!({"type": "message_stop"})));
    lines
}

pub(crate) fn says(id: &str, text: &str) -> Vec<Value> {
    reply(id, json!({"type": "text", "text": text}), "end_turn")
}

pub(crate) fn result(total_cost_usd: f64) -> Value {
    json!({"type": "result", "subtype": "success", "is_error": false, "session_id": NATIVE_ID, "total_cost_usd": total_cost_usd,
        "usage": {"input_tokens": 100, "output_tokens": 7}})
}

/// A whole turn with one answer.
pub(crate) fn turn(text: &str, total_cost_usd: f64) -> Vec<Value> {
    [vec![init()], says(text, text), vec![result(total_cost_usd)]].concat()
}
