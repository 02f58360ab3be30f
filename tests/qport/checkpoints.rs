//! What sessions did to the files: diff, rewind and blame.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::crashes::kill;
use crate::support::mock::{bash, call, say, think};
use crate::support::{BYPASS, World, files_below, wait_until};

const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// A session whose first turn only talks.
fn started() -> (World, String) {
    let world = World::new();
    world.write("lines", LINES);
    world.mock.script([think("Hm.").and_say("first answer")]);
    let id = world.bootstrap(&["first prompt"]);
    (world, id)
}

fn turn(world: &World, prompt: &str, command: &str) {
    world.mock.script([bash(command)]);
    world.ok(&["send", prompt, BYPASS]);
}

#[test]
fn a_rewind_restores_what_the_agent_changed_spares_the_user_and_can_be_undone() {
    let (world, id) = started();
    let git_data = || {
        files_below(&world.folder.join(".git"))
            .into_iter()
            .filter(|path| !path.starts_with(world.folder.join(".git/qport")))
            .map(|path| (fs::read(&path).unwrap(), path))
            .collect::<Vec<_>>()
    };
    let git_before = git_data();
    world.mock.script([
        call("Edit", json!({"file_path": "src/lib.rs", "old_string": "41", "new_string": "42"})),
        bash("rm README.md; mkdir new; touch new/file"),
    ]);
    world.ok(&["send", "second prompt", BYPASS]);
    world.write("lines", "the user's");
    let state =
        || (world.read("src/lib.rs").contains("42"), world.has("README.md"), world.has("new"), world.read("lines"));
    let (done, undone) = (state(), (false, true, false, "the user's".to_owned()));

    assert_has!(
        world.ok(&["rewind-session", &id, "--to=1"]).out(),
        "restore  README.md\nrestore  src/lib.rs\nremove   new/file\ndrop     turn 2",
        "--yes"
    );
    assert_eq!(state(), done);
    world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
    assert_eq!(state(), undone);
    assert_eq!(world.ok(&["send", "third prompt"]).err(), "");
    assert!(world.mock.last().extends(&world.mock.requests()[0]) && world.mock.last().blocks("thinking").len() == 1);
    assert_lacks!(world.mock.last().text(), "second prompt");
    assert_has!(world.ok(&["show-session", &id]).out(), "Turn 2 (rewound)", "rewound to turn 1");

    world.ok(&["rewind-session", &id, "--undo", "--yes"]);
    assert_eq!(state(), done);
    world.ok(&["send", "fourth prompt"]);
    assert_has!(world.mock.last().text(), "second prompt");
    assert_lacks!(world.mock.last().text(), "third prompt");
    world.ok(&["rewind-session", &id, "--to=3", "--yes"]);
    assert_eq!((state(), git_data()), (undone, git_before));
    world.run(&["rewind-session", &id, "--to=9"]).expect(2);
}

#[test]
fn the_users_lines_are_merged_and_a_conflict_changes_nothing() {
    let (world, id) = started();
    turn(&world, "second", "sed -i s/2/two/ lines; rm README.md");
    world.write("lines", world.read("lines").replace('8', "eight"));
    turn(&world, "third", "sed -i s/5/five/ lines");
    let diff = world.ok(&["diff-session", &id]).out();
    assert_has!(diff, "# Turn 2: second", "-# Sample", "-2\n+two", "# Turn 3: third", "+five");
    assert_lacks!(diff, "+eight");
    assert_eq!(world.json(&["diff-session", &id, "--turn=3"])[0]["files"], json!(["lines"]));

    let merged = world.read("lines");
    world.write("lines", merged.replace("two", "zwei"));
    assert_eq!(
        world.run(&["--json", "rewind-session", &id, "--to=1", "--yes"]).expect(1).json()["error"]["kind"],
        "conflict"
    );
    assert!(!world.has("README.md"));
    world.write("lines", merged);
    world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    assert_eq!((world.read("lines"), world.has("README.md")), (LINES.replace('8', "eight"), true));
    world.ok(&["send", "afresh"]);
    assert_lacks!(world.mock.last().text(), "first prompt");
}

#[test]
fn either_half_can_go_back_alone_also_past_a_compaction_and_a_crash() {
    for (flag, has_file, has_turn) in [("--files-only", false, true), ("--conversation-only", true, false)] {
        let (world, id) = started();
        world.ok(&["send", "/compact"]);
        world.mock.script([bash("touch made; sleep 600")]);
        let child = world.spawn(&["send", "second prompt", BYPASS]);
        wait_until(|| world.has("made"));
        kill(child);
        assert_eq!(world.json(&["diff-session", &id])[0]["files"], json!(["made"]));
        world.ok(&["rewind-session", &id, "--to=1", flag, "--yes"]);
        world.ok(&["send", "next"]);
        let sent = world.mock.last().text();
        assert_eq!(
            (world.has("made"), sent.contains("second prompt"), sent.contains("was compacted")),
            (has_file, has_turn, has_turn)
        );
    }
}

