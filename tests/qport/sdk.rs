//! The control protocol, as the Agent SDK speaks it.

use serde_json::{Value, json};

use crate::support::client::Client;
use crate::support::mock::{Mishap, bash, call, say};
use crate::support::{World, strings_in, wait_until};

const STREAMS: [&str; 3] = ["--output-format=stream-json", "--verbose", "--input-format=stream-json"];

fn start(world: &World, flags: &[&str]) -> Client {
    Client::start(world, &[&STREAMS[..], &["--permission-prompt-tool=stdio"], flags].concat())
}

fn control(client: &mut Client, request: Value) -> Value {
    client.send(json!({"type": "control_request", "request_id": "mine", "request": request}));
    client.until(|line| line["type"] == "control_response")["response"].take()
}

fn tell(client: &mut Client, content: impl Into<Value>) {
    client.send(json!({"type": "user", "uuid": "m", "message": {"role": "user", "content": content.into()}}));
}

fn result(client: &mut Client) -> Value {
    client.until(|line| line["type"] == "result")
}

/// Answers the next request, and returns it. An answer that is a string is an error.
fn answer(client: &mut Client, response: Value) -> Value {
    let mut line = client.until(|line| line["type"] == "control_request");
    let (subtype, key) = if response.is_string() { ("error", "error") } else { ("success", "response") };
    client.send(json!({"type": "control_response", "response": {"subtype": subtype, "request_id": line["request_id"], key: response}}));
    line["request"].take()
}

