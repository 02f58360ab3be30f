//! `delete-session --purge` leaves no copy on this machine.

use std::fs;

use serde_json::json;

use crate::crashes::{kill, stalled_turn};
use crate::support::mock::{Mishap, bash, call, say};
use crate::support::{BYPASS, World, files_below, signal, wait_until};

/// The files anywhere in the world that hold the word, plainly or inverted.
fn holders(world: &World, word: &str) -> Vec<String> {
    let spellings = [word.as_bytes().to_vec(), word.bytes().map(|byte| !byte).collect()];
    let holds = |bytes: Vec<u8>| spellings.iter().any(|spelling| memchr::memmem::find(&bytes, spelling).is_some());
    let files = files_below(&world.root).into_iter().filter(|path| !path.is_symlink());
    files.filter(|path| fs::read(path).is_ok_and(holds)).map(|path| path.display().to_string()).collect()
}

#[test]
fn only_a_deletion_deletes_and_a_purge_leaves_no_copy() {
    for world in [World::new(), World::plain()] {
        let [kept, removed] = ["Kept", "Doomed"].map(|title| world.bootstrap(&[title]));
        world.mock.script([call("Task", json!({"prompt": "Doomed helper"})), bash("seq -f Doomed%g 50000")]);
        world.ok(&["send", "delegate", BYPASS]);
        kill(stalled_turn(&world, &["send", "Doomed too"]));
        fs::remove_file(world.session_path(&removed)).unwrap();
        assert_has!(world.ok(&["list-sessions"]).err(), "only `qport delete-session` deletes");
        assert_has!(world.session(&removed).to_string(), "Doomed too", "so far");

        world.ok(&["delete-session", "--purge", &removed]);
        assert_eq!(holders(&world, "Doomed"), [""; 0]);
        assert_eq!(world.json(&["list-sessions", "--trash"]), json!([]));
        assert_eq!(crate::history::column(&world.json(&["list-sessions"]), "session_id"), [kept]);
    }
}

#[test]
fn a_purge_takes_the_temporary_copy_that_a_kill_has_left() {
    let world = World::new();
    let temporary = world.root.display().to_string();
    let world = world.with("TMPDIR", &temporary);
    let id = world.bootstrap(&["Doomed"]);
    let before = holders(&world, "Doomed");
    world.mock.script([say("never ends").after(1, Mishap::Stall)]);
    let turn = world.spawn(&["-p", "--resume", &id, "--no-session-persistence", "aside"]);
    wait_until(|| world.mock.request_count() == 2);
    kill(turn);
    assert!(holders(&world, "Doomed").len() > before.len());
    world.ok(&["delete-session", "--purge", &id]);
    assert_eq!(holders(&world, "Doomed"), [""; 0]);
}

#[test]
fn a_purge_names_another_store_that_has_the_session() {
    let world = World::new();
    let id = world.bootstrap(&["Doomed", "--directory=first"]);
    world.sh("mv first second");
    assert_has!(world.ok(&["delete-session", "--purge", &id, "--directory=second"]).err(), "first has a copy");
}

#[test]
fn a_purge_that_was_interrupted_is_finished_by_the_next() {
    let world = World::new();
    world.mock.script([bash("seq -f Doomed%g 50000; touch made")]);
    let id = world.bootstrap(&["Doomed", BYPASS]);
    // The purge waits for this lock once it has removed the logs.
    let lock = fs::File::open(world.folder.join(".git/qport/checkpoints/lock")).unwrap();
    lock.lock().unwrap();
    let mut purge = world.spawn(&["delete-session", "--purge", &id]);
    wait_until(|| !world.has(&format!(".git/qport/logs/{id}")));
    signal(&purge, "INT");
    assert!(!purge.wait().unwrap().success());
    drop(lock);
    world.ok(&["delete-session", "--purge", &id]);
    assert_eq!(holders(&world, "Doomed"), [""; 0]);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_purge_takes_the_copies_that_claude_code_has_kept() {
    let world = crate::claude_real::world();
    world.bootstrap(&["Spared", "--backend=cli"]);
    world.mock.script([bash("seq -f Doomed%g 50000")]);
    let id = world.bootstrap(&["Doomed", "--backend=cli", BYPASS]);
    world.ok(&["send", "/clear"]);
    world.ok(&["send", "Doomed again", "--backend=cli"]);
    assert_has!(holders(&world, "Doomed").join("\n"), "home/.claude/");
    world.ok(&["delete-session", "--purge", &id]);
    assert_eq!(holders(&world, "Doomed"), [""; 0]);
    assert_has!(holders(&world, "Spared").join("\n"), "home/.claude/");
}
