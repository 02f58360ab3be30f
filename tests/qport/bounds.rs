//! Each door refuses what is beyond its limit, under a cap on memory. No process outlives the command that started it.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::crashes::{is_alive, kill};
use crate::guards::{USER, hook, with_settings};
use crate::support::mock::{bash, call};
use crate::support::{BYPASS, Ran, World, finish, wait_until};

const TOO_MANY: &str = "JSON values";
pub(crate) const ORPHAN: &str =
    "(timeout 600 sh -c 'echo $$ > pid; exec sleep 600' >/dev/null 2>&1 &); until [ -s pid ]; do sleep 0.01; done";

/// It takes 40 MB as text, and more than the cap as a tree.
fn zeros() -> String {
    format!("[{}0]", "0,".repeat(20_000_000))
}

fn capped(world: &World, args: &[&str]) -> Command {
    let mut command = world.program("bash");
    command.args(["-c", r#"ulimit -v 2097152 2>/dev/null; exec "$0" "$@""#, env!("CARGO_BIN_EXE_qport")]).args(args);
    command
}

fn run_capped(world: &World, args: &[&str]) -> Ran {
    finish(capped(world, args).spawn().unwrap())
}

#[test]
fn a_server_refuses_a_line_of_too_many_values() {
    let world = World::new();
    world.write("../line", zeros() + "\n");
    let sdk = ["-p", "--input-format=stream-json", "--output-format=stream-json"];
    for args in [&sdk[..]].into_iter().chain(cfg!(feature = "acp").then_some(&["acp"][..])) {
        let line = std::fs::File::open(world.root.join("line")).unwrap();
        let ran = finish(capped(&world, args).stdin(Stdio::from(line)).spawn().unwrap());
        assert!(ran.0.status.code().is_some(), "{}", ran.err());
        assert_has!(ran.out() + &ran.err(), TOO_MANY);
    }
}

#[test]
fn an_import_refuses_a_file_of_too_many_values() {
    let (world, zeros) = (World::new(), zeros());
    for text in [zeros.clone(), format!(r#"{{"session_id": "sess_a", "messages": [], "metadata": {{"x": {zeros}}}}}"#)]
    {
        world.write("../file.jsonl", text);
        assert_has!(run_capped(&world, &["import-session", "../file.jsonl"]).expect(2).err(), TOO_MANY);
    }
}

#[test]
fn a_hooks_answer_of_too_many_values_is_malformed() {
    let guard = hook("PreToolUse", "", json!({"command": "cat ../answer", "onFailure": "block"}));
    let world = with_settings(USER, &guard);
    world.write("../answer", format!(r#"{{"x": [{}0]}}"#, "0,".repeat(2_000_000)));
    world.mock.script([bash("touch made")]);
    run_capped(&world, &["bootstrap", "go", BYPASS]).expect(0);
    assert_has!(world.mock.last().results()[0], TOO_MANY);
}

#[test]
fn rules_hold_up_to_their_limit_and_are_refused_beyond_it() {
    let with_rules = |count: usize| {
        let deny: Vec<_> =
            (1..count).map(|number| format!("Bash(tool{number}:*)")).chain(["Read(README.md)".to_owned()]).collect();
        with_settings(USER, &json!({"permissions": {"deny": deny}}))
    };
    let world = with_rules(10_000);
    world.mock.script([call("Read", json!({"file_path": "README.md"})), bash("tool9999 x")]);
    run_capped(&world, &["bootstrap", "go", BYPASS]).expect(0);
    assert!(world.mock.last().results().iter().all(|result| result.contains("forbids it")));
    assert_has!(run_capped(&with_rules(20_000), &["bootstrap", "go"]).expect(2).err(), "the limit is 10000");
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_left_its_group_and_lost_its_parent_is_killed() {
    let world = World::new();
    world.mock.script([bash(ORPHAN)]);
    world.bootstrap(&["go", BYPASS]);
    wait_until(|| !is_alive(&world.read("pid")));

    let world = World::new();
    world.mock.script([bash(&format!("{ORPHAN}; touch ready; sleep 600"))]);
    let child = world.spawn(&["bootstrap", "go", BYPASS]);
    wait_until(|| world.has("ready"));
    kill(child);
    wait_until(|| !is_alive(&world.read("pid")));
}
