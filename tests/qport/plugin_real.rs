//! The plugin in the real Claude Code, with `-p`.

use std::fs;
use std::process::Child;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::plugin_context::RECALL;
use crate::plugin_recording::listed;
use crate::remotes::Team;
use crate::support::claude_hooks::{recorded, wait_for_sync, with_plugin};
use crate::support::mock::{Step, bash, call, say};
use crate::support::{Ran, World, finish, kinds, signal, strings_in, wait_until};

const ALLOWED: &str = "--allowedTools=Bash,Edit,Agent";

pub(crate) fn world() -> World {
    with_plugin(crate::claude_real::world())
}

fn start(world: &World, args: &[&str]) -> Child {
    world.program("claude").args(["-p", "--output-format=json", ALLOWED]).args(args).spawn().unwrap()
}

fn run(world: &World, args: &[&str]) -> Ran {
    finish(start(world, args)).expect(0)
}

/// Returns Claude Code's ID for the session.
fn turn(world: &World, args: &[&str]) -> String {
    run(world, args).json()["session_id"].as_str().unwrap().to_owned()
}

fn delete_transcripts(world: &World) {
    let _ = fs::remove_dir_all(world.root.join("home/.claude/projects"));
}

#[test]
#[ignore = "needs Claude Code"]
fn turns_long_outputs_subagents_and_changes_are_recorded_outside_the_work_tree() {
    let world = world();
    finish(world.program("claude").args(["plugin", "validate", "../home/.claude/skills/qport"]).spawn().unwrap())
        .expect(0);
    let before = world.tree();
    world.mock.script([bash("seq 1 20000"), bash("echo new > made; rm README.md"), say("First answer.")]);
    let id = turn(&world, &["first"]);
    world.mock.respond_with(|request| match request.last_message() {
        last if last.contains("delegate") => call("Agent", json!({"description": "dig", "prompt": "the job"})),
        last if last.contains("the job") => bash("echo dug-up; touch by-subagent"),
        _ => say("Done."),
    });
    let result = run(&world, &["delegate", "--resume", &id]).lines().pop().unwrap();
    wait_for_sync(&world);
    delete_transcripts(&world);

    let session = recorded(&world, &id);
    assert_eq!(kinds(&session)[..7], ["prompt", "reply", "tool_result", "reply", "tool_result", "reply", "prompt"]);
    assert_eq!((&session["metadata"]["turn_count"], listed(&world).len()), (&json!(2), 1));
    let [ours, theirs] = [&session["metadata"], &result].map(|totals| totals["total_cost_usd"].as_f64().unwrap());
    assert!((ours - theirs).abs() < 1e-6, "{ours} and {theirs}");
    for text in ["19999", "dug-up"] {
        assert_has!(world.ok(&["search-sessions", text]).out(), text);
    }
    assert_eq!(world.json(&["blame", "made"])[0]["turn"], 1);
    world.ok(&["rewind-session", &id, "--to=0", "--yes"]);
    assert!(world.tree() == before && !world.has(".port_sessions"));
}

#[test]
#[ignore = "needs Claude Code"]
fn nothing_is_kept_that_should_not_be_and_nothing_twice() {
    let world = world();
    run(&world, &["private", "--no-session-persistence"]);
    let mut skipping = world.program("claude");
    finish(skipping.args(["-p", "private"]).env("CLAUDE_CODE_SKIP_PROMPT_HISTORY", "1").spawn().unwrap()).expect(0);
    world.write(".qport.toml", "record = false\n");
    run(&world, &["private"]);
    assert!(!world.has(".git/qport"));
    world.sh("rm .qport.toml");
    world.mock.script([bash("touch made"), say("Done.")]);
    let id = world.bootstrap(&["through qport", "--backend=cli", "--allowed-tools=Bash"]);
    assert_eq!(kinds(&world.session(&id)), ["prompt", "reply", "tool_result", "reply"]);
    assert_eq!((listed(&world).len(), world.has(".git/qport/recordings")), (1, false));
}

