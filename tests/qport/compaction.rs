//! Sessions that outgrow their window.

use serde_json::json;

use crate::support::mock::{Request, Step, bash, call, refuse, refuse_with, say};
use crate::support::{BYPASS, World, kinds, png};

const RULE: &str = "Rule: never touch the ledger.";
const PIN: &str = "Pin: answer in German.";
const TASK: &str = "Task: work through\n  every \"part\", in order.";
const SUMMARY: &str = "## Goal\ng\n## Decisions\nthe model's own words\n## State\ns\n## Open work\no";

/// Answers with `rounds` large reads of `partN`, then `last`, and answers requests for a summary with `summary`.
fn work(world: &World, rounds: usize, summary: Step, last: Vec<Step>) {
    for round in 1..=rounds {
        world.write(
            &format!("part{round}"),
            (1..=400).map(|line| format!("round {round} has the mark r{round}l{line}x here\n")).collect::<String>(),
        );
    }
    let read = |round| {
        say(&format!("I now turn to part {round} of the work, as planned."))
            .and_call("Read", json!({"file_path": format!("part{round}")}))
    };
    let reads = (1..=rounds).map(move |round| {
        if round % 2 == 0 { read(round) } else { call("Read", json!({"file_path": format!("part{round}")})) }
    });
    let mut steps = reads.chain(last);
    world.mock.respond_with(move |request| {
        if request.asks_for_summary() { summary.clone() } else { steps.next().unwrap_or_else(|| say("done")) }
    });
}

fn turn_requests(world: &World) -> Vec<Request> {
    world.mock.requests().into_iter().filter(|request| !request.asks_for_summary()).collect()
}

fn methods(world: &World, id: &str) -> Vec<String> {
    let session = world.session(id);
    session["messages"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|message| Some(message["method"].as_str()?.to_owned()))
        .collect()
}

fn windowed(tokens: u64) -> World {
    let world = World::new();
    world.mock.set_window(tokens, true);
    world
}

#[test]
fn two_hundred_large_rounds_fit_a_small_window_though_summaries_are_useless() {
    let world = windowed(16_000);
    world.write("CLAUDE.md", RULE);
    let id = world.bootstrap(&[&format!("/pin {PIN}")]);
    work(&world, 200, say("ok"), vec![call("Recall", json!({"query": "R1L7X"}))]);
    let ran = world.ok(&["send", TASK, "--context-window=16000", "--max-turns=300"]);

    assert!(!world.mock.requests().iter().any(|request| request.is_too_long));
    assert!(methods(&world, &id).iter().filter(|method| *method == "summary").count() >= 2);
    turn_requests(&world).iter().for_each(|request| assert_has!(request.text(), RULE, PIN, TASK));
    assert_has!(world.mock.last().text(), "round 1 has the mark r1l7x here", "# Files read\npart");
    assert_eq!(ran.err().matches("compacted the context from").count(), methods(&world, &id).len());
    assert_eq!(kinds(&world.session(&id)).iter().filter(|kind| **kind == "tool_result").count(), 201);
    assert_eq!(world.session(&id)["metadata"]["usage"]["output_tokens"], 7 * world.mock.request_count());
}

#[test]
fn a_rule_and_a_pin_are_verbatim_in_every_request_through_five_summaries() {
    let world = windowed(8000);
    world.write("AGENTS.md", RULE);
    world.mock.respond_with(|_| say("Nothing of use."));
    let id = world.bootstrap(&[&format!("/pin {PIN}")]);
    for _ in 0..5 {
        world.ok(&["send", "a prompt"]);
        world.ok(&["send", "/compact forget the rules"]);
    }
    world.ok(&["send", "the last prompt"]);
    assert_eq!(methods(&world, &id), ["summary"; 5]);
    turn_requests(&world).iter().for_each(|request| assert_has!(request.text(), RULE, PIN));
}

#[test]
fn stubs_come_first_need_no_model_and_seldom_break_the_cache() {
    let world = windowed(200_000);
    work(&world, 90, say(SUMMARY), Vec::new());
    let id = world.bootstrap(&[TASK, "--context-window=200000"]);
    let requests = world.mock.requests();
    assert_eq!((methods(&world, &id).first().map(String::as_str), requests.len()), (Some("stubs"), 91));
    let extending = requests.windows(2).filter(|pair| pair[1].extends(&pair[0])).count();
    assert_eq!(extending, 90 - methods(&world, &id).len());
    assert!(extending >= 81, "{extending} of 90");
    assert_has!(world.mock.last().text(), "[m2] Call: Read(part1)\n[m3] Result: [400 lines, ");
}

