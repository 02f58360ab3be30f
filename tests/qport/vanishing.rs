//! The folder of session files is removed, replaced or brought back, as git does it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

use serde_json::json;

use crate::crashes::{kill, stalled_turn};
use crate::support::mock::{bash, say};
use crate::support::{BYPASS, World, files_below, finish, kinds, strings_in};

/// A chat on pipes.
struct Chat(Child, BufReader<std::process::ChildStderr>);

impl Chat {
    fn open(world: &World, id: &str) -> Self {
        let mut child = world.command(&["chat", id, BYPASS]).stdin(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self(child, stderr)
    }

    /// Sends a prompt, and returns once the chat has reported its turn.
    fn say(&mut self, prompt: &str) {
        writeln!(self.0.stdin.as_mut().unwrap(), "{prompt}").unwrap();
        let mut lines = (&mut self.1).lines().map(Result::unwrap);
        let last = lines.find(|line| line.starts_with("context ") || line.starts_with("error"));
        assert_has!(last.unwrap(), "context ");
    }

    fn close(mut self) {
        drop(self.0.stdin.take());
        finish(self.0).expect(0);
    }
}

fn ids(world: &World, flags: &[&str]) -> Vec<String> {
    let listed = world.json(&[&["list-sessions"], flags].concat());
    listed.as_array().unwrap().iter().map(|row| row["session_id"].as_str().unwrap().to_owned()).collect()
}

/// Does `first` to the folder while a chat is idle or in a call, and `later` when it has gone on.
fn every_reported_turn_is_stored(make: fn() -> World, first: &str, later: &str) {
    for is_in_a_call in [false, true] {
        let world = make();
        let id = world.bootstrap(&["prompt 0"]);
        let mut chat = Chat::open(&world, &id);
        chat.say("/clear");
        chat.say("prompt 1");
        if is_in_a_call {
            world.mock.script([bash(first)]);
        } else {
            world.sh(first);
        }
        for number in 2..5 {
            chat.say(&format!("prompt {number}"));
            assert_has!(strings_in(&world.session(&id)), format!("prompt {number}"));
        }
        world.sh(later);
        chat.close();
        let stored = strings_in(&world.session(&id));
        (0..5).for_each(|number| assert_has!(stored, format!("prompt {number}")));
        assert_eq!(ids(&world, &[]), [id], "{first}");
    }
}

#[test]
fn a_chat_loses_no_turn_whoever_moves_replaces_or_deletes_the_folder() {
    for make in [World::new, World::plain] {
        for (first, later) in [
            ("rm -r .port_sessions", "rm -r .port_sessions"),
            ("rm .port_sessions/*.json", "rm .port_sessions/*.json"),
            ("mv .port_sessions ../old", "rm -r .port_sessions; mv ../old .port_sessions"),
            ("cp -r .port_sessions ../old; rm -r .port_sessions; cp -r ../old .port_sessions", ":"),
            ("cp -r .port_sessions ../old", "cp ../old/*.json .port_sessions"),
        ] {
            every_reported_turn_is_stored(make, first, later);
        }
    }
    every_reported_turn_is_stored(World::new, "rm -rf .git .port_sessions", ":");
}

#[test]
#[ignore = "needs git"]
fn a_chat_loses_no_turn_to_git() {
    for (first, later) in [
        ("git stash -a; git stash pop", ":"),
        ("git stash -a", "git clean -fdx; git stash pop"),
        ("git clean -fdx", "git clean -ffdx"),
    ] {
        every_reported_turn_is_stored(World::new, first, later);
    }
}

#[test]
#[ignore = "needs git"]
fn git_clean_leaves_sessions_logs_checkpoints_and_the_trash() {
    for (clean, store) in [("clean -fdx", ""), ("clean -ffdx", "notes/sessions"), ("stash -a", ""), ("clean -fdX", "")]
    {
        let world = World::new().with("QPORT_SESSIONS_DIR", store);
        let trashed = world.bootstrap(&["Trashed"]);
        world.ok(&["delete-session", &trashed]);
        world.mock.script([bash("seq 100000; echo changed > README.md; git add README.md")]);
        let id = world.bootstrap(&["one", BYPASS]);
        world.git("commit -qm Changed");
        kill(stalled_turn(&world, &["send", "two"]));
        world.git(clean);
        assert!(!world.has(".port_sessions") && !world.has("notes"));

        assert_has!(world.ok(&["list-sessions"]).err(), "had been removed or replaced; 1 session was put back");
        assert_eq!(world.ok(&["search-sessions", "54321"]).err(), "");
        assert_eq!(world.json(&["search-sessions", "54321"])[0]["session_id"], id);
        assert_eq!(ids(&world, &["--trash"]), [trashed]);
        if clean == "stash -a" {
            // git refuses to overwrite what was put back, and brings back all else.
            world.sh("! git stash pop");
        }
        assert_eq!(world.json(&["send", "three"])["session_id"], id);
        assert_has!(world.mock.last().text(), "one", "two", "so far");
        world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
        assert_eq!(world.read("README.md"), "# Sample\n");
        assert_eq!(finish(world.program("git").args(["status", "-s"]).spawn().unwrap()).out(), " M README.md\n");
    }
}

#[test]
fn the_longer_history_wins_and_one_that_went_another_way_is_kept() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    let put = |text: &str| {
        fs::remove_file(world.session_path(&id)).unwrap();
        fs::write(world.session_path(&id), text).unwrap();
    };
    let stale = fs::read_to_string(world.session_path(&id)).unwrap();
    world.ok(&["send", "two"]);
    let two = fs::read_to_string(world.session_path(&id)).unwrap();
    for command in [&["list-sessions"][..], &["send", "three"]] {
        put(&stale);
        assert_has!(world.ok(command).err(), "older copy; the longer history was put back");
        assert_has!(strings_in(&world.session(&id)), "two");
    }

