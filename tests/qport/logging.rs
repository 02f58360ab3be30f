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
        for wait in ["request{", "hook{event=PreToolUse", "call{tool=\"Bash\"", "sync{", "push{", "snapshot_after:"] {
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

    for (filter, is_sound) in
        [("DEBUG,", true), ("warn, qport=debug", true), ("qport=loud", false), ("1", false), ("debgu", false)]
    {
        let world = World::new().with("QPORT_LOG", filter);
        assert_has!(
            world.ok(&["bootstrap", "hi"]).err(),
            if is_sound { "request{" } else { "QPORT_LOG shows nothing" }
        );
        assert_has!(world.ok(&["bootstrap", "hi", "--debug"]).err(), "request{");
    }
}

#[test]
fn a_server_that_runs_on_does_not_look_like_a_wait() {
    let world = World::new();
    crate::support::fake_claude::install(&world, "server", crate::mcp::SERVER);
    world.write("tool", "today");
    let servers = json!({"mcpServers": {"sky": {"command": "server"}}}).to_string();
    let log = world.ok(&["bootstrap", "hi", "--debug", "--mcp-config", &servers]).err();
    let line_with =
        |words: [&str; 2]| log.lines().position(|line| words.iter().all(|word| line.contains(word))).unwrap();
    assert!(line_with(["qport::tools::mcp", "close"]) < line_with(["request{", "new"]), "{log}");
}
