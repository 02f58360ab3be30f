//! Hooks from Claude Code's settings, on the `api` backend.

use serde_json::{Value, json};

use crate::support::mock::{bash, call};
use crate::support::{BYPASS, World, finish, signal, wait_until};

pub(crate) fn group(matcher: &str, command: &str) -> Value {
    json!([{"matcher": matcher, "hooks": [{"type": "command", "command": command, "timeout": 2}]}])
}

fn hooked(hooks: Value) -> World {
    let world = World::new();
    world.write("../home/.claude/settings.json", json!({"hooks": hooks}).to_string());
    world
}

fn prints(event: &str, mut output: Value) -> String {
    output["hookEventName"] = json!(event);
    format!("echo '{}'", json!({"hookSpecificOutput": output}))
}

#[test]
fn a_rewritten_call_is_the_one_that_is_judged_and_run() {
    let rewrite = prints("PreToolUse", json!({"updatedInput": {"command": "touch rewritten"}}));
    let world =
        hooked(json!({"PreToolUse": group("Edit|Bash", &format!("cat > $CLAUDE_PROJECT_DIR/input; {rewrite}"))}));
    for (rule, is_run) in [("Bash(echo:*)", false), ("Bash(touch:*)", true)] {
        world.mock.script([call("Bash", json!({"command": "echo original", "timeout": 1}))]);
        let id = world.bootstrap(&["go", "--allowed-tools", rule]);
        assert_eq!(world.has("rewritten"), is_run);
        assert_eq!(world.mock.last().blocks("tool_use")[0]["input"]["command"], "echo original");
        let input: Value = serde_json::from_str(&world.read("input")).unwrap();
        assert_eq!(
            [&input["session_id"], &input["hook_event_name"], &input["tool_input"]["command"]],
            [&id, "PreToolUse", "echo original"]
        );
    }
}

#[test]
fn a_hook_can_allow_ask_or_refuse_but_not_override_a_rule() {
    let decides = |decision| {
        prints("PreToolUse", json!({"permissionDecision": decision, "permissionDecisionReason": "its reason"}))
    };
    for (command, flag, expected) in [
        (decides("allow"), "--max-retries=0", "ran"),
        (decides("allow"), "--disallowed-tools=Bash", "forbids it"),
        (decides("ask"), BYPASS, "needs permission"),
        (decides("deny"), BYPASS, "its reason"),
        ("echo its reason >&2; exit 2".to_owned(), BYPASS, "its reason"),
    ] {
        let world = hooked(json!({"PreToolUse": group("B.sh", &command)}));
        world.mock.script([bash("echo ran")]);
        world.bootstrap(&["go", flag]);
        assert_has!(world.mock.last().results()[0], expected);
    }
}

#[test]
fn output_is_replaced_or_added_to_and_a_failure_has_its_own_event() {
    let replace =
        prints("PostToolUse", json!({"updatedToolOutput": {"stdout": "replaced", "stderr": "", "interrupted": false}}));
    let blocks = json!({"decision": "block", "reason": "its reason"});
    let after = [group("Bash", &replace), group("Read", &format!("echo '{blocks}'"))].map(|group| group[0].clone());
    let world =
        hooked(json!({"PostToolUse": after, "PostToolUseFailure": group("*", "grep -o 'Exit code 3' >&2; exit 2")}));
    world.mock.script([bash("echo original"), call("Read", json!({"file_path": "README.md"})), bash("exit 3")]);
    world.bootstrap(&["go", BYPASS]);
    let results = world.mock.last().results();
    assert_eq!(results[0], "replaced");
    assert_has!(results[1], "# Sample", "its reason");
    assert_eq!(results[2].matches("Exit code 3").count(), 2);
}

#[test]
fn a_hook_that_misbehaves_is_reported_and_the_turn_goes_on() {
    for (command, expected) in [
        ("echo '{oops'", "malformed output"),
        ("echo words", "not JSON"),
        (&prints("PostToolUse", json!({"updatedToolOutput": 5})), "malformed output"),
        (&prints("Stop", json!({})), "answered for Stop"),
        ("echo broke >&2; exit 1", "broke"),
        ("sleep 600", "timed out"),
    ] {
        let world = hooked(json!({"PostToolUse": group("", command)}));
        world.mock.script([bash("echo original")]);
        assert_has!(world.ok(&["bootstrap", "go", BYPASS]).err(), "the PostToolUse hook", expected);
        assert_eq!(world.mock.last().results(), ["original"]);
    }
}

