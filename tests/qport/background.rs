//! Work that goes on by itself: jobs that wake the model, and subagents in the background.

use serde_json::json;

use crate::chat::{chat, enter, settle};
use crate::chat_steering::answer;
use crate::support::mock::{Request, Step, bash, call, say};
use crate::support::{BYPASS, World, kinds, wait_until};

const UNTIL_GO: &str = "until [ -e ../go ]; do sleep 0.02; done";

fn job(command: &str) -> Step {
    call("Bash", json!({"command": command, "run_in_background": true}))
}

fn background_task() -> Step {
    call("Task", json!({"description": "Dig", "prompt": "the side job", "run_in_background": true}))
}

/// Has the parent and its subagent each follow a script of their own.
fn script_both(world: &World, parent: Vec<Step>, subagent: Vec<Step>) {
    let mut scripts = [parent, subagent].map(Vec::into_iter);
    let is_subagent = |request: &Request| request.body["system"].to_string().contains("You are a subagent");
    world
        .mock
        .respond_with(move |request| scripts[usize::from(is_subagent(request))].next().unwrap_or_else(|| say("More.")));
}

fn edit(old: &str, new: &str) -> Step {
    call("Edit", json!({"file_path": "list", "old_string": old, "new_string": new}))
}

#[test]
fn a_job_that_ends_wakes_an_idle_chat_within_the_budget() {
    for (limit, requests) in [("--max-turns=3", 3), ("--max-turns=2", 2)] {
        let world = World::new();
        world.mock.script([job(UNTIL_GO), say("Started."), say("It has passed.")]);
        let mut terminal = chat(&world, &["run the tests", BYPASS, limit]);
        settle(&terminal, "Started.");
        world.write("../go", "");
        terminal.until("the job's end", |screen| !screen.contents().contains("job: "));
        if requests == 3 {
            settle(&terminal, "It has passed.");
            assert_has!(world.mock.last().last_message(), "has ended: Exit code 0");
        }
        enter(&mut terminal, "/jobs\r", "no job is running");
        assert_eq!(world.mock.request_count(), requests);
        let id = world.json(&["list-sessions"])[0]["session_id"].take();
        assert_eq!(world.session(id.as_str().unwrap())["metadata"]["turn_count"], 1);
    }
}

#[test]
fn the_user_lists_and_stops_jobs_and_that_wakes_nobody() {
    let world = World::new();
    world.mock.script([job("sleep 600"), say("Started.")]);
    let mut terminal = chat(&world, &["serve it", BYPASS]);
    settle(&terminal, "Started.");
    enter(&mut terminal, "/jobs\r", "m3     sleep 600");
    enter(&mut terminal, "/jobs stop m9\r", "no job m9");
    enter(&mut terminal, "/jobs stop m3\r", "stopped m3");
    terminal.until("the job's end", |screen| !screen.contents().contains("job: "));
    enter(&mut terminal, "and now?\r", "reply 3");
    assert_has!(world.mock.last().text(), "has ended: Stopped");
    assert_eq!(world.mock.request_count(), 3);
}

#[test]
fn a_chats_turn_has_no_limit_on_requests_unless_one_is_set() {
    let world = World::new();
    let steps = || (0..110).map(|_| call("TodoWrite", json!({"todos": []}))).chain([say("At last.")]);
    world.mock.script(steps());
    assert_has!(world.run_with_input(&["chat"], "go\n").expect(0).out(), "At last.");
    world.write("../home/.config/qport/config.toml", "max_turns = 2");
    world.mock.script(steps());
    world.run_with_input(&["chat"], "go\n");
    assert_eq!(world.mock.request_count(), 111 + 2);
}

