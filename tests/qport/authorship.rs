//! A rewind takes back only what the session is known to have changed, and says what it leaves.

use std::fs;

use serde_json::{Value, json};

use crate::checkpoints::{LINES, started, turn};
use crate::crashes::kill;
use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World, finish, wait_until};

/// Each file that a plan leaves, with the reason.
fn left(plan: &Value) -> Vec<String> {
    let line = |left: &Value| format!("{} {}", left["file"].as_str().unwrap(), left["reason"].as_str().unwrap());
    plan["left"].as_array().unwrap().iter().map(line).collect()
}

fn rewind(world: &World, id: &str) -> Value {
    world.json(&["rewind-session", id, "--to=1", "--yes"])
}

fn write_tool(name: &str) -> crate::support::mock::Step {
    call("Write", json!({"file_path": name, "content": "written\n"}))
}

/// A command that says that it has got this far, and waits to be let go.
const PAUSE: &str = "touch ../paused; until [ -e ../go ]; do sleep 0.01; done";

#[test]
fn an_ignored_file_of_the_users_is_never_deleted() {
    let read = call("Read", json!({"file_path": "local.toml"}));
    for (steps, content, is_left) in [
        (vec![bash("echo > .gitignore; echo more >> local.toml")], "mine\nmore\n", true),
        (vec![bash("echo > .gitignore; rewrite s/mine/new/ local.toml")], "new\n", true),
        (vec![bash("echo > .gitignore"), bash("rewrite s/mine/new/ local.toml")], "mine\n", false),
        (vec![read, write_tool("local.toml"), bash("rm .gitignore")], "mine\n", false),
    ] {
        let (world, id) = started();
        world.write(".gitignore", "local.toml\nbuild/\n");
        world.write("local.toml", "mine\n");
        world.write("build/old", "mine");
        world.mock.script(steps);
        world.ok(&["send", "go", BYPASS]);
        let plan = rewind(&world, &id);
        assert_eq!((world.read("local.toml").as_str(), world.has("build/old")), (content, true));
        assert_eq!(left(&plan), if is_left { &["local.toml ignored"][..] } else { &[] });
    }
}

#[test]
fn a_file_that_was_moved_in_is_not_new_and_one_that_was_renamed_is_the_sessions() {
    let (world, id) = started();
    world.write(".gitignore", "build/\n");
    world.write("build/deep/only-copy", "mine");
    world.write("../downloaded", "mine too");
    std::thread::sleep(std::time::Duration::from_millis(20));
    turn(&world, "go", "mv build/deep/only-copy ../downloaded .; mv lines b; echo x >> b");
    assert_eq!(world.json(&["diff-session", &id])[0]["files"], json!(["b", "lines"]));
    assert_eq!(left(&rewind(&world, &id)), ["downloaded moved_in", "only-copy moved_in"]);
    assert_eq!((world.read("lines").as_str(), world.has("b"), world.has("only-copy")), (LINES, false, true));
}

#[test]
fn what_the_user_changes_between_two_calls_or_during_a_write_is_not_the_sessions() {
    let (world, id) = started();
    let folder = world.folder.clone();
    world.mock.respond_with(move |request| match request.results().len() {
        0 => bash("rewrite s/2/two/ lines"),
        1 => {
            fs::write(folder.join("lines"), LINES.replace('2', "two").replace('8', "eight")).unwrap();
            fs::write(folder.join("mine"), "mine").unwrap();
            bash("rewrite s/5/five/ lines").and_call("Write", json!({"file_path": "new/file", "content": "x"}))
        }
        _ => say("done"),
    });
    let hooks =
        json!({"PostToolUse": [{"matcher": "Write", "hooks": [{"type": "command", "command": "touch meanwhile"}]}]});
    world.write("../home/.claude/settings.json", json!({"hooks": hooks}).to_string());
    world.ok(&["send", "go", BYPASS]);
    assert_lacks!(world.ok(&["diff-session", &id]).out(), "+eight", "mine", "meanwhile");
    assert_eq!(world.json(&["blame", "lines"])[7]["turn"], json!(null));
    rewind(&world, &id);
    assert_eq!(world.read("lines"), LINES.replace('8', "eight"));
    assert_eq!(["mine", "meanwhile", "new"].map(|name| world.has(name)), [true, true, false]);
}

