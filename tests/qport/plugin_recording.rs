//! What the plugin records of a session's life, from hooks that are played to it.

use std::fs;

use serde_json::{Value, json};

use crate::known_secrets::{PASSWORD, with_env_file};
use crate::secrets::key;
use crate::support::claude_hooks::{Claude, recorded, wait_for_sync, with_plugin};
use crate::support::{World, files_below, kinds, strings_in};

const ONE_CALL: [&str; 4] = ["prompt", "reply", "tool_result", "reply"];

/// Without the subagents.
pub(crate) fn listed(world: &World) -> Vec<Value> {
    let rows = world.json(&["list-sessions"]);
    rows.as_array().unwrap().iter().filter(|row| row["is_subagent"] == false).cloned().collect()
}

#[test]
fn a_session_is_recorded_once_and_leaves_the_work_tree_alone() {
    let world = with_plugin(World::new());
    world.write(".dockerignore", "target\n");
    let before = world.tree();
    let mut claude = Claude::start(&world);
    claude.turn("first", &["echo one"]);
    assert_eq!(kinds(&recorded(&world, &claude.id)), ONE_CALL);
    let id = claude.exit();
    let (mut claude, told) = Claude::resume(&world, &id);
    claude.turn("second", &["echo two"]);
    let transcript = claude.transcript.display().to_string();
    claude.exit();
    wait_for_sync(&world);

    assert_eq!(world.json(&["import-session", &transcript])[0]["added_messages"], 0);
    let session = recorded(&world, &id);
    assert_eq!((kinds(&session), told.as_str()), (ONE_CALL.repeat(2), ""));
    assert_eq!(session["metadata"]["usage"]["output_tokens"], 28);
    assert_eq!([&session["title"], &session["workspace_context"]["branch"]], ["first", "main"]);
    assert_eq!(listed(&world).iter().map(|row| &row["status"]).collect::<Vec<_>>(), ["ready"]);
    assert_has!(world.ok(&["search-sessions", "two"]).out(), "turn 2");
    assert!(world.tree() == before && !world.has(".port_sessions"));

    let saved = world.json(&["flush-transcript", "Mine"]);
    assert_eq!(saved["session_id"], session["session_id"]);
    let copy = world.session_path(saved["session_id"].as_str().unwrap());
    let flushed = fs::read(&copy).unwrap();
    let (mut claude, _) = Claude::resume(&world, &id);
    claude.turn("third", &[]);
    claude.exit();
    wait_for_sync(&world);
    assert_eq!(fs::read(&copy).unwrap(), flushed);
    assert_eq!(listed(&world)[0]["title"], "Mine");
    assert_has!(fs::read_to_string(&copy).unwrap(), "third");
}

#[test]
fn the_journal_stands_in_for_a_transcript_that_is_missing_cut_or_late() {
    for fate in ["never written", "cut", "deleted", "late"] {
        let world = with_plugin(World::new());
        let mut claude = Claude::start(&world);
        claude.writes = fate != "never written";
        claude.turn("first", &["echo one"]);
        recorded(&world, &claude.id);
        claude.writes = false;
        match fate {
            "cut" => fs::write(&claude.transcript, &fs::read(&claude.transcript).unwrap()[..400]).unwrap(),
            "deleted" => fs::remove_file(&claude.transcript).unwrap(),
            _ => {}
        }
        claude.turn("second", &["echo two"]);
        let session = recorded(&world, &claude.id);
        assert_eq!(kinds(&session), ONE_CALL.repeat(2), "{fate}");
        assert_has!(strings_in(&session), "echo two\n", "two\n", "Done with second");
        assert_eq!(session["metadata"]["total_cost_usd"], Value::Null);

        claude.writes = fate == "late";
        claude.turn("third", &["echo three"]);
        let id = claude.exit();
        assert_eq!(kinds(&recorded(&world, &id)), ONE_CALL.repeat(3), "{fate}");
        world.ok(&["send", "--session", &id, "go on"]);
        assert_eq!(world.mock.last().results(), ["one\n", "two\n", "three\n"], "{fate}");
    }
}

