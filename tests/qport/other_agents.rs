//! Imports the sessions of Codex, pi and opencode.

use serde_json::{Value, json};

use crate::support::{World, kinds, strings_in};

const AT: &str = "2026-01-31T12:00:00Z";
const SECRET: &str = "AKIAIOSFODNN7EXAMPLF";

fn codex(folder: &str) -> Vec<Value> {
    let line = |kind: &str, payload| json!({"timestamp": AT, "type": kind, "payload": payload});
    let item = |payload| line("response_item", payload);
    let message = |role: &str, text: &str| {
        item(json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}))
    };
    vec![
        line("session_meta", json!({"id": "0199c0de-0001", "cwd": folder})),
        message("developer", "INJECTED"),
        message("user", "<environment_context>INJECTED</environment_context>"),
        message("user", "count the lines"),
        line("event_msg", json!({"type": "user_message", "message": "count the lines"})),
        item(json!({"type": "reasoning", "summary": [], "content": null, "encrypted_content": "REASONED"})),
        item(json!({"type": "custom_tool_call", "name": "apply_patch", "call_id": "a|1", "input": "*** Begin Patch"})),
        item(
            json!({"type": "function_call", "name": "shell", "call_id": "a|2", "arguments": r#"{"command":["bash","-lc","wc -l notes"]}"#}),
        ),
        item(json!({"type": "custom_tool_call_output", "call_id": "a|1", "output": "OTHER RESULT"})),
        item(json!({"type": "function_call_output", "call_id": "a|2", "output": format!("7 notes {SECRET}")})),
        message("assistant", "Seven."),
        line("novelty", json!({})),
        message("user", "ABANDONED"),
        line("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1})),
    ]
}

fn pi(folder: &str) -> Vec<Value> {
    let entry = |id: &str, parent: &str, message| json!({"type": "message", "id": id, "parentId": parent, "timestamp": AT, "message": message});
    let result = |id: &str, text: &str| json!({"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": text}]});
    let calls = json!([
        {"type": "thinking", "thinking": "REASONED", "thinkingSignature": "x"},
        {"type": "toolCall", "id": "1", "name": "read", "arguments": {"path": "notes"}},
        {"type": "toolCall", "id": "2", "name": "bash", "arguments": {"command": "wc -l notes"}},
    ]);
    vec![
        json!({"type": "session", "version": 3, "id": "0199c0de-0002", "cwd": folder}),
        entry("a", "", json!({"role": "system", "content": "INJECTED"})),
        entry("b", "a", json!({"role": "user", "content": "ABANDONED"})),
        entry("c", "a", json!({"role": "user", "content": [{"type": "text", "text": "count the lines"}]})),
        entry("d", "c", json!({"role": "assistant", "content": calls})),
        entry("e", "d", result("1", "OTHER RESULT")),
        entry("f", "e", result("2", &format!("7 notes {SECRET}"))),
        json!({"type": "novelty", "id": "g", "parentId": "f"}),
        entry("h", "g", json!({"role": "assistant", "content": [{"type": "text", "text": "Seven."}]})),
    ]
}

fn opencode() -> Value {
    let said =
        |role: &str, parts| json!({"info": {"role": role, "time": {"created": 1_769_860_800_000_u64}}, "parts": parts});
    let tool = |name: &str, input, output: &str| json!({"type": "tool", "tool": name, "callID": name, "state": {"input": input, "output": output}});
    let calls = [
        tool("read", json!({"filePath": "notes"}), "OTHER RESULT"),
        tool("bash", json!({"command": "wc -l notes"}), &format!("7 notes {SECRET}")),
    ];
    json!({"info": {"id": "ses_1", "title": "Counting"}, "messages": [
        said("user", json!([{"type": "text", "text": "count the lines"}, {"type": "text", "text": "INJECTED", "synthetic": true}])),
        said("assistant", json!([{"type": "reasoning", "text": "REASONED"}, calls[0], calls[1], {"type": "novelty"}])),
        said("assistant", json!([{"type": "text", "text": "Seven."}])),
    ]})
}

fn lines(values: &[Value]) -> String {
    values.iter().map(|value| format!("{value}\n")).collect()
}

