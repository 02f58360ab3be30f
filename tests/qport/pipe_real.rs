//! `qport pipe` on the real Claude Code's screen.

use serde_json::{Value, json};

use crate::plugin_screen::onboarded;
use crate::support::World;
use crate::support::mock::{Step, bash, refuse, say};

const PIPE: [&str; 4] = ["pipe", "the task", "--warmup=30s", "--max=90s"];

/// The model first makes the `opening` step, if there is one, and then gives a long answer.
fn world(opening: Option<fn() -> Step>) -> World {
    let world = crate::claude_real::world();
    world.write("../home/.claude.json", onboarded(&world));
    world.mock.respond_with(move |request| match opening {
        // The screen also asks for titles and the like, without tools.
        _ if request.asks_for_summary() => say("Useless"),
        Some(step) if request.results().is_empty() => step(),
        _ => say(&answer()),
    });
    world
}

fn answer() -> String {
    let lines: String = (1..=150).map(|number| format!("- **line** `{number}`\n")).collect();
    format!("# Title\n\n{lines}\n{}\nThe end.", "wide ".repeat(80))
}

#[test]
#[ignore = "needs Claude Code"]
fn each_format_has_the_exact_answer_and_the_right_turns() {
    let world = world(Some(|| bash("echo one")));
    let pipe = |format: &str| world.ok(&[&PIPE[..], &["--format", format]].concat());
    let result = pipe("json").json();
    assert_eq!((&result["result"], &result["source"]), (&json!(answer()), &json!("transcript")));
    assert!(result["usage"]["output_tokens"].as_u64().unwrap() > 0);
    assert_eq!(pipe("text").out(), answer() + "\n");
    assert_has!(pipe("screen").out(), "the task", "Bash(echo one)", "line 1\n", "line 150\n");
    let turns =
        [("user", "the task"), ("tool_call", "Bash(echo one)"), ("tool_result", "one"), ("assistant", &answer())];
    assert_eq!(pipe("turns").json(), json!(turns.map(|(role, text)| json!({"role": role, "text": text}))));
}

#[test]
#[ignore = "needs Claude Code"]
fn twenty_streamed_runs_in_a_row_end_with_the_exact_answer() {
    let world = world(None);
    for run in 0..20 {
        let mut lines = world.ok(&[&PIPE[..], &["--stream"]].concat()).lines();
        let result = lines.pop().unwrap();
        let streamed: String = lines.iter().filter_map(|line| line["text"].as_str()).collect();
        assert_eq!((streamed, &result["result"]), (answer(), &Value::from(answer())), "run {run}");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn nothing_is_approved_and_a_failure_is_no_answer() {
    let removing = world(Some(|| bash("rm README.md")));
    assert_has!(removing.run(&PIPE).expect(1).out(), "only you can answer", "rm README.md");
    assert!(removing.has("README.md"));

    let failing = world(Some(|| refuse(400, "invalid_request_error", "No such thing")));
    assert_has!(failing.run(&PIPE).expect(1).out(), "Claude Code has failed", "No such thing");

    removing.write("../home/.claude.json", onboarded(&removing).replace("\"hasTrustDialogAccepted\":true", ""));
    assert_has!(removing.run(&PIPE).expect(1).out(), "only you can answer");
}