#[test]
fn a_running_turn_shows_what_is_final_and_is_not_disturbed() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    claude.bash("echo one");
    let call = claude.begin("Bash", json!({"command": "touch two"}));
    assert_eq!(kinds(&recorded(&world, &claude.id)), ONE_CALL[..3]);
    assert_eq!(listed(&world)[0]["status"], "running");
    for command in [
        &["rewind-session", "latest", "--to=0", "-y"][..],
        &["delete-session", "latest"],
        &["send", "--session=latest", "hi"],
    ] {
        assert_has!(world.run(command).expect(4).err(), "Claude Code");
    }
    let output = claude.run(&call);
    claude.finish(&call, &output);
    claude.answer("Done.");
    assert_eq!(kinds(&recorded(&world, &claude.id)), [&ONE_CALL[..3], &ONE_CALL[1..]].concat());
    assert_eq!(listed(&world)[0]["status"], "ready");
}

#[test]
fn a_kill_loses_no_prompt_and_no_finished_call() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    let [slow, quick] = ["touch slow", "echo quick"].map(|command| claude.begin("Bash", json!({"command": command})));
    claude.run(&quick);
    claude.hook("UserPromptSubmit", json!({"prompt": "and then this"}));
    world.sh(slow["tool_input"]["command"].as_str().unwrap());
    fs::remove_file(&claude.transcript).unwrap();
    let id = claude.kill();

    // The next start sweeps up, with no command of qport's.
    Claude::start(&world).exit();
    wait_for_sync(&world);
    assert_has!(world.stored_text(), "work", "quick\\n", "touch slow", "and then this");
    assert_eq!(listed(&world).iter().map(|row| &row["status"]).collect::<Vec<_>>(), ["interrupted"]);
    let plan = world.json(&["rewind-session", &id, "--to=0"]);
    assert_eq!([&plan["left"][0]["file"], &plan["left"][0]["reason"]], ["slow", "unfinished"]);
}

#[test]
fn only_the_users_words_are_prompts() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("first");
    for queued in ["delivered", "withdrawn"] {
        claude.hook("UserPromptSubmit", json!({"prompt": queued}));
    }
    claude.line(json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "delivered"}}));
    claude.answer("Done.");
    claude.turn("<task-notification>a job has ended</task-notification>", &[]);
    claude.user_line("<bash-input>ls</bash-input>");
    claude.hook("PreToolUse", json!({"tool_name": "AskUserQuestion", "tool_use_id": "toolu_plugin_1"}));
    claude.hook("SubagentStop", json!({"agent_id": "a1", "agent_type": "", "last_assistant_message": "A summary"}));
    claude.bookkeeping(json!({"type": "hologram", "message": 3}));
    let session = recorded(&world, &claude.exit());
    assert_eq!(kinds(&session), ["prompt", "prompt", "reply", "note", "reply", "command"]);
    assert_lacks!(world.stored_text(), "A summary", "AskUserQuestion");
}

#[test]
fn a_rewind_in_claude_code_leaves_the_conversation_and_stays_in_the_record() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("kept", &[]);
    let after_first = claude.leaf.clone();
    claude.turn("undone", &[]);
    recorded(&world, &claude.id);
    claude.leaf = after_first;
    claude.turn("instead", &[]);
    let id = claude.exit();
    assert_eq!(kinds(&recorded(&world, &id)), ["prompt", "reply", "prompt", "reply", "rewind", "prompt", "reply"]);
    world.ok(&["send", "--session", &id, "in qport"]);
    assert_has!(world.mock.last().text(), "kept", "instead");
    assert_lacks!(world.mock.last().text(), "undone");

    // Claude Code's own transcript knows nothing of that turn.
    let (mut claude, _) = Claude::resume(&world, &id);
    claude.turn("in Claude Code", &[]);
    claude.exit();
    world.ok(&["send", "--session", &id, "last"]);
    assert_has!(world.mock.last().text(), "instead", "in Claude Code");
    assert_lacks!(world.mock.last().text(), "in qport");
    assert_has!(strings_in(&recorded(&world, &id)), "undone", "in qport");
}

