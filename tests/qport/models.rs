//! Which model is asked, what it is sent, what it costs, and what happens when it does not answer.

use serde_json::json;

use crate::support::World;
use crate::support::mock::{Mishap, bash, call, refuse, say};

#[test]
fn aliases_follow_the_variables_and_the_long_window_is_asked_for() {
    let world = World::new().with("ANTHROPIC_DEFAULT_HAIKU_MODEL", "gateway-haiku");
    for (name, id, asks_for_long_window) in [
        ("Sonnet", "claude-sonnet-5-6", false),
        ("haiku", "gateway-haiku", false),
        ("opus[1m]", "claude-opus-5-6", false),
        ("claude-sonnet-4-5[1M]", "claude-sonnet-4-5", true),
    ] {
        world.bootstrap(&["hi", "--model", name]);
        let request = world.mock.last();
        assert_eq!(
            (
                &request.body["model"],
                request.header("anthropic-beta").is_some_and(|betas| betas.contains("context-1m"))
            ),
            (&json!(id), asks_for_long_window)
        );
    }
    assert_has!(world.ok(&["send", "/context"]).out().replace(',', ""), "1000000");
}

#[test]
fn the_users_settings_extend_the_table_and_a_checkouts_need_trust() {
    let world = World::new();
    let local = ["bootstrap", "hi", "--model=local", "--max-budget-usd=5"];
    assert!(
        world.json(&["bootstrap", "hi", "--model=sonnet", "--max-budget-usd=5"])["turn_cost_usd"].as_f64() > Some(0.0)
    );
    world.write(".qport.toml", "[models.local]\nprices = { input = 0, output = 1e6, cache_read = 0 }");
    assert_has!(world.run(&local).expect(2).err(), "the price of local is unknown");
    world.ok(&["trust", "--yes"]);
    assert_eq!(world.json(&local)["turn_cost_usd"], 7.0);
    world.write(".qport.toml", "[models.local]\nprices = { input = -1, output = 1, cache_read = 0 }");
    assert_has!(world.run(&local).expect(2).err(), "negative");
}

#[test]
fn a_cost_that_turns_unknown_is_not_reported_as_a_spent_budget() {
    let world = World::new();
    world.mock.script([call("Read", json!({"file_path": "README.md"})).by("some-other-model")]);
    let result = world.run(&["--json", "bootstrap", "hi", "--max-budget-usd=5"]).expect(2).json();
    assert_eq!((&result["status"], world.mock.request_count()), (&json!("error"), 1));
    assert_has!(result["error"]["message"].as_str().unwrap(), "is unknown");
}

#[test]
fn only_an_effort_that_the_model_takes_is_sent() {
    let world = World::new();
    for (model, sent) in
        [("claude-haiku-4-5", json!(null)), ("claude-sonnet-4-6", json!("high")), ("opus", json!("xhigh"))]
    {
        let ran = world.ok(&["bootstrap", "hi", "--effort=xhigh", "--model", model]);
        assert_eq!(world.mock.last().body["output_config"]["effort"], sent);
        assert_eq!(ran.err().contains("effort"), sent != "xhigh");
    }
}

#[test]
fn a_declined_prompt_is_not_sent_again_not_even_after_a_compaction() {
    let world = World::new();
    world.bootstrap(&["FIRST"]);
    world.mock.script([bash("echo FOUND"), say("No.").stop("refusal")]);
    world.run(&["send", "DECLINED", "--allowed-tools=Bash"]).expect(6);
    for prompts in [&["go on"][..], &["/compact", "go on"]] {
        prompts.iter().for_each(|prompt| drop(world.ok(&["send", prompt])));
        assert_has!(world.mock.last().text(), "FIRST");
        assert_lacks!(world.mock.last().text(), "DECLINED", "FOUND");
    }
    assert_has!(world.stored_text(), "DECLINED");
}

#[test]
fn a_call_that_is_announced_and_never_comes_fails_the_turn() {
    let world = World::new();
    world.mock.respond_with(|_| say("Calling.").stop("tool_use"));
    assert_has!(world.run(&["bootstrap", "hi"]).expect(1).err(), "sent none");
    assert_eq!(world.mock.request_count(), 2);
}

#[test]
fn every_wait_has_a_bound_that_the_error_names() {
    let world = World::new().with("QPORT_REPLY_TIMEOUT", "1");
    world.mock.script([refuse(429, "rate_limit_error", "Slow down").header("retry-after", "7200")]);
    assert_has!(world.run(&["bootstrap", "hi"]).expect(1).err(), "7200 s", "at most 300 s");
    world.mock.script([say("never").after(0, Mishap::Pings)]);
    assert_has!(world.run(&["bootstrap", "hi", "--max-retries=0"]).expect(1).err(), "no progress for 1 s");
}

#[test]
fn every_attempt_that_was_billed_counts() {
    let world = World::new();
    world.mock.script([say("a b").after(1, Mishap::Overloaded), say("a b").after(1, Mishap::Cut), say("a b")]);
    let usage = world.json(&["bootstrap", "hi"])["usage"].clone();
    let prompt = usage["cache_creation_input_tokens"].as_u64().unwrap();
    assert_eq!((&usage["cache_read_input_tokens"], &usage["output_tokens"]), (&json!(2 * prompt), &json!(9)));
}

#[test]
fn limits_are_asked_for_again_after_a_failure() {
    let world = World::new();
    world.mock.set_window(50_000, true);
    world.mock.set_listing_down(true);
    let id = world.bootstrap(&["hi", "--model=local"]);
    assert_eq!(world.session(&id)["metadata"]["learned_limits"], json!(null));
    world.mock.set_listing_down(false);
    world.ok(&["send", "hi"]);
    assert_has!(world.session(&id)["metadata"]["learned_limits"].to_string(), "50000");
}

#[test]
fn a_fallback_model_finishes_the_turn_and_the_session_keeps_its_own() {
    let world = World::new();
    world.mock.script([refuse(529, "overloaded_error", "Overloaded"), refuse(404, "not_found_error", "model: gone")]);
    let ran = world.ok(&["bootstrap", "hi", "--max-retries=0", "--fallback-model=gone,sonnet"]);
    assert_has!(ran.err(), "claude-sonnet-5-6 takes over");
    world.ok(&["send", "hi"]);
    let models: Vec<_> = world.mock.requests().iter().map(|request| request.body["model"].clone()).collect();
    assert_eq!(models, ["claude-opus-5-6", "gone", "claude-sonnet-5-6", "claude-opus-5-6"]);
}

#[test]
fn imported_writes_to_the_one_hour_cache_cost_twice_the_input_price() {
    let world = World::new();
    let usage =
        json!({"cache_creation_input_tokens": 100_000, "cache_creation": {"ephemeral_1h_input_tokens": 100_000}});
    let lines = [
        json!({"type": "user", "message": {"role": "user", "content": "hi"}}),
        json!({"type": "assistant", "message": {"id": "m", "model": "claude-opus-5-5", "content": "ok", "usage": usage}}),
    ];
    world.write("t.jsonl", format!("{}\n{}\n", lines[0], lines[1]));
    world.ok(&["import-session", "t.jsonl"]);
    assert_eq!(world.json(&["usage"])[0]["cost_usd"], 0.8);
}