    // The same session as it went on elsewhere.
    let elsewhere = World::new();
    elsewhere.write(&format!(".port_sessions/{id}.json"), two);
    for prompt in ["elsewhere", "and on"] {
        elsewhere.ok(&["send", "--session", &id, prompt]);
    }
    put(&fs::read_to_string(elsewhere.session_path(&id)).unwrap());
    assert_has!(world.ok(&["send", "four"]).err(), "had both gone on");
    assert_has!(world.mock.last().text(), "elsewhere");
    let fork = ids(&world, &[]).pop().unwrap();
    assert_has!(strings_in(&world.session(&fork)), "one (other copy)", "three");

    // What the user takes out by hand stays out, in both places.
    let mut edited = world.session(&id);
    edited["messages"].as_array_mut().unwrap().truncate(8);
    put(&edited.to_string());
    world.ok(&["list-sessions"]);
    fs::remove_dir_all(world.folder.join(".port_sessions")).unwrap();
    assert_eq!(world.json(&["load-session", &id])["message_count"], 8);
}

#[test]
fn a_file_that_the_user_removed_is_in_the_trash_and_a_purge_leaves_no_copy() {
    for world in [World::new(), World::plain()] {
        let [kept, removed] = ["Kept", "Doomed"].map(|title| world.bootstrap(&[title]));
        kill(stalled_turn(&world, &["send", "Doomed too"]));
        fs::remove_file(world.session_path(&removed)).unwrap();
        assert_eq!((ids(&world, &[]), ids(&world, &["--trash"])), (vec![kept.clone()], vec![removed.clone()]));
        world.ok(&["restore-session", &removed]);
        assert_eq!(kinds(&world.session(&removed)), ["prompt", "reply"].repeat(2));

        fs::remove_file(world.session_path(&removed)).unwrap();
        world.ok(&["delete-session", "--purge", &removed]);
        assert_lacks!(world.stored_text(), "Doomed");
        assert_eq!((ids(&world, &[]), ids(&world, &["--trash"])), (vec![kept], Vec::new()));
    }
}

