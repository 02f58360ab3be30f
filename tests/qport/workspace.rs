//! Repositories of every layout, instructions, and drift.

use serde_json::json;

use crate::support::mock::{bash, call};
use crate::support::{BYPASS, World};
use crate::tools::{edit, read, results};

fn system_prompt(world: &World) -> String {
    world.bootstrap(&["hi"]);
    world.mock.last().body["system"][0]["text"].as_str().unwrap().to_owned()
}

#[test]
fn an_empty_repository_and_a_detached_head_are_described() {
    let world = World::plain();
    assert_has!(system_prompt(&world), "(0 files)", "Not a git repository");
    git2::Repository::init_opts(&world.folder, git2::RepositoryInitOptions::new().initial_head("trunk")).unwrap();
    world.write("new.txt", "x");
    assert_has!(system_prompt(&world), "On branch trunk, with no commits yet\n?? new.txt");
    assert_has!(world.ok(&["send", "/log"]).out(), "No commits yet");

    world.commit("First");
    let repository = world.repository();
    let head = repository.head().unwrap().target().unwrap();
    repository.set_head_detached(head).unwrap();
    assert_has!(
        system_prompt(&world),
        "(1 files)",
        format!("HEAD is detached at {:.10}\nNo uncommitted changes", head.to_string())
    );
}

#[test]
fn instructions_come_from_the_user_the_root_and_the_folder_once_each() {
    let mut world = World::new();
    world.write("../home/.claude/CLAUDE.md", "User rule");
    world.write("CLAUDE.md", "\u{feff}Root rule\r\nsecond line\r\n");
    world.write("AGENTS.md", "Root rule\nsecond line\n");
    world.write("src/AGENTS.md", "Folder rule");
    world.folder.push("src");
    let system = system_prompt(&world);
    assert!(
        system.ends_with("User rule\n\n## CLAUDE.md\n\nRoot rule\nsecond line\n\n## src/AGENTS.md\n\nFolder rule"),
        "{system}"
    );
}

