//! `--debug` and `QPORT_LOG`.

use serde_json::json;

use crate::support::World;
use crate::support::mock::{bash, say};

const PRIVATE: [&str; 5] = ["private-key", "private-prompt", "private-command", "private-hook", "private-answer"];

fn log_of(world: &World, args: &[&str]) -> String {
    let hook = json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "true private-hook"}]}]}});
    world.write("../home/.claude/settings.json", hook.to_string());
    world.mock.script([bash("echo private-command > made"), say("private-answer")]);
    let run = world.ok(&[args, &["private-prompt", "--allowed-tools=Bash"]].concat());
    run.err().lines().filter(|line| line.contains(" DEBUG ") || line.contains(" TRACE ")).collect::<Vec<_>>().join("\n")
}

#[test]
fn the_log_names_each_wait_and_nothing_private() {
    for (args, filter) in [(&["bootstrap", "--debug"][..], ""), (&["-p", "--debug"], ""), (&["bootstrap"], "trace")] {
        let world = World::new().with("QPORT_LOG", filter).with("ANTHROPIC_API_KEY", "private-key");
        let remote = tempfile::tempdir().unwrap();
        let world = world.with("QPORT_REMOTE", &format!("file://{}", remote.path().display()));
        let log = log_of(&world, args);
        for wait in ["request{", "hook{event=PreToolUse", "call{tool=\"Bash\"", "sync{", "push:", "snapshot_after:"] {
            assert_has!(log, wait);
        }
        for private in PRIVATE {
            assert!(!log.contains(private), "{private} is in:\n{log}");
        }
        assert!(log.lines().all(|line| line.contains(" qport::")), "{log}");
    }
}

#[test]
fn the_filter_chooses_modules_and_a_wrong_one_stops_nothing() {
    let world = World::new();
    assert_eq!(log_of(&world, &["bootstrap"]), "");

    let world = world.with("QPORT_LOG", "qport::policy=debug");
    let log = log_of(&world, &["bootstrap"]);
    assert!(log.contains("hook{") && !log.contains("request{"), "{log}");

    let world = world.with("QPORT_LOG", "qport=loud");
    assert_has!(world.ok(&["bootstrap", "hi"]).err(), "QPORT_LOG is ignored");
}
