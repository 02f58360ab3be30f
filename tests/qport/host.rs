//! Tools, hooks and servers that an embedding program brings.

use qport::changes::Rewind;
use qport::settings::BackendKind;
use qport::{Config, Event, HookAnswer, HookEvent, HostHook, HostServer, HostTool, QueryEnginePort, ToolAccess};
use serde_json::json;

use crate::support::World;
use crate::support::mock::{bash, call};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Stamp {
    /// The file to stamp
    file: String,
}

fn with_stamp_tool(world: &World, name: &str) -> Config {
    let (mut config, folder) = (world.config(), world.folder.clone());
    let run = move |Stamp { file }| {
        let written = std::fs::write(folder.join(file), "stamped").map_err(|error| error.to_string());
        async move { written.map(|()| "done with AKIAIOSFODNN7EXAMPLF".to_owned()) }
    };
    config.host_tools.push(HostTool::new(
        name,
        "Stamp a file.",
        |input: &Stamp| ToolAccess::Write(input.file.clone().into()),
        run,
    ));
    config
}

#[tokio::test]
async fn a_hosts_tool_passes_the_gate_and_can_be_rewound() {
    let world = World::new();
    let id = world.bootstrap(&["before the tool"]).parse().unwrap();
    let mut config = with_stamp_tool(&world, "Stamp");
    config.disallowed_tools.push("Edit(secret)".parse().unwrap());
    config.host_hooks.push(HostHook::new(HookEvent::PreToolUse, |call| async move {
        Ok(if call.tool_input["file"] == "hooked" {
            HookAnswer::Deny("not that one".to_owned())
        } else {
            HookAnswer::Pass
        })
    }));
    let inputs = [json!("secret"), json!("hooked"), json!(7), json!("refused"), json!("sneaky"), json!("fine")];
    world.mock.script(inputs.map(|file| call("Stamp", json!({"file": file}))));
    let decide = |event| match event {
        Event::Permission(request) if request.call.tool_input["file"] == "fine" => request.allow(),
        Event::Permission(request) if request.call.tool_input["file"] == "sneaky" => {
            request.allow_with([("file".to_owned(), json!("hooked"))].into_iter().collect())
        }
        _ => {}
    };
    let before = world.tree();
    QueryEnginePort::from_saved_session(config, &id).unwrap().stream_submit_message("stamp", decide).await.unwrap();
    assert_has!(world.mock.last().text(), "The file to stamp");
    let results = world.mock.last().results();
    for (result, expected) in results.iter().zip([
        "Edit(secret)",
        "not that one",
        "Invalid input",
        "needs permission",
        "not that one",
        "done with [REDACTED",
    ]) {
        assert_has!(result, expected);
    }
    assert_eq!((results.len(), world.tree().len()), (6, before.len() + 1));
    world.config().history().unwrap().plan_rewind(&id, Rewind::to(1)).unwrap().apply().unwrap();
    assert_eq!(world.tree(), before);
}

#[tokio::test]
async fn a_server_inside_the_host_is_asked_anew_in_each_run() {
    let world = World::new();
    let id = world.bootstrap(&["start"]).parse().unwrap();
    for tool in ["old", "new"] {
        let mut config = world.config();
        config.allowed_tools.push("mcp__own".parse().unwrap());
        config.host_servers.push(HostServer::new("own", move |message| async move {
            let result = match message["method"].as_str().unwrap() {
                "initialize" => json!({"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "own", "version": "1"}}),
                "tools/list" => json!({"tools": [{"name": tool, "inputSchema": {"type": "object"}}]}),
                "tools/call" => return Err("out of order".to_owned()),
                _ => json!({}),
            };
            Ok(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
        }));
        world.mock.script([call(&format!("mcp__own__{tool}"), json!({}))]);
        QueryEnginePort::from_saved_session(config, &id).unwrap().submit_message("go").await.unwrap();
        assert_has!(world.mock.last().body["tools"].to_string(), format!("mcp__own__{tool}"));
        assert_has!(world.mock.last().results().pop().unwrap(), "out of order");
    }
}

#[tokio::test]
async fn a_tool_of_the_hosts_sees_an_interrupt_and_cannot_hold_it_up() {
    for (heeds_it, result) in [(true, "stopped in sess_"), (false, "Interrupted")] {
        let world = World::new();
        let mut config = world.config();
        let run = move |_: Stamp, context: qport::ToolContext| async move {
            context.cancellation.cancelled().await;
            if !heeds_it {
                std::future::pending::<()>().await;
            }
            Err(format!("stopped in {}", context.session_id))
        };
        config.host_tools.push(HostTool::with_context("Wait", "Wait.", |_| ToolAccess::Harmless, run));
        world.mock.script([call("Wait", json!({"file": "a"}))]);
        let mut engine = QueryEnginePort::from_workspace(config).unwrap();
        let controls = engine.controls();
        let mut output = String::new();
        let on_event = |event| match event {
            Event::ToolStarted(_) => {
                let controls = controls.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(std::time::Duration::from_millis(300)).await;
                    controls.interrupt();
                });
            }
            Event::ToolFinished { output: text, .. } => output = text,
            _ => {}
        };
        let turn = engine.stream_submit_message("go", on_event).await.unwrap();
        assert_eq!(turn.status, qport::TurnStatus::Interrupted);
        assert_has!(output, result);
    }
}

#[tokio::test]
async fn what_cannot_be_offered_or_enforced_is_refused() {
    let world = World::new();
    for name in ["Bash", "read", "mcp__a__b", "two words", ""] {
        assert!(QueryEnginePort::from_workspace(with_stamp_tool(&world, name)).is_err(), "{name}");
    }
    let mut config = world.config();
    config.allowed_tools.push("Bash".parse().unwrap());
    config.host_hooks.push(HostHook::new(HookEvent::PreToolUse, |_| std::future::pending()));
    config.host_hooks[0].timeout = Some(std::time::Duration::from_millis(1));
    world.mock.script([bash("touch no")]);
    QueryEnginePort::from_workspace(config.clone()).unwrap().submit_message("go").await.unwrap();
    assert!(!world.has("no"));
    config.backend = Some(BackendKind::Cli);
    assert_has!(
        QueryEnginePort::from_workspace(config).unwrap().submit_message("go").await.unwrap_err().to_string(),
        "api backend"
    );
}
