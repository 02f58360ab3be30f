//! The chat's keys and small commands.

use serde_json::json;

use crate::chat::{chat, enter, settle};
use crate::chat_steering::{WAITING, answer};
use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World, png};

const UP: &str = "\x1b[A";

#[test]
fn a_digit_only_moves_and_answers_are_reviewed_before_they_are_sent() {
    let world = World::new();
    let question = |text: &str| json!({"question": text, "options": [{"label": "Red"}, {"label": "Blue"}]});
    world
        .mock
        .script([call("AskUserQuestion", json!({"questions": [question("Wall?"), question("Door?")]})), say("Done.")]);
    let mut terminal = chat(&world, &["paint it"]);
    answer(&mut terminal, "Wall?", "2\r");
    answer(&mut terminal, "Door? Enter", "3\r\rTeal\r");
    answer(&mut terminal, "Send these answers", "2\r");
    answer(&mut terminal, "Wall? Enter", "\r3Grey\r");
    terminal.see(&["Wall? Red", "Door? Grey", "Send these answers"]);
    assert_eq!(world.mock.request_count(), 1);
    enter(&mut terminal, "\r", "Done.");
    assert_has!(world.mock.last().results()[0], r#"{"Wall?":"Red","Door?":"Grey"}"#);
    assert_lacks!(terminal.screen().contents(), "{\"");
}

#[test]
fn a_reason_follows_its_digit_and_a_plan_can_bring_accepted_edits() {
    let world = World::new();
    let plan = call("ExitPlanMode", json!({"plan": "# Shed\nPaint it"}));
    world.mock.script([plan, bash("touch made"), bash("git tag v1"), say("Done.")]);
    let mut terminal = chat(&world, &["/plan a shed"]);
    answer(&mut terminal, "2. Yes, and accept its edits", "2\r");
    answer(&mut terminal, "4. No", "4Never tag 2 things\r");
    settle(&terminal, "Done.");
    terminal.see(&["acceptEdits", "ExitPlanMode(Shed)"]);
    assert!(world.has("made"));
    assert_has!(world.mock.last().results()[2], "said: Never tag 2 things");
}

#[test]
fn shift_enter_is_a_new_line_and_up_reaches_earlier_sessions() {
    let world = World::new();
    world.bootstrap(&["from yesterday"]);
    let mut terminal = chat(&world, &[]);
    enter(&mut terminal, "one\x1b[13;2utwo\r", "reply 1");
    assert_has!(world.mock.last().last_message(), "one\ntwo");
    enter(&mut terminal, &UP.repeat(3), "> from yesterday");
}

#[test]
fn a_queued_message_is_taken_back_during_a_turn_and_after_it() {
    let world = World::new();
    world.mock.script([bash(WAITING), say("Done.")]);
    let mut terminal = chat(&world, &["start work", BYPASS]);
    terminal.see(&["wait1"]);
    terminal.type_keys("keep\rregret\r");
    terminal.see(&["queued: regret"]);
    terminal.type_keys(UP);
    terminal.see(&["queued: keep", "> regret"]);
    enter(&mut terminal, "\x15\x1b", "queued: keep");
    enter(&mut terminal, UP, "> keep");
    enter(&mut terminal, "\x15other\r", "Done.");
    assert_lacks!(world.mock.last().body["messages"].to_string(), "regret", "keep");
}

#[test]
fn a_read_shows_its_range_and_ctrl_o_a_calls_whole_output() {
    let world = World::new();
    world.mock.script([
        call("Read", json!({"file_path": "src/lib.rs", "offset": 2})),
        bash("seq 1 9000"),
        say("Done."),
    ]);
    let mut terminal = chat(&world, &["start work"]);
    settle(&terminal, "Done.");
    terminal.see(&["Read(src/lib.rs) lines 2-3"]);
    terminal.type_keys("\x0f");
    terminal.wait_for("4567\r\n4568\r\n");
    enter(&mut terminal, "\x0f", "41");
}

#[test]
fn a_pasted_path_attaches_its_image_and_commands_add_a_folder_and_copy() {
    let world = World::new();
    world.write("../shots/a shot.png", png(10, 10, 100));
    world.write("../shots/notes", "outside text");
    let mut terminal = chat(&world, &[]);
    let pasted = format!("\x1b[200~{}/shots/a\\ shot.png\x1b[201~", world.root.display());
    enter(&mut terminal, &format!("{pasted} what is this?\r"), "reply 1");
    assert_eq!(world.mock.last().blocks("image").len(), 1);

    enter(&mut terminal, "/add-dir ../nowhere\r", "not a folder");
    world.mock.script([call("Read", json!({"file_path": "../shots/notes"})), say("**Read** it.")]);
    enter(&mut terminal, "/add-dir ../shots\rread it\r", "Read it.");
    assert_has!(world.mock.last().text(), "outside text", "the same in");
    terminal.type_keys("/copy\r");
    terminal.wait_for("\x1b]52;c;KipSZWFkKiogaXQu\x07");
}
