//! Steering a chat: the queue, questions, the chat's commands, and coming back.

use rustix::process::Signal;
use serde_json::json;

use crate::chat::{chat, enter, settle};
use crate::support::mock::{Mishap, Step, bash, call, say};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World};

const ESC: &str = "\x1b";
pub(crate) const WAITING: &str = "echo wait$((1)); until [ -f go ]; do sleep 0.02; done";

fn write(name: &str) -> Step {
    call("Write", json!({"file_path": name, "content": "text\n"}))
}

#[track_caller]
pub(crate) fn answer(terminal: &mut Terminal, subject: &str, keys: &str) {
    terminal.see(&[subject, "❯ 1."]);
    terminal.type_keys(keys);
}

#[test]
fn a_message_during_a_turn_is_queued_and_goes_with_the_next_request() {
    let world = World::new();
    world.mock.script([bash(WAITING), say("Done.")]);
    let mut terminal = chat(&world, &["start work", BYPASS]);
    terminal.see(&["wait1"]);
    terminal.type_keys("use tabs\r/model haiku\r/title Later\r");
    terminal.see(&["queued: use tabs", "the model is now", "after this turn: /title Later"]);
    world.write("go", "");
    settle(&terminal, "the title is \"Later\"");
    assert_has!(world.mock.last().last_message(), "use tabs");
    assert_has!(world.mock.last().body["model"].to_string(), "haiku");
    assert_lacks!(terminal.screen().contents(), "queued:");
}

#[test]
fn a_message_during_the_last_reply_is_answered_too() {
    let world = World::new();
    world
        .mock
        .script([say("so far\n and on and on and on").slowly(std::time::Duration::from_millis(300)), say("Both.")]);
    let mut terminal = chat(&world, &["start work"]);
    terminal.see(&["so far"]);
    enter(&mut terminal, "one more\r", "Both.");
    assert_has!(world.mock.last().last_message(), "one more");
}

#[test]
fn a_queued_message_survives_a_kill() {
    let world = World::new();
    world.mock.script([say("so far\n and more").after(2, Mishap::Stall)]);
    let mut terminal = chat(&world, &["start work"]);
    terminal.see(&["so far"]);
    terminal.type_keys("never touch main\r");
    terminal.see(&["queued: never touch main"]);
    terminal.signal(Signal::KILL);
    terminal.exit_code();

    let mut terminal = chat(&world, &["-c"]);
    terminal.see(&["queued: never touch main", "Enter sends what is queued"]);
    enter(&mut terminal, "go on\r", "> never touch main\n\n\n> go on\n\nreply 2");
    assert_eq!(world.mock.last().text().matches("never touch main").count(), 1);
}

#[test]
fn esc_and_ctrl_c_stop_the_turn_or_the_question_and_keep_the_draft() {
    for key in [ESC, "\x03"] {
        for (step, shown) in
            [(say("so far\n and more").after(2, Mishap::Stall), "so far"), (bash("touch no"), "Allow?")]
        {
            let world = World::new();
            world.mock.script([step]);
            let mut terminal = chat(&world, &["start work"]);
            terminal.see(&[shown]);
            terminal.type_keys("my draft");
            terminal.see(&["> my draft"]);
            enter(&mut terminal, key, "interrupted");
            enter(&mut terminal, "\r", "reply 2");
            assert_has!(world.mock.last().last_message(), "my draft");
            assert!(!world.has("no"));
        }
    }
}

