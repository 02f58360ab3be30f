//! `redact-session`: taking a secret out of what is stored.

use serde_json::json;

use crate::support::mock::{bash, call, say, think};
use crate::support::{BYPASS, World};

const SECRET: &str = "open \"sesame\" 4711";
const PART: &str = "sesame";

#[test]
fn a_secret_leaves_every_file_and_the_remote_and_the_session_goes_on() {
    let (world, other) = (World::new(), World::new());
    let remote = format!("file://{}/remote", world.root.display());
    let [world, other] = [world, other].map(|world| world.with("QPORT_REMOTE", &remote));
    world.write("../secret", SECRET);
    world.mock.script([
        bash("seq 50000; cat ../secret; seq 50000; cp ../secret copied"),
        call("Task", json!({"prompt": format!("Use {SECRET}")})),
        say("Used."),
        think(SECRET).and_say(&format!("It is {SECRET}.")),
    ]);
    let id = world.bootstrap(&[SECRET, BYPASS]);
    // A damaged copy is set aside.
    std::fs::write(world.session_path(&id), format!("{} cut", json!(SECRET))).unwrap();
    let fork = world.json(&["fork-session", &id])["session_id"].as_str().unwrap().to_owned();

    let ran = world.run_with_input(&["redact-session", &id, "--remote"], format!("{SECRET}\n")).expect(0);
    assert_has!(ran.err(), "the snapshots of copied hold it", fork);
    world.ok(&["delete-session", "--purge", &fork]);
    other.ok(&["pull-session", &id]);
    assert_lacks!(world.stored_text() + &other.stored_text(), PART);
    world.ok(&["send", "go on"]);
    assert_has!(world.mock.last().text(), "It is [REDACTED:known-secret].");
    assert_has!(world.ok(&["delete-session", "--purge", &id]).err(), "a copy stays on", remote);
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