#[test]
fn the_end_of_the_input_stops_no_turn_and_a_bad_line_no_session() {
    let world = World::new();
    let mut client = start(&world, &["-p", "--replay-user-messages"]);
    tell(&mut client, "first");
    client.send("{broken");
    client.send(json!({"type": "control_request", "request_id": "empty"}));
    tell(&mut client, json!([{"type": "document"}]));
    tell(&mut client, "/nonsense");
    client.send(r#"{"type":"user","message":{"content":"half \ud83d"}}"#);
    client.close_input();
    let results = [(); 4].map(|()| result(&mut client));
    assert_eq!(results.each_ref().map(|result| result["is_error"] == true), [false, true, true, false]);
    assert_has!(strings_in(&results[1]["errors"]), "document");
    assert_eq!(results[0]["session_id"], results[3]["session_id"]);
    assert_eq!(client.seen.iter().filter(|line| line["subtype"] == "input_error").count(), 1);
    assert!(client.seen.iter().any(|line| line["response"]["request_id"] == "empty"));
    assert_eq!(client.seen.iter().filter(|line| line["isReplay"] == true).count(), 2);
    assert_eq!(client.finish(), Some(0));
}

#[test]
fn settings_can_come_with_initialize_and_a_composed_prompt_stays_text() {
    let world = World::new();
    let mut client = start(&world, &["--await-initialize", "--initialize-fields=settings", "--allowedTools=Bash"]);
    let answer = control(
        &mut client,
        json!({"subtype": "initialize", "settings": {"permissions": {"deny": ["Bash(touch:*)"]}}}),
    );
    assert_eq!(answer["response"]["settings_applied"], true);
    world.mock.script([bash("touch no")]);
    client.send(json!({"type": "user", "client_composed": true, "message": {"content": "/clear @README.md"}}));
    assert_eq!(result(&mut client)["stop_reason"], "end_turn");
    assert_has!(world.mock.last().text(), "/clear @README.md", "forbids");
    assert_lacks!(world.mock.last().text(), "# Sample");
}

#[test]
fn a_changed_input_runs_unless_a_rule_forbids_it() {
    let world = World::new();
    let mut client = start(&world, &["--disallowedTools=Bash(rm:*)"]);
    world.mock.script((1..=5).map(|number| bash(&format!("touch {number}"))));
    tell(&mut client, "go");
    answer(&mut client, json!({"behavior": "allow", "updatedInput": {"command": "rm README.md"}}));
    answer(&mut client, json!({"behavior": "allow", "updatedPermissions": [{"type": "removeRules"}]}));
    answer(&mut client, json!("the callback threw"));
    let rule = json!({"type": "addRules", "behavior": "allow", "destination": "session", "rules": [{"toolName": "Bash", "ruleContent": "touch:*"}]});
    let asked = answer(
        &mut client,
        json!({"behavior": "allow", "updatedInput": {"command": "touch other"}, "updatedPermissions": [rule]}),
    );
    assert_eq!(asked["permission_suggestions"][0]["rules"][0]["toolName"], "Bash");
    assert_eq!(result(&mut client)["permission_denials"].as_array().unwrap().len(), 3);
    assert_eq!(
        ["README.md", "1", "2", "3", "4", "other", "5"].map(|name| world.has(name)),
        [true, false, false, false, false, true, true]
    );
}

#[test]
fn a_hook_that_fails_or_cannot_answer_blocks() {
    let world = World::new();
    let mut client = start(&world, &["--permission-mode=bypassPermissions"]);
    control(
        &mut client,
        json!({"subtype": "initialize", "hooks": {"PreToolUse": [{"matcher": "Bash", "hookCallbackIds": ["h"]}]}}),
    );
    world.mock.script((1..=3).map(|number| bash(&format!("touch {number}"))));
    tell(&mut client, "go");
    assert_eq!(answer(&mut client, json!({}))["callback_id"], "h");
    answer(&mut client, json!("the callback threw"));
    client.close_input();
    result(&mut client);
    assert_eq!(["1", "2", "3"].map(|name| world.has(name)), [true, false, false]);
}

#[test]
fn an_interrupt_withdraws_the_open_question_and_leaves_the_queue() {
    let world = World::new();
    let mut client = start(&world, &[]);
    control(&mut client, json!({"subtype": "interrupt"}));
    world.mock.script([bash("touch no"), say("a b c").after(1, Mishap::Stall)]);
    ["first", "second"].into_iter().for_each(|text| tell(&mut client, text));
    let question = client.until(|line| line["type"] == "control_request");
    assert_eq!(control(&mut client, json!({"subtype": "interrupt"}))["response"]["still_queued"], json!(["m"]));
    assert_eq!(client.until(|line| line["type"] == "control_cancel_request")["request_id"], question["request_id"]);
    assert_eq!(result(&mut client)["status"], "interrupted");
    wait_until(|| world.mock.requests().len() == 2);
    control(&mut client, json!({"subtype": "interrupt"}));
    assert_eq!(result(&mut client)["status"], "interrupted");

    let question =
        json!({"questions": [{"question": "Which?", "header": "Which", "options": [{"label": "A"}, {"label": "B"}]}]});
    world.mock.script([call("AskUserQuestion", question.clone()), call("AskUserQuestion", question)]);
    tell(&mut client, "ask");
    client.until(|line| line["type"] == "control_request");
    control(&mut client, json!({"subtype": "interrupt"}));
    assert_eq!(result(&mut client)["permission_denials"], json!([]));

    tell(&mut client, "ask again");
    let input = json!({"answers": {"Which?": "Neither"}, "annotations": {"Which?": {"notes": "Both are slow"}}});
    answer(&mut client, json!({"behavior": "allow", "updatedInput": input}));
    result(&mut client);
    assert_has!(world.mock.last().results()[2], "Neither", "Both are slow");
}

#[test]
fn what_is_unsupported_gets_an_error_that_names_it() {
    let world = World::new();
    let mut client = start(&world, &[]);
    for (request, name) in [
        (json!({"subtype": "rewind_files"}), "rewind_files"),
        (json!({"subtype": "set_permission_mode", "mode": "auto"}), "auto"),
        (
            json!({"subtype": "set_permission_mode", "mode": "bypassPermissions"}),
            "--allow-dangerously-skip-permissions",
        ),
    ] {
        assert_has!(control(&mut client, request)["error"].to_string(), name);
    }
    for (option, value, name) in
        [("skills", json!([]), "skills"), ("hooks", json!({"SessionEnd": [{"hookCallbackIds": ["h"]}]}), "SessionEnd")]
    {
        let mut client = start(&world, &[]);
        assert_has!(control(&mut client, json!({"subtype": "initialize", option: value}))["error"].to_string(), name);
        assert_eq!(client.finish(), Some(2));
    }
    for (flag, name) in
        [("--plugin-url=x", "--plugin-url"), ("--thinking=disabled", "--thinking"), ("--resume=nothing", "nothing")]
    {
        let refused = world.run_with_input(
            &[&STREAMS[..], &[flag]].concat(),
            if name == "nothing" { r#"{"type":"user"}"# } else { "" },
        );
        assert_has!(strings_in(&refused.json()["errors"]), name);
    }
    assert!(world.mock.requests().is_empty());
}

#[test]
fn a_refusal_leaves_no_fork_and_costs_no_title() {
    let world = World::new();
    let id = world.bootstrap(&["first"]);
    let mut client = start(&world, &["--resume", &id, "--fork-session"]);
    assert_eq!(control(&mut client, json!({"subtype": "initialize", "agents": {"a": {}}}))["subtype"], "error");
    client.finish();
    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 1);

    let mut client = start(&world, &[]);
    control(&mut client, json!({"subtype": "initialize", "title": "Named"}));
    tell(&mut client, "/nonsense");
    tell(&mut client, "hello");
    client.finish();
    assert_eq!(world.json(&["list-sessions"])[0]["title"], "Named");
}

#[test]
fn continue_finds_the_session_of_a_server_that_was_killed_in_its_first_turn() {
    let world = World::new();
    world.bootstrap(&["an older session"]);
    world.mock.script([bash("kill -9 $(cat ../server)")]);
    let mut client = start(&world, &[crate::support::BYPASS]);
    world.write("../server", client.child.id().to_string());
    tell(&mut client, "cut off");
    assert_eq!(client.child.wait().unwrap().code(), None);
    world.ok(&["-p", "--continue", "go on"]);
    assert_has!(world.mock.last().text(), "cut off");
}

#[test]
fn a_resumed_session_goes_on_in_its_work_tree() {
    let world = World::new();
    let id = world.bootstrap(&["first", "--worktree", "fix"]);
    world.mock.script([bash("touch made")]);
    let mut client = start(&world, &["--resume", &id, "--allowed-tools=Bash"]);
    tell(&mut client, "go");
    result(&mut client);
    assert!(world.has(".claude/worktrees/fix/made") && !world.has("made"));
}
