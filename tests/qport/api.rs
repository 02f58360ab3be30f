//! The `api` backend: what it sends, and how it takes every kind of answer.

use serde_json::json;

use crate::support::mock::{Mishap, bash, call, refuse, refuse_with, say, think};
use crate::support::tls::Front;
use crate::support::{BYPASS, World, kinds, png, strings_in};

#[test]
fn a_request_names_its_version_credential_model_and_cache_points() {
    let world = World::new();
    world.bootstrap(&["hi", "--effort", "HIGH"]);
    let request = world.mock.last();
    assert_has!(request.headers.join("\n"), "x-api-key: test-key", "anthropic-version: 2023-06-01");
    assert_eq!(
        (&request.body["model"], &request.body["output_config"]),
        (&json!("claude-opus-5-6"), &json!({"effort": "high"}))
    );
    assert!(
        request.body["system"][0]["cache_control"].is_object()
            && request.blocks("text")[0]["cache_control"].is_object()
    );
    assert!(request.body.to_string().len() < 8000);
}

#[test]
fn gateways_get_their_path_headers_and_proxy() {
    let world = World::new();
    let (url, headers) = (world.mock.url.clone(), "X-Api-Key: other\r\n\r\nanthropic-version: 2023-06-01");
    let world = world
        .with("ANTHROPIC_BASE_URL", "http://127.0.0.1:1/gateway/")
        .with("HTTP_PROXY", &url)
        .with("ANTHROPIC_CUSTOM_HEADERS", headers);
    world.bootstrap(&["hi"]);
    let request = world.mock.last();
    assert_has!(request.target, "POST http://127.0.0.1:1/gateway/v1/messages ");
    assert_has!(request.headers.join("\n"), "x-api-key: other", "anthropic-version: 2023-06-01");
    assert_lacks!(request.headers.join("\n"), "authorization", "2026-10-21");

    let world = world.with("ANTHROPIC_BASE_URL", &url).with("no_proxy", "127.0.0.1");
    world.bootstrap(&["hi"]);
    assert_has!(world.mock.last().target, "POST /v1/messages ");
    assert_has!(
        world.with("ANTHROPIC_BASE_URL", "localhost:1").run(&["bootstrap", "hi"]).expect(2).err(),
        "ANTHROPIC_BASE_URL"
    );
}

#[test]
fn usage_and_cost_add_up_and_the_model_is_remembered() {
    let world = World::new();
    let first = world.json(&["bootstrap", "hi"]);
    let second = world.json(&["send", "again"]);
    let count = |turn: &serde_json::Value, key: &str| turn["usage"][key].as_f64().unwrap();
    assert_eq!(count(&second, "cache_read_input_tokens"), count(&first, "cache_creation_input_tokens"));
    let price = |turn| {
        (count(turn, "cache_creation_input_tokens") * 5.0 + count(turn, "cache_read_input_tokens") * 0.2 + 7.0 * 20.0)
            / 1e6
    };
    assert!((second["turn_cost_usd"].as_f64().unwrap() - price(&second)).abs() < 1e-12);
    assert!((second["total_cost_usd"].as_f64().unwrap() - price(&first) - price(&second)).abs() < 1e-12);

    assert_eq!(world.json(&["send", "--model", "unlisted", "hi"])["total_cost_usd"], json!(null));
    assert_has!(world.ok(&["send", "hi"]).out(), "Cost: unknown");
    assert_eq!(world.mock.last().body["model"], "unlisted");
    assert_eq!(world.session(first["session_id"].as_str().unwrap())["metadata"]["usage"]["output_tokens"], 28);
    assert_has!(world.run(&["send", "--max-budget-usd", "1", "hi"]).expect(2).err(), "price of unlisted is unknown");
}

#[test]
fn limits_stop_the_turn_before_the_next_request() {
    for (flag, requests, status) in [
        ("--max-turns=2", 2, "max_turns"),
        ("--max-budget-tokens=10", 1, "max_budget"),
        ("--max-budget-usd=0.0001", 1, "max_budget"),
    ] {
        let world = World::new();
        world.mock.respond_with(|_| call("Glob", json!({"pattern": "*"})));
        let result = world.run(&["--json", "bootstrap", "loop", flag]).expect(6).json();
        assert_eq!(
            (&result["status"], &result["is_error"], world.mock.request_count()),
            (&json!(status), &json!(true), requests)
        );
        world.mock.script([say("done")]);
        world.ok(&["send", "Continue"]);
        assert_eq!(world.mock.last().results().len(), requests);
    }
}

