//! Tools from MCP servers.

use serde_json::{Value, json};

use crate::crashes::{is_alive, kill};
use crate::support::mock::call;
use crate::support::{World, fake_claude, find_program, finish, signal, site, wait_until};

/// Offers the tool that the file `tool` names, and answers with its variable `WORD`.
pub(crate) const SERVER: &str = r#"#!/bin/sh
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
    let world = World::new().with("MCP_TIMEOUT", "1000");
    let silent = json!({"command": "sh", "args": ["-c", "echo $$ >> starts; exec sleep 600"]});
    serve(&world, json!({"dead": {"command": "no-such-program"}, "silent": silent, "unset": {"url": "${NOWHERE}"}}));
    world.ok(&["list-sessions"]);
    world.ok(&["bootstrap", "/status"]);
    assert!(!world.has("starts"));
    assert_has!(
        world.ok(&["send", "hi"]).err(),
        "cannot start no-such-program",
        "silent is down for now",
        "not set: NOWHERE"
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

/// Answers each method with the file of that name in `answers`, and keeps what it is sent. A script there runs first.
const SCRIPTED: &str = r#"#!/bin/sh
[ ! -e answers/start.sh ] || . answers/start.sh
while read -r line; do
  echo "$line" >> received
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  file=answers/$(echo "$line" | sed -n 's/.*"method":"\([^"]*\)".*/\1/p' | tr / -)
  [ ! -e "$file.sh" ] || . "$file.sh"
  [ -n "$id" ] || continue
  if [ -e "$file" ]; then answer='"result":'$(cat "$file"); else answer='"error":{"code":-32601,"message":"no"}'; fi
  echo '{"jsonrpc":"2.0","id":'$id','"$answer"'}'
done
"#;

pub(crate) fn tool(name: &str, schema: Value) -> Value {
    json!({"name": name, "inputSchema": schema})
}

/// A world whose user has the server `db`, with the tool `get`.
pub(crate) fn scripted() -> World {
    let world = World::new().with("QPORT_ALLOWED_TOOLS", "mcp__db");
    fake_claude::install(&world, "server", SCRIPTED);
    world.write(
        "../home/.claude.json",
        json!({"mcpServers": {"db": {"type": "stdio", "command": "server"}}}).to_string(),
    );
    let info = json!({"name": "t", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info, "instructions": "ADVICE"});
    world.write("answers/initialize", hello.to_string());
    world.write("answers/tools-list", json!({"tools": [tool("get", json!({"type": "object"}))]}).to_string());
    world.write("answers/tools-call", json!({"content": [{"type": "text", "text": "a row"}]}).to_string());
    world.mock.script([call("mcp__db__get", json!({}))]);
    world
}

#[test]
fn the_users_own_server_is_waited_for_and_its_advice_and_all_its_content_arrive() {
    let world = scripted();
    world.write("answers/start.sh", "sleep 2.5");
    let data = "QUJD".repeat(100);
    let content = json!([
        {"type": "audio", "mimeType": "audio/wav", "data": data},
        {"type": "resource", "resource": {"uri": "db://blob", "blob": data}},
        {"type": "resource", "resource": {"uri": "db://note", "text": "NOTE"}},
    ]);
    world.write("answers/tools-call", json!({"content": content, "structuredContent": {"rows": 7}}).to_string());
    world.bootstrap(&["go"]);
    assert_has!(world.mock.last().text(), "ADVICE", "audio/wav, about 300 bytes", "db://blob", "NOTE", r#"{"rows":7}"#);
    assert_lacks!(world.mock.last().text(), "QUJD");
}

#[test]
fn a_server_without_initialize_is_discovered() {
    let world = scripted();
    world.sh("rm answers/initialize; rewrite 's/}$/,\"resultType\":\"complete\",\"ttlMs\":0,\"cacheScope\":\"private\"}/' answers/tools-*");
    let hello = json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "resultType": "complete", "ttlMs": 0, "cacheScope": "private"});
    world.write("answers/server-discover", hello.to_string());
    world.bootstrap(&["go"]);
    assert_eq!(world.mock.last().results(), ["a row"]);
}

#[test]
fn a_tool_that_the_api_would_refuse_is_flattened_or_left_out_and_a_stored_one_is_healed() {
    let world = scripted();
    let branch =
        |kind: &str| json!({"properties": {"kind": {"const": kind}, kind: {"type": "string"}}, "required": [kind]});
    let tools = [
        tool("get", json!({"anyOf": [branch("id"), {"$ref": "#/$defs/b"}], "$defs": {"b": branch("name")}})),
        tool("get", json!({})),
        tool("find", json!({"properties": {"filter[name]": {}}})),
        tool("odd", json!({"properties": {"a": {"type": "text"}}})),
    ];
    world.write("answers/tools-list", json!({"tools": tools}).to_string());
    let ran = world.ok(&["--json", "bootstrap", "go"]);
    assert_has!(ran.err(), "get (it is listed twice)", "filter[name]", "odd (its schema");
    let offered = world.mock.last().body["tools"].as_array().unwrap().last().unwrap().clone();
    assert_eq!(
        offered["input_schema"]["properties"].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["kind", "id", "name"]
    );

    let id = ran.json()["session_id"].as_str().unwrap().to_owned();
    let mut session = world.session(&id);
    let stored = json!({"name": "mcp__db__old", "description": "", "input_schema": {"type": "object", "oneOf": [{}]}});
    session["messages"][0]["preamble"]["tools"].as_array_mut().unwrap().push(stored);
    world.replace_session(&id, session.to_string());
    world.ok(&["send", "again"]);
    assert_lacks!(world.mock.last().text(), "mcp__db__old");
}

