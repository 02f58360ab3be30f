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
            ("cp -r .port_sessions ../old", "cp -r ../old/. .port_sessions/"),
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

        assert_has!(world.ok(&["list-sessions"]).err(), "the file of 1 session had vanished");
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
fn a_copy_that_has_changed_is_input_and_never_the_truth() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    let read = |world: &World| fs::read_to_string(world.session_path(&id)).unwrap();
    let put = |text: &str| fs::write(world.session_path(&id), text).unwrap();
    let stale = read(&world);
    world.ok(&["send", "two"]);
    for command in [&["list-sessions"][..], &["send", "three"]] {
        put(&stale);
        assert_has!(world.ok(command).err(), "older copy; the session is as it was");
        assert_has!(read(&world), "two");
    }
    put(&read(&world).replace(r#""title":"one""#, r#""title":"Renamed","ticket":7"#));
    assert_eq!(world.json(&["list-sessions"])[0]["title"], "Renamed");

    // The same session as it goes on elsewhere: first alone, and then while this one does too.
    let elsewhere = World::new();
    elsewhere.write(&format!(".port_sessions/{id}.json"), read(&world));
    elsewhere.ok(&["send", "--session", &id, "longer"]);
    put(&read(&elsewhere));
    assert_lacks!(world.ok(&["send", "here"]).err(), "warning");
    assert_has!(world.mock.last().text(), "longer");
    elsewhere.ok(&["send", "--session", &id, "departs"]);
    put(&read(&elsewhere));
    assert_has!(world.ok(&["send", "on"]).err(), "had both gone on");
    assert_lacks!(world.mock.last().text(), "departs");
    let fork = world.session(&ids(&world, &[]).pop().unwrap());
    assert_has!(strings_in(&fork), "Renamed (other copy)", "departs");
    assert_eq!((&fork["metadata"]["usage"]["output_tokens"], &world.session(&id)["ticket"]), (&json!(7), &json!(7)));

    let rewritten = read(&world).replace("longer", "rewritten");
    world.write("../rewritten.json", &rewritten);
    assert_has!(world.run(&["import-session", "../rewritten.json"]).expect(1).err(), "--replace");
    put(&rewritten);
    world.ok(&["import-session", "--replace", world.session_path(&id).to_str().unwrap()]);
    world.ok(&["send", "last"]);
    assert_has!(world.mock.last().text(), "rewritten");
}

#[test]
fn an_old_backup_or_a_project_wide_sed_changes_no_history() {
    for world in [World::new(), World::plain()] {
        world.mock.script([bash("seq 50000; echo 'logged old''name'; seq 50000")]);
        let id = world.bootstrap(&["rename oldname", BYPASS]);
        world.sh("cp -r .port_sessions ../backup");
        world.ok(&["send", "a later turn"]);
        world.sh("cp -r ../backup/. .port_sessions/");
        assert_has!(world.ok(&["show-session", &id]).out(), "a later turn");

        world.sh("for file in $(grep -rl oldname .); do rewrite s/oldname/newname/ $file; done");
        let shown = world.ok(&["show-session", &id]);
        assert_has!(shown.out(), "rename oldname", "a later turn");
        assert_lacks!(shown.out() + &strings_in(&world.session(&id)), "newname");
        assert_has!(shown.err(), "had been rewritten");
        assert_has!(world.ok(&["export-session", &id, "--format=json"]).out(), "logged oldname");
    }
}

#[test]
fn a_sed_during_a_turn_changes_no_title() {
    let world = World::new();
    let id = world.bootstrap(&["rename oldname"]);
    world.mock.script([bash("rewrite s/oldname/newname/ .port_sessions/*.json")]);
    assert_has!(world.ok(&["send", "go", BYPASS]).err(), "had been rewritten");
    assert_eq!(world.session(&id)["title"], "rename oldname");
}

#[test]
fn a_listing_beside_a_clean_loses_no_session() {
    let world = World::new();
    let first = world.bootstrap(&["one"]);
    let text = fs::read_to_string(world.session_path(&first)).unwrap();
    for number in 0..200 {
        let id = format!("sess_{number}");
        fs::write(world.session_path(&id), text.replace(&first, &id)).unwrap();
    }
    assert_eq!(ids(&world, &[]).len(), 201);
    for _ in 0..5 {
        let clean = world.program("rm").args(["-rf", ".port_sessions"]).spawn().unwrap();
        let send = world.spawn(&["send", "--wait", "--session", &first, "more"]);
        assert_eq!(ids(&world, &[]).len(), 201);
        finish(send).expect(0);
        finish(clean);
    }
    assert_eq!(ids(&world, &["--trash"]).len(), 0);
}

#[test]
fn a_chat_stops_when_its_repository_is_moved() {
    let mut world = World::new();
    let id = world.bootstrap(&["one"]);
    let mut chat = Chat::open(&world, &id);
    chat.say("two");
    let moved = world.root.join("moved");
    fs::rename(&world.folder, &moved).unwrap();
    writeln!(chat.0.stdin.take().unwrap(), "three").unwrap();
    assert_has!(std::io::read_to_string(chat.1).unwrap(), "has been moved or removed");
    finish(chat.0).expect(1);
    assert!(!world.folder.exists());
    world.folder = moved;
    assert_has!(world.ok(&["show-session", &id]).out(), "two");
}

#[test]
fn a_packer_that_would_ship_the_store_is_told_once() {
    let world = World::new();
    world.write(".dockerignore", ".git\r\n.env");
    world.write("pyproject.toml", "[build-system]\nrequires = [\"hatchling\"]\n");
    assert_has!(world.ok(&["bootstrap", "one"]).err(), "added to", ".dockerignore", ".gitignore");
    assert_eq!(
        [".dockerignore", ".gitignore"].map(|name| world.read(name)),
        [".git\r\n.env\r\n.port_sessions\r\n", ".port_sessions\n"]
    );
    world.write(".dockerignore", "");
    assert_eq!((world.ok(&["bootstrap", "two"]).err(), world.read(".dockerignore")), Default::default());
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
    world.ok(&["list-sessions"]);
    let runner = World::new();
    world.sh(&format!("cp -r .port_sessions {}", runner.folder.display()));
    assert_has!(runner.ok(&["show-session", &id]).out(), "crashed", "so far");

    elsewhere.ok(&["send", "--session", &id, "elsewhere"]);
    fs::remove_file(world.session_path(&id)).unwrap();
    fs::copy(elsewhere.session_path(&id), world.session_path(&id)).unwrap();
    assert_has!(world.ok(&["send", "on"]).err(), "had both gone on");
    assert_has!(world.mock.last().text(), "so far");
    assert_lacks!(strings_in(&world.session(&ids(&world, &[])[1])), "crashed");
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

#[test]
fn a_newer_import_keeps_the_title_given_here() {
    let (here, there) = (World::new(), World::new());
    let id = here.bootstrap(&["one"]);
    there.ok(&["import-session", here.session_path(&id).to_str().unwrap()]);
    there.ok(&["send", "two", "--session", &id]);
    here.ok(&["flush-transcript", "Named here"]);
    here.ok(&["import-session", there.session_path(&id).to_str().unwrap()]);
    assert_eq!(crate::remotes::prompts(&here.session(&id)), ["one", "two"]);
    assert_eq!(here.json(&["list-sessions"])[0]["title"], "Named here");
}
