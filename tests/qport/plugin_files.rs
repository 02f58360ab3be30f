//! The checkpoints that the plugin takes around Claude Code's calls.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::World;
use crate::support::claude_hooks::{Claude, recorded, with_plugin};

/// Longer than a hook is taken to need for its start.
const DIALOG: Duration = Duration::from_millis(400);

fn left(plan: &Value) -> Vec<(&str, &str)> {
    let files = plan["left"].as_array().unwrap().iter();
    files.map(|left| (left["file"].as_str().unwrap(), left["reason"].as_str().unwrap())).collect()
}

#[test]
fn commands_and_edits_can_be_shown_blamed_and_undone() {
    for writes in [true, false] {
        let world = with_plugin(World::new());
        let before = world.tree();
        let mut claude = Claude::start(&world);
        claude.writes = writes;
        claude.turn("commands", &["echo new > made; rm README.md"]);
        claude.prompt("an edit");
        let path = world.folder.join("src/lib.rs");
        let mut call = claude.begin("Write", json!({"file_path": path, "content": "edited\n"}));
        world.write("src/lib.rs", "edited\n");
        call["tool_response"] = json!({"filePath": path});
        claude.hook("PostToolUse", call.clone());
        claude.finish(&call, "Written.");
        claude.answer("Done.");
        world.write("mine", "the user's");

        assert_has!(world.ok(&["diff-session", &claude.id, "--turn=1"]).out(), "+new", "-# Sample");
        assert_eq!(world.json(&["blame", "src/lib.rs"])[0]["prompt"], "an edit");
        assert_eq!(world.json(&["rewind-session", &claude.id, "--to=1"])["restored"], json!(["src/lib.rs"]));
        world.ok(&["rewind-session", &claude.id, "--to=0", "--yes"]);
        world.sh("rm mine");
        assert_eq!(world.tree(), before);
    }
}

#[test]
fn what_the_user_does_in_a_permission_dialog_is_not_the_calls() {
    for has_mod in [true, false] {
        let world = with_plugin(World::new());
        let mut claude = Claude::start(&world);
        claude.prompt("work");
        let call = claude.begin("Bash", json!({"command": "touch made; echo more >> src/lib.rs"}));
        claude.hook("PermissionRequest", json!({"tool_name": "Bash"}));
        world.write("README.md", "the user's");
        if has_mod {
            world.write("src/lib.rs", "also the user's\n");
            claude.hook("CallStart", json!({"tool_use_id": call["tool_use_id"]}));
        } else {
            std::thread::sleep(DIALOG);
        }
        claude.run(&call);
        claude.finish(&call, "");
        claude.answer("Done.");
        let plan = world.json(&["rewind-session", &claude.id, "--to=0", "--yes"]);
        assert_eq!((&plan["removed"], &plan["restored"]), (&json!(["made"]), &json!(["src/lib.rs"])));
        assert_eq!(left(&plan), if has_mod { vec![] } else { vec![("README.md", "permission_dialog")] });
        assert_eq!(world.read("README.md"), "the user's");
        assert_eq!(world.read("src/lib.rs") == "also the user's\n", has_mod);
    }
}

#[test]
fn a_denied_call_changes_nothing_and_an_interrupted_one_does() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    let denied = claude.begin("Bash", json!({"command": "rm README.md"}));
    world.write("mine", "the user's");
    claude.finish(&denied, "Permission was denied.");
    claude.begin("Bash", json!({"command": "touch half; sleep 600"}));
    world.write("half", "");
    claude.hook("Interrupt", json!({}));
    let plan = world.json(&["rewind-session", &claude.id, "--to=0"]);
    assert_eq!((&plan["removed"], left(&plan)), (&json!(["half"]), vec![]));
}

#[test]
fn a_background_job_makes_unnamed_changes_uncertain_until_it_ends() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    let mut job = claude.begin("Bash", json!({"command": "make watch", "run_in_background": true}));
    job["tool_response"] = json!({"stdout": "", "backgroundTaskId": "b1"});
    claude.hook("PostToolUse", job.clone());
    claude.finish(&job, "Started.");
    claude.bash("touch named $(echo by-job | tr - _)");
    claude.answer("Done.");
    claude.turn("later", &["touch $(echo no-job | tr - _)"]);
    let plan = world.json(&["rewind-session", &claude.id, "--to=0"]);
    assert_eq!((&plan["removed"], left(&plan)), (&json!(["named", "no_job"]), vec![("by_job", "background_job")]));
}