#[test]
#[ignore = "needs Claude Code"]
fn rules_outlast_both_kinds_of_compaction_and_a_fork() {
    let world = world();
    let id = turn(&world, &["Never touch billing.py"]);
    turn(&world, &["/qport:pin Use tabs", "--resume", &id]);
    turn(&world, &["Something else", "--resume", &id]);
    world.mock.respond_with(|_| say("<summary>Useless</summary>"));
    turn(&world, &["/compact", "--resume", &id]);
    turn(&world, &["next", "--resume", &id]);
    assert_has!(world.mock.last().text(), "Useless", "[m1] Never touch billing.py", "session:\n\nUse tabs");

    let fork = turn(&world, &["forked", "--resume", &id, "--fork-session"]);
    assert_eq!(recorded(&world, &fork)["metadata"]["parent"]["session_id"], recorded(&world, &id)["session_id"]);
    world.write(".qport.toml", "replace_compaction = true\n");
    let requests = world.mock.request_count();
    turn(&world, &["/compact", "--resume", &fork]);
    assert_eq!(world.mock.request_count(), requests);
    turn(&world, &["last", "--resume", &fork]);
    assert_has!(
        world.mock.last().text(),
        "The conversation so far was compacted",
        "Never touch billing.py",
        "Use tabs"
    );
    let session = recorded(&world, &fork);
    let kinds = kinds(&session);
    assert_eq!(["compaction", "rewind"].map(|kind| kinds.iter().filter(|own| **own == kind).count()), [2, 0]);
}