#[test]
fn a_question_offers_once_the_session_the_project_and_a_reason() {
    let world = World::new();
    let steps = [bash("mkdir once"), bash("rm README.md"), write("a.txt"), write("b.txt"), bash("git tag saved")];
    world.mock.script(steps.into_iter().chain([bash("git tag again"), say("Done.")]));
    let mut terminal = chat(&world, &["start work"]);
    answer(&mut terminal, "mkdir once", "\r");
    answer(&mut terminal, "rm README.md", "\x1b[A\rwe still need it\r");
    answer(&mut terminal, "2. Yes, and all edits in this session", "2\r");
    answer(&mut terminal, "3. Yes, and save Bash(git tag:*) for this project", "3\r");
    settle(&terminal, "Done.");
    terminal.see(&["acceptEdits"]);
    assert_has!(world.mock.last().text(), "we still need it");
    assert!(
        ["once", "README.md", "a.txt", "b.txt", ".git/refs/tags/saved", ".git/refs/tags/again"]
            .iter()
            .all(|name| world.has(name))
    );

    world.mock.script([bash("git tag later"), bash("mkdir not")]);
    world.ok(&["bootstrap", "more"]);
    assert_eq!((world.has(".git/refs/tags/later"), world.has("not")), (true, false));
}

#[test]
fn no_sentence_answers_a_question() {
    for (keys, queued) in [
        ("2 things are wrong\r", "2 things are wrong"),
        ("take 1\r\r", "take 1"),
        ("wait\ndo not\x1b[A\x1b[B\r", "wait do not"),
        ("x\x7f\r\r1\r", "1"),
    ] {
        let world = World::new();
        world.mock.script([bash("--- 2>&-; rm README.md\n\necho harmless")]);
        let mut terminal = chat(&world, &["start work"]);
        answer(&mut terminal, "\n    --- 2>&-; rm README.md", &format!("{keys}end"));
        terminal.see(&[&format!("queued: {queued}\n"), "> end", "↓ to answer"]);
        assert!(world.has("README.md") && !world.has(".claude"));
    }
}

