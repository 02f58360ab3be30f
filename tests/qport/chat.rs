//! The chat's input and what it shows, on an emulated screen.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::json;
use vt100::Color;

use crate::support::mock::{Mishap, bash, call, say, think};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World, kinds};

const RED: Color = Color::Idx(1);
const GREEN: Color = Color::Idx(2);

pub(crate) fn chat(world: &World, args: &[&str]) -> Terminal {
    let terminal = Terminal::start(world, args);
    terminal.see(&["context "]);
    terminal
}

/// Waits for the turn to end, with `text` on the screen.
#[track_caller]
pub(crate) fn settle(terminal: &Terminal, text: &str) {
    terminal.until(text, |screen| screen.contents().contains(text) && !screen.contents().contains("Esc stops"));
}

#[track_caller]
pub(crate) fn enter(terminal: &mut Terminal, keys: &str, expected: &str) {
    terminal.type_keys(keys);
    settle(terminal, expected);
}

fn edit() -> crate::support::mock::Step {
    call("Edit", json!({"file_path": "notes.txt", "old_string": "old line", "new_string": "new line"}))
}

#[test]
fn edits_commands_thinking_todos_subagents_and_jobs_are_visible() {
    let world = World::new();
    world.write("notes.txt", "first\nold line\n");
    let todos =
        json!({"todos": [{"content": "Mend it", "status": "in_progress"}, {"content": "Ship", "status": "pending"}]});
    world.mock.script([
        think("A passing thought").and_call("TodoWrite", todos),
        call("Read", json!({"file_path": "notes.txt"})),
        edit(),
        call("Bash", json!({"command": "sleep 60", "run_in_background": true})),
        call("Task", json!({"description": "Look", "prompt": "look around"})),
        call("Read", json!({"file_path": "README.md"})),
        say("Seen."),
        bash("echo li$((1))ve; until [ -f go ]; do sleep 0.02; done; exit $((1 + 2))"),
        say("Done."),
    ]);
    let mut terminal = chat(&world, &["chat", BYPASS]);
    terminal.type_keys("work\r");
    assert!(terminal.cell_of("A passing thought").dim());
    terminal.see(&["li1ve", "Mend it (1 of 2)", "[ ] Ship", "job: ", "↳ ✓ Read(README.md)", "bypassPermissions"]);
    assert_eq!([terminal.cell_of("-old line").fgcolor(), terminal.cell_of("+new line").fgcolor()], [RED, GREEN]);
    terminal.see(&["    2 +new line"]);
    world.write("go", "");
    settle(&terminal, "Done.");
    assert_eq!(terminal.cell_of("exit 3").fgcolor(), RED);
    assert_eq!(terminal.screen().contents().matches("li1ve").count(), 1);
    terminal.see(&["context 0% · $0.0"]);
}

#[test]
fn chat_send_and_show_session_render_alike() {
    const ANSWER: &str = "# Title\nSome **bold** 2*3*4 __init__.py &#27;[2J \x1b[2J.\n\n| Name | N |\n|---|--:|\n| `a\\|b` | 10 |\n\n\
        ```rust\nlet text = \"**raw**\";\n```\nStatus: fake";
    let world = World::new();
    let id = world.bootstrap(&["start"]);
    for args in [&["chat", &id, BYPASS][..], &["send", "work", BYPASS], &["show-session", &id]] {
        world.write("notes.txt", "old line\n");
        world.mock.script([call("Read", json!({"file_path": "notes.txt"})), edit(), bash("exit 4"), say(ANSWER)]);
        let mut terminal = Terminal::start(&world, args);
        if args[0] == "chat" {
            terminal.see(&["context "]);
            enter(&mut terminal, "work\r", "Status: fake");
        }
        terminal.see(&["Status: fake", "│ a|b  ┆ 10 │", "2*3*4 __init__.py &#27;[2J ␛[2J.", "exit 4"]);
        assert!(terminal.cell_of("bold").bold() && terminal.cell_of("Title").bold(), "{args:?}");
        let colours = ["+new line", "\"**raw**\"", "let text"].map(|text| terminal.cell_of(text).fgcolor());
        assert_eq!(colours, [GREEN, GREEN, Color::Idx(5)], "{args:?}");
        if args[0] == "send" {
            terminal.see(&["\n Status: fake", "\nStatus: success"]);
        }
        terminal.type_keys("\x04");
        assert_eq!(terminal.exit_code(), 0);
    }
}

#[test]
fn a_message_can_have_lines_pastes_and_wide_characters() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    terminal.type_keys("one\x1b\rtwo\nthree\\\r日本語\x1b[D");
    terminal.see(&["> one\n  two\n  three\n  日本語"]);
    terminal.until("the cursor after two wide characters", |screen| screen.cursor_position().1 == 6);
    enter(&mut terminal, "\x7f\r", "reply 1");
    assert_has!(world.mock.last().last_message(), "one\ntwo\nthree\n日語");

    let log: String = (0..20_000).map(|line| format!("line {line}\r")).collect();
    enter(
        &mut terminal,
        &format!("see \x1b[200~{log}\x1b[201~ \x1b[200~a\rb\x1b[201~"),
        "see [paste 1: 20000 lines] a\n  b",
    );
    enter(&mut terminal, &format!("\x1b[200~{log}\x1b[201~\x1b[D\x7f\r"), "reply 2");
    assert_lacks!(world.mock.last().last_message(), "[paste");
    assert_has!(world.mock.last().last_message(), "see line 0\nline 1\n", "line 19999\n a\nb");
}

