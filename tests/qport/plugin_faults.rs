//! Whatever is wrong, a hook succeeds, says so once, and the session arrives later.

use std::fs::{self, File};

use serde_json::{Value, json};

use crate::support::claude_hooks::{Claude, recorded, wait_for_sync, with_plugin};
use crate::support::{World, kinds, wait_until};

/// A session through which `world` stays broken. Returns its ID, and all that the user was told.
fn session_with_messages(world: &World) -> (String, Vec<Value>) {
    let mut claude = Claude::silent(world, &uuid::Uuid::new_v4().to_string());
    let mut outputs = vec![claude.hook("SessionStart", json!({"source": "startup"}))];
    claude.prompt("work");
    claude.bash("touch made");
    outputs.push(claude.answer("Done."));
    outputs.push(claude.hook("SessionEnd", json!({})));
    outputs.retain(|output| *output != json!({}));
    (claude.kill(), outputs)
}

#[test]
fn a_session_whose_hooks_all_failed_is_taken_in_at_the_next_start() {
    let program = "../home/.claude/skills/qport/program";
    for (cause, harm, cure) in [
        ("binary is missing", format!("mv {program} ../program"), format!("mv ../program {program}")),
        (".git/qport", "touch .git/qport".to_owned(), "rm .git/qport".to_owned()),
        (".qport.toml", "echo 'record = = ' > .qport.toml".to_owned(), "rm .qport.toml".to_owned()),
    ] {
        let world = with_plugin(World::new());
        world.sh(&harm);
        let (id, told) = session_with_messages(&world);
        assert_eq!(told.len(), 1, "{told:?}");
        assert_has!(told[0]["systemMessage"].as_str().unwrap(), cause);
        world.sh(&cure);
        Claude::start(&world).exit();
        wait_until(|| !world.root.join("home/.local/state/qport/missed").join(&id).exists());
        assert_eq!(kinds(&recorded(&world, &id)), ["prompt", "reply", "tool_result", "reply"], "{cause}");
    }
}

#[test]
fn input_that_makes_no_sense_is_no_failure() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    assert_eq!(claude.hook("Teleport", json!({"to": "Mars"})), json!({}));
    assert_has!(claude.raw_hook(b"{\"session_id\": \"../x\"").to_string(), "not as expected");
    for input in [&b""[..], b"\xff\xfe", &b"[".repeat(100_000)] {
        assert_eq!(claude.raw_hook(input), json!({}));
    }
    let halved = json!({"session_id": claude.id, "cwd": world.folder, "hook_event_name": "UserPromptSubmit", "prompt": "half HALF"});
    claude.raw_hook(halved.to_string().replace("HALF", "\\ud83d").as_bytes());
    claude.answer("Done.");
    assert_eq!(recorded(&world, &claude.exit())["title"], "half \u{fffd}");
}

#[test]
fn a_held_lock_holds_up_no_call_twice_and_loses_no_turn() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("first", &["touch first"]);
    let id = recorded(&world, &claude.id)["session_id"].as_str().unwrap().to_owned();
    let engine = qport::QueryEnginePort::from_saved_session(world.config(), &id.parse().unwrap()).unwrap();
    let snapshots = File::open(world.folder.join(".git/qport/checkpoints/lock")).unwrap();
    snapshots.lock().unwrap();
    claude.prompt("Never touch billing.py");
    let before = |id: &str| json!({"tool_name": "Bash", "tool_input": {"command": "touch x"}, "tool_use_id": id});
    assert_has!(claude.hook("PreToolUse", before("a")).to_string(), "cannot be undone");
    assert_eq!(claude.hook("PreToolUse", before("b")), json!({}));
    assert_has!(claude.told_at("compact"), "Never touch billing.py");
    drop(snapshots);
    claude.bash("touch second");
    claude.answer("Done.");
    drop(engine);
    assert_eq!(world.json(&["rewind-session", &claude.exit(), "--to=1"])["removed"], json!(["second"]));
}

#[test]
fn a_dead_remote_is_told_of_once_and_gets_the_session_later() {
    let world = with_plugin(World::new());
    let remote = format!("git+file://{}/remote.git", world.root.display());
    let world = world.with("QPORT_REMOTE", &remote);
    let notice = world.folder.join(".git/qport/cache/plugin-notice.json");
    let mut claude = Claude::start(&world);
    claude.turn("first", &[]);
    wait_until(|| notice.exists());
    let prompt = |claude: &Claude| claude.hook("UserPromptSubmit", json!({"prompt": "more"}));
    assert_has!(prompt(&claude).to_string(), "not on the remote yet");
    let written = || fs::metadata(&notice).unwrap().modified().unwrap();
    let told = written();
    claude.answer("Done.");
    wait_until(|| written() != told);
    assert_eq!(prompt(&claude), json!({}));
    claude.kill();

    world.git("init -q --bare ../remote.git");
    Claude::start(&world).exit();
    wait_for_sync(&world);
    assert_has!(world.ok(&["list-sessions", "--remote"]).out(), "first");
}