#[test]
fn a_subagents_report_wakes_its_parent_and_outlasts_a_compaction() {
    let world = World::new();
    let parent =
        vec![background_task(), call("Read", json!({"file_path": "README.md"})), say("Waiting."), say("Merged.")];
    script_both(&world, parent, vec![bash(UNTIL_GO), say("The finding.")]);
    let running = world.spawn(&["--json", "bootstrap", "go", BYPASS]);
    wait_until(|| world.mock.requests().iter().any(|request| request.text().contains("1\t# Sample")));
    wait_until(|| world.stored_text().contains("Waiting."));
    world.write("../go", "");
    let result = crate::support::finish(running).expect(0).json();
    assert_eq!((&result["result"], &result["num_turns"]), (&json!("Merged."), &json!(6)));
    assert_has!(world.mock.last().last_message(), "The subagent m3 (Task(Dig)) has ended", "The finding.");

    world.ok(&["send", "/compact keep little"]);
    world.ok(&["send", "go on"]);
    assert_has!(world.mock.last().text(), "The finding.");
}

#[test]
fn changes_of_a_parent_and_its_subagent_in_turns_are_rewound() {
    let world = World::new();
    world.write("list", "a\n");
    let before = world.tree();
    let (to_subagent, for_subagent) = std::sync::mpsc::channel();
    let (to_parent, for_parent) = std::sync::mpsc::channel();
    // Each waits for the other by reading, until its step has come.
    world.mock.respond_with(move |request| {
        let steps =
            if request.body["system"].to_string().contains("You are a subagent") { &for_subagent } else { &for_parent };
        steps.try_recv().unwrap_or_else(|_| bash("sleep 0.05"))
    });
    to_parent.send(background_task()).unwrap();
    let running = world.spawn(&["bootstrap", "go", BYPASS, "--max-turns=2000"]);
    for (sender, old, new) in
        [(&to_parent, "a", "b"), (&to_subagent, "b", "c"), (&to_parent, "c", "d"), (&to_subagent, "d", "e")]
    {
        sender.send(edit(old, new)).unwrap();
        wait_until(|| world.read("list").starts_with(new));
    }
    for sender in [&to_subagent, &to_parent, &to_parent] {
        sender.send(say("Done.")).unwrap();
    }
    crate::support::finish(running).expect(0);
    world.ok(&["rewind-session", "latest", "--to=0", "--yes"]);
    assert_eq!(world.tree(), before);
}

#[test]
fn a_subagent_in_the_background_can_ask_and_be_stopped_and_its_parent_takes_messages() {
    let world = World::new();
    script_both(
        &world,
        vec![background_task(), say("Waiting."), say("Heard you."), say("It was stopped.")],
        vec![bash(UNTIL_GO)],
    );
    let mut terminal = chat(&world, &["start work"]);
    answer(&mut terminal, "A subagent's Bash needs", "\r");
    terminal.see(&["Waiting.", "job: Task(Dig)"]);
    terminal.type_keys("one more thing\r");
    terminal.see(&["Heard you."]);
    enter(&mut terminal, "/jobs stop all\r", "It was stopped.");
    assert_has!(world.mock.last().last_message(), "stopped early");
}

#[test]
fn a_turn_that_ends_early_stops_its_subagents_and_stays_well_formed() {
    let world = World::new();
    script_both(&world, vec![background_task(), bash("sleep 0.2"), bash("ls")], vec![bash("sleep 600")]);
    let id = world.run(&["--json", "bootstrap", "go", "--max-turns=3"]).json()["session_id"].take();
    assert_eq!(kinds(&world.session(id.as_str().unwrap())).last(), Some(&"note"));
    world.ok(&["send", "go on"]);
    assert_has!(world.mock.last().text(), "stopped early");
}

#[test]
fn after_a_kill_the_model_learns_that_no_report_will_come() {
    let world = World::new();
    script_both(&world, vec![background_task()], vec![bash("touch started; sleep 600")]);
    let mut child = world.command(&["bootstrap", "go", BYPASS]).spawn().unwrap();
    crate::support::wait_until(|| world.has("started") && world.mock.requests().len() == 3);
    child.kill().and_then(|()| child.wait()).unwrap();
    world.mock.script([say("Done.")]);
    world.ok(&["send", "go on"]);
    assert_has!(world.mock.last().last_message(), "is not running");
}
