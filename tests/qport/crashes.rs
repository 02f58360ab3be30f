//! Signals, `kill -9`, rival writers and disks that refuse.

use std::io::Read;
use std::process::Child;
use std::time::{Duration, Instant};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;

use crate::support::mock::{Mishap, bash, say};
use crate::support::{BYPASS, World, finish, kinds, signal, strings_in, wait_until};

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_alive(pid: &str) -> bool {
    let state = std::process::Command::new("/bin/ps").env_clear().args(["-o", "state=", "-p", pid.trim()]).output();
    state.unwrap().stdout.first().is_some_and(|state| *state != b'Z')
}

#[cfg(target_os = "linux")]
pub(crate) fn is_alive(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

/// Starts a turn, and returns once it has shown `so far` and hangs.
pub(crate) fn stalled_turn(world: &World, args: &[&str]) -> Child {
    world.mock.script([say("so far and more").after(2, Mishap::Stall)]);
    let mut child = world.spawn(args);
    child.stdout.as_mut().unwrap().read_exact(&mut [0; "so far".len()]).unwrap();
    child
}

pub(crate) fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn the_prompt_and_the_shown_text_survive_a_kill_in_the_first_reply() {
    let world = World::new();
    kill(stalled_turn(&world, &["bootstrap", "the first prompt"]));
    let row = &world.json(&["list-sessions"])[0];
    assert_eq!(
        (&row["title"], &row["status"], &row["message_count"]),
        (&json!("the first prompt"), &json!("interrupted"), &json!(2))
    );

    let id = world.json(&["send", "go on"])["session_id"].as_str().unwrap().to_owned();
    assert_has!(world.mock.last().text(), "the first prompt", "so far");
    assert_eq!(kinds(&world.session(&id)), ["prompt", "reply"].repeat(2));
}

#[test]
fn a_running_tool_dies_with_qport_and_its_output_reaches_the_model() {
    for (name, code) in [("KILL", None), ("INT", Some(130)), ("TERM", Some(130)), ("HUP", Some(130))] {
        let world = World::new();
        let command = "echo run >> runs; sleep 600 & echo $! > pids; echo $$ >> pids; printf 'line\\nunfini'; apart sh -c 'echo $$ >> pids; printf shed; sleep 600'";
        world.mock.script([bash("echo finished"), bash(command).and_call("Bash", json!({"command": "touch later"}))]);
        let child = world.spawn(&["bootstrap", "go", BYPASS]);
        wait_until(|| world.stored_text().contains("line\nunfinished"));
        signal(&child, name);
        assert_eq!(finish(child).0.status.code(), code, "{name}");
        wait_until(|| !world.read("pids").lines().any(is_alive));

        world.ok(&["send", "go on", BYPASS]);
        let results = world.mock.last().results();
        assert_eq!(results[0], "finished");
        assert_has!(results[1], "ERROR: Interrupted", "line\nunfinished");
        assert_has!(results[2], "ERROR");
        assert_eq!((world.read("runs").as_str(), world.has("later")), ("run\n", false));
    }
}

#[test]
fn a_session_that_ends_on_a_call_gets_an_error_result_and_the_call_is_not_run() {
    let world = World::new();
    let call = json!({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": "touch ran"}});
    let messages = json!([{"role": "user", "content": "go"}, {"role": "assistant", "content": [call]}]);
    world.write(".port_sessions/open.json", json!({"messages": messages}).to_string());
    world.ok(&["send", "--session", "open", "go on", BYPASS]);
    assert_has!(world.mock.last().results()[0], "ERROR", "not run again");
    assert!(!world.has("ran"));
}

#[test]
fn a_second_writer_is_refused_or_waits_and_the_lock_dies_with_its_process() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    let holder = stalled_turn(&world, &["send", "two"]);
    for args in [&["send", "rival"][..], &["flush-transcript", "x"], &["delete-session", &id], &["repair-session", &id]]
    {
        assert_has!(world.run(args).expect(4).err(), format!("process {}", holder.id()));
    }
    assert_eq!(world.json(&["list-sessions"])[0]["status"], "running");
    assert_eq!(world.json(&["load-session", &id])["message_count"], 4);

    let waiter = world.spawn(&["send", "--wait", "three"]);
    kill(holder);
    finish(waiter).expect(0);
    assert_has!(world.mock.last().text(), "two", "so far", "three");
    assert_lacks!(world.stored_text(), "rival");
}

#[test]
fn sixteen_parallel_sends_keep_all_their_turns() {
    let world = World::new();
    let id = world.bootstrap(&["start"]);
    let prompts: Vec<_> = (0..16).map(|n| format!("prompt <{n}>")).collect();
    let children: Vec<_> = prompts.iter().map(|prompt| world.spawn(&["send", "--wait", prompt])).collect();
    children.into_iter().for_each(|child| drop(finish(child).expect(0)));
    assert_eq!(kinds(&world.session(&id)), ["prompt", "reply"].repeat(17));
    prompts.iter().for_each(|prompt| assert_has!(world.mock.last().text(), prompt));
    assert!(world.mock.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
}

#[test]
fn a_full_disk_is_a_clear_error_and_leaves_the_session_whole() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    let before = std::fs::read(world.session_path(&id)).unwrap();
    // A limit on the size of files fails writes as a full disk does, for root too.
    let send_within = |blocks: u32| {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" --json send 'within {blocks}'");
        finish(world.program("bash").args(["-c", &script, env!("CARGO_BIN_EXE_qport")]).spawn().unwrap())
    };
    for blocks in [0, 3] {
        assert_has!(strings_in(&send_within(blocks).expect(1).json()["error"]), "cannot write", "free some space");
        assert_eq!(std::fs::read(world.session_path(&id)).unwrap(), before);
    }
    assert_eq!(world.mock.request_count(), 1, "a prompt that is not stored is not sent");
    assert_eq!(world.ok(&["send", "after"]).err(), "");
    assert_eq!(kinds(&world.session(&id)), ["prompt", "reply"].repeat(2));
}

#[test]
fn a_session_survives_a_command_that_deletes_the_store() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    world.ok(&["send", "/clear"]);
    world.mock.script([bash("rm -r .port_sessions"), bash("touch waiting; sleep 600")]);
    let child = world.spawn(&["send", "clean up", BYPASS]);
    wait_until(|| world.has("waiting"));
    world.run(&["send", "rival"]).expect(4);
    kill(child);
    world.ok(&["send", "go on"]);
    assert_eq!(world.session(&id)["messages"].as_array().unwrap().len(), 12);
}

