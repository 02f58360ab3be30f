//! `qport -p` in place of `claude -p`.

use serde_json::json;

use crate::support::World;
use crate::support::mock::{bash, say};

#[test]
fn text_is_the_final_answer_alone_and_flags_are_spelled_as_claude_does() {
    let world = World::new();
    world.mock.script([
        say("First this.").and_call("Bash", json!({"command": "touch a"})),
        bash("mkdir b"),
        say("Session-ID: stays"),
    ]);
    let ran = world.ok(&[
        "-p",
        "go",
        "--allowedTools",
        "Bash(touch:*)",
        "Bash(mkdir:*)",
        "--append-system-prompt",
        "Be terse.",
    ]);
    assert_eq!((ran.out().as_str(), world.has("a"), world.has("b")), ("Session-ID: stays\n", true, true));
    assert_has!(world.mock.last().text(), "Be terse.");
}

#[test]
fn a_session_is_resumed_or_continued_and_input_is_piped() {
    let world = World::new();
    world.write("CLAUDE.md", "A rule");
    let first =
        world.run_with_input(&["--print", "--output-format", "json", "-c", "--bare"], "from stdin").expect(0).json();
    assert_lacks!(world.mock.last().text(), "A rule");
    let id = first["session_id"].as_str().unwrap();
    assert_eq!(world.ok(&["-p", "other"]).out(), "reply 1\n");
    assert_eq!(world.run_with_input(&["--resume", id, "-p", "Explain this"], "a log").expect(0).out(), "reply 2\n");
    assert_has!(world.mock.last().text(), "from stdin", "Explain this\na log");

    let all = world.ok(&["-p", "--continue", "--verbose", "--output-format=json", "more"]).json();
    assert_eq!(
        all.as_array().unwrap().iter().map(|line| &line["type"]).collect::<Vec<_>>(),
        ["system", "assistant", "result"]
    );
    assert_eq!([&all[1]["message"]["type"], &all[2]["session_id"]], ["message", id]);
    world.run(&["-p", "hi", "--resume", "none"]).expect(3);
    world.run(&["-p"]).expect(2);
    assert_has!(world.offline().run(&["-p", "hi"]).expect(2).err(), "no API key");
}

#[test]
fn the_hint_after_an_early_stop_continues_that_session_and_not_the_current_one() {
    let world = World::new();
    world.bootstrap(&["mine"]);
    world.mock.script([bash("true")]);
    let ran = world.run(&["-p", "go", "--session-id=job", "--max-turns=1"]).expect(6);
    assert_has!(ran.err(), "`qport send --session job Continue`");
}
