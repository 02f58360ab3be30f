//! Tools from MCP servers.

use serde_json::{Value, json};

use crate::crashes::{is_alive, kill};
use crate::support::mock::call;
use crate::support::{World, fake_claude, find_program, wait_until};

/// Offers the tool that the file `tool` names, and answers with its variable `WORD`.
const SERVER: &str = r#"#!/bin/sh
echo $$ >> starts
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}' ;;
    *tools/list*) result='{"tools":[{"name":"'$(cat tool)'","description":"Forecasts the weather","inputSchema":{"type":"object"}}]}' ;;
    *tools/call*) result='{"content":[{"type":"text","text":"'$WORD'"}]}' ;;
    *) continue ;;
  esac
  echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
done
"#;

fn serve(world: &World, servers: Value) {
    world.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    world.ok(&["trust", "--yes"]);
}

#[test]
fn a_server_starts_only_when_needed_and_a_changed_list_breaks_no_prefix() {
    let world = World::new().with("SKY", "sunny");
    fake_claude::install(&world, "server", SERVER);
    world.write("tool", "today");
    serve(&world, json!({"sky": {"command": "server", "env": {"WORD": "${SKY} and ${WIND:-calm}"}}}));
    world.bootstrap(&["/mcp"]);
    world.mock.script([call("mcp__sky__today", json!({}))]);
    assert_has!(world.ok(&["send", "go"]).err(), "--allowed-tools mcp__sky__today");
    assert_eq!(world.json(&["route", "weather"])[0]["name"], "mcp__sky__today");
    assert_eq!(world.read("starts").lines().count(), 1);

    world.mock.script([call("mcp__sky__today", json!({}))]);
    world.ok(&["send", "go", "--allowed-tools=mcp__sky"]);
    assert_eq!(world.mock.last().results()[1], "sunny and calm");

    world.write("tool", "tomorrow");
    assert_has!(world.ok(&["send", "/mcp"]).out(), "sky: tomorrow");
    world.mock.script([call("mcp__sky__today", json!({}))]);
    assert_has!(world.ok(&["send", "go", "--allowed-tools=mcp__sky__*"]).err(), "tools have changed");
    assert_has!(world.mock.last().results()[2], "No server offers");
    assert!(world.mock.requests().windows(2).all(|pair| pair[1].extends(&pair[0])));
    world.ok(&["send", "/clear"]);
    world.ok(&["send", "go"]);
    assert_has!(world.mock.last().text(), "mcp__sky__tomorrow");
    wait_until(|| !world.read("starts").lines().any(is_alive));
}

#[test]
fn a_server_is_not_handed_a_placeholder_in_place_of_a_secret() {
    let world = World::new();
    fake_claude::install(&world, "server", SERVER);
    world.write("tool", "today");
    serve(&world, json!({"sky": {"command": "server"}}));
    world.bootstrap(&["/mcp"]);
    world.mock.script([call("mcp__sky__today", json!({"key": "[REDACTED:anthropic-key]"}))]);
    world.ok(&["send", &crate::secrets::key(), "--allowed-tools=mcp__sky"]);
    assert_has!(world.mock.last().results()[0], "ERROR", "placeholder");
}

#[test]
fn a_dead_or_silent_server_fails_no_turn_and_is_not_left_behind() {
    let world = World::new();
    let silent = json!({"command": "sh", "args": ["-c", "echo $$ >> starts; exec sleep 600"]});
    serve(&world, json!({"dead": {"command": "no-such-program"}, "silent": silent, "unset": {"url": "${NOWHERE}"}}));
    world.ok(&["list-sessions"]);
    world.ok(&["bootstrap", "/status"]);
    assert!(!world.has("starts"));
    assert_has!(
        world.ok(&["send", "hi"]).err(),
        "cannot start no-such-program",
        "silent has no tools",
        "NOWHERE is not set"
    );
    world.ok(&["send", "again"]);
    wait_until(|| !world.read("starts").lines().any(is_alive));
}

#[test]
#[ignore = "needs the reference MCP server"]
fn the_reference_server_is_called_over_stdio_and_http() {
    let program = std::env::var("QPORT_TEST_MCP_SERVER").expect("QPORT_TEST_MCP_SERVER names server-everything");
    let (world, node) = (World::new(), find_program("node").unwrap());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let listening =
        world.program(&node).args([&program, "streamableHttp"]).env("PORT", port.to_string()).spawn().unwrap();
    wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    serve(
        &world,
        json!({"piped": {"command": node, "args": [program]}, "web": {"type": "http", "url": format!("http://127.0.0.1:{port}/mcp")}}),
    );

    let listed = world.run(&["bootstrap", "/mcp"]);
    world.mock.script(["piped", "web"].map(|server| call(&format!("mcp__{server}__echo"), json!({"message": server}))));
    let ran = world.run(&["send", "go", "--allowed-tools=mcp__piped,mcp__web"]);
    kill(listening);
    assert_has!(listed.expect(0).out(), "piped: echo", "web: echo");
    ran.expect(0);
    assert_eq!(world.mock.last().results(), ["Echo: piped", "Echo: web"]);
}
