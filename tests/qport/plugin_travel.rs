//! `load-session --claude`, and recorded sessions on a remote.

use std::fs;

use serde_json::Value;

use crate::plugin_recording::listed;
use crate::remotes::Team;
use crate::support::claude_hooks::{Claude, recorded, wait_for_sync, with_plugin};
use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World, kinds, strings_in};

fn load(world: &World, id: &str) -> (Value, String) {
    let loaded = world.json(&["load-session", id, "--claude"]);
    let text = fs::read_to_string(loaded["transcript"].as_str().unwrap()).unwrap();
    (loaded, text)
}

#[test]
fn a_deleted_transcript_comes_back_and_stays_one_session() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("first", &["echo one"]);
    let transcript = claude.transcript.clone();
    let id = claude.exit();
    let original = fs::read_to_string(&transcript).unwrap();
    assert_eq!(world.ok(&["load-session", "first", "--claude"]).out(), format!("claude --resume {id}\n"));
    assert_eq!(fs::read_to_string(&transcript).unwrap(), original);

    fs::remove_dir_all(transcript.parent().unwrap()).unwrap();
    let (loaded, text) = load(&world, &id);
    assert_eq!(loaded["transcript"], transcript.to_str().unwrap());
    assert_has!(text, "echo one", "Done with first");
    let (mut claude, _) = Claude::resume(&world, &id);
    claude.turn("second", &[]);
    claude.exit();
    assert_eq!(kinds(&recorded(&world, &id)), ["prompt", "reply", "tool_result", "reply", "prompt", "reply"]);
    assert_eq!((listed(&world).len(), &load(&world, &id).0["was_written"]), (1, &Value::Bool(false)));
}

#[test]
fn a_longer_transcript_is_taken_in_and_a_shorter_one_is_added_to() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("recorded", &[]);
    let id = claude.exit();
    wait_for_sync(&world);
    let mut unseen = Claude::silent(&world, &id);
    unseen.user_line("unrecorded");
    let longer = fs::read_to_string(&unseen.transcript).unwrap();
    assert_eq!(load(&world, &id).1, longer);
    assert_has!(strings_in(&recorded(&world, &id)), "unrecorded");

    world.ok(&["send", "--session", &id, "in qport"]);
    let (_, text) = load(&world, &id);
    assert_has!(text.strip_prefix(&longer).unwrap(), "recorded", "unrecorded", "in qport");
    let (mut claude, _) = Claude::resume(&world, &id);
    claude.turn("back", &[]);
    assert!(!kinds(&recorded(&world, &claude.id)).contains(&"rewind"));
    world.ok(&["send", "--session", &id, "meanwhile"]);
    assert_has!(world.run(&["load-session", &id, "--claude"]).expect(4).err(), "Claude Code");
}

#[test]
fn a_session_of_qports_goes_to_claude_code_and_back_under_one_id() {
    let world = with_plugin(World::new());
    world.mock.script([bash("echo out"), say("done")]);
    let id = world.bootstrap(&["born here", BYPASS]);
    let (loaded, text) = load(&world, &id);
    assert_lacks!(text, "thinking");
    let claude_id = loaded["claude_session_id"].as_str().unwrap();
    let (mut claude, _) = Claude::resume(&world, claude_id);
    claude.turn("there", &["echo two"]);
    claude.exit();
    assert_eq!(recorded(&world, claude_id)["session_id"], id);
    world.ok(&["send", "--session", &id, "here again"]);
    assert_eq!(world.mock.last().results(), ["out", "two\n"]);
    assert_eq!(listed(&world).len(), 1);
}

#[test]
fn a_session_travels_with_its_files_and_the_second_writer_forks() {
    let team = Team::on_folder();
    let [here, there] = [(); 2].map(|()| with_plugin(team.machine()));
    let mut claude = Claude::start(&here);
    claude.turn("first", &["echo work > uncommitted"]);
    let id = claude.exit();
    wait_for_sync(&here);
    assert!(!here.has(".port_sessions"));

    assert_has!(load(&there, &id).1, "echo work");
    there.ok(&["pull-session", &id, "--files", "--yes"]);
    assert_eq!(there.read("uncommitted"), "work\n");
    for (world, prompt) in [(&there, "on the second machine"), (&here, "on the first machine"), (&here, "and on")] {
        let (mut claude, _) = Claude::resume(world, &id);
        claude.turn(prompt, &[]);
        claude.exit();
        wait_for_sync(world);
    }
    let fork = recorded(&here, &id);
    assert_eq!(fork["metadata"]["turn_count"], 3);
    assert_lacks!(strings_in(&fork), "second machine");
    let kept = recorded(&here, fork["metadata"]["parent"]["session_id"].as_str().unwrap());
    assert_has!(strings_in(&kept), "second machine");
    assert!(!here.has(".port_sessions"));

    load(&here, kept["session_id"].as_str().unwrap());
    let (mut claude, _) = Claude::resume(&here, &id);
    claude.turn("back on the first course", &[]);
    let kept = strings_in(&recorded(&here, &claude.exit()));
    assert_has!(kept, "second machine", "first course");
    assert_lacks!(kept, "first machine");
}
