//! `--worktree` and `--name`.

use crate::support::mock::bash;
use crate::support::{BYPASS, World};

fn branches(world: &World) -> usize {
    world.repository().branches(None).unwrap().count()
}

#[test]
fn a_named_work_tree_keeps_its_work_and_its_session_apart() {
    let world = World::new();
    world.write(".git/info/exclude", "# .claude/worktrees\n.claude/worktrees/old\n");
    world.mock.script([bash("touch made")]);
    let ran = world.ok(&["bootstrap", "first", BYPASS, "--worktree", "fix"]);
    assert_has!(ran.err(), "worktree-fix", "--worktree fix");
    assert!(world.has(".claude/worktrees/fix/made") && !world.has("made"));
    assert_eq!(crate::support::finish(world.program("git").args(["status", "-s"]).spawn().unwrap()).out(), "");

    world.ok(&["bootstrap", "elsewhere"]);
    world.ok(&["-p", "second", "-c", "-w", "fix"]);
    assert_has!(world.mock.last().text(), "first", "second");
    assert_eq!(world.json(&["list-sessions"]).as_array().unwrap().len(), 2);
}

#[test]
fn a_session_goes_on_in_its_own_work_tree() {
    let world = World::new();
    let id = world.bootstrap(&["first", "-w", "fix"]);
    for (file, words) in [("a", ["send", "go", "--session"]), ("b", ["-p", "go", "--resume"])] {
        world.mock.script([bash(&format!("touch {file}"))]);
        world.ok(&[&words[..], &[&id, BYPASS]].concat());
        assert!(world.has(&format!(".claude/worktrees/fix/{file}")) && !world.has(file));
    }
    std::fs::remove_dir_all(world.folder.join(".claude/worktrees/fix")).unwrap();
    world.ok(&["bootstrap", "again", "-w", "fix"]);
}

#[test]
fn the_main_checkouts_rules_trust_and_relative_paths_hold_there() {
    let world = World::new();
    let hook = r#""hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo >> ~/hooked"}]}]}"#;
    world.write(".claude/settings.json", format!("{{{hook}}}"));
    world.commit("Add a hook");
    world.write(".claude/settings.json", format!(r#"{{{hook}, "permissions": {{"deny": ["Bash(seq:*)"]}}}}"#));
    world.write("../more.json", r#"{"permissions": {"deny": ["Bash(id)"]}}"#);
    world.ok(&["trust", "--yes"]);
    world.mock.script([bash("seq 3"), bash("id")]);
    world.ok(&["bootstrap", "go", BYPASS, "--settings", "../more.json", "-w"]);
    assert_eq!(world.mock.last().results().iter().filter(|result| result.contains("denied")).count(), 2);
    assert_eq!(world.read("../home/hooked"), "\n");
}

#[test]
fn one_without_a_name_is_removed_only_if_nothing_was_done_in_it() {
    for (command, stays) in [
        ("ls", false),
        ("touch new", true),
        ("echo x > secret.env", true),
        ("rm README.md", true),
        ("git commit -q --allow-empty -m work", true),
        ("git commit -q --allow-empty -m work; git checkout -q --detach main", true),
    ] {
        let world = World::new();
        world.write(".gitignore", "*.env");
        world.commit("Ignore");
        world.mock.script([bash(command)]);
        let id = world.bootstrap(&["go", BYPASS, "--worktree"]);
        let trees = world.folder.join(".claude/worktrees").read_dir().unwrap().count();
        assert_eq!((trees, branches(&world)), (usize::from(stays), 1 + usize::from(stays)), "{command}");
        world.ok(&["send", "--session", &id, "go on"]);
    }
}

#[test]
fn a_bad_name_or_a_folder_outside_git_is_refused_before_anything_is_made() {
    let world = World::new();
    for name in ["fix the bug", "../out", ".git"] {
        assert_has!(world.run(&["bootstrap", "go", "--worktree", name]).expect(2).err(), "is no name");
    }
    assert_eq!((branches(&world), world.has(".claude")), (1, false));
    assert_has!(World::plain().run(&["bootstrap", "go", "-w", "a"]).expect(2).err(), "git repository");
}

#[test]
fn a_name_is_the_title_from_the_start() {
    let world = World::new();
    world.mock.script([bash(&format!("{} list-sessions", env!("CARGO_BIN_EXE_qport")))]);
    let id = world.bootstrap(&["go", BYPASS, "--name", "Billing fix"]);
    assert_has!(world.mock.last().results()[0], "Billing fix");
    world.ok(&["-p", "more", "--resume", "Billing fix"]);
    assert_eq!(world.session(&id)["title"], "Billing fix");
    world.run(&["bootstrap", "go", "--name", &"x".repeat(501)]).expect(2);
}