#[test]
fn the_files_of_a_session_that_ran_at_the_same_time_stay() {
    for (is_command, is_killed) in [(false, false), (true, false), (true, true)] {
        let (world, id) = started();
        world.mock.script([bash(&format!("touch own; {PAUSE}"))]);
        let first = world.spawn(&["send", "go", BYPASS]);
        wait_until(|| world.has("../paused"));
        let command = if is_killed { "touch theirs; sleep 600" } else { "touch theirs" };
        world.mock.script([if is_command { bash(command) } else { write_tool("theirs") }]);
        let second = world.spawn(&["bootstrap", "also", BYPASS]);
        wait_until(|| world.has("theirs"));
        if is_killed {
            kill(second)
        } else {
            drop(finish(second).expect(0))
        };
        world.write("../go", "");
        finish(first).expect(0);

        let other = world.json(&["search-sessions", "also"])[0]["session_id"].as_str().unwrap().to_owned();
        let plan = world.ok(&["rewind-session", &id, "--to=1", "--yes"]).out();
        assert_has!(plan, "remove   own", format!("leave    theirs (uncertain: another session, {other}, was at work"));
        assert_eq!((world.has("own"), world.has("theirs")), (false, true));
        world.ok(&["rewind-session", &other, "--to=0", "--yes"]);
        assert_eq!(world.has("theirs"), is_command, "only a write is known to be its own");
    }
}

#[test]
fn the_plan_names_what_other_sessions_have_changed_since() {
    let (world, id) = started();
    turn(&world, "go", "touch own");
    world.mock.script([bash("touch theirs")]);
    world.bootstrap(&["another", BYPASS]);
    assert_eq!((left(&rewind(&world, &id)), world.has("theirs")), (vec!["theirs other_session".to_owned()], true));
}

#[test]
fn what_changed_after_a_crash_is_left_unless_it_is_asked_for() {
    for is_in_subagent in [false, true] {
        let (world, id) = started();
        let task = is_in_subagent.then(|| call("Task", json!({"prompt": "work"})));
        world.mock.script(task.into_iter().chain([bash("touch finished"), bash("touch made; sleep 600")]));
        let child = world.spawn(&["send", "go", BYPASS]);
        wait_until(|| world.has("made"));
        kill(child);
        world.write("mine", "mine\n");
        assert_eq!(world.json(&["diff-session", &id])[0]["files"], json!(["finished"]));
        world.ok(&["send", "go on"]);

        assert_eq!(world.json(&["blame", "mine"])[0]["session_id"], json!(null));
        assert_eq!(left(&rewind(&world, &id)), ["made unfinished", "mine unfinished"]);
        assert_eq!(["finished", "made", "mine"].map(|name| world.has(name)), [false, true, true]);
        world.ok(&["rewind-session", &id, "--to=1", "--include-uncertain", "--yes"]);
        assert_eq!(["finished", "made", "mine"].map(|name| world.has(name)), [false; 3]);
    }
}

#[test]
#[ignore = "needs git"]
fn commits_that_arrive_are_not_the_sessions_and_those_that_it_makes_are() {
    for arrival in [
        "git merge -q colleague",
        "git merge -q --no-ff --no-commit colleague",
        "git merge -q --squash colleague; git commit -qm Squashed",
        "git checkout -q colleague",
        "git cherry-pick colleague",
        "git pull -q --rebase . colleague",
        "git merge -q colleague; echo more >> theirs",
    ] {
        let (world, id) = started();
        world.commit("Lines");
        world.sh("git checkout -qb colleague; echo hers > theirs; git rm -q README.md; git add .; git commit -qm Hers; git checkout -q main");
        turn(&world, "merge", &format!("{arrival}; touch own"));
        world.git("commit -q --allow-empty -m Concluded");
        turn(&world, "commit", "rewrite s/2/two/ lines; git commit -qam Own");
        assert_eq!(world.json(&["blame", "theirs"])[0]["session_id"], json!(null), "{arrival}");
        assert_eq!(left(&rewind(&world, &id)), ["README.md commit", "theirs commit"], "{arrival}");
        assert_eq!((world.has("theirs"), world.has("own"), world.read("lines").as_str()), (true, false, LINES));
    }
}

#[test]
#[ignore = "needs git"]
fn uncommitted_work_that_a_git_command_threw_away_comes_back() {
    for command in
        ["git reset -q --hard; git clean -fdxq", "git stash -aq", "git checkout -q .; git mv README.md b; echo x >> b"]
    {
        let (world, id) = started();
        world.write("README.md", "not committed");
        let before = world.tree();
        turn(&world, "go", command);
        assert_eq!((left(&rewind(&world, &id)), world.tree()), (Vec::new(), before), "{command}");
    }
}

