//! Commands as a day's work uses them: reads, the working folder, and jobs in the background.

use serde_json::json;

use crate::crashes::{is_alive, kill};
use crate::support::mock::{Mishap, Step, bash, call, say};
use crate::support::{BYPASS, World, wait_until};

fn in_background(command: &str) -> Step {
    call("Bash", json!({"command": command, "run_in_background": true}))
}

#[test]
fn reads_run_unasked_and_without_a_snapshot_and_a_denial_is_the_last_line() {
    let world = World::new();
    world.mock.script([bash("ls src; git log --oneline | head -1"), bash("touch made"), say("Done.")]);
    let ran = world.ok(&["-p", "look"]);
    assert_has!(world.mock.last().results()[0], "lib.rs", "First commit");
    assert_has!(ran.err().lines().last().unwrap().to_owned(), "1 call denied", "Bash(touch made)");
    assert!(!world.has("made") && !world.has(".git/qport/checkpoints"));
    assert_lacks!(world.ok(&["-p", "look"]).err(), "denied");
}

#[test]
fn the_working_folder_lasts_over_calls_and_runs_and_stays_inside() {
    let mut world = World::new();
    world.mock.script([
        bash("cd src"),
        call("Read", json!({"file_path": "lib.rs"})),
        call("Glob", json!({"pattern": "*"})),
        bash("cd ..; false"),
    ]);
    world.bootstrap(&["go", BYPASS]);
    let results = world.mock.last().results();
    assert_has!(results[1], "pub fn answer");
    assert_eq!(results[2], "lib.rs");
    assert!(results[3].ends_with("repo/src]"), "{}", results[3]);

    world.mock.script([
        bash("touch one"),
        bash("cd /"),
        bash("touch two; mkdir gone; cd gone"),
        bash("rm -r ../gone"),
        bash("touch three; cd src"),
    ]);
    world.ok(&["send", "go", BYPASS]);
    assert!(world.has("src/one") && world.has("two") && world.has("three"));

    world.write("docs/a", "");
    world.folder.push("docs");
    world.mock.script([bash("touch four")]);
    world.ok(&["send", "go", BYPASS]);
    assert!(world.has("four"));
    assert!(world.mock.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn rules_about_files_hold_from_the_folder_that_a_cd_led_to() {
    let world = World::new();
    world.write("keys/main", "TOPSECRET");
    world.write("keys/other", "");
    world.mock.script([bash("cd keys"), bash("cat main"), call("Read", json!({"file_path": "main"}))]);
    world.bootstrap(&["go", BYPASS, "--disallowed-tools=Read(/keys/main)"]);
    assert_lacks!(world.mock.last().text(), "TOPSECRET");
}

#[test]
fn a_job_runs_on_is_read_and_stopped_and_its_end_is_told() {
    let world = World::new();
    let task = |tool, id: &str| call(tool, json!({"task_id": id, "timeout": 1}));
    world.mock.script([
        in_background("echo listening; echo $$ > server; sleep 600"),
        in_background("until [ -e go ]; do sleep 0.01; done; echo $$ > worker; exit 3"),
        bash("until grep -qrx listening .git/qport/logs; do sleep 0.01; done"),
        task("TaskOutput", "m3"),
        task("TaskOutput", "m3"),
        bash("touch go; until [ -s worker ] && ! kill -0 $(cat worker); do sleep 0.01; done; sleep 0.5"),
        task("TaskStop", "m3"),
        task("TaskOutput", "m99"),
    ]);
    world.bootstrap(&["go", BYPASS]);
    let (last, results) = (world.mock.last(), world.mock.last().results());
    assert_has!(results[0], "Started the job m3");
    assert_eq!(
        [&results[3], &results[4], &results[6]],
        ["Running\nlistening", "Running\n(no new output)", "Stopped\n(no new output)"]
    );
    assert_has!(results[7], "ERROR", "no job");
    assert_eq!(last.text().matches("has ended: Exit code 3").count(), 1);
    assert_lacks!(last.text(), "has ended: Stopped");
    assert!(!is_alive(world.read("server").trim()));
}

#[test]
fn a_job_dies_with_qport_however_that_ends_and_the_next_turn_knows() {
    for is_killed in [false, true] {
        let world = World::new();
        let last = if is_killed { say("a b").after(1, Mishap::Stall) } else { say("Started.") };
        let wait = bash("until grep -qrx LOGGED .git/qport/logs; do sleep 0.01; done");
        world.mock.script([in_background("sleep 600 & echo $! > pid; echo LOGGED; wait"), wait, last]);
        let child = world.spawn(&["bootstrap", "go", BYPASS]);
        wait_until(|| world.mock.request_count() == 3);
        if is_killed {
            kill(child)
        } else {
            drop(crate::support::finish(child).expect(0))
        }
        wait_until(|| !is_alive(world.read("pid").trim()));
        world.mock.script([call("Recall", json!({"handle": "m3"}))]);
        world.ok(&["send", "and now?"]);
        assert_has!(world.mock.last().text(), "The job m3 (sleep 600", "is not running");
        assert_eq!(world.mock.last().results()[2], "LOGGED\n");
    }
}

#[test]
fn no_editor_pager_or_password_is_waited_for() {
    let world = World::new().with("EDITOR", "sleep 600 #").with("GIT_PAGER", "sleep 600 #");
    world.mock.script([
        bash("git commit --allow-empty"),
        bash("git -p log"),
        bash("echo url=https://localhost | git credential fill"),
    ]);
    world.bootstrap(&["go", BYPASS]);
    assert_has!(world.mock.last().results().concat(), "empty commit message", "First commit", "prompts disabled");
}

#[test]
fn a_hook_at_the_start_sets_variables_for_every_command() {
    let world = World::new();
    let hook = json!({"type": "command", "command": "echo 'export WORD=\"from hook\"' >> \"$CLAUDE_ENV_FILE\""});
    world.write("../home/.claude/settings.json", json!({"hooks": {"SessionStart": [{"hooks": [hook]}]}}).to_string());
    world.mock.script([bash("env | grep -e WORD -e QPORT_SHELL")]);
    world.bootstrap(&["go", BYPASS]);
    assert_eq!(world.mock.last().results(), ["WORD=from hook"]);
}
