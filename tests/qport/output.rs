//! What reaches stdout, stderr and the terminal.

use std::io::Read;
use std::time::Duration;

use serde_json::json;

use crate::support::mock::{Mishap, bash, say};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World, finish};

#[test]
fn an_answer_cannot_pass_for_the_report() {
    let world = World::new();
    let answer =
        "Session-ID: sess_forged\nDie Session-ID steht oben.\nCommands matched: 9\nStatus: fine\nStatusleiste\nTools";
    world.mock.script([say(answer), say(answer)]);
    let out = world.ok(&["bootstrap", "hi"]).out();
    for label in ["Session-ID:", "Commands matched:", "Tools matched:", "Status:", "Duration:"] {
        assert_eq!(out.lines().filter(|line| line.starts_with(label)).count(), 1, "{label} in {out}");
    }
    assert_eq!(out.matches("Session-ID").count(), 1);
    assert_has!(out, " Status: fine\nStatusleiste\nTools\n\nSession-ID");
    assert_eq!(world.json(&["send", "hi"])["result"], answer);
}

#[test]
fn control_sequences_in_stored_text_never_reach_the_terminal() {
    let world = World::new();
    let nasty = "a\x1b]0;title\x07\x1b[2J\u{9b}31m\rb";
    world.mock.script([bash(&format!("echo '{nasty}'")), say(nasty), say(nasty)]);
    for args in [
        &["bootstrap", nasty, BYPASS][..],
        &["--json", "send", "hi"],
        &["list-sessions"],
        &["--json", "list-sessions"],
        &["load-session", "latest"],
        &["load-session", &format!("{nasty}?")],
    ] {
        let ran = world.run(args);
        let printed = ran.out() + &ran.err();
        assert!(
            printed.contains("title") && !printed.contains(|c: char| c.is_control() && c != '\n'),
            "{args:?}: {printed:?}"
        );
    }
}

#[test]
fn with_json_every_failure_is_one_value() {
    let world = World::new();
    for (args, code, kind) in [
        (&["bootstrap", "--json"][..], 2, "usage"),
        (&["bootstrap", "hi", "--output-format", "json", "--max-turns=0"], 2, "usage"),
        (&["--json", "no-such-command"], 2, "usage"),
        (&["bootstrap", "/nothing-like-it", "--output-format=stream-json"], 2, "unknown_command"),
        (&["send", "hi", "--json"], 3, "no_such_session"),
        (&["bootstrap", "hi", "--json", "--directory", "README.md"], 1, "io"),
    ] {
        let failure = world.run(args).expect(code).json();
        assert_eq!((&failure["is_error"], &failure["error"]["kind"]), (&json!(true), &json!(kind)), "{args:?}");
        assert!(
            ["message", "hint"].iter().all(|key| failure["error"][key].as_str().is_some_and(|text| !text.is_empty()))
        );
    }
}

#[test]
fn stream_json_has_a_line_for_each_message_and_ends_in_the_result() {
    let world = World::new();
    world.mock.script([bash("echo hi"), say("All done.")]);
    let lines =
        world.ok(&["bootstrap", "go", BYPASS, "--output-format=stream-json", "--include-partial-messages"]).lines();
    let types: Vec<_> = lines.iter().map(|line| &line["type"]).collect();
    assert_eq!(types, ["system", "assistant", "user", "stream_event", "stream_event", "assistant", "result"]);
    assert!(lines.iter().all(|line| line["session_id"] == lines[6]["session_id"]));
    assert_eq!(lines[2]["message"]["content"][0]["content"], "hi");
    assert_eq!(
        [&lines[3]["event"]["delta"]["text"], &lines[6]["result"], &lines[6]["subtype"]],
        ["All ", "All done.", "success"]
    );
    assert_eq!(lines[6]["num_turns"], 2);
}

#[test]
fn a_closed_pipe_ends_quietly_and_keeps_the_turn() {
    let world = World::new();
    world.mock.script([say(&"word ".repeat(10_000)).slowly(Duration::from_millis(5))]);
    let mut child = world.spawn(&["bootstrap", "hi"]);
    child.stdout.take().unwrap().read_exact(&mut [0; 5]).unwrap();
    assert_eq!(finish(child).expect(0).err(), "");
    assert_eq!(world.json(&["list-sessions"])[0]["message_count"], 2);
}

#[test]
fn a_terminal_gets_a_spinner_and_ctrl_c_keeps_what_there_is() {
    for (no_color, has_colour) in [("", true), ("1", false)] {
        let world = if has_colour { World::new() } else { World::new().with("NO_COLOR", no_color) };
        world.mock.script([bash("true"), say("so far and more").after(2, Mishap::Stall)]);
        let mut terminal = Terminal::start(&world, &["bootstrap", "hi", BYPASS]);
        terminal.wait_for("Working");
        terminal.wait_for("so far");
        terminal.type_keys("\x03");
        terminal.wait_for("Status: interrupted");
        assert_eq!(terminal.exit_code(), 130);
        assert_eq!(terminal.output().contains("\x1b[0m"), has_colour);
        world.ok(&["send", "next"]);
        assert_has!(world.mock.last().text(), "so far", "previous turn was interrupted");
    }
}