#[test]
fn the_models_questions_and_plan_are_menus() {
    let world = World::new();
    let questions = json!({"questions": [
        {"question": "Colour?", "options": [{"label": "Red"}, {"label": "Blue"}]},
        {"question": "Sizes?", "options": [{"label": "Small"}, {"label": "Large"}], "multiSelect": true},
    ]});
    world.mock.script([
        call("AskUserQuestion", questions),
        call("ExitPlanMode", json!({"plan": "Paint it"})),
        say("Done."),
    ]);
    let mut terminal = chat(&world, &["/plan a shed"]);
    answer(&mut terminal, "Colour?", "2\r");
    answer(&mut terminal, "[ ] Large", "1\r 2 4Huge\r");
    answer(&mut terminal, "Send these answers", "\r");
    terminal.see(&["plan mode"]);
    answer(&mut terminal, "Paint it", "\r");
    settle(&terminal, "Done.");
    terminal.see(&["default mode"]);
    assert_has!(world.mock.last().text(), "Blue", r#"["Large","Huge"]"#);
}

#[test]
fn commands_change_the_model_the_effort_the_mode_and_the_rules() {
    let world = World::new();
    let mut terminal = chat(&world, &[]);
    enter(&mut terminal, "/model\r", "❯ 1. opus");
    enter(&mut terminal, "2\r/effort loud\r", "loud is no effort");
    enter(&mut terminal, "/effort LOW\r\x1b[Z", "(low) · acceptEdits");
    enter(&mut terminal, "/permissions deny Read(README.md)\r", "deny:  Read(README.md)");
    world.mock.script([call("Read", json!({"file_path": "README.md"})), write("CLAUDE.md"), say("Done.")]);
    enter(&mut terminal, "/init\r", "Done.");
    let request = world.mock.last().body;
    assert_has!(request["model"].to_string(), "sonnet");
    assert!(request["output_config"]["effort"] == "low" && world.has("CLAUDE.md"));
    terminal.see(&["denied Read(README.md)"]);
    enter(&mut terminal, "\x1b[Z", "plan mode");
    enter(&mut terminal, "/help\r", "/rewind ");
}

#[test]
fn commands_fork_search_export_and_resume() {
    let world = World::new();
    let other = world.bootstrap(&["about zebras"]);
    let mut terminal = chat(&world, &["about lions"]);
    settle(&terminal, "reply 1");
    enter(&mut terminal, "/search ZEBRA\r", "turn 1: about zebras");
    enter(&mut terminal, "/export lions.html\r", "wrote lions.html");
    enter(&mut terminal, "/export lions.html\r", "lions.html exists");
    assert_has!(world.read("lions.html"), "<html", "about lions");
    enter(&mut terminal, "\x1b[Z/fork Tigers\r", "this is now the fork");
    enter(&mut terminal, "and tigers\r", "reply 2");
    assert_has!(world.ok(&["show-session", "Tigers"]).out(), "about lions", "and tigers");

    enter(&mut terminal, "/resume\rzeb", "❯ just now       main             about zebras");
    terminal.see(&["  > about zebras\n  reply 1"]);
    enter(&mut terminal, "\rgo on\r", "> go on\n\nreply 2");
    terminal.see(&["acceptEdits"]);
    assert_has!(world.ok(&["show-session", &other]).out(), "go on");
}

#[test]
fn rewind_lists_the_turns_previews_and_can_be_undone() {
    let world = World::new();
    world.mock.script([write("a.txt"), say("First."), write("b.txt"), say("Second.")]);
    let mut terminal = chat(&world, &["make one", BYPASS]);
    settle(&terminal, "First.");
    enter(&mut terminal, "make two\r", "Second.");
    terminal.type_keys("/rewind\r");
    terminal.see(&["❯  2  make two                        b.txt", "   1  make one                        a.txt"]);
    enter(&mut terminal, "\r", "Rewind?");
    terminal.see(&["remove   b.txt", "drop     turn 2"]);
    assert!(world.has("b.txt"));
    enter(&mut terminal, "1\r", "\n> make two\n─");
    assert_eq!((world.has("a.txt"), world.has("b.txt")), (true, false));

    enter(&mut terminal, "\x03/rewind undo\r", "restore  b.txt");
    enter(&mut terminal, "1\ron\r", "reply 5");
    assert!(world.has("b.txt") && world.mock.last().text().contains("make two"));
}

#[test]
fn rewinding_a_turn_keeps_the_compaction_before_it_and_voids_no_rule() {
    let world = World::new();
    let mut terminal = chat(&world, &["use tabs"]);
    settle(&terminal, "reply 1");
    enter(&mut terminal, "/compact\r", "ompacted");
    enter(&mut terminal, "a slip\r", "a slip\n\nreply");
    enter(&mut terminal, "/rewind\r", "❯  2  a slip");
    enter(&mut terminal, "\r", "Rewind?");
    enter(&mut terminal, "1\r", "\n> a slip\n─");
    enter(&mut terminal, "\x03go on\r", "go on\n\nreply");
    assert_has!(world.mock.last().text(), "use tabs", "Recall");
    assert_lacks!(world.mock.last().body["messages"].to_string(), r#""role":"assistant""#, "a slip");
}

#[test]
fn a_resumed_chat_opens_with_where_it_stood() {
    let world = World::new();
    let todos =
        json!({"todos": [{"content": "Gone", "status": "completed"}, {"content": "Ship it", "status": "pending"}]});
    world.mock.script([call("TodoWrite", todos), say("Half done.")]);
    world.bootstrap(&["port the parser"]);
    world.ok(&["flush-transcript", "The port"]);
    world.write("new.txt", "");
    world.commit("Someone else's work");
    let terminal = chat(&world, &["-c"]);
    terminal.see(&["The port", "just now", "> port the parser", "Half done.", "[ ] Ship it", "HEAD: "]);
    assert_lacks!(terminal.screen().contents(), "Gone");

    let mut terminal = Terminal::start(&world, &["list-sesions"]);
    terminal.see(&["list-sessions"]);
    assert_eq!(terminal.exit_code(), 2);
}
