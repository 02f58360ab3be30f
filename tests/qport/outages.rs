//! A turn goes on through outages, cut replies and refused models.

use serde_json::{Value, json};

use crate::support::mock::{Mishap, Step, bash, call, refuse, refuse_with, say};
use crate::support::{BYPASS, World, finish, signal, wait_until};

fn models(world: &World) -> Vec<Value> {
    world.mock.requests().iter().map(|request| request.body["model"].clone()).collect()
}

fn refusals_of_a_model() -> [Step; 4] {
    [
        refuse(400, "invalid_request_error", "data retention mode 'default' is not available for this model"),
        refuse(403, "", "Access to this model requires data sharing to be enabled for publisher 'anthropic'"),
        refuse(400, "", "The provided model identifier is invalid."),
        refuse(404, "not_found_error", "model: unknown"),
    ]
}

#[test]
fn a_refused_default_gives_way_for_good_and_a_named_model_only_to_its_fallback() {
    for refusal in refusals_of_a_model() {
        let world = World::new();
        world.write(".claude/settings.json", r#"{"deniedModels": ["claude-opus-5-5"]}"#);
        world.mock.script([refusal.clone()]);
        assert_has!(world.ok(&["bootstrap", "hi"]).err(), "claude-opus-5 takes over");
        world.ok(&["send", "again"]);
        assert_eq!(models(&world), ["claude-opus-5-6", "claude-opus-5", "claude-opus-5"]);

        world.mock.script([refusal.clone()]);
        assert_has!(world.run(&["bootstrap", "hi", "--model=opus"]).expect(1).err(), "choose another model");
        world.mock.script([refusal.clone()]);
        world.ok(&["bootstrap", "hi", "--model=opus", "--fallback-model=sonnet"]);
        assert_eq!(models(&world)[3..], ["claude-opus-5-6", "claude-opus-5-6", "claude-sonnet-5-6"]);
    }
}

#[test]
fn a_summary_is_written_by_the_next_model_and_a_wrong_address_changes_none() {
    let world = World::new();
    world.mock.respond_with(|_| say(&"word ".repeat(1500)));
    world.ok(&["bootstrap", "hi", "--context-window=30000"]);
    for _ in 0..3 {
        world.ok(&["send", "more"]);
    }
    world.mock.script([refuse(404, "", "no route")]);
    assert_has!(world.run(&["send", "lost"]).expect(1).err(), "check the base URL");
    world.mock.script(refusals_of_a_model().into_iter().take(1));
    assert_lacks!(world.ok(&["send", "/compact"]).err(), "cannot be used", "retention");
    assert_eq!(models(&world)[4..7], ["claude-opus-5-6", "claude-opus-5-6", "claude-opus-5-5"]);
}

#[test]
fn a_request_is_sent_again_ten_times_unless_a_fallback_waits() {
    let world = World::new();
    let down = |count| vec![refuse(500, "api_error", "down"); count];
    world.mock.script(down(10));
    assert_has!(world.ok(&["bootstrap", "hi"]).err(), "down");
    world.mock.script(down(11));
    assert_has!(world.run(&["send", "hi"]).expect(1).err(), "tried 11 times");
    world.mock.script(down(3));
    assert_has!(world.ok(&["send", "hi", "--fallback-model=sonnet"]).err(), "takes over");
    assert_eq!(world.mock.request_count(), 11 + 11 + 4);
}

#[test]
fn a_wait_ends_at_an_interrupt_and_retries_end_with_the_budget() {
    let world = World::new();
    world.mock.script([refuse(529, "overloaded_error", "later").header("retry-after", "200")]);
    let turn = world.spawn(&["bootstrap", "hi"]);
    wait_until(|| world.mock.request_count() == 1);
    signal(&turn, "INT");
    finish(turn).expect(130);

    world.mock.respond_with(|_| say("never whole").after(1, Mishap::Cut));
    assert_eq!(
        world.run(&["--json", "bootstrap", "hi", "--max-budget-tokens=100"]).expect(6).json()["status"],
        "max_budget"
    );
    assert_eq!(world.mock.request_count(), 2);
}

#[test]
fn a_cut_reply_is_continued_three_times_in_a_row_and_its_answer_is_whole() {
    let world = World::new();
    let cut = |text| say(text).stop("max_tokens");
    world.mock.script([
        cut("x"),
        cut("y"),
        cut("z"),
        bash("true"),
        cut("One, "),
        cut("two, "),
        cut("three, "),
        say("four."),
    ]);
    assert_eq!(world.json(&["bootstrap", "count", BYPASS])["result"], "One, two, three, four.");
    assert!(world.mock.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert_eq!(world.mock.last().body["max_tokens"], 128_000);
    world.mock.script([cut("hel"), say("lo")]);
    assert!(world.ok(&["send", "greet"]).out().starts_with("hello\n\nSession-ID"));
    world.mock.script([cut("a"), cut("b"), cut("c"), cut("d")]);
    assert_eq!(world.run(&["--json", "send", "go"]).expect(6).json()["result"], "abcd");
}

#[test]
fn a_calls_input_is_streamed_where_that_is_safe_and_waited_for_elsewhere() {
    let world = World::new().with("QPORT_REPLY_TIMEOUT", "1");
    world.mock.script([Step::default().and_call("Bash", json!({"command": "touch made"})).after(1, Mishap::Held)]);
    world.ok(&["bootstrap", "hi", BYPASS, "--max-retries=0"]);
    assert!(world.has("made") && !world.mock.last().raw_body.contains("eager_input_streaming"));
    let world = world.with("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1");
    world.ok(&["bootstrap", "hi"]);
    assert_eq!(world.mock.last().body["tools"][0]["eager_input_streaming"], true);
}

#[test]
fn a_gateways_word_for_an_overflow_leads_to_a_compaction() {
    for error in [
        json!({"message": "litellm.ContextWindowExceededError: input too large", "code": "400"}),
        json!({"message": "Too much", "code": "context_length_exceeded"}),
    ] {
        let world = World::new();
        world.mock.script([call("Bash", json!({"command": "seq 9000"})), say("Listed.")]);
        let id = world.bootstrap(&["list", BYPASS]);
        world.mock.script([refuse_with(400, error)]);
        world.ok(&["send", "go on"]);
        assert!(crate::support::kinds(&world.session(&id)).contains(&"compaction"));
    }
}

#[test]
fn a_stream_without_its_last_empty_line_is_whole() {
    let world = World::new();
    world.mock.script([say("Whole.").unterminated()]);
    assert_eq!(world.json(&["bootstrap", "hi", "--max-retries=0"])["result"], "Whole.");
}
