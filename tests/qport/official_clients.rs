//! The official ACP and MCP clients and both Agent SDKs, each with a script from `tests/clients`.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::mock::{bash, call, say};
use crate::support::{World, files_below, finish};

/// Where `.ci/run` has installed them.
pub(crate) fn tools() -> PathBuf {
    std::env::var_os("QPORT_TEST_TOOLS").expect("QPORT_TEST_TOOLS names the folder with the clients").into()
}

pub(crate) fn run_script(world: &World, name: &str, more: &[&Path]) -> Value {
    // Node looks for modules beside the script.
    let script = world.root.join(name);
    std::fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients").join(name), &script).unwrap();
    let mut command = if name.ends_with(".py") {
        world.program(tools().join("python/bin/python"))
    } else {
        std::os::unix::fs::symlink(tools().join("node_modules"), world.root.join("node_modules")).unwrap();
        world.offer("node");
        world.program("node")
    };
    finish(command.arg(script).arg(env!("CARGO_BIN_EXE_qport")).args(more).spawn().unwrap()).expect(0).json()
}

#[test]
#[ignore = "needs the official ACP client"]
fn the_acp_client_edits_calls_its_own_server_and_comes_back() {
    let world = World::new();
    let write = call("Write", json!({"file_path": "new.txt", "content": "new"}));
    world.mock.script([write, call("mcp__all__echo", json!({"message": "ECHOED"})), say("One."), say("Two.")]);
    let seen = run_script(&world, "acp.mjs", &[&tools().join("node_modules/.bin/mcp-server-everything")]);
    assert_eq!(
        seen,
        json!({"asked": ["edit", "other"], "text": "One.One.Two.", "replayed": "first", "last": {"stopReason": "end_turn"}})
    );
    assert_has!(world.mock.last().results()[1], "ECHOED");
    assert!(world.has("new.txt"));
}

#[test]
#[ignore = "needs the Agent SDKs"]
fn both_sdks_decide_hook_serve_fork_and_get_structured_output() {
    for script in ["sdk.mjs", "sdk.py"] {
        let world = World::new();
        world.mock.script([
            bash("touch asked"),
            call("mcp__own__shout", json!({})),
            say("One."),
            call("StructuredOutput", json!({"n": 2})),
        ]);
        let seen = run_script(&world, script, &[&tools().join("node_modules/.bin/mcp-server-everything")]);
        assert_eq!(world.mock.last().body["tools"].to_string().contains("mcp__all__echo"), script == "sdk.mjs");
        assert_eq!(
            (&seen["asked"], &seen["hooked"]),
            (&json!(["Bash"]), &json!(["Bash", "mcp__own__shout", "StructuredOutput"]))
        );
        assert_eq!([&seen["results"][0][1], &seen["results"][1][1]], [&json!("One."), &json!({"n": 2})]);
        assert_ne!(seen["results"][0][0], seen["results"][1][0]);
        assert_has!(world.mock.last().text(), "lighthouse", "SHOUTED");
        assert!(world.has("changed") && !world.has("asked"));
    }
}

#[test]
#[ignore = "needs the official MCP client"]
fn the_mcp_client_recalls() {
    let world = World::new();
    let id = world.bootstrap(&["The code word is heron"]);
    let seen = run_script(&world, "mcp.mjs", &[]);
    assert_eq!(seen["tools"], json!(["recall"]));
    assert_has!(seen["answer"].as_str().unwrap(), format!("{id}/m1"));
}

#[test]
#[ignore = "needs the official MCP SDK"]
fn a_server_with_oauth_is_signed_in_to_and_its_tokens_are_renewed() {
    let world = World::new();
    world.mock.respond_with(|request| match request.results().as_slice() {
        [] if !request.last_message().contains("hello") => call("mcp__vault__open", json!({})),
        _ => say("Done."),
    });
    let seen = run_script(&world, "oauth.mjs", &[]);
    assert_eq!((&seen["refreshes"], &seen["client"]), (&json!(2), &json!("qport")));
    assert!(["before", "after"].iter().all(|when| seen[when].to_string().contains("qport mcp login vault")), "{seen}");
    assert_eq!(world.mock.requests().iter().flat_map(|request| request.results()).collect::<Vec<_>>(), ["OPENED"; 3]);
    let [tokens] = &files_below(&world.root.join("home/.local/state/qport/mcp-tokens"))[..] else { panic!("no file") };
    assert_eq!(tokens.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
