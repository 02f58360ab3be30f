//! Claude Code's flags and settings that set a run up.

use serde_json::json;

use crate::support::mock::{bash, call, say};
use crate::support::{World, files_below};

const UUID: &str = "0b7e6c1e-3f5a-4c57-9d0a-2f1c8a6b4e11";

fn tool_names(world: &World) -> Vec<String> {
    let tools = world.mock.last().body["tools"].as_array().cloned().unwrap_or_default();
    tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_system_prompt_and_the_tools_are_the_runs_own_even_in_a_resumed_session() {
    let world = World::new();
    world.write("CLAUDE.md", "A rule");
    world.write("role.txt", "OWNPROMPT");
    world.ok(&["-p", "hi"]);
    world.mock.script([bash("ls")]);
    let ran = world.ok(&["-p", "hi", "-c", "--system-prompt-file", "role.txt", "--tools", "Read,Agent", "Monitor"]);
    assert_has!(world.mock.last().text(), "OWNPROMPT", "A rule", "There is no tool \"Bash\"");
    assert_lacks!(world.mock.last().text(), "You are Claude");
    assert_has!(ran.err(), "no tool named Monitor");
    assert_eq!(tool_names(&world), ["Read", "Task"]);

    for _ in 0..2 {
        world.ok(&["-p", "hi", "-c", "--tools", "", "--system-prompt", ""]);
        assert_eq!(tool_names(&world), [""; 0]);
    }
    assert!(world.mock.last().extends(&world.mock.requests()[3]));
    world.ok(&["-p", "hi", "-c", "--tools", "default"]);
    assert!(tool_names(&world).len() > 10);
}

#[test]
fn an_added_folder_counts_as_the_workspace_and_a_projects_needs_trust() {
    let world = World::new();
    world.write("../home/lib/a", "SHARED");
    let steps = || [bash("cd ../home/lib && cat a"), call("Write", json!({"file_path": "~/lib/b", "content": "b"}))];
    let denials = |flags: &[&str]| {
        world.mock.script(steps());
        let result = world.json(&[&["bootstrap", "go", "--permission-mode=acceptEdits"], flags].concat());
        std::fs::remove_file(world.root.join("home/lib/b")).ok();
        result["permission_denials"].as_array().unwrap().len()
    };
    assert_eq!(denials(&["--add-dir", "../home/lib"]), 0);
    assert_has!(world.mock.last().results()[0], "SHARED");
    world.write(".claude/settings.json", r#"{"permissions": {"additionalDirectories": ["~/lib"]}}"#);
    assert_eq!(denials(&[]), 2);
    world.ok(&["trust", "--yes"]);
    assert_eq!(denials(&[]), 0);
    assert_has!(world.run(&["-p", "go", "--add-dir", "nowhere"]).expect(2).err(), "not a folder");
}

#[test]
fn a_projects_variables_model_and_key_helper_need_trust_and_what_was_trusted_stays() {
    let world = World::new().offline().with("QPORT_BACKEND", "api");
    world.write(
        "../home/.claude/settings.json",
        r#"{"apiKeyHelper": "echo users-key", "env": {"WORD": "user", "HOME": "/"}}"#,
    );
    world.write(".claude/settings.json", r#"{"permissions": {"allow": ["Bash(env)"]}}"#);
    world.ok(&["trust", "--yes"]);
    let project = json!({"permissions": {"allow": ["Bash(env)"]}, "model": "haiku", "apiKeyHelper": "echo x >> asked; echo projects-key", "env": {"WORD": 7}});
    world.write(".claude/settings.json", project.to_string());
    for (key, model, word) in
        [("users-key", "claude-opus-5-6", "WORD=user"), ("projects-key", "claude-haiku-5-5", "WORD=7")]
    {
        world.mock.script([bash("env | grep -e WORD -e key")]);
        world.bootstrap(&["go"]);
        let request = world.mock.last();
        assert_eq!(
            (request.header("x-api-key"), &request.body["model"], request.results()),
            (Some(key), &json!(model), vec![word.to_owned()])
        );
        world.ok(&["trust", "--yes"]);
    }
    assert_eq!(world.read("asked"), "x\n");
    assert_has!(world.ok(&["config"]).out(), "env.HOME");
    assert_has!(
        world.run(&["-p", "go", "--settings", r#"{"apiKeyHelper": "echo locked >&2; exit 3"}"#]).expect(2).err(),
        "locked"
    );
}

#[test]
fn settings_and_servers_can_be_given_and_sources_left_out() {
    let world = World::new();
    let server = |name: &str| json!({"mcpServers": {name: {"command": "touch", "args": [name]}}}).to_string();
    world.write("../home/.claude.json", server("of-user"));
    world.write("given.json", server("given"));
    world.write(".claude/settings.local.json", r#"{"permissions": {"deny": ["Bash"]}}"#);
    world.mock.script([bash("touch made")]);
    let allow = r#"{"permissions": {"allow": ["Bash(touch:*)"]}}"#;
    world.ok(&[
        "-p",
        "go",
        "--settings",
        allow,
        "--setting-sources=user,project",
        "--strict-mcp-config",
        "--mcp-config",
        "given.json",
        &server("inline"),
    ]);
    assert_eq!(["made", "given", "inline", "of-user"].map(|name| world.has(name)), [true, true, true, false]);
    for flag in ["--settings=missing.json", "--mcp-config={", "--setting-sources=everyone"] {
        world.run(&["-p", "go", flag]).expect(2);
    }
}

#[test]
fn a_session_takes_a_given_id_is_forked_or_leaves_no_trace() {
    let world = World::new().with("TMPDIR", "../home");
    assert_eq!(world.json(&["-p", "FIRST", "--session-id", UUID])["session_id"], UUID);
    assert_has!(world.run(&["-p", "again", "--session-id", UUID]).expect(2).err(), "is in use");
    world.run(&["-p", "again", "--resume", UUID, "--session-id", "other"]).expect(2);
    let original = world.session(UUID);
    assert_eq!(
        world.json(&["-p", "SECOND", "--resume", UUID, "--fork-session", "--session-id", "copy"])["session_id"],
        "copy"
    );

    let (stored, at_home) = (world.stored_text(), files_below(&world.root.join("home")));
    world.mock.script([bash("touch made")]);
    world.ok(&["-p", "THIRD", "--resume", "copy", "--no-session-persistence", "--allowedTools", "Bash"]);
    assert_has!(world.mock.last().text(), "FIRST", "SECOND", "THIRD");
    assert_lacks!(world.stored_text(), "THIRD");
    assert_eq!(
        (world.session(UUID), files_below(&world.root.join("home")), world.has("made")),
        (original, at_home, true)
    );
    assert_has!(stored, "SECOND");
}

#[test]
fn an_answer_is_held_to_its_schema() {
    let world = World::new();
    let schema =
        json!({"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}).to_string();
    let answer = |count| call("StructuredOutput", json!({"count": count}));
    world.mock.script([say("Three."), answer(json!("three")), answer(json!(3))]);
    let result = world.json(&["-p", "count", "--json-schema", &schema]);
    assert_eq!(
        (&result["structured_output"], &result["result"], &result["num_turns"]),
        (&json!({"count": 3}), &json!(r#"{"count":3}"#), &json!(3))
    );
    assert_has!(world.mock.last().results()[0], "ERROR", "/count");

    let ran = world.run(&["-p", "count", "-c", "--json-schema", &schema, "--json"]).expect(1);
    assert_eq!((ran.json().get("structured_output"), &ran.json()["num_turns"]), (None, &json!(2)));
    assert_has!(ran.err(), "no answer in the shape");
    for bad in [
        "{",
        r#"{"type": "array"}"#,
        r#"{"type": "object", "required": 1}"#,
        r#"{"type": "object", "$ref": "file:///etc/passwd"}"#,
    ] {
        world.run(&["-p", "count", "--json-schema", bad]).expect(2);
    }
}
