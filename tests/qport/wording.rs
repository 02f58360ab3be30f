//! What the model is told of its mode, its rules and the workspace, and how people see its questions.

use serde_json::json;

use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World};

#[test]
fn the_model_is_told_what_runs_unasked_at_the_start_and_in_a_denial() {
    let world = World::new();
    world.mock.script([bash("mkdir made"), bash("make"), say("Done.")]);
    world.ok(&["bootstrap", "go", "--permission-mode=acceptEdits", "--allowed-tools=Bash(cargo test:*)"]);
    assert!(world.has("made"));
    assert_has!(world.mock.requests()[0].last_message(), "without permission: edits inside", "Bash(cargo test:*)");
    assert_has!(world.mock.last().results()[1], "nobody can be asked", "Bash(cargo test:*)", "Do what you can");

    world.ok(&["send", "again"]);
    assert_has!(world.mock.last().last_message(), "no longer holds");
    world.ok(&["send", "once more"]);
    assert_lacks!(world.mock.last().last_message(), "permission");
}

#[test]
fn the_mode_is_told_only_in_notes_and_again_after_a_compaction() {
    let world = World::new();
    let plan = "--permission-mode=plan";
    world.ok(&["bootstrap", "go", plan]);
    world.ok(&["send", "/compact", plan]);
    world.ok(&["send", "go on", plan]);
    assert_has!(world.mock.last().last_message(), "Plan mode is on");
    world.ok(&["send", "do it"]);
    assert_has!(world.mock.last().last_message(), "Plan mode is off");
    for request in world.mock.requests() {
        assert_lacks!(request.body["system"].to_string(), "Plan mode", "Change nothing");
    }
}

#[test]
fn a_guess_at_a_failures_cause_is_worded_as_one() {
    let world = World::new();
    world.mock.script([bash("echo 'localhost:5432: Connection refused'; false"), say("Done.")]);
    world.ok(&["bootstrap", "go", BYPASS]);
    assert_has!(world.mock.last().results()[0], "may be");
    assert_lacks!(world.mock.last().results()[0], "Stop trying");
}

#[test]
fn the_first_request_is_small_and_drift_names_the_new_commits() {
    let world = World::new();
    world.ok(&["bootstrap", "go"]);
    let first = world.mock.last().body.to_string();
    assert!(first.len() < 10_000, "{} bytes", first.len());
    assert_has!(first, "Commit or push only when asked");
    for subject in ["Add the parser", "Mend the parser"] {
        world.write("parser.rs", subject);
        world.commit(subject);
    }
    world.ok(&["send", "go on"]);
    assert_has!(world.mock.last().last_message(), "Add the parser", "Mend the parser");
    assert_lacks!(world.mock.last().last_message(), "First commit", "Read a changed file");
}

#[test]
fn a_projects_command_takes_the_place_of_a_report() {
    let world = World::new();
    world.write(".claude/commands/status.md", "Sum up the sprint.");
    world.ok(&["bootstrap", "/status"]);
    assert_has!(world.mock.last().last_message(), "Sum up the sprint.");
}

#[test]
fn exports_show_a_question_and_a_plan_as_text() {
    let world = World::new();
    let options = json!([{"label": "Redis", "description": "Shared"}, {"label": "Memory"}]);
    world.mock.script([
        call("AskUserQuestion", json!({"questions": [{"question": "Which cache?", "options": options}]})),
        call("ExitPlanMode", json!({"plan": "# Caching\n\n1. Add the **cache**"})),
        say("Done."),
    ]);
    let id = world.bootstrap(&["go"]);
    let export = |format| world.ok(&["export-session", &id, "--format", format]).out();
    assert_has!(export("markdown"), "AskUserQuestion(Which cache?)", "- Redis: Shared", "1. Add the **cache**");
    assert_has!(export("html"), "<li>Redis: Shared</li>", "<strong>cache</strong>", "ExitPlanMode(Caching)");
    for format in ["markdown", "html"] {
        assert_lacks!(export(format), "options", "\\n");
    }
}
