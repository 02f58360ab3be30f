//! Import from Claude Code's transcripts, and export to them.

use serde_json::{Value, json};

use crate::secrets::key;
use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World, kinds};

fn line(role: &str, uuid: u32, parent: u32, message: Value) -> Value {
    let (uuid, parent) = (uuid.to_string(), (parent > 0).then(|| parent.to_string()));
    json!({"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "abc", "timestamp": format!("2025-03-01T12:00:{uuid:0>2}Z"), "message": message})
}

fn user(uuid: u32, parent: u32, content: impl Into<Value>) -> Value {
    line("user", uuid, parent, json!({"content": content.into()}))
}

fn assistant(uuid: u32, parent: u32, id: &str, output_tokens: u32, block: Value) -> Value {
    line(
        "assistant",
        uuid,
        parent,
        json!({"id": id, "model": "claude-opus-5-6", "content": [block], "usage": {"output_tokens": output_tokens}}),
    )
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// Imports the lines, continues the session, and returns the import's report and the session.
pub(crate) fn import(world: &World, text: &str) -> (Value, Value) {
    world.write("t.jsonl", text);
    let report = world.json(&["import-session", "t.jsonl"])[0].clone();
    let id = report["session_id"].as_str().unwrap();
    let session = world.session(id);
    world.ok(&["send", "--session", id, "go on"]);
    assert_eq!(world.read("t.jsonl"), text);
    (report, session)
}

pub(crate) fn repeated_usage() -> String {
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "from elsewhere"});
    jsonl(&[
        user(1, 0, "hi"),
        assistant(2, 1, "m", 9, thinking),
        assistant(3, 2, "m", 9, text("")),
        assistant(4, 3, "m", 159, text("hello")),
    ])
}

#[test]
fn a_gap_is_reported_and_every_line_arrives() {
    let world = World::new();
    let say = |n: u32| {
        if n % 2 == 1 {
            user(n, n - 1, format!("line {n}"))
        } else {
            assistant(n, if n == 4 { 99 } else { n - 1 }, &n.to_string(), 1, text(&format!("line {n}")))
        }
    };
    let (report, session) = import(&world, &jsonl(&(1..=6).map(say).collect::<Vec<_>>()));
    assert_eq!(report["warnings"], json!(["line 4: there is a gap: the parent is not in the file"]));
    assert_eq!(
        [&session["title"], &session["created_at"], &session["updated_at"]],
        ["line 1", "2025-03-01T12:00:01Z", "2025-03-01T12:00:06Z"]
    );
    (1..=6).for_each(|n| assert_has!(world.mock.last().text(), format!("line {n}")));
}

#[test]
fn results_on_sibling_branches_all_arrive() {
    let world = World::new();
    let call = |id| json!({"type": "tool_use", "id": id, "name": "Bash", "input": {}});
    let result = |id| json!([{"type": "tool_result", "tool_use_id": id, "content": format!("result {id}")}]);
    let lines = [
        user(1, 0, "go"),
        assistant(2, 1, "m", 1, call("a")),
        user(3, 2, result("a")),
        assistant(4, 2, "m", 1, call("b")),
        user(5, 4, result("b")),
    ];
    import(&world, &jsonl(&lines));
    assert_eq!(world.mock.last().results(), ["result a", "result b"]);
}

#[test]
fn usage_is_counted_once_for_each_message_however_the_file_was_saved() {
    let clean = repeated_usage();
    for saved in [clean.clone(), format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")), clean.repeat(2)] {
        let (report, session) = import(&World::new(), &saved);
        assert_eq!((&session["metadata"]["usage"]["output_tokens"], &report["warnings"]), (&json!(159), &json!([])));
        assert_eq!(kinds(&session), ["prompt", "reply"]);
    }
}

#[test]
fn damage_and_unknown_lines_are_reported_and_noise_is_no_speech() {
    let world = World::new();
    let mut lines = [
        user(1, 0, "old prompt"),
        assistant(2, 1, "a", 1, text("preserved answer")),
        json!({"type": "system", "uuid": "3", "compactMetadata": {"preservedMessages": {"uuids": ["2"]}}}),
        user(4, 3, "Its summary"),
        user(5, 4, "<command-name>/model</command-name>"),
        user(6, 5, format!("new prompt {}", key())),
        user(7, 6, "[Request interrupted by user]"),
        line("assistant", 8, 7, json!({"model": "<synthetic>", "content": [text("API Error")]})),
        json!({"type": "custom-title", "customTitle": "My title"}),
        json!({"type": "summary", "summary": "Its title"}),
        json!({"type": "hologram"}),
    ];
    lines[3]["isCompactSummary"] = json!(true);
    let (report, session) = import(&world, &format!("{}{}{{\"type\":\"us", "\0".repeat(300), jsonl(&lines)));
    assert_has!(
        report["warnings"].to_string(),
        "line 1: NUL",
        "line 11: the unknown type",
        "line 12: unreadable",
        "secrets were redacted"
    );
    assert_eq!(session["title"], "My title");
    assert_has!(world.mock.last().text(), "Its summary", "[m1] old prompt", "preserved answer", "new prompt");
    assert_lacks!(world.mock.last().text(), "/model", "Request interrupted", "API Error", key());
    assert_has!(world.run(&["import-session", "README.md"]).expect(2).err(), "holds no messages");
}

#[test]
fn the_sessions_of_this_workspace_are_found_and_never_imported_twice() {
    let world = World::new();
    let config = world.root.join("config").display().to_string();
    let world = world.with("CLAUDE_CONFIG_DIR", &config);
    let keep = |suffix: &str, id: &str, count: u32| {
        let cwd = format!("{}{suffix}", world.folder.display());
        let mut lines: Vec<_> = (1..=count).map(|n| user(n, n - 1, format!("{id} prompt {n}"))).collect();
        lines.iter_mut().for_each(|line| (line["cwd"], line["sessionId"]) = (json!(cwd), json!(id)));
        world.write(
            &format!("../config/projects/{}/{id}.jsonl", cwd.replace(|c: char| !c.is_ascii_alphanumeric(), "-")),
            jsonl(&lines),
        );
    };
    keep("", "aa11", 2);
    keep("/src", "aa22", 1);
    keep("-neighbour", "bb33", 1);
    let listed = world.json(&["import-session"]);
    assert_eq!(listed.as_array().unwrap().iter().map(|row| &row["source_id"]).collect::<Vec<_>>(), ["aa11", "aa22"]);
    world.run(&["import-session", "aa"]).expect(3);
    let added = |args: &[&str]| {
        world
            .json(args)
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["added_messages"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(added(&["import-session", "aa1"]), [2]);
    keep("", "aa11", 3);
    assert_eq!(added(&["import-session", "--all"]), [1, 1]);
    assert_eq!(added(&["import-session", "--all"]), [0, 0]);

    world.ok(&["send", "--session=aa11 prompt 1", "on here"]);
    keep("", "aa11", 4);
    assert_has!(world.ok(&["import-session", "aa11"]).err(), "gone on here too");
    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 2);
}

#[test]
fn an_export_is_a_chain_without_thinking_and_overwrites_nothing() {
    let world = World::new();
    world.mock.script([bash("echo out"), say("done")]);
    world.bootstrap(&["go", BYPASS]);
    let export = |output| world.run(&["export-session", "latest", "--format=claude", "--output", output]);
    assert_eq!(
        export("my copy.jsonl").expect(0).out(),
        format!("claude --resume '{}/my copy.jsonl'\n", world.folder.display())
    );
    let lines: Vec<Value> =
        world.read("my copy.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.len() == 4 && lines.windows(2).all(|pair| pair[1]["parentUuid"] == pair[0]["uuid"]));
    assert_lacks!(world.read("my copy.jsonl"), "thinking");
    assert_has!(export("my copy.jsonl").expect(2).err(), "exists");
    assert_has!(export("copy.txt").expect(2).err(), ".jsonl");
}
