//! `qport doctor`, and its probes of a `claude` program.

use serde_json::{Value, json};

use crate::support::mock::{Step, call, refuse, say};

use crate::support::{World, fake_claude, strings_in};

fn statuses(checks: &Value) -> Vec<&str> {
    checks.as_array().unwrap().iter().map(|check| check["status"].as_str().unwrap()).collect()
}

fn probe(world: &World, program: &str, code: i32) -> Value {
    world.mock.respond_with(|request| {
        let text = request.text();
        say(text.find("HERON").map_or("one two three", |at| &text[at..at + 10]))
    });
    let ran = world.run(&["doctor", "--probe", "--json", "--claude-bin", program]).expect(code);
    assert_has!(ran.err(), "spends tokens");
    ran.json()
}

#[test]
fn each_problem_comes_with_a_fix_and_no_credential_is_shown() {
    let world = fake_claude::world(&[]).with("ANTHROPIC_API_KEY", "test-key");
    let ran = world.ok(&["doctor"]);
    assert_has!(ran.out(), "ANTHROPIC_API_KEY", "Claude Code 2.1.0", "signed in", "On branch main");
    assert_lacks!(ran.out(), "test-key", "Fix:");
    assert!(!world.has(".port_sessions"));

    let world = World::plain().offline();
    world.write(".port_sessions/broken.json", "{");
    let checks = world.json(&["doctor"]);
    assert_eq!(statuses(&checks), ["warning"; 5]);
    assert_has!(strings_in(&checks), "repair-session", "git init", "set ANTHROPIC_API_KEY", "npm");
    world.with("QPORT_SESSIONS_DIR", ".port_sessions/broken.json").run(&["doctor"]).expect(1);
}

#[test]
fn a_remote_is_tried() {
    let root = World::new();
    let folder = |name: &str| format!("file://{}/{name}", root.root.display());
    for (remote, status, code) in [
        (folder("shared"), "pass", 0),
        (folder("unmounted/shared"), "warning", 0),
        ("s3://team".to_owned(), "failure", 1),
    ] {
        let checks = World::new().with("QPORT_REMOTE", &remote).run(&["doctor", "--json"]).expect(code).json();
        let check = checks.as_array().unwrap().iter().find(|check| check["name"] == "remote").unwrap();
        assert_eq!(check["status"], status, "{check}");
    }
}

#[test]
fn the_probes_pass_against_qport_and_each_fails_against_a_fake_that_breaks_it() {
    let world = World::new();
    assert_eq!(statuses(&probe(&world, env!("CARGO_BIN_EXE_qport"), 0)), ["pass"; 4]);
    for (broken, edit) in [
        (0, r#"/"result":"HERON/{/"cache_read_input_tokens":0/!s/"session_id":"/&x/}"#),
        (1, "s/HERON/EGRET/"),
        (2, "/text_delta/d"),
        (2, r#"/one two three/{/"type":"result"/d}"#),
        (3, r#"s/"cache_read_input_tokens":[0-9]*/"cache_read_input_tokens":0/"#),
        (3, r#"s/"input_tokens"/"renamed"/"#),
    ] {
        fake_claude::install(
            &world,
            "broken",
            &format!("#!/bin/sh\n'{}' \"$@\" | sed '{edit}'", env!("CARGO_BIN_EXE_qport")),
        );
        let expected: Vec<_> = (0..4).map(|index| if index == broken { "deviation" } else { "pass" }).collect();
        assert_eq!(statuses(&probe(&world, "broken", 1)), expected, "{edit}");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn the_probes_pass_against_the_real_program() {
    assert_eq!(statuses(&probe(&crate::claude_real::world(), "claude", 0)), ["pass"; 4]);
}

/// The live checks against a server that gives these replies, as `name status`, and all that was printed.
fn live(world: &World, steps: [Step; 3], code: i32) -> (Vec<String>, String) {
    world.mock.script(steps);
    // The instructions for a summary hold all its headings.
    world.mock.respond_with(|request| say(request.body["system"][0]["text"].as_str().unwrap()));
    let ran = world.run(&["--json", "doctor", "--live"]).expect(code);
    let line = |check: &Value| format!("{} {}", check["name"].as_str().unwrap(), check["status"].as_str().unwrap());
    (ran.json().as_array().unwrap()[1..].iter().map(line).collect(), ran.out())
}

#[test]
fn the_live_check_passes_a_sound_server_and_names_each_deviation() {
    const KEY: &str = "key-that-must-not-show";
    let world = World::new().with("ANTHROPIC_API_KEY", KEY);
    let reports = || call("report", json!({"sum": 732}));
    let (found, printed) = live(&world, [say("Hello."), reports(), say("Done.")], 0);
    assert_eq!(found, ["reply pass", "call pass", "thinking pass", "cache pass", "compaction pass", "cost pass"]);
    assert_has!(printed, "claude-opus-5-6", "$0.0");
    assert!(!world.has(".port_sessions"));

    let quoting = || refuse(400, "invalid_request_error", &format!("bad signature for {KEY}"));
    for (steps, expected) in [
        ([quoting(), say(""), say("")], "reply deviation"),
        ([say("Hello."), say("732"), say("No sections.")], "call deviation"),
        ([say("Hello."), say("732"), say("No sections.")], "compaction deviation"),
        ([say("Hello."), reports(), quoting()], "thinking deviation"),
    ] {
        let (found, printed) = live(&world, steps, 1);
        assert!(found.contains(&expected.to_owned()), "{found:?}");
        assert_lacks!(printed, KEY);
    }
    world.mock.never_cache();
    assert_has!(live(&world, [say("Hello."), reports(), say("Done.")], 1).0.join(", "), "cache deviation");
}