#[test]
fn bytes_modes_and_links_come_back_and_what_is_left_out_is_left_alone() {
    let (world, id) = started();
    world.mock.script([call("Read", json!({"file_path": "lines"}))]);
    world.ok(&["send", "only reads"]);
    assert!(!world.has(".git/qport/checkpoints"));

    let bytes = b"\0\xff\r\n";
    world.write("tool", bytes);
    fs::set_permissions(world.folder.join("tool"), PermissionsExt::from_mode(0o755)).unwrap();
    std::os::unix::fs::symlink("tool", world.folder.join("link")).unwrap();
    world.write(".gitignore", "private\n");
    world.write("private", "the user's");
    world.write("large", vec![0; 9 << 20]);
    std::thread::sleep(std::time::Duration::from_millis(150));
    world.mock.script([bash("rm tool link; mkdir tool; touch tool/inner; echo > .gitignore"), say("done")]);
    assert_has!(world.ok(&["send", "go", BYPASS]).err(), "over 8 MiB or unreadable: large");

    world.ok(&["rewind-session", &id, "--to=2", "--yes"]);
    assert_eq!(
        (fs::read(world.folder.join("link")).unwrap(), world.read("private")),
        (bytes.to_vec(), "the user's".to_owned())
    );
    assert!(world.folder.join("tool").metadata().unwrap().permissions().mode() & 0o100 != 0 && world.has("large"));
}

#[test]
fn blame_follows_lines_through_sessions_and_the_users_edits() {
    let (world, first) = started();
    turn(&world, "spell two", "sed -i s/2/two/ lines");
    world.write("lines", format!("mine\n{}", world.read("lines")));
    world.ok(&["fork-session", &first]);
    let second = world.bootstrap(&["another"]);
    turn(&world, "spell more", "sed -i 's/5/five/; s/6/six/' lines");
    world.ok(&["rewind-session", &second, "--to=1", "--yes"]);
    world.ok(&["rewind-session", &second, "--undo", "--yes"]);
    world.write("lines", world.read("lines").replace("six", "sechs"));

    let lines = world.json(&["blame", "lines"]);
    let written: Vec<_> = lines.as_array().unwrap().iter().filter(|line| !line["session_id"].is_null()).collect();
    let line = |line, text, id: &str, prompt| json!({"line": line, "text": text, "session_id": id, "turn": 2, "prompt": prompt});
    assert_eq!(written, [&line(3, "two", &first, "spell two"), &line(6, "five", &second, "spell more")]);
    assert_has!(world.ok(&["blame", "lines"]).out(), format!("{first} turn 2    3  two"), "turn 2: spell more");
    assert_eq!(world.json(&["list-sessions", "--file=lines"]).as_array().unwrap().len(), 3);
    world.run(&["blame", "none"]).expect(2);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_turn_of_claude_code_can_be_rewound_too() {
    let world = crate::claude_real::world();
    world.mock.script([bash("rm README.md")]);
    let id = world.bootstrap(&["go", "--backend=cli", BYPASS]);
    assert!(!world.has("README.md"));
    world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    world.ok(&["send", "next", "--backend=cli"]);
    assert!(world.has("README.md") && world.mock.last().results().is_empty());
}

#[test]
fn a_rewind_never_deletes_a_file_that_it_could_not_record() {
    for (command, survivor) in [
        ("mv app/private app/moved", "app/moved"),
        ("rm app/.gitignore", "app/private"),
        ("echo > app/.gitignore; echo more >> app/private", "app/private"),
        ("head -c 9 large > cut; mv cut large", "large"),
    ] {
        let (world, id) = started();
        world.write("app/.gitignore", "private\n");
        world.write("app/private", "the user's");
        world.write("large", vec![0; 9 << 20]);
        std::thread::sleep(std::time::Duration::from_millis(20));
        turn(&world, "go", &format!("{command}; mv lines renamed"));
        world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
        assert_eq!([survivor, "lines", "renamed"].map(|name| world.has(name)), [true, true, false], "{command}");
    }
}

#[test]
fn a_file_stays_recorded_when_it_becomes_ignored_and_stays_private() {
    let (world, id) = started();
    fs::set_permissions(world.folder.join("src/lib.rs"), PermissionsExt::from_mode(0o600)).unwrap();
    world.write(".git/info/exclude", "README.md\n");
    turn(&world, "go", "echo lines > .gitignore; echo new | cat > lines > README.md; touch notes; rm src/lib.rs");
    world.write(".git/info/exclude", "README.md\nnotes\n");

    world.write("src/lib.rs/in-the-way", "");
    assert_has!(world.run(&["rewind-session", &id, "--to=1", "--yes"]).expect(1).out(), "conflict src/lib.rs");
    fs::remove_file(world.folder.join("src/lib.rs/in-the-way")).unwrap();
    world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
    assert_eq!(
        (world.read("lines").as_str(), world.read("README.md").as_str(), world.has("notes")),
        (LINES, "# Sample\n", false)
    );
    assert_eq!(world.folder.join("src/lib.rs").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    world.ok(&["rewind-session", &id, "--undo", "--yes"]);
    assert!(world.has("notes"));
}

/// git sorts a folder as if its name ended in a slash, and looks entries up by that order.
#[test]
fn a_snapshot_is_the_tree_that_git_would_write() {
    let world = World::new();
    for name in ["a-b", "a.b", "a/x", "a/y/z", "a/y.z", "a0", "ab/x", "größe/ö", "b/b/b"] {
        world.write(name, name);
    }
    std::os::unix::fs::symlink("a", world.folder.join("link")).unwrap();
    world.commit("Names that sort oddly");
    world.write(".GIT/odd", "a name that git refuses");
    world.mock.script([bash("echo changed > a/y/z")]);
    let id = world.bootstrap(&["go", BYPASS]);

    let committed = world.repository().head().unwrap().peel_to_tree().unwrap().id().to_string();
    assert_eq!(world.session(&id)["workspace_context"]["checkpoints"][0]["before"], committed);
    assert_eq!(world.json(&["diff-session", &id])[0]["files"], json!(["a/y/z"]));
}