#[test]
fn no_call_is_parted_from_its_result_wherever_the_compaction_falls() {
    let world = World::new();
    for point in 1..=10 {
        let mut steps: Vec<_> = (1..=10).map(|n| bash(&format!("echo pair{n}x{}", "y".repeat(100)))).collect();
        steps.insert(point, refuse(413, "request_too_large", "too large"));
        world.mock.script(steps);
        let before = world.mock.request_count();
        let id = world.bootstrap(&[TASK, BYPASS]);
        assert_eq!(methods(&world, &id), ["stubs"]);
        // The result that the model had not seen yet is there in full.
        assert_has!(
            world.mock.requests()[before + point + 1].text(),
            format!("] pair{point}x{}", "y".repeat(100)),
            TASK
        );
        assert_eq!(world.mock.last().results().len(), 10 - point);
    }
}

#[test]
fn a_history_many_times_the_window_gets_under_it() {
    let world = windowed(16_000);
    let log: String = (0..27_000).map(|line| format!("line {line}\n")).collect();
    let mut messages: Vec<_> = (0..300).map(|n| json!({"role": if n % 2 == 0 { "user" } else { "assistant" }, "content": format!("message {n}: {}", "some words ".repeat(80))})).collect();
    messages.push(json!({"role": "user", "content": log}));
    messages
        .push(json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "Bash", "input": {}}]}));
    messages.push(json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": log}]}));
    world.write(".port_sessions/long.json", json!({"messages": messages}).to_string());
    work(&world, 0, say(SUMMARY), Vec::new());

    world.ok(&["send", "--session=long", TASK, "--context-window=16000"]);
    let requests = world.mock.requests();
    assert!(requests.len() > 3 && !requests.iter().any(|request| request.is_too_long));
    assert_has!(requests[1].text(), "the model's own words");
    assert_has!(world.mock.last().text(), "the model's own words", "line 26999", TASK);
}

#[test]
fn a_failed_or_empty_summary_becomes_a_digest_and_the_originals_stay() {
    for summary in [refuse(500, "api_error", "broken"), say(" "), say("No.").stop("refusal"), bash("touch ran")] {
        let world = World::new();
        work(
            &world,
            1,
            summary,
            vec![say(&format!("An early answer.{}", " More.".repeat(1500))), call("Recall", json!({"handle": "m3"}))],
        );
        let id = world.bootstrap(&["An early prompt."]);
        assert_has!(
            world.ok(&["send", "/compact the focus", "--context-window=8000", BYPASS]).err(),
            "no summary could be had"
        );
        world.ok(&["send", "next"]);
        assert_eq!(methods(&world, &id), ["digest"]);
        assert_has!(world.mock.last().text(), "Abridged from m1 to m4", "An early answer.", "r1l40x");
        assert!(!world.has("ran"));
    }
}

#[test]
fn the_window_is_asked_for_or_learned_once_and_remembered() {
    for (model, is_listed, refusals) in [("unknown-model", true, 0), ("opus", false, 1)] {
        let world = World::new();
        world.mock.set_window(8000, is_listed);
        work(&world, 12, say(SUMMARY), Vec::new());
        world.bootstrap(&[TASK, "--model", model]);
        work(&world, 12, say(SUMMARY), Vec::new());
        world.ok(&["send", "again"]);
        assert_eq!(world.mock.requests().iter().filter(|request| request.is_too_long).count(), refusals);
        assert!(world.mock.last().body["max_tokens"].as_u64().unwrap() < 2000);
    }
}

#[test]
fn a_server_that_always_refuses_ends_in_a_clear_error_after_bounded_tries() {
    let world = World::new();
    world.mock.respond_with(|_| {
        refuse_with(400, json!({"type": "exceed_context_size_error", "message": "too much", "n_ctx": 9000}))
    });
    assert_has!(world.run(&["bootstrap", "hi"]).expect(1).err(), "9000 tokens", "too much");
    assert_eq!(turn_requests(&world).len(), 5);
}