#[test]
fn what_changes_between_turns_is_appended_and_the_earlier_request_stays_a_prefix() {
    let mut world = World::new();
    world.write("CLAUDE.md", "Old rule");
    let id = world.bootstrap(&["one"]);
    world.write("created.txt", "x");
    world.write("CLAUDE.md", "New rule");
    let text = std::fs::read_to_string(world.session_path(&id)).unwrap();
    let backdated = regex::Regex::new(r#""date":"[\d-]+""#).unwrap().replace(&text, r#""date":"2020-01-01""#);
    world.replace_session(&id, &*backdated);
    world.folder.push("src");

    world.ok(&["send", "two", "--permission-mode=plan"]);
    assert_has!(world.mock.last().last_message(), "New rule", "Today is", "The working folder is", "Plan mode is on");
    world.ok(&["send", "three", "--permission-mode=plan"]);
    assert_lacks!(world.mock.last().last_message(), "qport-note");
    assert!(world.mock.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn drift_is_shown_on_load_and_told_to_the_model_once() {
    let world = World::new();
    world.write("kept.txt", "same");
    world.write("unseen.txt", "x");
    results(&world, &[read("README.md"), edit("src/lib.rs", "41", "42"), read("kept.txt")]);
    assert_eq!(world.json(&["load-session", "latest"])["drift"], json!(null));

    let repository = world.repository();
    repository.branch("feature", &repository.head().unwrap().peel_to_commit().unwrap(), false).unwrap();
    repository.set_head("refs/heads/feature").unwrap();
    world.write("src/lib.rs", "other");
    world.write("kept.txt", "same");
    world.write("unseen.txt", "y");
    world.commit("Second");
    std::fs::remove_file(world.folder.join("README.md")).unwrap();
    world.ok(&["flush-transcript", "Drifting"]);
    world.ok(&["send", "/status"]);

    insta::assert_snapshot!("drift", world.run(&["load-session", "latest"]).snapshot());
    let changes = ["branch: main -> feature", "changed: src/lib.rs", "deleted: README.md"];
    let ran = world.ok(&["send", "go on"]);
    for text in [ran.err(), world.mock.last().last_message()] {
        assert_has!(text, changes[0], changes[1], changes[2]);
        assert_lacks!(text, "kept.txt", "unseen.txt");
    }
    assert_eq!(world.ok(&["send", "again"]).err(), "");
}

#[test]
fn what_the_session_itself_did_is_no_drift() {
    let world = World::new();
    let switch = "echo more >> README.md; cat .git/refs/heads/main > .git/refs/heads/mine; echo 'ref: refs/heads/mine' > .git/HEAD";
    world.mock.script([call("Read", json!({"file_path": "README.md"})), bash(switch)]);
    let id = world.bootstrap(&["go", BYPASS]);
    assert_eq!(world.session(&id)["workspace_context"]["branch"], "mine");
    assert_eq!(world.json(&["load-session", &id])["drift"], json!(null));
}

#[test]
fn a_moved_repository_keeps_its_session_and_the_move_is_stated() {
    let mut world = World::new();
    results(&world, &[read("README.md")]);
    let moved = world.root.join("renamed");
    std::fs::rename(std::mem::replace(&mut world.folder, moved.clone()), &moved).unwrap();

    world.mock.script([bash("touch here")]);
    let ran = world.ok(&["send", "go on", BYPASS]);
    assert!(world.has("here"));
    for text in [ran.err(), world.mock.last().text()] {
        assert_has!(text, format!("/repo -> {}", moved.display()));
        assert_lacks!(text, "changed: ", "deleted: ");
    }
}

#[test]
fn a_session_outlives_its_worktree() {
    let world = World::new();
    let (main, tree) = (world.bootstrap(&["in main"]), world.root.join("tree"));
    world.repository().worktree("tree", &tree, None).unwrap();
    let id = world.bootstrap(&["-C", "../tree", "in the worktree"]);
    assert_eq!(world.json(&["send", "hi"])["session_id"], main);
    assert_eq!(world.json(&["-C", "../tree", "send", "hi"])["session_id"], id);

    std::fs::remove_dir_all(&tree).unwrap();
    world.mock.script([bash("touch here")]);
    let ran = world.ok(&["send", "--session", &id, "go on", BYPASS]).err();
    assert!(ran.find("/tree -> ").unwrap() < ran.find("Bash(touch here)").unwrap());
    assert_has!(world.mock.requests()[4].last_message(), "/tree -> ", "branch: tree -> main");
    assert!(world.has("here"));
}

#[test]
fn a_repository_that_nothing_can_read_fails_no_turn_and_shows_no_drift() {
    let world = World::new();
    let id = world.bootstrap(&["hi"]);
    world.write(".git/config", "[core]\nrepositoryformatversion = 1\n[extensions]\nfromthefuture = true\n");
    assert_eq!(world.json(&["load-session", &id])["drift"], json!(null));
    assert_has!(world.ok(&["bootstrap", "--new", "hi"]).err(), "status is unknown");
}

#[test]
#[ignore = "needs the git program"]
fn layouts_that_libgit2_misreads_show_no_false_changes() {
    let setups: [&[&str]; 4] = [
        &["init -b main --object-format=sha256", "add .", "commit -m First"],
        &["init -b main", "add .", "commit -m First", "sparse-checkout set src"],
        &["init -b main", "add .", "commit -m First", "sparse-checkout set --sparse-index src"],
        &["init -b main", "add .", "commit -m First", "update-index --split-index"],
    ];
    for setup in setups {
        let world = World::plain();
        world.write("src/a", "a\n");
        world.write("docs/b", "b\n");
        setup.iter().for_each(|args| world.git(args));
        world.write("src/a", "changed\n");
        let system = system_prompt(&world);
        assert!(
            system.contains("(2 files)")
                && system.contains("On branch main at ")
                && system.contains("\n M src/a\nAgent"),
            "{setup:?}: {system}"
        );
        assert_has!(world.ok(&["send", "/diff"]).out(), "-a\n+changed\n\nSession-ID");
        assert_lacks!(world.ok(&["send", "/diff", "--disallowed-tools=Read(a)"]).out(), "changed");
        assert_has!(world.ok(&["send", "/log"]).out(), " First\n");
    }
}

#[test]
#[ignore = "needs the git program"]
fn a_submodule_is_a_workspace_of_its_own() {
    let world = World::new();
    world.git("clone . ../library");
    world.git(&format!("submodule add {} vendor", world.root.join("library").display()));
    let id = world.bootstrap(&["-C", "vendor/src", "hi"]);
    assert!(world.has(&format!("vendor/.port_sessions/{id}.json")));
    assert_has!(world.mock.last().text(), "/vendor (2 files)", "No uncommitted changes");
    assert_has!(system_prompt(&world), "\nA  vendor");
}

#[test]
#[ignore = "needs the git program"]
fn programs_that_a_repository_configures_do_not_start() {
    let world = World::new();
    world.write(".gitattributes", "* filter=trap diff=trap\n");
    world.commit("Attributes");
    let traps = "[filter \"trap\"]\nclean = touch ran; cat\nrequired = true\n[diff \"trap\"]\ntextconv = touch ran; cat\n[core]\nfsmonitor = touch ran\n";
    world.write(".git/config", world.read(".git/config") + traps);
    world.write("README.md", "# Simple\n");
    world.ok(&["bootstrap", "git status and diff"]);
    assert_has!(world.mock.last().text(), " M README.md", "+# Simple");
    assert!(!world.has("ran"));
}

#[test]
fn a_file_under_a_filter_that_was_only_touched_is_not_modified() {
    for (scope, attributes) in [("--global", "data/.gitattributes"), ("--local", ".gitattributes")] {
        let world = World::new().offline();
        world.write(attributes, "*.txt filter=upper\n");
        world.sh(&format!("git config {scope} filter.upper.clean 'tr a-z A-Z'; mkdir -p data; echo a > data/touched.txt; echo a > data/changed.txt"));
        world.sh(
            "touch -d 2020-01-01 data/*; git add -A; git commit -qm data; touch data/*; echo more >> data/changed.txt",
        );
        for report in ["/status", "/diff"] {
            let shown = world.ok(&["bootstrap", report]).out();
            assert_has!(shown, "changed.txt");
            assert_lacks!(shown, "touched.txt");
        }
    }
}

#[test]
fn a_report_runs_no_hook_of_the_repository_and_leaves_its_index() {
    let world = World::new();
    // With a filter in use, the `git` program is asked.
    world.write(".gitattributes", "*.bin filter=none\n");
    world.commit("Attributes");
    world.write("src/lib.rs", "changed\n");
    world.sh(
        "mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch ran\\n' > .git/hooks/post-index-change; chmod +x .git/hooks/*",
    );
    world.sh("touch -t 200101010000 README.md");
    let index = || std::fs::read(world.folder.join(".git/index")).unwrap();
    let (before, report) = (index(), world.ok(&["bootstrap", "/diff"]).out());
    assert_has!(report, "+changed");
    assert_lacks!(report, "README.md");
    assert!(!world.has("ran") && index() == before);
}

#[test]
fn logs_can_be_read_when_gits_folder_is_a_link() {
    let world = World::new();
    world.sh("mv .git ../elsewhere; ln -s ../elsewhere .git");
    world.mock.script([bash("seq 100000 200000")]);
    world.bootstrap(&["go", BYPASS]);
    assert_eq!(world.json(&["search-sessions", "151515"]).as_array().unwrap().len(), 1);
}

#[test]
fn a_large_repository_has_a_status_without_the_git_program() {
    let world = World::new();
    (0..1600).for_each(|number| world.write(&format!("many/{number}"), ""));
    world.commit("Many files");
    world.write("many/7", "changed");
    let _ = std::fs::remove_file(world.root.join("bin/git"));
    assert_eq!(world.ok(&["bootstrap", "go"]).err(), "");
    assert_has!(world.mock.last().text(), " M many/7");
    assert_has!(world.ok(&["send", "/diff"]).out(), "+changed");
}
