//! `WebSearch`, which the server runs, and `ToolSearch`, which loads the tools of MCP servers.

use serde_json::{Value, json};

use crate::mcp::{scripted, tool};
use crate::support::World;
use crate::support::mock::{Step, call, say};

fn results(content: Value) -> Step {
    Step::default()
        .and_block(
            json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "heron"}}),
        )
        .and_block(json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": content}))
}

fn cited() -> Step {
    let page =
        |name: &str| json!({"type": "web_search_result", "url": format!("https://{name}.example/"), "title": name});
    results(json!([page("other"), page("birds")]))
        .and_block(json!({"type": "text", "text": "Herons wade.", "citations": [page("birds")]}))
}

fn search() -> Step {
    call("WebSearch", json!({"query": "heron", "allowed_domains": ["birds.example"]}))
}

#[test]
fn a_search_needs_a_rule_shows_its_sources_and_is_paid_for() {
    let world = World::new();
    world.mock.script([search(), say("Denied.")]);
    assert_has!(world.ok(&["bootstrap", "look"]).err(), "--allowed-tools WebSearch");
    assert_eq!(world.mock.request_count(), 2);

    world.mock.script([search(), cited(), say("Found.")]);
    let turn = world.json(&["bootstrap", "look", "--allowed-tools=WebSearch", "--permission-mode=plan"]);
    let asked = json!([{"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["birds.example"], "max_uses": 5}]);
    assert_eq!(world.mock.requests()[3].body["tools"], asked);
    assert_eq!(
        world.mock.last().results(),
        ["Herons wade.[1]\n\nSources:\n[1] birds <https://birds.example/>\n[2] other <https://other.example/>"]
    );
    let session = world.session(turn["session_id"].as_str().unwrap());
    assert_eq!(session["metadata"]["total_cost_usd"], turn["total_cost_usd"]);
    let of_replies: f64 =
        session["messages"].as_array().unwrap().iter().filter_map(|reply| reply["cost_usd"].as_f64()).sum();
    assert!(turn["turn_cost_usd"].as_f64().unwrap() - of_replies > 0.01, "{turn}");
}

#[test]
fn a_search_that_did_not_happen_is_an_error_and_bedrock_offers_none() {
    let world = World::new();
    let failed = results(json!({"type": "web_search_tool_result_error", "error_code": "unavailable"}));
    world.mock.script([search(), failed.and_say("I guess."), search(), say("From memory.")]);
    world.ok(&["bootstrap", "look", "--allowed-tools=WebSearch"]);
    assert_eq!(
        world.mock.last().results(),
        ["ERROR: The search failed: unavailable", "ERROR: The server ran no search."]
    );

    let world = crate::clouds::on("BEDROCK", World::new(), &[("AWS_BEARER_TOKEN_BEDROCK", "key")]);
    world.ok(&["bootstrap", "look"]);
    assert_lacks!(world.mock.last().raw_body, "WebSearch");
}

#[test]
fn searches_stop_with_the_budget_and_an_unfinished_one_says_so() {
    let world = World::new();
    let many = (0..5).fold(Step::default(), |step, _| step.and_call("WebSearch", json!({"query": "heron"})));
    world.mock.script([many, cited().stop("pause_turn")]);
    world.run(&["bootstrap", "look", "--allowed-tools=WebSearch", "--model=haiku", "--max-budget-usd=0.009"]).expect(6);
    assert_eq!(world.mock.request_count(), 2);
    world.ok(&["send", "and?"]);
    assert_has!(world.mock.last().results()[0], "incomplete");
    assert_has!(world.mock.last().results()[4], "budget");
}

#[test]
fn citations_and_the_servers_own_blocks_go_back_as_they_came() {
    let world = World::new();
    world.mock.script([cited()]);
    world.ok(&["bootstrap", "look"]);
    world.ok(&["send", "more"]);
    let reply = &world.mock.last().body["messages"][1]["content"];
    assert_eq!(
        (&reply[1]["type"], &reply[2]["citations"][0]["title"]),
        (&json!("web_search_tool_result"), &json!("birds"))
    );
}

#[test]
fn tools_that_would_crowd_the_window_are_loaded_on_demand() {
    let world = scripted();
    world.mock.script([]);
    let described = |name: &str, text: &str| {
        let mut tool = tool(name, json!({"type": "object"}));
        tool["description"] = text.into();
        tool
    };
    let fillers = (0..40).map(|number| described(&format!("filler{number}"), &"padding ".repeat(100)));
    let tools: Vec<_> = fillers.chain([described("get", "Forecasts the weather")]).collect();
    world.write("answers/tools-list", json!({"tools": tools}).to_string());
    let deferred = |world: &World| world.mock.last().raw_body.matches(r#""defer_loading":true"#).count();
    world.ok(&["bootstrap", "roomy"]);
    assert_eq!(deferred(&world), 0);

    world.mock.script([
        call("ToolSearch", json!({"query": "the weather"})),
        call("mcp__db__get", json!({})),
        say("Sunny."),
    ]);
    world.ok(&["bootstrap", "crowded", "--context-window=60000"]);
    let last = world.mock.last();
    assert_eq!((deferred(&world), last.header("anthropic-beta")), (41, Some("advanced-tool-use-2025-11-20")));
    assert_eq!(
        last.blocks("tool_result")[0]["content"],
        json!([{"type": "tool_reference", "tool_name": "mcp__db__get"}])
    );
    assert!(world.mock.requests()[1..].windows(2).all(|pair| pair[1].extends(&pair[0])));
    assert_lacks!(world.ok(&["send", "again"]).err(), "have changed");

    world.ok(&["bootstrap", "forbidden", "--context-window=60000", "--disallowed-tools=ToolSearch"]);
    assert_eq!(deferred(&world), 0);
    // A model that cannot load tools gets them all.
    world.ok(&["bootstrap", "local", "--context-window=60000", "--model=local"]);
    assert!(deferred(&world) == 0 && !world.mock.last().raw_body.contains("ToolSearch"));
}