#[test]
fn a_session_is_rewound_in_its_own_project_alone() {
    for is_in_git in [true, false] {
        let mut world = if is_in_git { World::new() } else { World::plain() };
        let store = world.root.join("store").display().to_string();
        let (other, own) = (World::plain().with("QPORT_SESSIONS_DIR", &store), world.folder.clone());
        world = world.with("QPORT_SESSIONS_DIR", &store);
        git2::Repository::init(&other.folder).unwrap();
        other.write("made", "");
        other.commit("Another project");
        world.mock.script([bash("touch made")]);
        let id = world.bootstrap(&["go", BYPASS]);

        assert_has!(other.run(&["rewind-session", &id, "--to=0", "--yes"]).expect(2).err(), "another project");
        assert!(other.has("made"));
        world.folder = world.root.join("elsewhere");
        if is_in_git {
            git2::Repository::clone(own.to_str().unwrap(), &world.folder).unwrap();
            world.write("made", "");
        } else {
            fs::rename(own, &world.folder).unwrap();
        }
        world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
        assert!(!world.has("made"));
    }
}

#[test]
#[ignore = "needs git"]
fn a_popped_stash_another_repository_and_another_work_tree_are_not_the_sessions() {
    for (setup, command, theirs) in [
        ("echo mine > theirs; git stash -uq", "git stash pop", "theirs"),
        (
            "git clone -q . lib; touch theirs; git add theirs; git commit -qm Hers; sleep 0.02",
            "git -C lib pull",
            "lib/theirs",
        ),
        ("git worktree add -q inner", "touch inner/theirs", "inner/theirs"),
    ] {
        let (world, id) = started();
        world.sh(setup);
        turn(&world, "go", command);
        turn(&world, "own", "git checkout -qb feature; touch own; git add own; git commit -qm Own");
        rewind(&world, &id);
        assert_eq!((world.has(theirs), world.has("own")), (true, false), "{command}");
    }
}

#[test]
#[ignore = "needs git"]
fn a_session_of_another_work_tree_is_rewound_there() {
    let (world, id) = started();
    world.git("worktree add -q ../second");
    world.mock.script([bash("touch made")]);
    world.ok(&["-C", "../second", "send", "--session", &id, "go", BYPASS]);
    world.write("made", "");
    assert_has!(world.run(&["rewind-session", &id, "--to=1", "--yes"]).expect(2).err(), "work tree", "second");
    world.ok(&["-C", "../second", "rewind-session", &id, "--to=1", "--yes"]);
    assert_eq!((world.has("made"), world.has("../second/made")), (true, false));
}

#[test]
#[ignore = "needs git"]
fn each_work_tree_rewinds_its_own_changes_and_those_of_a_removed_one_are_uncertain() {
    for is_removed in [false, true] {
        let (world, id) = started();
        turn(&world, "here", "touch first");
        world.git("worktree add -q ../second");
        world.mock.script([bash("touch made")]);
        world.ok(&["-C", "../second", "send", "--session", &id, "there", BYPASS]);
        world.write("made", "");
        if is_removed {
            world.git("worktree remove --force ../second");
        }
        let left = &world.json(&["rewind-session", &id, "--to=1", "--yes"])["left"];
        assert_eq!(left, &json!([{"file": "made", "reason": "other_work_tree", "is_uncertain": is_removed}]));
        assert_eq!((world.has("first"), world.has("made")), (false, true));
        if !is_removed {
            world.ok(&["-C", "../second", "rewind-session", &id, "--to=1", "--files-only", "--yes"]);
            assert_eq!((world.has("../second/made"), world.has("made")), (false, true));
        }
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn what_the_user_changes_between_the_calls_of_claude_codes_subagent_stays() {
    let world = crate::claude_real::world();
    let (folder, mut step) = (world.folder.clone(), 0);
    world.mock.respond_with(move |_| {
        step += 1;
        match step {
            1 => call("Agent", json!({"description": "d", "prompt": "work", "run_in_background": false})),
            2 => bash("touch own"),
            _ => fs::write(folder.join("mine"), "").map(|()| say("done")).unwrap(),
        }
    });
    let id = world.bootstrap(&["go", "--backend=cli", BYPASS]);
    assert_eq!(world.json(&["diff-session", &id])[0]["files"], json!(["own"]));
}
