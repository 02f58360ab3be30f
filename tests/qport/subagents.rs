//! The `Task` tool.

use serde_json::json;

use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World, rules};

#[test]
fn a_task_runs_in_a_child_session_and_returns_only_its_summary() {
    let world = World::new();
    world.write(
        ".claude/agents/scout.md",
        "---\ndescription: Finds things\ntools: Read, Grep\nmodel: haiku\n---\nYou only look.",
    );
    let task =
        call("Task", json!({"prompt": "/clear what is the answer?", "description": "Look", "subagent_type": "scout"}));
    world.mock.script([
        task,
        call("Read", json!({"file_path": "src/lib.rs"})),
        bash("touch ran"),
        say("It is forty-one."),
        say("Done."),
    ]);
    let result = world.json(&["bootstrap", "the parent's prompt", BYPASS]);
    assert_eq!(
        (&result["result"], &result["usage"]["output_tokens"], world.has("ran")),
        (&json!("Done."), &json!(35), false)
    );

    let requests = world.mock.requests();
    assert_has!(requests[0].text(), "Agent for Task: scout: Finds things");
    assert_eq!(
        (&requests[1].body["model"], requests[1].body["tools"].as_array().unwrap().len()),
        (&json!("claude-haiku-5-5"), 3)
    );
    assert_has!(requests[1].text(), "You only look.", "/clear what is the answer?");
    assert_lacks!(requests[1].text(), "the parent's prompt");
    assert_has!(requests[4].results()[0], "It is forty-one.");
    assert_lacks!(requests[4].text(), "pub fn answer");

    let child = &world.json(&["list-sessions"])[1];
    assert_eq!(child["title"], "Subagent: Look");
    assert_eq!(
        world.session(child["session_id"].as_str().unwrap())["metadata"]["parent"]["session_id"],
        result["session_id"]
    );
}

#[test]
fn a_subagent_has_its_parents_permissions_and_what_is_left_of_its_limits() {
    let world = World::new();
    let task = |input| call("Task", input);
    world.mock.script([
        task(json!({"prompt": "x", "subagent_type": "nobody"})),
        task(json!({"prompt": "work"})),
        task(json!({"prompt": "nested"})),
    ]);
    world.mock.respond_with(|_| bash("touch ran"));
    let result = world.run(&["--json", "bootstrap", "go", "--max-turns=5"]).expect(6).json();
    assert_eq!(
        (world.mock.request_count(), result["permission_denials"].as_array().unwrap().len(), world.has("ran")),
        (5, 2, false)
    );
    assert_has!(world.mock.last().results()[0], "no tool Task");
    assert_has!(world.stored_text(), "There is no agent", "stopped early: max_turns");

    world.mock.script([task(json!({"prompt": "work"}))]);
    let usage = world.run(&["--json", "bootstrap", "go", "--max-budget-tokens=4000"]).expect(6).json()["usage"].clone();
    let spent: u64 = usage.as_object().unwrap().values().map(|count| count.as_u64().unwrap()).sum();
    let last_request = rules::tokens(&rules::parts(&world.mock.last().body)) + 7;
    assert!(spent >= 4000 && spent - last_request < 4000, "{spent} and {last_request}");
}

#[test]
fn what_a_subagent_wrote_is_no_drift_and_an_edit_tells_of_it() {
    let world = World::new();
    let edit = |old, new| call("Edit", json!({"file_path": "src/lib.rs", "old_string": old, "new_string": new}));
    world.mock.script([
        call("Read", json!({"file_path": "src/lib.rs"})),
        call("Task", json!({"prompt": "fix"})),
        edit("41", "42"),
        say("Fixed."),
        edit("u32", "u8"),
    ]);
    let id = world.bootstrap(&["go", BYPASS]);
    assert_has!(world.mock.last().results()[2], "have changed since you read it");
    assert_eq!(world.json(&["load-session", &id])["drift"], json!(null));
}

#[test]
fn subagents_run_together_on_one_budget_and_their_changes_are_rewound_in_order() {
    let world = World::new();
    let task = |name: &str| json!({"prompt": format!("You are {name}")});
    // They take turns at one line, so neither can finish unless the other runs.
    let step = |wanted: u8| {
        bash(&format!("until grep -qx {wanted} count; do sleep 0.01; done; sleep 0.3; echo {} > count", wanted + 1))
    };
    let edit = |from: u8| {
        call(
            "Edit",
            json!({"file_path": "count", "old_string": from.to_string(), "new_string": (from + 1).to_string()}),
        )
    };
    world.write("count", "0\n");
    world.mock.script([call("Task", task("FIRST")).and_call("Task", task("SECOND"))]);
    world.mock.respond_with(move |request| {
        match (
            request.last_message().contains("[Subagent"),
            request.text().contains("You are FIRST"),
            request.results().len(),
        ) {
            (false, true, 0) => edit(0),
            (false, false, 0) => step(1),
            (false, true, 1) => step(2),
            _ => say("Done."),
        }
    });
    let id = world.bootstrap(&["go", BYPASS]);
    assert_eq!(world.read("count"), "3\n");
    world.write("../patch", world.ok(&["diff-session", &id]).out());
    world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    assert_eq!(world.read("count"), "0\n");
    world.git("apply ../patch");
    assert_eq!(world.read("count"), "3\n");

    let before = world.mock.request_count();
    world.mock.script([(0..5).fold(call("Task", task("one")), |step, _| step.and_call("Task", task("more")))]);
    world.run(&["bootstrap", "go", "--max-turns=3"]).expect(6);
    assert_eq!(world.mock.request_count() - before, 3);
}

#[test]
fn a_stream_has_a_subagents_messages_under_its_call() {
    let world = World::new();
    world.mock.script([call("Task", json!({"prompt": "Look"})), say("Seen."), say("Done.")]);
    let lines = world.ok(&["-p", "go", "--output-format=stream-json"]).lines();
    let own = lines.iter().find(|line| line["message"]["content"][0]["text"] == "Seen.").unwrap();
    assert_eq!(own["parent_tool_use_id"], world.mock.last().blocks("tool_use")[0]["id"]);
}