#[test]
fn calls_that_overlap_are_undone_together_or_left_to_their_sessions() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    let long = claude.begin("Bash", json!({"command": "echo own >> README.md"}));
    claude.agent = Some("a1");
    claude.bash("echo subagent >> README.md");
    claude.answer("A report");
    claude.agent = None;
    let mut other = Claude::start(&world);
    other.turn("elsewhere", &["touch theirs"]);
    recorded(&world, &claude.id);
    claude.run(&long);
    claude.finish(&long, "");
    claude.answer("Done.");
    let plan = world.json(&["rewind-session", &claude.id, "--to=0", "--yes"]);
    assert_eq!((world.read("README.md").as_str(), left(&plan)), ("# Sample\n", vec![("theirs", "other_session")]));
}

#[test]
fn a_session_follows_claude_code_into_a_work_tree() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    world.git("worktree add -q .claude/worktrees/w1");
    claude.cwd = world.folder.join(".claude/worktrees/w1");
    let moved = world.root.join(format!("home/.claude/projects/moved/{}.jsonl", claude.id));
    world.sh(&format!("mkdir ../home/.claude/projects/moved; mv {} {}", claude.transcript.display(), moved.display()));
    claude.transcript = moved;
    claude.turn("there", &["touch made"]);
    let session = recorded(&world, &claude.id);
    assert_eq!(
        [&session["metadata"]["turn_count"], &session["workspace_context"]["branch"]],
        [&json!(2), &json!("w1")]
    );
    let plan = world.json(&["-C", ".claude/worktrees/w1", "rewind-session", &claude.id, "--to=0"]);
    assert_eq!(plan["removed"], json!(["made"]));
}

#[test]
fn snapshots_that_only_a_journal_names_outlast_a_purge() {
    let world = with_plugin(World::new());
    let other = world.bootstrap(&["other"]);
    world.write("untracked", "only copy");
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    claude.bash("rm untracked");
    let call = claude.begin("Bash", json!({"command": "rm README.md"}));
    world.ok(&["delete-session", &other, "--purge"]);
    claude.run(&call);
    claude.finish(&call, "");
    claude.answer("Done.");
    world.ok(&["rewind-session", &claude.id, "--to=0", "--yes"]);
    assert_eq!([world.read("untracked"), world.read("README.md")], ["only copy", "# Sample\n"]);
}

#[test]
fn the_mod_gets_a_plan_and_takes_back_only_when_asked() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("first", &["touch first"]);
    let after_first = claude.leaf.clone();
    for (step, name, stays) in [("conversation", "kept", true), ("conversation_and_files", "undone", false)] {
        let line = claude.turn(name, &[&format!("touch {name}")]);
        let plan = claude.hook("Rewind", json!({"line": line, "step": "plan"}));
        assert_eq!(plan, json!({"plan": format!("remove   {name}"), "canApply": true}));
        assert!(world.has(name));
        claude.hook("Rewind", json!({"line": line, "step": step}));
        claude.leaf.clone_from(&after_first);
        assert_eq!(world.has(name), stays);
    }
    claude.turn("last", &[]);
    let session = recorded(&world, &claude.exit());
    assert_eq!(crate::support::kinds(&session).iter().filter(|kind| **kind == "rewind").count(), 2);
    assert!(world.has("first") && world.has("kept"));
}

#[test]
fn a_file_that_is_back_in_an_earlier_state_is_no_conflict() {
    for state in ["# Sample", "one", "two"] {
        let world = with_plugin(World::new());
        world.write("README.md", "# Sample\n");
        let before = world.tree();
        let mut claude = Claude::start(&world);
        claude.turn("work", &["echo one > README.md", "echo two > README.md", "echo three > README.md; rm src/lib.rs"]);
        world.write("README.md", format!("{state}\n"));
        world.ok(&["rewind-session", &claude.id, "--to=0", "--yes"]);
        assert_eq!(world.tree(), before, "{state}");
    }
}

#[test]
fn a_file_that_was_replaced_by_its_like_is_not_taken_for_moved() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("first", &["sleep 0"]);
    claude.turn("no change", &["touch README.md"]);
    world.sh("cp README.md new; mv new README.md; sleep 0.05");
    claude.turn("append", &["echo more >> README.md"]);
    assert_eq!(world.json(&["rewind-session", &claude.id, "--to=2"])["restored"], json!(["README.md"]));
}

#[test]
fn claude_hears_once_of_a_rewind_from_outside() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("work", &["touch made"]);
    assert_has!(world.ok(&["rewind-session", &claude.id, "--to=0", "--yes"]).out(), "--claude");
    let told = || claude.hook("UserPromptSubmit", json!({"prompt": "go on"}));
    assert_has!(told()["hookSpecificOutput"]["additionalContext"].to_string(), "rewound", "made");
    assert_eq!(told(), json!({}));
}
