//! The `cli` backend against a fake. `claude_real.rs` has the same against the real program.

use qport::{Event, PermissionMode, QueryEnginePort};
use serde_json::{Value, json};

use crate::crashes::{is_alive, kill};
use crate::support::fake_claude::{self as fake, NATIVE_ID, begun, event, init, reply, result, says, turn};
use crate::support::{finish, kinds, signal, strings_in, wait_until};

fn asks(tool: &str, input: Value) -> Vec<Value> {
    let request = json!({"subtype": "can_use_tool", "tool_name": tool, "input": input, "tool_use_id": tool});
    let result = json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": tool, "content": "done"}]}});
    let mut lines = reply(tool, json!({"type": "tool_use", "id": tool, "name": tool, "input": input}), "tool_use");
    lines.extend([json!({"type": "control_request", "request_id": tool, "request": request}), result]);
    lines
}

#[test]
fn auto_takes_a_signed_in_claude_and_a_named_backend_never_falls_back() {
    let signed_out = json!({"type": "result", "subtype": "success", "is_error": true, "api_error": "no_credential"});
    let world = fake::world(&[turn("hello", 0.5), vec![init(), signed_out]]);
    assert_eq!(world.json(&["bootstrap", "hi"])["backend"], "cli");
    assert_lacks!(fake::starts(&world)[0], "--bare", "bypass");

    world.write("../home/fake/auth", r#"{"loggedIn": false}"#);
    assert_eq!(world.json(&["bootstrap", "hi"])["backend"], "offline");
    assert_has!(world.run(&["-p", "hi"]).expect(2).err(), "no API key", "not signed in");
    assert_has!(world.run(&["bootstrap", "hi", "--backend=cli"]).expect(2).err(), "not signed in");
    assert_has!(world.run(&["bootstrap", "hi", "--claude-bin=./missing"]).expect(2).err(), "not a program");
    for arg in ["--output-format=text", "--resume", "--dangerously-skip-permissions", "--setting-sources=project"] {
        assert_has!(
            world.run(&["bootstrap", "hi", "--backend=cli", "--claude-arg", arg]).expect(2).err(),
            "cannot be passed"
        );
    }
}

#[test]
fn text_arrives_once_and_noise_is_counted() {
    let synthetic = json!({"type": "assistant", "message": {"id": "x", "model": "<synthetic>", "content": [{"type": "text", "text": "noise"}]}});
    let sentinel =
        json!({"type": "user", "message": {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}});
    let subagent = json!({"type": "assistant", "parent_tool_use_id": "t", "message": {"id": "y", "content": [{"type": "text", "text": "noise"}]}});
    let lines = [
        vec![
            json!("not JSON"),
            json!({"type": "system", "subtype": "ui_invalidate", "event": "x"}),
            init(),
            json!({"type": "hologram"}),
        ],
        begun("cut", &["one ", "two "]),
        vec![
            event(json!({"type": "message_stop"})),
            json!({"type": "system", "subtype": "api_retry", "attempt": 1, "retry_delay_ms": 1}),
        ],
        reply("first", json!({"type": "text", "text": "one two three "}), "max_tokens"),
        vec![synthetic, sentinel, subagent],
        vec![
            json!(
                r#"{"type":"assistant","message":{"id":"unstreamed","content":[{"type":"text","text":"four \ud83d"}]}}"#
            ),
            result(0.5),
        ],
    ]
    .concat();
    let world = fake::world(&[lines.clone(), lines]);
    let ran = world.ok(&["bootstrap", "hi"]);
    assert!(ran.out().starts_with("one two three four \u{fffd}\n\nSession-ID"), "{}", ran.out());
    assert_has!(ran.err(), "2 of Claude Code's lines were not understood");
    assert_lacks!(world.stored_text(), "noise", "Request interrupted");
    assert_eq!(world.json(&["bootstrap", "hi"])["result"], "one two three four \u{fffd}");
}

#[test]
fn its_copy_is_resumed_while_it_exists_and_rebuilt_from_ours_when_not() {
    let gone = json!({"type": "result", "subtype": "error_during_execution", "is_error": true, "errors": ["No conversation found"]});
    let world =
        fake::world(&[turn("first answer", 0.5), turn("second answer", 0.75), vec![gone], turn("third answer", 0.125)]);
    let id = world.bootstrap(&["first prompt"]);
    world.ok(&["send", "/pin a rule"]);
    let second = world.json(&["send", "/usr/lib has @notes"]);
    assert_eq!(
        [&second["turn_cost_usd"], &second["total_cost_usd"]].map(|usd| (usd.as_f64().unwrap() * 1e6).round()),
        [250_000.0, 750_000.0]
    );
    assert_has!(fake::starts(&world)[1], format!("--resume {NATIVE_ID}"));
    let sent = &fake::input(&world, "user")[1]["message"]["content"];
    assert_has!(strings_in(sent), "a rule", "/usr/lib has @notes");
    assert_lacks!(strings_in(sent.as_array().unwrap().last().unwrap()), "@notes");
    assert_lacks!(strings_in(sent), "first prompt");

    assert_has!(world.ok(&["send", "third prompt"]).err(), "could not resume");
    assert_has!(world.read("../home/fake/seed"), "first prompt", "a rule", "second answer");
    assert_eq!(world.session(&id)["metadata"]["usage"]["output_tokens"], 21);
}

#[tokio::test]
async fn one_process_serves_every_turn_and_approving_a_plan_widens_nothing() {
    let questions = json!({"questions": [
        {"question": "Colour?", "options": [{"label": "Red"}, {"label": "Blue"}]},
        {"question": "Sizes?", "options": [{"label": "S"}, {"label": "L"}], "multiSelect": true},
    ]});
    let write = || asks("Write", json!({"file_path": "a", "content": ""}));
    let calls = [
        asks("AskUserQuestion", questions),
        write(),
        asks("ExitPlanMode", json!({"plan": "The plan"})),
        asks("WebFetch", json!({"url": "u"})),
    ];
    let second = [vec![init()], write(), says("b", "b"), vec![result(0.2)]].concat();
    let world = fake::world(&[[vec![init()], calls.concat(), says("a", "a"), vec![result(0.1)]].concat(), second]);
    let mut config = world.config();
    config.permission_mode = PermissionMode::Plan;
    let mut engine = QueryEnginePort::from_workspace(config).unwrap();
    let on_event = |event| match event {
        Event::Questions(request) => request.answer(vec![vec!["Blue".to_owned()], vec!["L".to_owned()]]),
        Event::Permission(request) if request.preview == "The plan" => request.allow(),
        _ => {}
    };
    engine.stream_submit_message("plan it", on_event).await.unwrap();
    let denials = engine.submit_message("do it").await.unwrap().permission_denials;

    assert_eq!(fake::starts(&world).len(), 1);
    assert_has!(denials[0].reason, "needs permission");
    let answers: Vec<_> =
        fake::input(&world, "control_response").iter().map(|line| line["response"]["response"].clone()).collect();
    assert_eq!(
        answers.iter().map(|answer| &answer["behavior"]).collect::<Vec<_>>(),
        ["allow", "deny", "allow", "deny", "deny"]
    );
    assert_eq!(answers[0]["updatedInput"]["answers"], json!({"Colour?": "Blue", "Sizes?": ["L"]}));
}

#[test]
fn its_own_compaction_lands_in_the_transcript_with_the_pins_and_its_cost() {
    let summary = json!({"type": "user", "isSynthetic": true, "message": {"content": "Its summary"}});
    let mut end = result(0.9);
    end["model_usage_since_last_result"] =
        json!({"a": {"outputTokens": 7, "costUSD": 0.25}, "b": {"outputTokens": 50, "costUSD": 0.25}});
    let compacting =
        [vec![init(), json!({"type": "system", "subtype": "compact_boundary"}), summary], says("b", "b"), vec![end]]
            .concat();
    let world = fake::world(&[compacting, turn("c", 0.1)]);
    let id = world.bootstrap(&["/pin a rule"]);
    let ran = world.ok(&["--json", "send", "the task"]);
    assert_eq!(
        (&ran.json()["usage"]["output_tokens"], (ran.json()["turn_cost_usd"].as_f64().unwrap() * 1e6).round()),
        (&json!(57), 500_000.0)
    );
    assert_has!(ran.err(), "Claude Code wrote a summary");
    assert_eq!(kinds(&world.session(&id))[3..], ["prompt", "compaction", "reply"]);
    world.ok(&["send", "next"]);
    assert_has!(world.read("../home/fake/seed"), "Its summary", "a rule", "the task");
}

#[test]
fn failures_are_errors_with_their_cause_and_a_refused_key_is_not_waited_out() {
    let retry = |attempt| json!({"type": "system", "subtype": "api_retry", "attempt": attempt, "retry_delay_ms": 1, "error_status": 401});
    for (lines, code, expected) in [
        (vec![init(), retry(1), retry(2), json!("!sleep 600")], 1, "authentication"),
        (
            vec![init(), json!({"type": "result", "subtype": "success", "is_error": true, "result": "Overloaded"})],
            1,
            "Overloaded",
        ),
        (vec![init(), json!({"type": "result", "subtype": "error_max_turns", "is_error": true})], 6, "--max-turns"),
        (vec![json!("!echo Out of memory >&2; exit 3")], 1, "Out of memory"),
    ] {
        let world = fake::world(&[lines]);
        let result = world.run(&["--json", "bootstrap", "hi"]).expect(code).json();
        assert_has!(strings_in(&result["error"]), expected);
        assert_eq!(kinds(&world.session(result["session_id"].as_str().unwrap())), ["prompt"]);
    }
}

#[test]
fn a_claude_that_will_not_stop_dies_all_the_same() {
    let stubborn = json!("!trap '' TERM; sleep 600 & echo $! $$ | tr ' ' '\\n' > pids; wait");
    for name in ["KILL", "INT", "none"] {
        let lines = if name == "none" { turn("so far", 0.1) } else { [vec![init()], begun("a", &["so far"])].concat() };
        let world = fake::world(&[[lines, vec![stubborn.clone()]].concat()]);
        let child = world.spawn(&["bootstrap", "hi"]);
        wait_until(|| {
            world.has("pids") && world.read("pids").lines().count() == 2 && world.stored_text().contains("far")
        });
        match name {
            "KILL" => kill(child),
            "INT" => {
                signal(&child, name);
                finish(child).expect(130);
            }
            _ => drop(finish(child).expect(0)),
        }
        wait_until(|| !world.read("pids").lines().any(is_alive));
        assert_eq!(world.json(&["list-sessions"])[0]["message_count"], 2);
    }
}

#[test]
fn claude_code_may_compact_after_a_reply_that_was_cut() {
    let boundary = json!({"type": "system", "subtype": "compact_boundary"});
    let summary = json!({"type": "user", "isSynthetic": true, "message": {"content": "The summary"}});
    let stop = event(json!({"type": "message_stop"}));
    let cut = [begun("m1", &["A long start ", "that breaks"]), vec![stop, boundary, summary]].concat();
    let rest = [says("m2", "Short"), vec![result(0.1)]].concat();
    let world = fake::world(&[[vec![init()], cut, rest].concat()]);
    let result = world.json(&["bootstrap", "go"]);
    let session = world.session(result["session_id"].as_str().unwrap());
    assert_eq!(
        (&result["result"], kinds(&session)),
        (&json!("Short"), vec!["prompt", "abandoned", "compaction", "reply"])
    );
    assert_has!(session.to_string(), "A long start that breaks");
}

#[tokio::test]
async fn a_rule_that_comes_between_turns_reaches_claude_code() {
    let world = fake::world(&[turn("one", 0.1), turn("two", 0.2), turn("three", 0.1)]);
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    engine.submit_message("one").await.unwrap();
    engine.submit_message("two").await.unwrap();
    engine.controls().forbid(vec!["Read(.env)".parse().unwrap()]);
    engine.submit_message("three").await.unwrap();
    assert_eq!(fake::starts(&world).iter().map(|args| args.contains(".env")).collect::<Vec<_>>(), [false, true]);
}