#[test]
fn every_stop_reason_has_its_status_and_leaves_a_valid_session() {
    for (reason, code, status, is_replayed) in [
        ("end_turn", 0, "success", true),
        ("stop_sequence", 0, "success", true),
        ("a_new_reason", 0, "success", true),
        ("pause_turn", 0, "success", true),
        ("max_tokens", 6, "output_limit", true),
        ("model_context_window_exceeded", 6, "output_limit", true),
        ("server_timeout", 6, "output_limit", true),
        ("refusal", 6, "refusal", false),
        ("schema_enforcement_failed", 6, "refusal", false),
    ] {
        let world = World::new();
        let step = think("Hm.").and_say("so far").stop(reason);
        let cut_call = |step: crate::support::mock::Step| {
            step.and_call("Bash", json!({"command": "touch ran"})).and_call("Bash", json!(r#"{"comm"#))
        };
        let times = if status == "output_limit" { 4 } else { 1 };
        world.mock.script(vec![if code == 6 { cut_call(step) } else { step }; times]);
        assert_eq!(world.run(&["--json", "bootstrap", "hi", BYPASS]).expect(code).json()["status"], status, "{reason}");
        assert_eq!(world.mock.request_count(), times + usize::from(reason == "pause_turn"));
        world.ok(&["send", "next"]);
        assert_eq!(world.mock.last().text().contains("so far"), is_replayed, "{reason}");
        assert!(!world.has("ran"), "{reason}");
    }
}

#[test]
fn passing_failures_are_retried_and_lasting_ones_are_not() {
    let spend_cap = json!({"type": "rate_limit_error", "message": "cap", "details": {"error_code": "enforced_spend_limit_reached"}});
    for (step, requests) in [
        (refuse(408, "timeout_error", "slow"), 3),
        (refuse(409, "conflict_error", "busy"), 3),
        (refuse(429, "rate_limit_error", "wait").header("retry-after", "0"), 3),
        (refuse(529, "overloaded_error", "busy"), 3),
        (refuse(400, "invalid_request_error", "odd").header("x-should-retry", "true"), 3),
        (refuse(500, "api_error", "broken").header("x-should-retry", "false"), 1),
        (refuse(401, "authentication_error", "bad key"), 1),
        (refuse(404, "not_found_error", "no such model"), 1),
        (refuse_with(429, spend_cap), 1),
    ] {
        let world = World::new();
        world.mock.script([step.clone(), step.clone(), step]);
        let result = world.run(&["--json", "bootstrap", "kept", "--max-retries=2", "--model=opus"]).expect(1).json();
        assert_eq!((world.mock.request_count(), &result["status"]), (requests, &json!("error")), "{result}");
        assert_has!(strings_in(&result["error"]), "the API answered", "prompt is stored");
        world.mock.script([refuse(529, "overloaded_error", "busy")]);
        world.ok(&["send", "again"]);
        assert_has!(world.mock.last().text(), "kept");
    }
}

#[test]
fn a_broken_stream_is_retried_without_doubled_text() {
    for mishap in [Mishap::Cut, Mishap::Overloaded] {
        let world = World::new();
        world.mock.script([say("one two three four").after(2, mishap), say("one two three four")]);
        let ran = world.ok(&["bootstrap", "hi"]);
        assert!(ran.out().starts_with("one two three four\n\nSession-ID"), "{}", ran.out());
        assert_has!(ran.err(), "retry 1");
        assert_eq!(world.ok(&["show-session", "latest"]).out().matches("one two").count(), 1);
    }
}

#[test]
fn a_retry_that_answers_differently_withdraws_the_first_text() {
    for second in ["one other way", "one", ""] {
        let world = World::new();
        world.mock.script([say("one two three").after(2, Mishap::Cut), say(second)]);
        let ran = world.ok(&["--json", "bootstrap", "hi"]);
        assert_eq!(ran.json()["result"], second);
        assert_has!(ran.err(), "void");
        assert_eq!(kinds(&world.session(ran.json()["session_id"].as_str().unwrap())), ["prompt", "abandoned", "reply"]);
        world.ok(&["send", "next"]);
        assert_lacks!(world.mock.last().text(), "one two");
    }
}

#[test]
fn thinking_is_replayed_exactly_and_unsigned_thinking_never() {
    let world = World::new();
    let hidden = json!({"type": "redacted_thinking", "data": "opaque"});
    let unsigned = json!({"type": "thinking", "thinking": "never signed"});
    world
        .mock
        .script([think("").and_block(hidden.clone()).and_say("a"), think("cut").and_say("b").after(1, Mishap::Cut)]);
    let id = world.bootstrap(&["hi"]);
    world.run(&["send", "--max-retries=0", "cut before the signature"]).expect(1);

    let mut session = world.session(&id);
    session["messages"]
        .as_array_mut()
        .unwrap()
        .push(json!({"role": "assistant", "content": [unsigned, {"type": "text", "text": "c"}]}));
    world.replace_session(&id, session.to_string());
    world.ok(&["send", "next"]);
    let request = world.mock.last();
    assert_eq!((request.blocks("thinking").len(), request.blocks("redacted_thinking")), (1, vec![hidden]));
}

#[test]
fn refused_thinking_is_dropped_once_and_that_is_remembered() {
    let world = World::new();
    let refusal = || refuse(400, "invalid_request_error", "messages.1: Invalid `signature` in `thinking` block");
    world.mock.script([think("old").and_say("a"), refusal(), think("new").and_say("b")]);
    world.bootstrap(&["one"]);
    assert_has!(world.ok(&["send", "two"]).err(), "earlier thinking will be left out");
    world.ok(&["send", "three"]);
    let thinking = |request: &crate::support::mock::Request| {
        request.blocks("thinking").iter().map(|block| block["thinking"].to_string()).collect::<String>()
    };
    assert_eq!(world.mock.requests().iter().map(thinking).collect::<Vec<_>>(), ["", "\"old\"", "", "\"new\""]);

    world.mock.script([refusal(), refusal(), refusal()]);
    world.run(&["send", "four"]).expect(1);
    assert_eq!(world.mock.request_count(), 6);
}

#[test]
fn blank_blocks_stay_out_of_requests() {
    let world = World::new();
    world.write("shot.png", png(10, 10, 100));
    world.mock.script([say("").and_say(" \n").and_call("Bash", json!({"command": "true"})), say("")]);
    world.bootstrap(&["--image", "shot.png", BYPASS]);
    world.ok(&["send", "", "--image", "shot.png"]);
    let request = world.mock.last();
    assert_eq!((request.blocks("image").len(), request.blocks("text").len()), (2, 0));
}

#[test]
fn an_image_over_the_limits_is_refused_by_name_and_later_turns_work() {
    let world = World::new();
    let id = world.bootstrap(&["hi"]);
    for (name, bytes) in
        [("wide.png", png(9000, 10, 100)), ("heavy.png", png(10, 10, 4 << 20)), ("text.png", b"no image".to_vec())]
    {
        world.write(name, bytes);
        assert_has!(world.run(&["send", "look", "--image", name]).expect(2).err(), name);
        world.mock.script([call("Read", json!({"file_path": name}))]);
        world.ok(&["send", "look"]);
        assert_has!(world.mock.last().results().pop().unwrap(), "ERROR", name);
    }

    let mut session = world.session(&id);
    let stored =
        json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A".repeat(6 << 20)}});
    session["messages"].as_array_mut().unwrap().push(json!({"role": "user", "content": [stored]}));
    world.replace_session(&id, session.to_string());
    world.ok(&["send", "next"]);
    assert_has!(world.mock.last().text(), "An image is left out");
}

#[test]
fn an_image_that_the_api_cannot_read_does_not_poison_the_session() {
    let world = World::new();
    world.write("broken.png", png(10, 10, 100));
    world.mock.respond_with(|request| match request.blocks("image").len() {
        0 => say("fine"),
        _ => refuse(400, "invalid_request_error", "Could not process image"),
    });
    assert_has!(world.ok(&["bootstrap", "look", "--image", "broken.png"]).err(), "earlier images will be left out");
    world.ok(&["send", "next"]);
    assert_eq!(world.mock.request_count(), 3);
}

#[test]
fn unusable_tool_input_is_an_error_for_the_model_not_for_the_file() {
    let world = World::new();
    let deep = format!("{{\"command\":{}{}}}", "[".repeat(125), "]".repeat(125));
    world.mock.script([
        call("Bash", json!("{not json")),
        call("Bash", json!(deep)),
        call("Nope", json!({})),
        bash("echo fine"),
    ]);
    world.bootstrap(&["hi", BYPASS]);
    world.ok(&["send", "next"]);
    let results = world.mock.last().results();
    assert!(results[..2].iter().all(|result| result.contains("missing field `command`")), "{results:?}");
    assert_has!(results[2], "no tool \"Nope\"");
    assert_eq!(results[3], "fine");
}

#[test]
fn a_further_authority_is_trusted_whatever_its_curve() {
    for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ECDSA_P521_SHA512] {
        let world = World::new();
        let front = Front::signed_with(&world.mock, algorithm);
        let world = world.with("NODE_EXTRA_CA_CERTS", "extra.pem").with("ANTHROPIC_BASE_URL", &front.url);
        assert_has!(world.run(&["bootstrap", "hi"]).expect(2).err(), "NODE_EXTRA_CA_CERTS", "extra.pem");
        world.write("extra.pem", format!("\u{feff}{}", front.certificate.replace('\n', "\r\n")));
        world.ok(&["bootstrap", "hi"]);
    }
}

#[test]
fn tls_needs_a_certificate_that_the_system_trusts() {
    let world = World::new();
    let (front, stranger) = (Front::of(&world.mock), Front::of(&world.mock));
    world.write("roots.pem", &front.certificate);
    let world = world.with("SSL_CERT_FILE", "roots.pem").with("ANTHROPIC_BASE_URL", &stranger.url);
    let refused = world.run(&["bootstrap", "hi"]).expect(1).err();
    assert_has!(refused, "certificate", "NODE_EXTRA_CA_CERTS");
    assert_lacks!(refused, "retry", "tried");
    assert_eq!(world.mock.request_count(), 0);

    assert_eq!(world.with("ANTHROPIC_BASE_URL", &front.url).json(&["send", "again"])["result"], "reply 1");
}
