//! What the plugin adds to Claude Code.

use std::io::Write;
use std::process::Stdio;
use std::time::Instant;

use serde_json::{Value, json};

use crate::race::{Contender, ROUNDS, race};
use crate::support::claude_hooks::{Claude, with_plugin};
use crate::support::mock::{bash, say};
use crate::support::{World, finish};
use crate::table::{Figure, Target, mib, ms, row};
use crate::{peers, turns};

const CALLS: usize = 20;
const CALLS_IN_A_TURN: usize = 50;
/// The hooks of a turn with one command that writes, in their order.
const HOOKS: [&str; 5] = ["UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolBatch", "Stop"];

pub(crate) fn in_claude_code() {
    task("Claude Code with the plugin, 20 commands that write", "echo $$ > file", CALLS);
    task("… 20 commands that only read", "cat README.md # ", 0);
    among_many_files();
    hooks();
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn millis(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// Plays a turn with one command that writes, and has `measure` run each of [`HOOKS`].
fn turn(world: &World, claude: &mut Claude, mut measure: impl FnMut(&Claude, &str, Value) -> f64) -> [f64; 5] {
    let id = uuid::Uuid::new_v4().to_string();
    let command = format!("echo {id} >README.md");
    let input = json!({
        "prompt": id, "tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": id, "tool_response": "",
        "tool_calls": [{"tool_name": "Bash", "tool_use_id": id, "tool_response": ""}], "last_assistant_message": "Done",
    });
    let readings = HOOKS.map(|hook| {
        match hook {
            "PreToolUse" => {
                claude.user_line(id.as_str());
                claude.reply(json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}));
            }
            "PostToolUse" => world.sh(&command),
            "Stop" => {
                claude.user_line(json!([{"type": "tool_result", "tool_use_id": id, "content": ""}]));
                claude.reply(json!({"type": "text", "text": "Done"}));
            }
            _ => {}
        }
        measure(claude, hook, input.clone())
    });
    // This also waits for the work in the background, which must not slow the next turn.
    let plan = world.json(&["rewind-session", &claude.id, "--to", &(turns_of(world, claude) - 1).to_string()]);
    assert_eq!(plan["restored"], json!(["README.md"]));
    readings
}

fn turns_of(world: &World, claude: &Claude) -> u64 {
    crate::support::claude_hooks::recorded(world, &claude.id)["metadata"]["turn_count"].as_u64().unwrap()
}

fn time_of(claude: &Claude, hook: &str, input: Value) -> f64 {
    millis(|| assert_eq!(claude.hook(hook, input), json!({})))
}

/// The peak in mebibytes.
fn memory_of(world: &World, claude: &Claude, hook: &str, input: Value) -> f64 {
    let report = world.root.join("peak");
    let own = claude.hook_command();
    let mut timed = world.program("time");
    timed.args(["--format=%M", "--output"]).arg(&report).arg(own.get_program()).args(own.get_args());
    timed.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut child = timed.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(claude.input(hook, input).to_string().as_bytes()).unwrap();
    finish(child).expect(0);
    std::fs::read_to_string(report).unwrap().trim().parse::<f64>().unwrap() / 1024.0
}

fn after_calls(world: &World, calls: usize) -> Claude<'_> {
    let mut claude = Claude::start(world);
    for turn in 0..calls / CALLS_IN_A_TURN {
        let commands: Vec<_> = (0..CALLS_IN_A_TURN).map(|call| format!("echo {turn} {call} > file{call}")).collect();
        claude.turn(&format!("turn {turn}"), &commands.iter().map(String::as_str).collect::<Vec<_>>());
    }
    turns_of(world, &claude);
    claude
}