#[test]
fn a_copy_of_the_folder_carries_the_sessions_and_the_current_one() {
    let (world, runner) = (World::new(), World::new());
    let id = world.bootstrap(&["one"]);
    world.bootstrap(&["another"]);
    world.ok(&["load-session", &id]);
    world.sh(&format!("cp -r .port_sessions {}", runner.folder.display()));
    assert_eq!(runner.json(&["send", "two"])["session_id"], id);
    assert_eq!(runner.folder.join(".port_sessions").metadata().unwrap().permissions().mode() & 0o777, 0o700);
    fs::remove_dir_all(runner.folder.join(".port_sessions")).unwrap();
    assert_eq!(ids(&runner, &[]).len(), 2);
}

#[test]
fn a_store_moves_into_git_when_its_folder_becomes_a_repository() {
    let world = World::plain();
    world.mock.script([bash("seq 100000; touch made")]);
    let id = world.bootstrap(&["one", BYPASS]);
    kill(stalled_turn(&world, &["send", "two"]));
    git2::Repository::init(&world.folder).unwrap();
    world.ok(&["list-sessions"]);
    fs::remove_dir_all(world.folder.join(".port_sessions")).unwrap();
    assert_has!(world.ok(&["show-session", &id]).out(), "so far");
    assert_eq!(world.json(&["search-sessions", "54321"])[0]["turn"], 1);
    world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    assert!(!world.has("made"));
}

#[test]
fn an_empty_ignore_file_is_mended_on_the_next_use() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    world.write(".port_sessions/.gitignore", "");
    world.ok(&["list-sessions"]);
    assert!(world.repository().is_path_ignored(world.session_path(&id)).unwrap());
    assert!(files_below(&world.folder).iter().all(|path| !path.to_str().unwrap().ends_with(".draft")));
}

#[test]
fn a_hook_sees_the_session_so_far() {
    let world = World::new();
    let copy = r#"cp "$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/')" "#;
    let hook = |name: &str| json!([{"hooks": [{"type": "command", "command": format!("{copy} ../{name}")}]}]);
    world.write(
        "../home/.claude/settings.json",
        json!({"hooks": {"PreToolUse": hook("pre"), "Stop": hook("stop")}}).to_string(),
    );
    world.mock.script([bash("true"), say("The end")]);
    let id = world.bootstrap(&["one", BYPASS]);
    let seen = |name| serde_json::from_str::<serde_json::Value>(&world.read(name)).unwrap();
    assert_eq!(kinds(&seen("../pre")), ["prompt", "reply"]);
    assert_eq!(seen("../stop")["messages"], world.session(&id)["messages"]);
}

#[test]
fn a_crashed_turn_travels_with_the_folder_and_is_never_added_to_another_history() {
    let (world, elsewhere) = (World::new(), World::new());
    let id = world.bootstrap(&["one"]);
    elsewhere.write(&format!(".port_sessions/{id}.json"), fs::read(world.session_path(&id)).unwrap());
    kill(stalled_turn(&world, &["send", "crashed"]));
    let runner = World::new();
    world.sh(&format!("cp -r .port_sessions {}", runner.folder.display()));
    assert_has!(runner.ok(&["show-session", &id]).out(), "crashed", "so far");

    elsewhere.ok(&["send", "--session", &id, "elsewhere"]);
    fs::remove_file(world.session_path(&id)).unwrap();
    fs::copy(elsewhere.session_path(&id), world.session_path(&id)).unwrap();
    assert_has!(world.ok(&["send", "on"]).err(), "had both gone on");
    assert_lacks!(world.mock.last().text(), "so far");
    assert_has!(strings_in(&world.session(&ids(&world, &[])[1])), "crashed", "so far");
}

#[test]
#[ignore = "needs git"]
fn a_store_is_safe_from_the_repository_that_its_own_turn_has_made() {
    let world = World::plain();
    world.mock.script([bash("git init -q")]);
    let id = world.bootstrap(&["one", BYPASS]);
    world.git("clean -fdx");
    assert_eq!(ids(&world, &[]), [id]);
}
