//! The store under the mounts of a container, which bubblewrap stands in for.

use std::process::Child;

use crate::remotes::prompts;
use crate::rewinds::{StorePlace, play_mixes};
use crate::support::mock::bash;
use crate::support::{BYPASS, Ran, World, finish, wait_until};

fn spawn_with(world: &World, mount: [&str; 3], args: &[&str]) -> Child {
    let mut bwrap = world.program(crate::support::find_program("bwrap").unwrap());
    bwrap.args(["--die-with-parent", "--dev-bind", "/", "/", mount[0], mount[1]]).arg(world.folder.join(mount[2]));
    bwrap.arg(env!("CARGO_BIN_EXE_qport")).args(args).spawn().unwrap()
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_store_on_a_volume_has_one_writer_and_keeps_a_crashed_turn() {
    let (first, second) = (World::new(), World::new());
    first.sh("mkdir ../volume");
    let volume = first.root.join("volume");
    let mount = ["--bind", volume.to_str().unwrap(), ".port_sessions"];
    first.mock.script([bash("touch ../started; sleep 60")]);
    let mut turn = spawn_with(&first, mount, &["bootstrap", "crashes", "--session-id=job", BYPASS]);
    wait_until(|| first.has("../started"));
    finish(spawn_with(&second, mount, &["send", "rival", "--session=job"])).expect(4);

    turn.kill().unwrap();
    turn.wait().unwrap();
    finish(spawn_with(&second, mount, &["send", "goes on", "--session=job", "--wait"])).expect(0);
    let copy = serde_json::from_str(&first.read("../volume/job.json")).unwrap();
    assert_eq!(prompts(&copy), ["crashes", "goes on"]);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_session_goes_on_while_git_is_read_only_and_afterwards() {
    let world = World::new();
    let id = world.bootstrap(&["before"]);
    world.mock.script([bash("touch made")]);
    finish(spawn_with(&world, ["--ro-bind", ".git", ".git"], &["send", "during", BYPASS])).expect(0);
    world.ok(&["send", "after"]);
    assert_eq!(prompts(&world.session(&id)), ["before", "during", "after"]);
    world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
    assert!(!world.has("made"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_redaction_beside_a_read_only_git_names_the_copy_there_and_is_finished_later() {
    let world = World::new();
    let id = world.bootstrap(&["use sesame"]);
    let read_only = |args: &[&str]| finish(spawn_with(&world, ["--ro-bind", ".git", ".git"], args));
    read_only(&["send", "during"]).expect(0);
    assert_has!(read_only(&["redact-session", &id, "sesame"]).expect(1).err(), ".git/qport/", "run this again");
    world.ok(&["send", "after"]);
    assert_eq!(prompts(&world.session(&id)), ["use [REDACTED:known-secret]", "during", "after"]);
    assert_lacks!(world.stored_text(), "sesame");
}

/// It runs itself again where it may mount, and where no mount can outlive it.
#[test]
#[ignore = "needs bubblewrap"]
fn rewinds_hold_with_the_store_on_a_mount() {
    const INSIDE: &str = "QPORT_TEST_MAY_MOUNT";
    if std::env::var_os(INSIDE).is_some() {
        return play_mixes(StorePlace::OnMount);
    }
    let mut bwrap = std::process::Command::new("bwrap");
    bwrap.args(["--unshare-user", "--uid", "0", "--cap-add", "ALL", "--dev-bind", "/", "/"]).env(INSIDE, "1");
    bwrap.arg(std::env::current_exe().unwrap());
    let ran = Ran(bwrap.args(["--ignored", "rewinds_hold_with_the_store_on_a_mount"]).output().unwrap());
    assert_has!(ran.expect(0).out(), "1 passed");
}

#[test]
#[ignore = "needs bubblewrap and Claude Code"]
fn the_plugin_records_where_an_organisation_forbids_mods() {
    let world = crate::plugin_real::world().with("QPORT_REPLACE_COMPACTION", "1");
    let policy = r#"{"pluginConfigs": {"cc-plugin-sec-default@builtin": {"options": {"allowManagedModsOnly": true}}}}"#;
    world.write("../etc/claude-code/managed-settings.json", policy);
    let claude = |args: &[&str]| {
        let mut bwrap = world.program(crate::support::find_program("bwrap").unwrap());
        bwrap.args(["--dev-bind", "/", "/", "--ro-bind", "../etc", "/etc", "claude", "-p", "--allowedTools=Bash"]);
        finish(bwrap.args(args).spawn().unwrap()).expect(0)
    };
    world.mock.script([bash("touch made")]);
    claude(&["--", "Never touch billing.py"]);
    claude(&["--continue", "/compact"]);
    // With the mod, the compaction would have been qport's, which asks no model.
    assert!(world.mock.request_count() > 2);
    claude(&["--continue", "go on"]);
    assert_has!(world.mock.last().text(), "[m1] Never touch billing.py");
    assert_eq!(world.json(&["rewind-session", "latest", "--to=0"])["removed"], serde_json::json!(["made"]));
}