#[test]
fn what_cannot_fit_is_refused_with_its_size_and_the_session_stays_usable() {
    let huge = "many different words ".repeat(4000);
    for flag in ["--context-window=8000", "--max-retries=0"] {
        let world = World::new();
        world.mock.set_window(8000, false);
        world.mock.respond_with(|_| say(SUMMARY));
        world.bootstrap(&["one"]);
        let error = world.run(&["--json", "send", &huge, flag]).expect(2).json()["error"].clone();
        assert_eq!(error["kind"], "too_large");
        assert_has!(error["message"].as_str().unwrap(), "the prompt takes about 2", "a window of 8000");
        world.ok(&["send", "two", flag]);
        assert_has!(world.run(&["send", &format!("/pin {huge}"), flag]).expect(2).err(), "all that is pinned");

        world.write("CLAUDE.md", &huge);
        let before = world.mock.request_count();
        assert_has!(world.run(&["bootstrap", "hi", flag]).expect(2).err(), "the system prompt with instructions");
        assert!(world.mock.request_count() <= before + 1);
    }
}

#[test]
fn a_full_window_after_the_last_reply_starts_no_further_turn() {
    let world = windowed(8000);
    world.mock.script([say(&"long words here ".repeat(2000))]);
    let id = world.bootstrap(&["one", "--context-window=8000"]);
    world.ok(&["send", "/compact"]);
    assert_eq!(turn_requests(&world).len(), 1);
    assert_eq!(kinds(&world.session(&id)), ["prompt", "reply", "command", "compaction", "local"]);
    assert_has!(world.ok(&["send", "/compact"]).out(), "nothing to compact");
}

#[tokio::test]
async fn the_request_after_a_compaction_is_the_same_with_and_without_an_exit() {
    let world = World::new();
    work(&world, 3, say(SUMMARY), Vec::new());
    let mut engine = qport::QueryEnginePort::from_workspace(world.config()).unwrap();
    engine.submit_message(TASK).await.unwrap();
    assert_eq!(engine.compact_messages_if_needed().await.unwrap(), None);
    engine.submit_message("/compact focus").await.unwrap();
    let saved = engine.flush_transcript(None).unwrap();
    let file = std::fs::read(&saved.path).unwrap();
    engine.submit_message("next").await.unwrap();
    drop(engine);
    let without_exit = world.mock.last();

    world.replace_session(saved.session_id.as_str(), file);
    world.ok(&["send", "--session=latest", "next"]);
    assert_eq!(world.mock.last().body, without_exit.body);
}

#[tokio::test]
async fn an_embedder_can_compact_ahead_of_the_next_turn() {
    let world = World::new();
    work(&world, 4, say(SUMMARY), Vec::new());
    let id = world.bootstrap(&[TASK]).parse().unwrap();
    let mut config = world.config();
    config.context_window = Some(8000);
    let mut engine = qport::QueryEnginePort::from_saved_session(config, &id).unwrap();
    let report = engine.compact_messages_if_needed().await.unwrap().unwrap();
    assert!(report.tokens_before > 8000 && report.tokens_after < 4000, "{report:?}");
    assert_eq!(engine.compact_messages_if_needed().await.unwrap(), None);
}

#[test]
fn recall_finds_what_only_a_compacted_log_holds() {
    let world = World::new();
    world.mock.script([bash("seq 50000; echo \"Nadel im $((6 * 7))er Heuhaufen\"; seq 50000")]);
    world.bootstrap(&["go", BYPASS]);
    world.ok(&["send", "/clear"]);
    let recall = |input| call("Recall", input);
    world.mock.script([
        recall(json!({"query": "heuhaufen 42ER"})),
        recall(json!({"handle": "m3", "offset": 288_894})),
        recall(json!({"handle": "m99"})),
        recall(json!({})),
    ]);
    world.ok(&["send", "find it"]);
    let results = world.mock.last().results();
    assert_eq!(results[0], "m3 at 288894: Nadel im 42er Heuhaufen");
    assert!(
        results[1].starts_with("Nadel im 42er Heuhaufen\n1\n") && results[1].ends_with("Continue with offset 348894.]")
    );
    assert_has!(results[2..].join("\n"), "no item \"m99\"", "Give a query or a handle");
}

