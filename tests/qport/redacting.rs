//! `redact-session`: taking a secret out of what is stored.

use serde_json::json;

use crate::support::mock::{bash, call, say, think};
use crate::support::{BYPASS, World};

const SECRET: &str = "open \"sesame\" 4711";
const PART: &str = "sesame";

#[test]
fn a_secret_leaves_every_file_and_the_remote_and_the_session_goes_on() {
    let [world, other] = pair_with_a_remote();
    world.write("../secret", SECRET);
    world.mock.script([
        bash("seq 50000; cat ../secret; seq 50000; cp ../secret copied; cp copied twin"),
        call("Task", json!({"prompt": format!("Use {SECRET}")})),
        say("Used."),
        think(SECRET).and_say(&format!("It is {SECRET}.")),
    ]);
    let id = world.bootstrap(&[SECRET, BYPASS]);
    // A damaged copy is set aside.
    std::fs::write(world.session_path(&id), format!("{} cut", json!(SECRET))).unwrap();
    let fork = world.json(&["fork-session", &id])["session_id"].as_str().unwrap().to_owned();

    let ran = world.run_with_input(&["redact-session", &id, "--remote"], format!("{SECRET}\n")).expect(0);
    assert_has!(ran.err(), "the snapshots of copied, twin hold it", fork);
    world.ok(&["delete-session", "--purge", &fork]);
    other.ok(&["pull-session", &id]);
    assert_lacks!(world.stored_text() + &other.stored_text(), PART);
    world.ok(&["send", "go on"]);
    assert_has!(world.mock.last().text(), "It is [REDACTED:known-secret].");
    assert_has!(world.ok(&["delete-session", "--purge", &id]).err(), "a copy stays on file://");
}

#[test]
fn a_text_that_is_too_short_or_part_of_the_structure_changes_nothing() {
    let world = World::new();
    let id = world.bootstrap(&["hello"]);
    world.run(&["redact-session", &id, "e"]).expect(2);
    assert_eq!(world.json(&["redact-session", &id, "assistant"])["replaced"], 0);
    world.ok(&["send", "go on"]);
    assert_has!(world.mock.last().text(), "hello");
}

fn pair_with_a_remote() -> [World; 2] {
    let (world, other) = (World::new(), World::new());
    let remote = format!("file://{}/remote", world.root.display());
    [world, other].map(|world| world.with("QPORT_REMOTE", &remote))
}

#[test]
fn an_old_backup_does_not_undo_a_redaction() {
    for world in [World::new(), World::plain()] {
        let id = world.bootstrap(&[SECRET]);
        world.sh("cp -r .port_sessions ../backup");
        world.ok(&["redact-session", &id, SECRET]);
        world.ok(&["send", "later"]);
        world.sh("cp -r ../backup/. .port_sessions/");
        world.ok(&["send", "last"]);
        assert_has!(world.mock.last().text(), "later");
        assert_lacks!(world.mock.last().text() + &world.ok(&["list-sessions"]).out(), PART, "other copy");
    }
}

#[test]
fn a_machine_that_had_pulled_it_takes_over_the_redaction_and_pushes_no_secret() {
    let [world, other] = pair_with_a_remote();
    world.mock.script([think(SECRET).and_say("Noted.")]);
    let id = world.bootstrap(&[SECRET]);
    other.ok(&["pull-session", &id]);
    other.ok(&["send", "--session", &id, "--push=never", &format!("again {SECRET}")]);
    world.ok(&["redact-session", &id, SECRET, "--remote"]);
    assert_lacks!(world.stored_text(), PART);

    assert_has!(other.ok(&["send", "--session", &id, "go on"]).err(), "was redacted on the remote", "originals");
    assert_lacks!(other.mock.last().text() + &other.session(&id).to_string(), PART);
    other.ok(&["push-session", "--all"]);
    world.ok(&["pull-session", "--all"]);
    assert_eq!(crate::remotes::prompts(&world.session(&id)).len(), 3);
    assert_lacks!(world.stored_text(), PART);
}

#[test]
fn a_pull_does_not_bring_a_redacted_title_back() {
    let [world, other] = pair_with_a_remote();
    let id = world.bootstrap(&[&format!("use {SECRET}")]);
    other.ok(&["pull-session", &id]);
    assert_has!(world.ok(&["redact-session", &id, SECRET]).err(), "--remote");
    other.ok(&["send", "--session", &id, "go on"]);
    world.ok(&["pull-session", &id]);
    assert_eq!(crate::remotes::prompts(&world.session(&id)).len(), 2);
    assert_lacks!(world.session(&id).to_string(), PART);
}

#[test]
fn a_secret_of_several_lines_is_found_with_numbers_between_them() {
    let world = World::new();
    let secret = "first line sesame\r\nsecond line sesame\r\n}\r\n";
    world.write("key", secret);
    world.mock.script([call("Read", json!({"file_path": "key"}))]);
    let id = world.bootstrap(&[secret]);
    world.run_with_input(&["redact-session", &id], secret).expect(0);
    assert_lacks!(world.stored_text(), PART);
}

#[test]
fn a_purge_on_the_remote_takes_the_subagents_too() {
    let [world, other] = pair_with_a_remote();
    world.mock.script([call("Task", json!({"prompt": "help"}))]);
    let id = world.bootstrap(&["delegate"]);
    world.ok(&["push-session", "--all"]);
    let on_remote = || other.json(&["list-sessions", "--remote", "--subagents", "--all-projects"]);
    assert_eq!(on_remote().as_array().unwrap().len(), 2);
    other.ok(&["delete-session", "--purge", "--remote", &id]);
    assert_eq!(on_remote(), json!([]));
}
