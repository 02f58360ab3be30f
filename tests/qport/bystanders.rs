//! Rewinds beside other writers: a person, a background job, parallel subagents and a colleague's commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::mock::{Step, bash, call, say};
use crate::support::{BYPASS, World, files_below, finish, signal, wait_until};

fn left(report: &Value) -> Vec<Value> {
    report["left"].as_array().unwrap().iter().map(|left| json!([left["file"], left["reason"]])).collect()
}

#[test]
fn what_a_person_saves_during_a_long_command_is_left() {
    let world = World::new();
    world.mock.script([bash("touch named ../started; sleep 3.2")]);
    let turn = world.spawn(&["bootstrap", "go", BYPASS]);
    wait_until(|| world.has("../started"));
    world.write("README.md", "Saved meanwhile\n");
    finish(turn).expect(0);
    let report = world.json(&["rewind-session", "latest", "--to=0", "--yes"]);
    assert_eq!(left(&report), [json!(["README.md", "long_command"])]);
    assert_eq!((world.read("README.md").as_str(), world.has("named")), ("Saved meanwhile\n", false));
}

#[test]
fn what_a_background_job_writes_is_listed_and_the_rest_is_rewound() {
    let world = World::new();
    world.write("../serve", "while :; do echo line >> server.log; sleep 0.01; done");
    world.write("../wait", "until [ -s server.log ]; do sleep 0.01; done; sleep 0.1");
    let job = call("Bash", json!({"command": "sh ../serve", "run_in_background": true}));
    world.mock.script([job, bash("sh ../wait; touch made")]);
    let id = world.bootstrap(&["go", BYPASS]);
    let report = world.json(&["rewind-session", &id, "--to=0", "--yes"]);
    assert_eq!(left(&report), [json!(["server.log", "background_job"])]);
    assert!(!world.has("made"));
}

#[test]
fn what_many_parallel_subagents_append_to_one_file_is_rewound() {
    let world = World::new();
    let before = world.tree();
    let packs = world.folder.join(".git/qport/checkpoints/packs-2");
    let most_packs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&most_packs);
    world.mock.forget_requests();
    world.mock.respond_with(move |request| {
        counted.fetch_max(files_below(&packs).len(), Ordering::Relaxed);
        match (request.text().contains("You are a subagent"), request.results().len()) {
            (true, ..8) => bash("echo line >> README.md"),
            (false, 0) => (0..16).fold(Step::default(), |step, _| step.and_call("Task", json!({"prompt": "append"}))),
            _ => say("Done."),
        }
    });
    let mut limited = world.limited_to_files(256, &["bootstrap", "go", BYPASS, "--max-turns=200"]);
    assert_lacks!(finish(limited.spawn().unwrap()).expect(0).err(), "warning");
    assert_eq!(world.read("README.md").matches("line").count(), 128);
    // Up to 32 are left alone, and each of eight subagents adds two before it merges.
    assert!((32..=32 + 8 * 3).contains(&most_packs.load(Ordering::Relaxed)), "{most_packs:?} packs");
    world.ok(&["rewind-session", "latest", "--to=0", "--yes"]);
    assert_eq!(world.tree(), before);
}

#[test]
fn a_pull_merges_only_what_the_branch_has_never_had() {
    let (here, clone) = (World::new(), World::new());
    let remote = format!("file://{}/remote", here.root.display());
    let [here, clone] =
        [here, clone].map(|world| world.with("QPORT_REMOTE", &remote).with("QPORT_REMOTE_FILES", "true"));
    let text = |first: &str, last: &str| format!("{first}\n2\n3\n4\n5\n6\n{last}\n");
    here.write("list", text("one", "seven"));
    here.mock.script([bash("rewrite s/one/day1/ list"), say("Done."), bash("rewrite s/seven/day2/ list")]);
    let id = here.bootstrap(&["first day", BYPASS]);
    here.ok(&["send", "second day", BYPASS]);
    for first in ["one", "day1", "colleague"] {
        clone.write("list", text(first, "seven"));
        clone.commit(first);
    }
    clone.ok(&["pull-session", &id, "--files", "--yes"]);
    assert_eq!(clone.read("list"), text("colleague", "day2"));
}

#[test]
fn an_interrupt_does_not_stop_a_rewind_or_a_pull_half_way() {
    let (here, clone) = (World::new(), World::new());
    let remote = format!("file://{}/remote", here.root.display());
    let [here, clone] =
        [here, clone].map(|world| world.with("QPORT_REMOTE", &remote).with("QPORT_REMOTE_FILES", "true"));
    here.mock.script([bash("mkdir many; for n in $(seq 300); do echo $n > many/$n; done"), say("Done.")]);
    let id = here.bootstrap(&["make", BYPASS]);
    let made = here.tree();
    let interrupted = |world: &World, args: &[&str]| {
        let child = world.spawn(args);
        wait_until(|| world.has("many"));
        signal(&child, "INT");
        finish(child);
        assert_eq!(world.tree(), made);
    };
    interrupted(&clone, &["pull-session", &id, "--files", "--yes"]);
    here.mock.script([bash("rm -r many")]);
    here.ok(&["send", "remove", BYPASS]);
    interrupted(&here, &["rewind-session", &id, "--to=1", "--yes"]);
}