#[test]
fn each_agents_session_goes_on_and_says_what_was_left_out() {
    for text in [lines(&codex("/elsewhere")), lines(&pi("/elsewhere")), format!("{:#}", opencode())] {
        for text in [format!("\u{feff}\r\n{}", text.replace('\n', "\r\n\r\n")), text] {
            let world = World::new();
            world.write("../in", text);
            let imported = world.json(&["import-session", "../in"])[0].take();
            assert_has!(strings_in(&imported["warnings"]), "reasoning", "context", "retold", "novelty", "redacted");
            let id = imported["session_id"].as_str().unwrap();
            assert_eq!(kinds(&world.session(id)), ["prompt", "reply", "tool_result", "note", "reply"]);
            assert_eq!(world.json(&["import-session", "../in"])[0]["added_messages"], 0);

            world.ok(&["send", "--session", id, "and now?"]);
            let request = world.mock.last();
            assert_eq!(request.blocks("tool_use")[0]["input"], json!({"command": "wc -l notes"}));
            assert_has!(request.text(), "count the lines", "7 notes", "OTHER RESULT", "Seven.");
            assert_lacks!(request.text() + &world.stored_text(), "INJECTED", "REASONED", "ABANDONED", SECRET);
        }
    }
}

#[test]
fn a_session_that_is_cut_anywhere_goes_on() {
    for entries in [codex("/elsewhere"), pi("/elsewhere")] {
        for end in 4..entries.len() {
            let world = World::new();
            world.write("../in", lines(&entries[..end]) + "{\"type\":\"mess");
            world.ok(&["import-session", "../in"]);
            world.ok(&["send", "--session=latest", "and now?"]);
        }
    }
}

#[test]
fn the_sessions_of_this_workspace_are_listed_and_grow_with_their_source() {
    let world = World::new();
    let (here, path) = (world.folder.join("src").display().to_string(), "../home/.pi/agent/sessions/--any--/1.jsonl");
    world.write("../home/.codex/sessions/2026/01/31/rollout-1.jsonl", lines(&codex(&here)));
    world.write("../home/.codex/sessions/2026/01/31/rollout-2.jsonl", lines(&codex("/elsewhere")));
    world.write(path, lines(&pi(&here)));
    assert_has!(world.ok(&["import-session"]).out(), "0199c0de-0001", "Codex", "0199c0de-0002");
    assert_eq!(world.json(&["import-session", "--all"]).as_array().unwrap().len(), 2);

    let more = json!({"type": "message", "id": "i", "parentId": "h", "message": {"role": "user", "content": "more"}});
    world.write(path, lines(&[pi(&here), vec![more]].concat()));
    assert_eq!(world.json(&["import-session", "0199c0de-0002"])[0]["added_messages"], 1);

    let other = json!({"type": "message", "id": "j", "parentId": "h", "timestamp": AT, "message": {"role": "user", "content": "rather"}});
    world.write(path, lines(&[pi(&here), vec![other]].concat()));
    let branch = world.json(&["import-session", "0199c0de-0002"])[0].take();
    assert_has!(strings_in(&world.session(branch["session_id"].as_str().unwrap())), "count the lines", "rather");
    assert_eq!(world.json(&["import-session", "0199c0de-0002"])[0]["session_id"], branch["session_id"]);
    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 3);
}

#[test]
fn a_session_of_an_early_codex_is_found_and_goes_on() {
    let world = World::new();
    let said = |role: &str, text: &str| json!({"type": "message", "id": null, "role": role, "content": [{"type": "input_text", "text": text}]});
    let output = json!({"output": "no such file", "metadata": {"exit_code": 2, "duration_seconds": 0.1}}).to_string();
    let session = [
        json!({"id": "early", "timestamp": "2025-09-03T10:00:00.000Z", "instructions": null}),
        json!({"record_type": "state"}),
        said(
            "user",
            &format!("<environment_context>\n  <cwd>{}</cwd>\n</environment_context>", world.folder.display()),
        ),
        said("user", "list the nests"),
        json!({"type": "function_call", "name": "shell", "arguments": r#"{"command":["bash","-lc","ls nests"]}"#, "call_id": "c"}),
        json!({"type": "function_call_output", "call_id": "c", "output": output}),
        said("assistant", "There are none."),
    ];
    world.write("../home/.codex/sessions/2025/09/03/rollout-early.jsonl", lines(&session));
    world.ok(&["import-session", "--all"]);
    world.ok(&["send", "--session=latest", "go on"]);
    assert_has!(world.mock.last().text(), "list the nests", "ls nests", "There are none.");
    assert_eq!(world.mock.last().results(), ["ERROR: no such file"]);
}