#[test]
fn a_server_that_ends_is_quoted_and_one_that_wants_the_user_is_not_called_unasked() {
    for script in ["start.sh", "tools-call.sh"] {
        let world = scripted();
        world.write(&format!("answers/{script}"), "echo DB_URL is missing >&2; exit 1");
        let err = world.ok(&["bootstrap", "go"]).err();
        assert_has!(err + &world.mock.last().text(), "DB_URL is missing");
    }
    let world = scripted();
    world.sh(r#"rewrite 's|"name"|"_meta":{"anthropic/requiresUserInteraction":true},&|' answers/tools-list"#);
    assert_has!(world.ok(&["bootstrap", "go"]).err(), "its server says to ask");
}

#[test]
fn a_changed_list_renews_the_cache_and_an_interrupt_reaches_the_server() {
    let world = scripted();
    let change = r#"rewrite s/get/put/ answers/tools-list; echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'"#;
    world.write("answers/tools-call.sh", change);
    world.bootstrap(&["go"]);
    assert_eq!(world.json(&["route", "put"])[0]["name"], "mcp__db__put");

    world.write("answers/tools-call.sh", "touch called; read -r notice; echo \"$notice\" > notice");
    world.mock.script([call("mcp__db__put", json!({}))]);
    let mut chat = world.command(&["chat"]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    std::io::Write::write_all(chat.stdin.as_mut().unwrap(), b"go\n").unwrap();
    wait_until(|| world.has("called"));
    signal(&chat, "INT");
    wait_until(|| world.has("notice") && world.read("notice").contains("notifications/cancelled"));
    finish(chat);
}

#[test]
fn a_compaction_has_the_servers_tools_and_a_server_that_has_broken_is_reported() {
    let world = World::new();
    fake_claude::install(&world, "server", SERVER);
    world.write("tool", "today");
    serve(&world, json!({"sky": {"command": "server"}}));
    world.bootstrap(&["go"]);
    world.sh("rm -r .git/qport/cache");
    world.ok(&["send", "/compact"]);
    world.ok(&["send", "go"]);
    assert_has!(world.mock.last().text(), "mcp__sky__today");

    fake_claude::install(&world, "server", "#!/bin/sh\necho out of order >&2\n");
    assert_has!(world.ok(&["send", "/mcp"]).out(), "out of order");
}

#[test]
fn a_result_that_is_no_valid_json_is_mended_or_an_error_at_once() {
    let world = World::new();
    let deep = format!(r#"x"}}],"structuredContent":{{"a":{}{}}},"more":[{{"a":""#, "[".repeat(200), "]".repeat(200));
    fake_claude::install(
        &world,
        "server",
        &SERVER.replace("echo '{", "printf '%s\\n' '{").replace("'$result'", "'\"$result\"'"),
    );
    world.write("tool", "today");
    for (word, expected) in [(r"half\ud83d", "half\u{fffd}"), (&deep, "cannot be read: recursion limit")] {
        serve(&world, json!({"sky": {"command": "server", "env": {"WORD": word}}}));
        world.bootstrap(&["/mcp"]);
        world.mock.script([call("mcp__sky__today", json!({}))]);
        world.bootstrap(&["go", "--allowed-tools=mcp__sky"]);
        assert_has!(world.mock.last().results()[0], expected);
    }
}

#[test]
fn a_redirect_is_followed_on_the_same_server_and_a_refusal_is_plain() {
    let elsewhere = site::json(|_| panic!("another server was asked"));
    let port = site::serve(move |path, _| match path {
        "/mcp" => ("307 Moved\r\nlocation: /mcp/".to_owned(), Vec::new()),
        "/away" => (format!("307 Moved\r\nlocation: {elsewhere}"), Vec::new()),
        _ => ("401 Unauthorized".to_owned(), Vec::new()),
    });
    let world = World::new();
    let at = |path: &str| json!({"type": "http", "url": format!("http://127.0.0.1:{port}/{path}")});
    serve(&world, json!({"near": at("mcp"), "far": at("away")}));
    let report = world.ok(&["bootstrap", "/mcp"]).out();
    assert_has!(report, "near: it wants you to sign in", "307");
    assert_lacks!(report, "rmcp::");
}

#[test]
fn a_server_with_an_unset_variable_starts_with_a_warning() {
    let world = World::new();
    fake_claude::install(&world, "server", SERVER);
    world.write("tool", "today");
    serve(&world, json!({"sky": {"command": "server", "env": {"WORD": "${UNSET}"}}}));
    world.mock.script([call("mcp__sky__today", json!({}))]);
    assert_has!(world.ok(&["bootstrap", "go", "--allowed-tools=mcp__sky"]).err(), "not set: UNSET");
    assert_eq!(world.mock.last().results(), ["${UNSET}"]);
}

#[test]
fn a_failed_login_names_its_cause_and_no_key() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let plain = site::json_with(404, |_| json!({}));
    let world = World::new();
    let down = json!({"url": format!("http://{closed}/mcp?key=hidden")});
    serve(&world, json!({"down": down, "plain": {"url": plain}, "program": {"command": "true"}}));
    for (name, cause) in
        [("down", "cannot be reached"), ("plain", "clientId"), ("program", "is a program"), ("none", "known: down")]
    {
        let error = world.run(&["mcp", "login", name]).expect(2).err();
        assert_has!(error, cause);
        assert_lacks!(error, "hidden", "prompt");
    }
}