fn hooks() {
    let worlds = [(); 2].map(|()| with_plugin(peers::world()));
    let mut early = after_calls(&worlds[0], 50);
    let mut late = after_calls(&worlds[1], 5000);
    rustix::fs::sync();
    let laps: Vec<_> =
        (0..ROUNDS).map(|_| [turn(&worlds[0], &mut early, time_of), turn(&worlds[1], &mut late, time_of)]).collect();
    let medians = |session: usize| -> [f64; 5] {
        std::array::from_fn(|hook| median(laps.iter().map(|lap| lap[session][hook]).collect()))
    };
    let [at_50, at_5000] = [0, 1].map(medians);
    for (place, hook) in HOOKS.iter().enumerate() {
        let figure = Figure { value: at_5000[place], unit: " ms", target: Target::AtMost(10.0) };
        row(
            &format!("… the hook `{hook}` at 5,000 calls"),
            &ms(at_5000[place]),
            &format!("at 50 calls {}", ms(at_50[place])),
            figure,
        );
    }
    let [sum_50, sum_5000] = [at_50, at_5000].map(|times| times.iter().sum::<f64>());
    let figure = Figure { value: sum_5000 / sum_50, unit: "×", target: Target::AtMost(1.1) };
    row("… all five", &ms(sum_5000), &format!("at 50 calls {}", ms(sum_50)), figure);
    let [peak_50, peak_5000] = [(&worlds[0], &mut early), (&worlds[1], &mut late)].map(|(world, claude)| {
        turn(world, claude, |claude, hook, input| memory_of(world, claude, hook, input)).into_iter().fold(0.0, f64::max)
    });
    let figure = Figure { value: peak_5000, unit: " MiB", target: Target::AtMost(20.0) };
    row("… the most memory of any", &mib(peak_5000), &format!("at 50 calls {}", mib(peak_50)), figure);

    let fold = |world: &World, claude: &mut Claude| {
        claude.bookkeeping(json!({"type": "mode"}));
        millis(|| drop(world.ok(&["plugin", "sync", &claude.id])))
    };
    let laps: Vec<_> = (0..ROUNDS).map(|_| [fold(&worlds[0], &mut early), fold(&worlds[1], &mut late)]).collect();
    let [fold_50, fold_5000] = [0, 1].map(|session| median(laps.iter().map(|lap| lap[session]).collect()));
    let figure = Figure { value: fold_5000 / fold_50, unit: "×", target: Target::None };
    row("… the work in the background after a turn", &ms(fold_5000), &format!("at 50 calls {}", ms(fold_50)), figure);
}

fn among_many_files() {
    let world = with_plugin(turns::large_repository());
    let mut claude = Claude::start(&world);
    turn(&world, &mut claude, time_of);
    rustix::fs::sync();
    let lap = |_| {
        let [_, before, after, ..] = turn(&world, &mut claude, time_of);
        [before + after, millis(|| world.git("status --short"))]
    };
    let laps: Vec<_> = (0..ROUNDS).map(lap).collect();
    let [own, git] = [0, 1].map(|side| median(laps.iter().map(|lap| lap[side]).collect()));
    let figure = Figure { value: own / git, unit: "× `git status`", target: Target::AtMost(3.0) };
    row(
        "The plugin's hooks around a command among 50,000 files",
        &ms(own),
        &format!("`git status` {}", ms(git)),
        figure,
    );
}

/// Each call's command is `command` and its number. Together they change `changed` files.
fn task(label: &str, command: &'static str, changed: usize) {
    let worlds = [with_plugin(peers::world()), peers::world()].map(|world| {
        world.mock.respond_with(move |request| match request.results().len() {
            done @ ..CALLS => bash(&format!("{command}{done}")),
            _ => say("Done"),
        });
        let shell = world.root.join("bin/bash").display().to_string();
        let temporary = world.root.display().to_string();
        world.with("SHELL", &shell).with("CLAUDE_CODE_TMPDIR", &temporary)
    });
    let contenders =
        worlds.each_ref().map(|world| Contender::new(world, &["claude", "-p", "go", "--allowedTools=Bash"], "Done"));
    let [recorded, alone] = race(ROUNDS, contenders);
    assert_eq!(worlds[0].json(&["rewind-session", "latest", "--to=0"])["restored"].as_array().unwrap().len(), changed);
    let figure = Figure { value: recorded.millis - alone.millis, unit: " ms more", target: Target::AtMost(500.0) };
    row(label, &ms(recorded.millis), &format!("alone {}", ms(alone.millis)), figure);
}