#[test]
fn an_edit_to_the_file_during_a_turn_is_kept() {
    let world = World::new();
    let id = world.bootstrap(&["one"]);
    world.mock.script([bash(&format!("rewrite 's/\"title\":\"one\"/\"title\":\"Mine\"/' .port_sessions/{id}.json"))]);
    world.ok(&["send", "two", BYPASS]);
    assert_eq!((&world.session(&id)["title"], kinds(&world.session(&id)).len()), (&json!("Mine"), 6));
}

/// `SOAK_KILLS=1000` runs the long version.
#[test]
fn random_kills_lose_nothing() {
    let kills = std::env::var("SOAK_KILLS").map_or(40, |count| count.parse().unwrap());
    let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let (mut killed, mut round) = (0, 0);
    while killed < kills {
        let world = World::new();
        let turn = |round: u32| {
            let words = |name: &str| (0..6).map(|n| format!("{name}{round}x{n} ")).collect::<String>();
            let command = format!("echo {round} >> runs; echo out$((1000000 + {round}))");
            let steps = [say(&words("before")).and_call("Bash", json!({"command": command})), say(&words("after"))];
            world.mock.script(steps.map(|step| step.slowly(Duration::from_micros(300))));
            world.spawn(&["send", &format!("prompt<{round}>"), BYPASS])
        };
        let id = world.bootstrap(&["start"]);
        let started = Instant::now();
        finish(turn(round)).expect(0);
        let whole_turn = started.elapsed();

        let mut owed = Vec::new();
        for _ in 0..20 {
            round += 1;
            let mut child = turn(round);
            std::thread::sleep(whole_turn.mul_f64(random.random_range(0.0..1.2)));
            child.kill().unwrap();
            let ran = finish(child);
            killed += u32::from(ran.0.status.code().is_none());
            assert_lacks!(ran.err(), "error:");

            let prompt = format!("prompt<{round}>");
            owed.extend(world.mock.last().text().contains(&prompt).then_some(prompt));
            owed.extend(
                ran.out().split_whitespace().filter(|word| word.contains(&format!("{round}x"))).map(str::to_owned),
            );
            owed.extend(ran.err().contains("✓ Bash").then(|| format!("out{}", 1_000_000 + round)));
            world.ok(&["load-session", &id]);
        }
        world.mock.script([]);
        world.ok(&["send", "the end"]);
        let (sent, stored) = (world.mock.last().text(), strings_in(&world.session(&id)));
        owed.iter().for_each(|text| assert!(sent.contains(text) && stored.contains(text), "{text} is lost"));
        #[cfg(target_os = "linux")]
        wait_until(|| processes_in(&world).is_empty());
        let runs = world.read("runs");
        assert_eq!(
            runs.lines().collect::<std::collections::HashSet<_>>().len(),
            runs.lines().count(),
            "a call ran twice"
        );
    }
}

/// The living processes whose working folder is in this world.
#[cfg(target_os = "linux")]
fn processes_in(world: &World) -> Vec<String> {
    let is_inside =
        |pid: &String| std::fs::read_link(format!("/proc/{pid}/cwd")).is_ok_and(|cwd| cwd.starts_with(&world.root));
    let pids = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name().display().to_string());
    pids.filter(is_inside).filter(|pid| is_alive(pid)).collect()
}

#[test]
#[cfg(target_os = "linux")]
fn no_process_is_left_by_a_kill_just_as_a_command_or_a_hook_starts() {
    for is_hook in [false, true] {
        let world = World::new();
        let hooks = json!({"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "sleep 600"}]}]}});
        world.write("../home/.claude/settings.json", if is_hook { hooks } else { json!({}) }.to_string());
        world.mock.respond_with(|_| bash("sleep 600"));
        for _ in 0..30 {
            let child = world.spawn(&["bootstrap", "go", BYPASS]);
            let children = format!("/proc/{0}/task/{0}/children", child.id());
            // `wait_until` would sleep past the moment.
            let deadline = Instant::now() + Duration::from_secs(60);
            while std::fs::read_to_string(&children).unwrap().is_empty() {
                assert!(Instant::now() < deadline);
            }
            kill(child);
        }
        wait_until(|| processes_in(&world).is_empty());
    }
}