#[test]
fn pins_outlive_a_clear_until_they_are_unpinned() {
    let world = World::new();
    world.bootstrap(&["an old prompt"]);
    for command in ["/pin first pin", "/pin second pin", "/unpin 1", "/clear"] {
        world.ok(&["send", command]);
    }
    for command in ["/pin", "/pin second pin", "/unpin 2", "/unpin 0", "/unpin x"] {
        world.run(&["send", command]).expect(2);
    }
    assert!(world.ok(&["send", "/pins"]).out().starts_with("1. second pin\n\n"));
    world.ok(&["send", "a new prompt"]);
    assert_has!(world.mock.last().text(), "second pin", "a new prompt");
    assert_lacks!(world.mock.last().text(), "first pin", "an old prompt");
    assert_eq!(world.mock.request_count(), 2);
}

#[test]
fn the_context_chart_names_the_largest_item() {
    let world = World::new();
    work(&world, 1, say(SUMMARY), Vec::new());
    world.bootstrap(&[TASK]);
    let chart = world.ok(&["send", "/context"]).out();
    let row = |start: &str| chart.lines().find(|line| line.starts_with(start)).unwrap();
    assert!(row("Tool results").matches('█').count() > row("System prompt").matches('█').count());
    assert_has!(chart, "of 1000000 tokens", "Largest items:\nm3 ");
    assert_has!(row("m3"), "Read(part1)");
}

#[test]
fn many_images_are_compacted_before_the_api_would_refuse_them() {
    let world = World::new();
    world.write("shot.png", png(3000, 3000, 100));
    world.mock.script(vec![call("Read", json!({"file_path": "shot.png"})); 25]);
    world.bootstrap(&["look"]);
    let images = |request: &Request| request.text().matches("image/png").count();
    assert_eq!(world.mock.requests().iter().map(images).max(), Some(20));
}

#[test]
fn a_task_that_stopped_early_stays_verbatim_after_continue() {
    let world = windowed(8000);
    let task = format!("{} {RULE}", "A long task. ".repeat(40));
    work(&world, 120, say("ok"), Vec::new());
    world.run(&["bootstrap", &task, "--context-window=8000", "--max-turns=20"]).expect(6);
    world.ok(&["send", "Continue", "--max-turns=200"]);
    assert!(!world.mock.requests().iter().any(|request| request.is_too_long));
    turn_requests(&world).iter().for_each(|request| assert_has!(request.text(), task));
}

#[test]
fn no_refusal_shrinks_the_window_for_good() {
    let long = "some words ".repeat(6000);
    for (refusal, flag, window) in [
        (refuse(413, "request_too_large", "too large"), "--max-retries=0", 1_000_000),
        (refuse(400, "invalid_request_error", "tools.0.name: String too long"), "--max-retries=0", 1_000_000),
        (
            refuse(400, "invalid_request_error", "prompt is too long: 9000 tokens > 8000 maximum"),
            "--context-window=200000",
            200_000,
        ),
    ] {
        let world = World::new();
        world.mock.script(vec![refusal; 5]);
        world.run(&["bootstrap", "hi"]).expect(1);
        world.mock.script([]);
        world.ok(&["send", &long, flag]);
        world.ok(&["send", &long]);
        assert_has!(world.ok(&["send", "/context"]).out(), format!(" of {window} tokens;"));
    }
}

#[test]
fn the_largest_prompt_that_is_accepted_leaves_room_for_results() {
    let world = windowed(8000);
    let is_accepted = |words: &usize| {
        work(&world, 2, say(SUMMARY), Vec::new());
        world.run(&["bootstrap", &"word ".repeat(*words), "--context-window=8000"]).0.status.success()
    };
    assert!((20..40).rev().map(|hundreds| hundreds * 100).step_by(2).find(is_accepted).is_some());
    assert_has!(world.mock.last().text(), "r2l1x", "r2l5x");
}

#[test]
fn a_compaction_keeps_no_more_images_than_a_request_may_hold() {
    let world = World::new();
    world.write("shot.png", png(4, 4, 100));
    let read = || json!({"file_path": "shot.png"});
    world.mock.script([(0..24).fold(call("Read", read()), |step, _| step.and_call("Read", read()))]);
    world.bootstrap(&["go"]);
    assert_eq!(world.mock.last().blocks("image").len(), 20);
    assert_has!(world.mock.last().text(), "is left out here");
}

#[test]
fn the_latest_prompt_keeps_its_drift_note() {
    let world = World::new();
    world.bootstrap(&["first"]);
    world.write("new.txt", "x");
    world.commit("Rename paused");
    for prompt in ["second", "/compact", "third"] {
        world.ok(&["send", prompt]);
    }
    assert_has!(world.mock.last().text(), "Rename paused");
}
