//! qport among other programs: what is piped in arrives, what is piped out is exact, and the exit code is true.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::mock::{bash, refuse, say};
use crate::support::{BYPASS, World, finish};

#[test]
fn piped_input_is_sent_with_the_prompt() {
    let world = World::new();
    for command in ["bootstrap", "send", "-p"] {
        world.run_with_input(&[command, "Review this"], format!("a diff for {command}\n")).expect(0);
        assert_has!(world.mock.last().last_message(), format!("Review this\na diff for {command}"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_slow_program_in_a_pipeline_is_waited_for_and_a_silent_parent_is_not() {
    let (world, other) = (World::new(), World::new());
    let mut beside = other.command(&["bootstrap", "go"]).stdin(Stdio::piped()).spawn().unwrap();
    let _open_input = beside.stdin.take();
    world.sh(&format!("(sleep 4; echo late input) | '{}' bootstrap go", env!("CARGO_BIN_EXE_qport")));
    assert_has!(world.mock.last().last_message(), "go\nlate input");
    assert_has!(finish(beside).expect(0).err(), "nothing came from standard input");
}

#[test]
fn print_writes_the_exact_answer_off_a_terminal() {
    let world = World::new();
    let answer = "a,b\r\n\u{202e}c\u{2066}\x1b[0m\u{85}\r\n";
    world.mock.script([say(answer)]);
    assert_eq!(world.ok(&["-p", "go"]).out(), answer);
}

#[test]
fn the_work_is_finished_when_the_reader_has_gone() {
    for format in ["text", "stream-json"] {
        let world = World::new();
        world.mock.script([
            say("First.").and_call("Bash", json!({"command": "touch a"})),
            bash("touch b"),
            say("Done."),
        ]);
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = world.command(&["bootstrap", "go", BYPASS, "--output-format", format]);
        finish(command.stdout(writer).spawn().unwrap()).expect(0);
        assert!(world.has("b") && world.stored_text().contains("Done."));

        world.mock.script(vec![say("Partly").stop("max_tokens"); 4]);
        finish(command.spawn().unwrap()).expect(6);
    }
}

#[test]
fn a_scripted_chat_fails_if_a_turn_did_or_nobody_reads_on() {
    let world = World::new();
    world.mock.script([refuse(400, "invalid_request_error", "no")]);
    assert_has!(world.run_with_input(&["chat"], "one\ntwo\n").expect(1).out(), "reply");

    let (before, (reader, writer)) = (world.mock.request_count(), std::io::pipe().unwrap());
    drop(reader);
    let mut chat = world.command(&["chat"]).stdin(Stdio::piped()).stdout(writer).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"one\ntwo\nthree\n").unwrap();
    finish(chat).expect(1);
    assert_eq!(world.mock.request_count(), before + 1);
}