#[test]
fn a_fork_has_its_parents_turns_and_checkpoints_and_pays_for_neither() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("shared", &["touch made"]);
    let parent = recorded(&world, &claude.id);
    let (parent_id, lines) = (claude.id.clone(), fs::read_to_string(&claude.transcript).unwrap());
    claude.switch("resume");
    for line in lines.lines() {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line["requestSessionId"] = json!(parent_id);
        claude.bookkeeping(line);
    }
    claude.told_at("fork");
    claude.turn("own", &[]);
    let id = claude.exit();
    let fork = recorded(&world, &id);
    assert_eq!(kinds(&fork), [&ONE_CALL[..], &["prompt", "reply"]].concat());
    assert_eq!(fork["metadata"]["parent"], json!({"session_id": parent["session_id"], "turn": 1, "messages": 4}));
    assert_eq!(fork["metadata"]["usage"]["output_tokens"], 7);
    assert_eq!(world.json(&["rewind-session", &id, "--to=0"])["removed"], json!(["made"]));
    assert!(!world.has(".port_sessions"));
}

#[test]
fn a_name_given_in_either_place_holds_until_the_next() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("first", &[]);
    let mut title_after = |line: Value| {
        claude.bookkeeping(line);
        listed(&world)[0]["title"].clone()
    };
    assert_eq!(title_after(json!({"type": "ai-title", "aiTitle": "Made up"})), "Made up");
    assert_eq!(title_after(json!({"type": "custom-title", "customTitle": "Renamed"})), "Renamed");
    world.ok(&["flush-transcript", "In qport"]);
    assert_eq!(title_after(json!({"type": "custom-title", "customTitle": "Renamed"})), "In qport");
    assert_eq!(title_after(json!({"type": "custom-title", "customTitle": "Again"})), "Again");
}

#[test]
fn long_outputs_and_subagents_are_kept_and_no_secret_is() {
    let world = with_plugin(with_env_file(World::new()));
    let mut claude = Claude::start(&world);
    claude.prompt(&format!("use {}", key()));
    let saved = claude.transcript.with_extension("").join("tool-results/long.txt");
    world.write(saved.to_str().unwrap(), format!("far-down {PASSWORD}"));
    world.write("tool-results/other.txt", "not-an-output");
    for path in [saved.clone(), world.folder.join("tool-results/other.txt")] {
        let call = claude.begin("Bash", json!({"command": "cat .env"}));
        claude.run(&call);
        claude.finish(
            &call,
            &format!("<persisted-output>\nOutput too large. Full output saved to: {}\n", path.display()),
        );
    }
    let journal = files_below(&world.folder.join(".git/qport/recordings"));
    let bytes: Vec<_> = journal.iter().flat_map(|path| fs::read(path).unwrap_or_default()).map(|byte| !byte).collect();
    assert_has!(String::from_utf8_lossy(&bytes), "DB_PASSWORD=[REDACTED");
    assert_lacks!(String::from_utf8_lossy(&bytes), PASSWORD, key());

    claude.agent = Some("a1");
    claude.user_line("the job");
    claude.bash("echo dug-up; touch by-subagent");
    claude.answer("A report");
    claude.agent = None;
    claude.answer("Done.");
    let id = claude.exit();
    wait_for_sync(&world);
    fs::remove_dir_all(world.root.join("home/.claude/projects")).unwrap();
    assert_has!(world.stored_text(), "far-down", "dug-up", "the job");
    assert_lacks!(world.stored_text(), PASSWORD, key(), "not-an-output");
    assert_eq!(recorded(&world, &id)["metadata"]["usage"]["output_tokens"], 35);
    assert_has!(world.ok(&["diff-session", &id]).out(), "by-subagent");
    world.ok(&["delete-session", &id, "--purge"]);
    assert_lacks!(world.stored_text(), "far-down", "dug-up");
}

