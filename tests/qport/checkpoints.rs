//! What sessions did to the files: diff, rewind and blame.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::crashes::kill;
use crate::support::mock::{bash, call, say, think};
use crate::support::{BYPASS, World, files_below, wait_until};

pub(crate) const LINES: &str = "1\n2\n3\n4\n5\n6\n7\n8\n9\n";

/// A session whose first turn only talks.
pub(crate) fn started() -> (World, String) {
    let world = World::new();
    world.write("lines", LINES);
    world.mock.script([think("Hm.").and_say("first answer")]);
    let id = world.bootstrap(&["first prompt"]);
    (world, id)
}

pub(crate) fn turn(world: &World, prompt: &str, command: &str) {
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
    turn(&world, "second", "rewrite s/2/two/ lines; rm README.md");
    world.write("lines", world.read("lines").replace('8', "eight"));
    turn(&world, "third", "rewrite s/5/five/ lines");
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
    for (flags, has_file, has_turn) in
        [(&["--files-only", "--include-uncertain"][..], false, true), (&["--conversation-only"], true, false)]
    {
        let (world, id) = started();
        world.ok(&["send", "/compact"]);
        world.mock.script([bash("touch made; sleep 600")]);
        let child = world.spawn(&["send", "second prompt", BYPASS]);
        wait_until(|| world.has("made"));
        kill(child);
        assert_eq!(world.json(&["diff-session", &id])[0]["uncertain"][0]["file"], "made");
        world.ok(&[&["rewind-session", &id, "--to=1", "--yes"], flags].concat());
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
    turn(&world, "spell two", "rewrite s/2/two/ lines");
    world.write("lines", format!("mine\n{}", world.read("lines")));
    world.ok(&["fork-session", &first]);
    let second = world.bootstrap(&["another"]);
    turn(&world, "spell more", "rewrite 's/5/five/; s/6/six/' lines");
    world.ok(&["rewind-session", &second, "--to=1", "--yes"]);
    world.ok(&["rewind-session", &second, "--undo", "--yes"]);
    world.write("lines", world.read("lines").replace("six", "sechs"));

    let lines = world.json(&["blame", "lines"]);
    let written: Vec<_> = lines.as_array().unwrap().iter().filter(|line| !line["session_id"].is_null()).collect();
    let line = |line, text, id: &str, prompt| json!({"line": line, "text": text, "session_id": id, "turn": 2, "prompt": prompt});
    assert_eq!(written, [&line(3, "two", &first, "spell two"), &line(6, "five", &second, "spell more")]);
    assert_has!(world.ok(&["blame", "lines"]).out(), format!("{first} turn 2  spell two\n    3  two"));
    assert_eq!(world.json(&["list-sessions", "--file=lines"]).as_array().unwrap().len(), 3);
    world.run(&["blame", "none"]).expect(2);
}

#[test]
fn blame_follows_the_order_of_the_turns_when_the_clock_was_set_back() {
    let (world, id) = started();
    turn(&world, "spell two", "rewrite s/2/two/ lines");
    turn(&world, "spell more", "rewrite 's/two/zwei/; s/5/five/' lines");
    turn(&world, "spell the last", "rewrite s/9/nine/ lines");
    let mut session = world.session(&id);
    session["workspace_context"]["checkpoints"][1]["at"] = json!("2020-01-01T00:00:00Z");
    world.replace_session(&id, session.to_string());
    let lines = world.json(&["blame", "lines"]);
    assert_eq!([1, 4, 8].map(|index| lines[index]["turn"].clone()), [3, 3, 4]);
}

#[test]
#[ignore = "needs git"]
fn the_snapshots_that_only_a_removed_work_tree_needs_are_freed() {
    let mut world = World::new();
    let checkpoints = world.folder.join(".git/qport/checkpoints");
    let size = || files_below(&checkpoints).iter().map(|path| path.metadata().unwrap().len()).sum::<u64>();
    world.git("worktree add -q ../side");
    let main = std::mem::replace(&mut world.folder, world.root.join("side"));
    let noise = (0..5 << 16).flat_map(|number: u32| xxhash_rust::xxh3::xxh3_128(&number.to_le_bytes()).to_le_bytes());
    world.write("untracked", noise.collect::<Vec<_>>());
    turn_in_new_session(&world, "touch made");
    world.folder = main;
    turn_in_new_session(&world, "touch first");
    assert!(size() > 5 << 20);

    world.git("worktree remove --force ../side");
    turn_in_new_session(&world, "touch second");
    assert!(size() < 10_000, "{}", size());
}

fn turn_in_new_session(world: &World, command: &str) {
    world.mock.script([bash(command)]);
    world.bootstrap(&["go", BYPASS]);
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

#[test]
fn any_name_comes_back() {
    let (world, id) = started();
    let names = ["a-b", "a.b", "a/x", "a/y/z", "a/y.z", "größe/ö", "with space", "line\nbreak", "-dash"];
    names.iter().for_each(|name| world.write(name, name));
    fs::write(world.folder.join(OsStr::from_bytes(b"latin\xe9")), "bytes").unwrap();
    let before = world.tree();
    turn(&world, "go", "rm -r -- *");
    world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
    assert_eq!(world.tree(), before);
}

#[test]
fn nothing_comes_back_more_readable_than_it_was() {
    let (world, id) = started();
    world.write("secrets/key", "key");
    world.sh("mkdir empty; chmod 700 secrets; chmod 640 secrets/key; chmod 750 empty; chmod 600 lines");
    let before = world.tree();
    turn(&world, "go", "rm -r secrets empty; chmod 644 lines; mkdir -p new/inner; chmod 555 src");
    let after = world.tree();
    assert_has!(world.ok(&["rewind-session", &id, "--to=1", "--yes"]).out(), "restore  empty/", "remove   new/inner/");
    assert_eq!(world.tree(), before);
    world.ok(&["rewind-session", &id, "--undo", "--yes"]);
    assert_eq!(world.tree(), after);
}

#[test]
fn a_change_of_size_or_type_concerns_that_file_alone() {
    for (is_by_agent, is_pipe) in [(true, false), (true, true), (false, false), (false, true)] {
        let (world, id) = started();
        turn(&world, "edit", "echo more >> lines; touch made");
        let target = if is_by_agent { "../odd" } else { "lines" };
        fs::remove_file(world.folder.join(target)).ok();
        if is_pipe {
            world.make_pipe(target)
        } else {
            world.write(target, vec![b'x'; 9 << 20])
        };
        if is_by_agent {
            turn(&world, "replace", "mv ../odd lines");
        }
        world.ok(&["diff-session", &id]);
        let plan = world.json(&["rewind-session", &id, "--to=1", "--yes"]);
        let left =
            json!([{"file": "lines", "reason": if is_pipe { "special" } else { "too_large" }, "is_uncertain": false}]);
        assert_eq!((&plan["left"], &plan["removed"], world.has("made")), (&left, &json!(["made"]), false));
    }
}

#[test]
fn deleting_or_damaging_the_snapshots_costs_only_the_turns_that_had_them() {
    let damages: [fn(&Path); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| fs::write(path, vec![7; fs::read(path).unwrap().len()]).unwrap(),
    ];
    for (case, damage) in damages.into_iter().enumerate() {
        let (world, id) = started();
        turn(&world, "second", "rewrite s/2/two/ lines");
        let before = world.tree();
        let packs = files_below(&world.folder.join(".git/qport/checkpoints/packs-2"));
        packs.iter().for_each(|path| damage(path));
        turn(&world, "third", "rewrite s/5/five/ lines; rm -r README.md src");

        let diff = world.ok(&["diff-session", &id]);
        assert_has!(diff.out(), "+five");
        assert_has!(diff.err(), "not in this store: 2");
        assert_eq!(world.json(&["blame", "lines"])[4]["turn"], 3);
        assert_has!(world.run(&["rewind-session", &id, "--to=1", "--yes"]).expect(1).err(), "turn 2");
        world.ok(&["rewind-session", &id, "--to=2", "--yes"]);
        assert_eq!(world.tree(), before, "case {case}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_patch_gives_the_same_bytes() {
    let (world, id) = started();
    world.write("latin", b"caf\xe9\nend\n");
    world.write("binary", b"\0\x01\x02");
    world.commit("Before");
    let command = r"printf 'th\xe9\r\nno end' >> latin; printf '\0\xff' >> binary; chmod +x lines; touch empty; rm README.md; ln -s lines README.md";
    turn(&world, "go", command);
    turn(&world, "on", "rm -r src; echo now a file > src; echo 10 >> lines");
    let (after, as_json) = (world.tree(), world.json(&["diff-session", &id]));
    let patches: Vec<_> =
        as_json.as_array().unwrap().iter().map(|turn| turn["patch"].as_str().unwrap().into()).collect();
    let piped = ["--turn=2", "--turn=3"].map(|turn| world.ok(&["diff-session", &id, turn]).0.stdout);
    assert!(piped[0].contains(&0xe9));
    for patches in [piped.to_vec(), patches] {
        world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
        for patch in patches {
            world.write("../patch", patch);
            world.git("apply ../patch");
        }
        assert_eq!(world.tree(), after);
    }
}

#[test]
fn a_large_file_is_stored_once_and_a_purge_takes_what_only_its_session_needs() {
    let world = World::new();
    let mut noise = vec![0; 3 << 20];
    rand::Rng::fill_bytes(&mut <rand::rngs::StdRng as rand::SeedableRng>::seed_from_u64(1), &mut noise);
    world.write("data", &noise);
    let stored = || files_below(&world.folder.join(".git/qport/checkpoints/packs-2"));
    let size = || stored().iter().map(|pack| pack.metadata().unwrap().len()).sum::<u64>();
    let id = world.bootstrap(&["start"]);
    (0..20).for_each(|number| turn(&world, "append", &format!("echo {number} >> data")));
    assert!(size() < 5 << 20 && stored().len() <= 32, "{} bytes in {} packs", size(), stored().len());
    world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
    assert!(fs::read(world.folder.join("data")).unwrap() == noise);

    world.mock.script([call("Task", json!({"prompt": "work"})), bash("rm data")]);
    world.ok(&["send", "delegate", BYPASS]);
    let fork = world.json(&["fork-session", &id])["session_id"].as_str().unwrap().to_owned();
    world.ok(&["delete-session", &fork]);
    let other = world.bootstrap(&["another"]);
    turn(&world, "remove", "rm README.md");
    world.ok(&["delete-session", "--purge", &id]);
    assert!(size() > 3 << 20, "the fork in the trash needs it");
    world.ok(&["delete-session", "--purge", &fork]);
    assert!(size() < 10_000, "{}", size());
    world.ok(&["rewind-session", &other, "--to=1", "--yes"]);
    assert!(world.has("README.md"));
}

#[test]
fn what_git_has_is_not_copied_until_a_call_changes_it() {
    let (world, id) = started();
    let text = |number: u32| format!("{:x}\n", xxhash_rust::xxh3::xxh3_128(&number.to_le_bytes())).repeat(2);
    (0..1500).for_each(|number| world.write(&format!("many/{}/{number}", number / 100), text(number)));
    world.commit("Many files");
    world.write("many/14/1499", "not committed");
    let before = world.tree();
    turn(&world, "first", "touch made");
    let packs = files_below(&world.folder.join(".git/qport/checkpoints/packs-2"));
    assert!(packs.iter().map(|pack| pack.metadata().unwrap().len()).sum::<u64>() < 100_000);
    assert!(world.has(".git/qport/checkpoints/scans"));

    // The same size and time, so that only the time of the change gives it away.
    let (path, edited) = (world.folder.join("many/3/300"), text(0));
    let time = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, &edited).unwrap();
    fs::File::open(&path).unwrap().set_modified(time).unwrap();
    turn(&world, "second", "rm -r many");
    world.sh("rm -rf .git/objects/??");
    world.ok(&["rewind-session", &id, "--to=1", "--yes"]);
    assert_eq!(world.read("many/3/300"), edited);
    world.write("many/3/300", text(300));
    assert_eq!(world.tree(), before);
}

#[test]
fn a_turn_of_many_edits_needs_few_open_files() {
    let world = World::new();
    world.mock.script(
        (0..100).map(|number| call("Write", json!({"file_path": format!("f{number}"), "content": number.to_string()}))),
    );
    let qport = env!("CARGO_BIN_EXE_qport");
    world.sh(&format!("ulimit -n 128; {qport} bootstrap go {BYPASS} --max-turns=200 2>../errors"));
    assert_lacks!(world.read("../errors"), "warning");
    world.ok(&["rewind-session", "latest", "--to=0", "--yes"]);
    assert!(!world.has("f0") && !world.has("f99"));
}

#[test]
fn the_repositorys_own_file_of_ignore_rules_counts() {
    let world = World::new();
    world.write("../rules", "*.tmp\n");
    world.git("config core.excludesFile ../rules");
    world.mock.script([bash("echo one > a.tmp; echo two > b.txt")]);
    let id = world.bootstrap(&["go", BYPASS]);
    assert_eq!(world.json(&["diff-session", &id])[0]["files"], json!(["b.txt"]));
}