#[test]
#[ignore = "needs Claude Code"]
fn an_automatic_compaction_in_the_middle_of_a_turn_keeps_the_rule() {
    for replaces in ["false", "true"] {
        let world = world().with("QPORT_REPLACE_COMPACTION", replaces);
        let id = turn(&world, &["Never touch billing.py"]);
        let mut calls = 0;
        world.mock.respond_with(move |request| {
            calls += 1;
            match request.last_message() {
                last if last.contains("<summary>") => say("<summary>Useless</summary>"),
                _ if calls < 9 => Step::default().and_call("Bash", json!({"command": "seq 100000 104000"})),
                _ => say("Done."),
            }
        });
        world.mock.set_window(45_000, false);
        turn(&world, &["work", "--resume", &id]);
        let session = recorded(&world, &id);
        let compaction = session["messages"].as_array().unwrap().iter().find(|message| message["kind"] == "compaction");
        assert_eq!(compaction.unwrap()["method"] == "claude_code", replaces == "false");
        assert_has!(
            world.mock.last().text(),
            "] Never touch billing.py".replace("] ", if replaces == "true" { "User: " } else { "] " })
        );
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_recalls_unasked_unless_a_rule_forbids_it_and_hears_of_drift() {
    let world = world();
    turn(&world, &["Why do the zebras migrate?"]);
    let recall = || call(RECALL, json!({"query": "zebra", "scope": "project"}));
    let read = call("Read", json!({"file_path": world.folder.join("README.md")}));
    world.mock.script([recall(), call(RECALL, json!({"query": "heron"})), read, say("Done.")]);
    let id = turn(&world, &["The word is heron", "--permission-mode=default"]);
    let results = world.mock.last().results();
    assert_has!(results[0], "zebras migrate");
    assert_has!(results[1], "m1 at 0: The word is heron");

    world.write("README.md", "changed");
    for forbidding in
        [format!("--disallowedTools={RECALL}"), format!(r#"--settings={{"permissions":{{"ask":["{RECALL}"]}}}}"#)]
    {
        world.mock.script([recall(), say("Done.")]);
        turn(&world, &["again", "--resume", &id, &forbidding]);
        assert!(world.mock.last().results().last().unwrap().starts_with("ERROR: "), "{forbidding}");
    }
    assert_has!(world.mock.last().text(), "changed: README.md");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_session_comes_back_after_deletion_a_move_a_turn_in_qport_and_on_another_machine() {
    let team = Team::on_folder();
    let [mut here, there] = [(); 2].map(|()| with_plugin(crate::claude_real::with_claude(team.machine())));
    here.mock.script([bash("echo work > uncommitted"), say("First answer.")]);
    let id = turn(&here, &["first"]);
    let resume = |world: &World, prompt: &str| {
        let command = world.ok(&["load-session", &id, "--claude"]).out();
        assert_eq!(command, format!("claude --resume {id}\n"));
        world.sh(&format!("{} -p '{prompt}' >/dev/null", command.trim()));
        wait_for_sync(world);
        world.mock.last().text()
    };
    wait_for_sync(&here);
    delete_transcripts(&here);
    assert_has!(resume(&here, "second"), "echo work", "First answer.");
    here.sh("cd ..; mv repo moved");
    here.folder = here.root.join("moved");
    assert_has!(resume(&here, "third"), "First answer.", "second");
    here.ok(&["send", "--session", &id, "in qport"]);
    assert_has!(resume(&here, "fifth"), "First answer.", "third", "in qport");

    assert_has!(resume(&there, "sixth"), "First answer.", "in qport", "fifth");
    there.ok(&["pull-session", &id, "--files", "--yes"]);
    assert_eq!(there.read("uncommitted"), "work\n");
    here.ok(&["pull-session", &id]);
    let session = recorded(&here, &id);
    assert_eq!((&session["metadata"]["turn_count"], listed(&here).len()), (&json!(6), 1));
    assert!(!kinds(&session).contains(&"rewind"));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_projects_plugin_records_and_one_without_its_binary_is_in_nobodys_way() {
    let world = crate::claude_real::world();
    world.write("../home/.claude.json", crate::plugin_screen::onboarded(&world));
    world.ok(&["plugin", "install", "--project", "--yes"]);
    world.write(".claude/skills/qport/program", "/gone/qport\n");
    world.mock.script([bash("touch made"), say("Done.")]);
    let missed = turn(&world, &["missed"]);
    assert!(world.has("made") && !world.has(".git/qport"));
    world.ok(&["plugin", "install", "--project", "--yes", "--no-import"]);
    turn(&world, &["seen"]);
    wait_until(|| listed(&world).len() == 2);
    assert_has!(strings_in(&recorded(&world, &missed)), "touch made");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_command_that_outlives_a_kill_is_left_as_uncertain_and_sigterm_loses_nothing() {
    for name in ["KILL", "TERM"] {
        let world = world();
        world.mock.script([bash("touch started; sleep 5")]);
        let child = start(&world, &["work"]);
        wait_until(|| world.has("started"));
        signal(&child, name);
        finish(child);
        let plan = world.json(&["rewind-session", "latest", "--to=0"]);
        assert_has!(strings_in(&recorded(&world, "latest")), "work", "touch started");
        assert!(
            plan["left"][0]["file"] == "started" || (name == "TERM" && plan["removed"] == json!(["started"])),
            "{plan}"
        );
    }
}

/// A prompt or a result that the model has received must be in the record.
#[test]
#[ignore = "needs Claude Code"]
fn fifty_kills_lose_no_prompt_and_no_finished_call() {
    const CALLS: usize = 6;
    let world = world();
    world.mock.respond_with(|request| match request.results().len() {
        done if done < CALLS => bash(&format!("echo {done} >> log; echo result-$((100 + {done}))")),
        _ => say("Done."),
    });
    let whole = std::time::Instant::now();
    run(&world, &["how long a run takes"]);
    let whole = whole.elapsed();
    let mut random = rand::rngs::StdRng::seed_from_u64(29);
    let mut checked_results = 0;
    for round in 0..50 {
        let id = uuid::Uuid::new_v4().to_string();
        let prompt = format!("prompt-{round}.");
        let requests = world.mock.request_count();
        let mut child = start(&world, &[&prompt, "--session-id", &id]);
        // Every other kill comes after the start-up, which takes much of a run.
        if round % 2 == 0 {
            wait_until(|| world.mock.request_count() > requests);
        }
        std::thread::sleep(Duration::mul_f64(whole, random.random_range(0.0..0.8)));
        child.kill().unwrap();
        child.wait().unwrap();
        delete_transcripts(&world);

        let sent = world.mock.requests().into_iter().rfind(|request| request.text().contains(&prompt));
        let Some(sent) = sent else { continue };
        let session: Value = recorded(&world, &id);
        assert_has!(strings_in(&session), prompt);
        for result in sent.results() {
            assert_eq!(strings_in(&session["messages"]).matches(&result).count(), 1, "{result} in {session:#}");
            checked_results += 1;
        }
    }
    assert!(checked_results > 50, "{checked_results}");
}