#[test]
fn a_secret_that_only_claude_codes_variables_show_stays_out_after_a_kill() {
    let secret = "f3Kq9-zz71-Lm";
    let world = with_plugin(World::new()).with("DEPLOY_TOKEN", secret);
    let mut claude = Claude::silent(&world, "killed");
    claude.prompt("work");
    claude.bash("echo $DEPLOY_TOKEN");
    claude.kill();
    let world = world.with("DEPLOY_TOKEN", "");
    assert_has!(strings_in(&recorded(&world, "killed")), "[REDACTED");
    assert_lacks!(world.stored_text(), secret);
}

#[test]
fn outside_git_the_state_folder_has_it_through_a_move_and_git_init() {
    let mut world = with_plugin(World::plain());
    let mut claude = Claude::start(&world);
    claude.turn("first", &["touch made"]);
    let id = claude.exit();
    assert_eq!(kinds(&recorded(&world, &id)), ONE_CALL);
    assert_eq!(world.tree().len(), 1);
    assert!(!world.has(".port_sessions"));
    world.sh("cd ..; mv repo moved; mkdir other");
    world.folder = world.root.join("moved");
    assert_eq!(world.json(&["rewind-session", &id, "--to=0"])["removed"], json!(["made"]));
    assert_eq!(world.json(&["-C", "../other", "list-sessions"]), json!([]));
    world.git("init -q");
    assert_eq!(kinds(&recorded(&world, &id)), ONE_CALL);
    assert_has!(world.stored_text(), "touch made");
}

#[test]
fn every_way_of_opting_out_holds() {
    let variables =
        [("CLAUDE_CODE_SKIP_PROMPT_HISTORY", "1"), ("CLAUDE_CODE_STARTER_SAVES_NOTHING", "1"), ("QPORT_RECORD", "0")];
    let files = [(".qport.toml", "record = false\n"), (".claude/settings.json", r#"{"cleanupPeriodDays": 0}"#)];
    let by_variable = variables.map(|(name, value)| World::new().with(name, value));
    let by_file = files.map(|(name, text)| {
        let world = World::new();
        world.write(name, text);
        world
    });
    for world in by_variable.into_iter().chain(by_file).map(with_plugin) {
        let mut claude = Claude::start(&world);
        claude.turn("private", &["touch made"]);
        claude.exit();
        assert!(!world.has(".git/qport") && !world.root.join("home/.local/state/qport/missed").exists());
    }
}

#[test]
fn a_session_that_is_deleted_while_it_is_open_stays_deleted() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("regretted", &[]);
    world.ok(&["delete-session", &claude.id, "--purge"]);
    claude.exit();
    wait_for_sync(&world);
    assert_eq!(listed(&world), [] as [Value; 0]);
    assert_lacks!(world.stored_text(), "regretted");
}

#[test]
fn a_session_that_an_earlier_release_imported_goes_on_without_doubles() {
    let world = with_plugin(World::new());
    let mut claude = Claude::silent(&world, "earlier");
    claude.user_line("first");
    claude.line(json!({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "left out then"}}));
    claude.user_line("second");
    let id = world.json(&["import-session", "earlier"])[0]["session_id"].as_str().unwrap().to_owned();
    let mut session = world.session(&id);
    let messages = session["messages"].as_array_mut().unwrap();
    messages.remove(1);
    messages.iter_mut().for_each(|message| drop(message.as_object_mut().unwrap().remove("claude_ids")));
    session["metadata"]["message_count"] = json!(2);
    session["metadata"]["import"]["messages"] = json!(2);
    world.replace_session(&id, session.to_string());
    claude.turn("third", &[]);
    assert_eq!(kinds(&recorded(&world, &claude.exit())), ["prompt", "prompt", "prompt", "reply"]);
}