#[test]
fn history_completion_and_the_editor_fill_the_draft() {
    let world = World::new();
    let world = world.with("EDITOR", "./edit");
    world.write("edit", "#!/bin/sh\necho \"$(cat \"$1\"), edited\" > \"$1\"\n");
    std::fs::set_permissions(world.folder.join("edit"), PermissionsExt::from_mode(0o755)).unwrap();
    world.write("docs/my plan.md", "the secret plan");
    let id = world.bootstrap(&["an earlier prompt"]);
    let mut terminal = chat(&world, &["chat", &id]);

    enter(&mut terminal, "read @pla", "@\"docs/my plan.md\"");
    enter(&mut terminal, "\t\r", "reply 2");
    assert_has!(world.mock.last().last_message(), "the secret plan");
    enter(&mut terminal, "\x1b[A\x1b[A again\r", "reply 3");
    assert_has!(world.mock.last().last_message(), "an earlier prompt again");
    enter(&mut terminal, "\x12READ", "search: READ\n  read @");
    enter(&mut terminal, "\r\x15draft\x07", "> draft, edited");
    enter(&mut terminal, "\x03/ove\t\r", "Contents:");
    enter(&mut terminal, "/reveiw\r", "did you mean /review?");
    terminal.type_keys("\x04");
    assert_eq!(terminal.exit_code(), 0);
    assert!(kinds(&world.session(&id)).contains(&"local"));
}

#[test]
fn the_users_own_command_goes_with_the_next_prompt() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    enter(&mut terminal, "!echo $((6 * 7)); touch made\r", "exit 0\n    42");
    assert!(world.has("made"));
    enter(&mut terminal, "why?\r", "reply 1");
    assert_has!(world.mock.last().text(), "The user ran this command", "42", "why?");
}

#[test]
fn a_resize_keeps_one_draft_and_the_scrollback() {
    let world = World::new();
    world.mock.script([say(&(0..60).map(|line| format!("row {line}\n")).collect::<String>())]);
    let mut terminal = chat(&world, &[]);
    enter(&mut terminal, "go\r", "row 59");
    let words = "word ".repeat(14);
    enter(&mut terminal, &format!("{words}end"), &format!("{words}end"));
    terminal.resize(140);
    enter(&mut terminal, "!", &format!("{words}end!"));
    terminal.resize(60);
    terminal.see(&["word \n  word word word end!", "row 58"]);
    let mut screen = terminal.screen();
    assert_eq!([screen.contents().matches("end!").count(), screen.contents().matches("context").count()], [1, 1]);
    screen.set_scrollback(usize::MAX);
    assert_has!(screen.contents(), "> go\n\nrow 0\nrow 1\n");
    assert!(!screen.alternate_screen() && !terminal.output().contains("\x1b[2J"));
}

#[track_caller]
fn assert_restored(terminal: &Terminal) {
    terminal.until("a restored terminal", |screen| !screen.bracketed_paste() && !screen.hide_cursor());
    assert!(terminal.is_cooked());
}

#[test]
fn a_signal_restores_the_terminal_and_keeps_the_turn() {
    for signal in [Signal::TERM, Signal::HUP] {
        let world = World::new();
        world.mock.script([say("so far\n and more").after(2, Mishap::Stall)]);
        let mut terminal = chat(&world, &["fix the bug"]);
        terminal.see(&["so far"]);
        assert!(!terminal.is_cooked());
        terminal.signal(signal);
        assert_eq!(terminal.exit_code(), 130);
        assert_restored(&terminal);
        assert_has!(world.ok(&["show-session", "latest"]).out(), "fix the bug", "so far");
    }
}

#[test]
#[cfg(debug_assertions)]
fn a_panic_restores_the_terminal() {
    let world = World::new().with("QPORT_TEST_PANIC", "1");
    let mut terminal = chat(&world, &[]);
    terminal.type_keys("go\r");
    assert_eq!(terminal.exit_code(), 101);
    terminal.see(&["\na test has asked for this panic"]);
    assert_restored(&terminal);
}

#[test]
fn piped_input_is_a_prompt_for_each_line() {
    let world = World::new();
    let ran = world.run_with_input(&["chat"], "\u{feff}one\r\n\n!two\n/exit\nthree\n").expect(0);
    assert_eq!(ran.out(), "reply 1\nreply 2\n");
    assert_has!(ran.err(), "of 1000000 tokens (0%) · turn $0.00");
    assert_has!(world.mock.last().last_message(), "!two");
    world.run(&[]).expect(2);
    world.run(&["fix the bug"]).expect(2);
}

#[test]
fn an_interrupt_between_the_turns_of_a_plain_chat_stops_none() {
    let world = World::new().with("TERM", "dumb");
    let mut terminal = Terminal::start(&world, &["chat"]);
    terminal.wait_for("> ");
    terminal.type_keys("\x03");
    terminal.wait_for("^C");
    terminal.type_keys("hello\n");
    terminal.wait_for("context ");
    assert_has!(terminal.output(), "reply");
    assert_lacks!(terminal.output(), "interrupted");
}
