//! `qport chat`, through a pseudo-terminal.

use crate::support::mock::{Mishap, bash, say};
use crate::support::pty::Terminal;
use crate::support::{World, kinds};

/// The line editor has started when it turns bracketed paste on.
const READY: &str = "\x1b[?2004h";

fn enter(terminal: &mut Terminal, keys: &str, expected: &str) {
    terminal.wait_for(READY);
    terminal.type_keys(keys);
    terminal.wait_for(expected);
}

#[test]
fn a_chat_edits_pastes_completes_and_styles() {
    let world = World::new();
    let id = world.bootstrap(&["an earlier prompt"]);
    world.mock.script([say("# Title\nSome **bold** and `code` &#27;[2J.\n```\n**raw**\n```\n- last")]);
    let mut terminal = Terminal::start(&world, &["chat", &id]);
    enter(&mut terminal, "\x1b[200~two\rlines\x1b[201~\r", "of 1000000 tokens (0%) · turn $0.00");
    assert_has!(world.mock.last().last_message(), "two\nlines");
    assert_has!(
        terminal.output(),
        "\x1b[1mTitle",
        "\x1b[1mbold\x1b[0m",
        "\x1b[36mcode",
        "&#27;[2J.",
        "**raw**",
        "- last"
    );

    enter(&mut terminal, "\x1b[A\x1b[A\x1b[A\x05 again\r", "reply 3");
    assert_has!(world.mock.last().last_message(), "an earlier prompt again");
    enter(&mut terminal, "/ove\t\r", "Contents:");
    enter(&mut terminal, "/reveiw\r", "did you mean /review?");
    terminal.wait_for(READY);
    terminal.type_keys("\x04");
    assert_eq!(terminal.exit_code(), 0);
    assert!(kinds(&world.session(&id)).len() == 8 && !world.journal_path(&id).exists());
}

#[test]
fn ctrl_c_stops_the_turn_or_the_question_and_not_the_chat() {
    let world = World::new();
    world.mock.script([
        say("so far\n and more").after(2, Mishap::Stall),
        bash("touch refused"),
        bash("touch allowed"),
        say("Done."),
    ]);
    let mut terminal = Terminal::start(&world, &["chat"]);
    for (prompt, shown) in [("one\r", "so far"), ("two\r", "Allow?")] {
        enter(&mut terminal, prompt, shown);
        terminal.type_keys("\x03");
        terminal.wait_for("interrupted");
    }
    enter(&mut terminal, "discarded\x03", "discarded");
    enter(&mut terminal, "three\r", "Allow?");
    terminal.type_keys("y\r");
    terminal.wait_for("Done.");
    enter(&mut terminal, "/exit\r", "/exit");
    assert_eq!((terminal.exit_code(), world.has("refused"), world.has("allowed")), (0, false, true));
    assert_has!(world.mock.last().text(), "so far", "\nthree");
    assert_lacks!(world.mock.last().text(), "discarded");
}