#[test]
fn prompts_and_starts_gain_context_and_long_context_goes_to_a_file() {
    let world = hooked(json!({
        "SessionStart": group("startup|compact", "grep -o '\"source\":\"[a-z]*'"),
        "UserPromptSubmit": group("", "grep -q forbidden && { echo not that >&2; exit 2; }; seq 5000"),
        "PreCompact": group("manual", "touch compacting"),
    }));
    world.bootstrap(&["hi"]);
    let sent = world.mock.last().last_message();
    assert_has!(sent, "\"source\":\"startup", "\n1\n2\n");
    let path = sent.split("[The rest is in ").nth(1).unwrap().split(']').next().unwrap();
    assert!(sent.len() < 3000 && std::fs::read_to_string(path).unwrap().ends_with("\n5000"));

    assert_has!(world.run(&["send", "forbidden"]).expect(2).err(), "not that");
    world.ok(&["send", "/compact"]);
    world.ok(&["send", "next"]);
    assert!(world.has("compacting"));
    assert_has!(world.mock.last().text(), "\"source\":\"compact");
    assert_lacks!(world.stored_text(), "forbidden");
    assert_has!(world.ok(&["send", "/hooks"]).out(), "PreCompact manual: touch compacting (");
}

#[test]
fn a_stop_hook_sends_the_model_back_and_any_hook_can_end_the_turn() {
    let world = hooked(
        json!({"Stop": group("", "grep -q '\"stop_hook_active\":true' || { echo run the tests >&2; exit 2; }")}),
    );
    assert_eq!(world.json(&["bootstrap", "go"])["num_turns"], 2);
    assert_has!(world.mock.last().last_message(), "run the tests");

    let world = hooked(json!({"UserPromptSubmit": group("", r#"echo '{"continue": false}'"#)}));
    world.run(&["bootstrap", "screened"]).expect(2);
    assert_lacks!(world.stored_text(), "screened");

    let world = hooked(
        json!({"Stop": group("", "exit 2"), "PostToolUse": group("", r#"echo '{"continue": false, "stopReason": "enough"}'"#)}),
    );
    assert_eq!(world.run(&["--json", "bootstrap", "go", "--max-turns=3"]).expect(6).json()["status"], "max_turns");
    world.mock.script([bash("true").and_call("Bash", json!({"command": "touch ran"}))]);
    assert_has!(world.run(&["send", "go", BYPASS]).expect(6).err(), "enough");
    assert!(!world.has("ran"));
}

#[test]
fn an_interrupt_gets_no_prompt_past_its_hooks() {
    for (event, prompt) in
        [("UserPromptSubmit", "forbidden words"), ("UserPromptExpansion", "/explain forbidden words")]
    {
        let world = World::new();
        world.bootstrap(&["first"]);
        let slow = json!([{"hooks": [{"type": "command", "command": "touch judging; sleep 600; exit 2"}]}]);
        world.write("../home/.claude/settings.json", json!({"hooks": {event: slow}}).to_string());
        let turn = world.spawn(&["send", prompt]);
        wait_until(|| world.has("judging"));
        signal(&turn, "INT");
        finish(turn).expect(130);
        world.write("../home/.claude/settings.json", "{}");
        world.ok(&["send", "second"]);
        assert_lacks!(world.mock.last().text(), "forbidden words");
    }
}

#[test]
fn hooks_around_a_prompts_own_steps_are_heard() {
    let context = prints("UserPromptExpansion", json!({"additionalContext": "from the hook"}));
    let stops = r#"echo '{"continue": false}'"#;
    let world = hooked(json!({"UserPromptExpansion": group("", &context), "PreToolUse": group("Read", stops)}));
    world.bootstrap(&["/explain this"]);
    assert_has!(world.mock.last().text(), "from the hook");
    world.run(&["send", "see @README.md"]).expect(6);
    assert_eq!(world.mock.request_count(), 1);
}

#[test]
fn what_restricts_survives_an_answer_that_is_otherwise_wrong() {
    let wrong = |decision| prints("PreToolUse", json!({"permissionDecision": decision, "additionalContext": ["x"]}));
    let stops = r#"echo '{"continue": false, "reason": 7}'"#.to_owned();
    for (command, exit) in [(wrong("deny"), 0), (wrong("ask"), 0), (wrong("defer"), 6), (stops, 6)] {
        let world = hooked(json!({"PreToolUse": group("", &command)}));
        world.mock.script([bash("touch ran")]);
        world.run(&["bootstrap", "go", BYPASS]).expect(exit);
        assert!(!world.has("ran"), "{command}");
    }
}

#[test]
fn the_context_of_a_resume_outlasts_a_refused_first_prompt() {
    let refuse = group("", "! grep -q forbidden || exit 2");
    let world = hooked(json!({"SessionStart": group("resume", "echo Welcome back"), "UserPromptSubmit": refuse}));
    let id = world.bootstrap(&["first"]);
    world.write("../prompts", "forbidden\nallowed\n");
    let mut chat = world.command(&["chat", &id]);
    finish(chat.stdin(std::fs::File::open(world.root.join("prompts")).unwrap()).spawn().unwrap());
    assert_has!(world.mock.last().last_message(), "allowed", "Welcome back");
}
