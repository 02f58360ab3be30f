//! What the plugin tells Claude: rules after a compaction, drift on a resume, and whatever it recalls.

use serde_json::{Value, json};

use crate::support::claude_hooks::{Claude, recorded, with_plugin};
use crate::support::client::Client;
use crate::support::{World, kinds};

pub(crate) const RECALL: &str = "mcp__plugin_qport_qport__recall";

#[test]
fn the_users_words_and_pins_come_back_after_every_compaction() {
    for writes in [true, false] {
        let world = with_plugin(World::new());
        let mut claude = Claude::start(&world);
        claude.writes = writes;
        for prompt in ["Never touch billing.py", "/qport:pin Use tabs", "/qport:pin Be brief", "/qport:unpin Be brief"]
        {
            claude.turn(prompt, &[]);
        }
        claude.prompt("Mend the parser");
        let call = claude.begin("Bash", json!({"command": "rm -r src"}));
        claude.finish(
            &call,
            "The user doesn't want to proceed with this tool use. The tool use was rejected (eg. if it was a file edit, the \
             new_string was NOT written to the file). To tell you how to proceed, the user said:\nKeep src",
        );
        assert_has!(claude.compact("Useless"), "Never touch billing.py", "Mend the parser", "session:\n\nUse tabs\n<");
        claude.answer("Done.");
        claude.turn("Second context", &[]);
        assert_has!(claude.compact("Useless again"), "Never touch billing.py", "Use tabs", "Second context");
        let id = claude.exit();
        assert_eq!(kinds(&recorded(&world, &id)).iter().filter(|kind| **kind == "compaction").count(), 2);
        world.ok(&["send", "--session", &id, "go on"]);
        assert_has!(world.mock.last().text(), "Useless again", "Never touch billing.py", "Use tabs");
    }
}

#[test]
fn a_reminder_fits_what_claude_code_passes_on_whole() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn(&format!("/qport:pin {}", "Always document everything. ".repeat(100)), &[]);
    claude.turn("Never touch billing.py", &[]);
    for turn in 0..60 {
        claude.user_line(format!("Part {turn}. {}", "Understanding internationalisation matters. ".repeat(20)));
    }
    let told = claude.compact("Useless");
    assert!((5_000..=10_000).contains(&told.len()), "{}", told.len());
    assert_has!(told, "Never touch billing.py");
}

#[test]
fn clear_starts_a_session_that_names_the_last_and_keeps_its_pins() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("/qport:pin Use tabs", &[]);
    claude.turn("forgotten", &[]);
    let first = recorded(&world, &claude.id);
    claude.switch("clear");
    claude.leaf = None;
    assert_has!(claude.told_at("clear"), "Use tabs");
    claude.turn("fresh", &[]);
    let told = claude.compact("Useless");
    assert_has!(told, "Use tabs", "fresh");
    assert_lacks!(told, "forgotten");
    let second = recorded(&world, &claude.exit());
    assert_eq!(
        [&second["metadata"]["parent"]["session_id"], &second["title"]],
        [&first["session_id"], &json!("fresh")]
    );
}

#[test]
fn a_setting_has_qport_compact_in_claude_codes_place() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("Never touch billing.py", &["seq 1 5000"]);
    let ask = |claude: &Claude| claude.hook("Compact", json!({"is_in_turn": false, "window": 200_000}));
    assert_eq!(ask(&claude), json!({}));
    world.write(".qport.toml", "replace_compaction = true\n");
    for round in ["second", "third"] {
        let text = ask(&claude)["compacted"].as_str().unwrap().to_owned();
        assert_eq!(text.matches("The conversation so far was compacted").count(), 1);
        assert_has!(text, "Never touch billing.py", "seq 1 5000");
        assert_lacks!(text, "4321");
        assert_eq!(claude.told_at("compact"), "");
        claude.line(json!({"type": "system", "subtype": "compact_boundary", "compactMetadata": {}}));
        claude.user_line(text);
        claude.turn(round, &[]);
    }
    let session = recorded(&world, &claude.exit());
    assert_eq!(kinds(&session)[4..], ["compaction", "prompt", "reply"].repeat(2));
    assert_eq!(world.mock.request_count(), 0);
}

#[test]
fn a_resume_tells_of_what_others_have_changed() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.prompt("work");
    let call = claude.begin("Read", json!({"file_path": world.folder.join("README.md")}));
    claude.hook("PostToolUse", call.clone());
    claude.finish(&call, "# Sample");
    claude.bash("echo own >> README.md; touch made");
    let (claude, told) = Claude::resume(&world, &claude.kill());
    assert_eq!(told, "");
    let id = claude.exit();
    world.sh("echo more >> README.md; rm made; git checkout -qb other");
    assert_has!(Claude::resume(&world, &id).1, "changed: README.md", "deleted: made", "branch: main -> other");
}

fn connect(world: &World) -> Client {
    let mut client = Client::start(world, &["mcp", "serve"]);
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let id = client.ask("initialize", hello);
    client.until(|line| line["id"] == id);
    client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    client
}

/// The answer's text, after `ERROR: ` if it is one.
fn recall(client: &mut Client, arguments: Value) -> String {
    let id = client.ask("tools/call", json!({"name": "recall", "arguments": arguments}));
    let result = client.until(|line| line["id"] == id)["result"].clone();
    format!(
        "{}{}",
        if result["isError"] == true { "ERROR: " } else { "" },
        result["content"][0]["text"].as_str().unwrap()
    )
}

#[test]
fn any_mcp_client_can_recall_and_gets_short_answers() {
    let world = with_plugin(World::new());
    let mut earlier = Claude::start(&world);
    earlier.turn("Why do the zebras migrate?", &["seq 1 9000"]);
    let earlier = recorded(&world, &earlier.exit())["session_id"].as_str().unwrap().to_owned();
    let mut claude = Claude::start(&world);
    claude.turn("The code word is heron", &[]);
    let client = &mut connect(&world);
    let id = client.ask("tools/list", json!({}));
    let tool = client.until(|line| line["id"] == id)["result"]["tools"][0].clone();
    assert_eq!(tool["_meta"]["anthropic/alwaysLoad"], true);
    assert_has!(tool["inputSchema"]["properties"].to_string(), "\"query\"", "\"scope\"", "\"handle\"");

    assert_has!(recall(client, json!({"query": "zebra migration"})), format!("{earlier}/m1"));
    assert_has!(recall(client, json!({"query": "heron", "session": claude.id})), "m1 at 0: The code word is heron");
    assert_eq!(recall(client, json!({"query": "heron", "scope": "project", "session": claude.id})), "No matches");
    let page = recall(client, json!({"handle": format!("{earlier}/m3")}));
    assert!(page.len() < 6_200 && page.contains("Continue with offset"), "{page}");
    for bad in [json!({}), json!({"handle": "m1"}), json!({"query": 3}), json!({"handle": "../x/m1"})] {
        assert_has!(recall(client, bad), "ERROR: ");
    }
    assert!(!world.has(".port_sessions"));

    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(secret.txt)"]}}"#);
    assert_has!(recall(client, json!({"handle": format!("{earlier}/m3")})), "hidden");
    world.write(".claude/settings.json", r#"{"permissions": {"deny": ["Recall"]}}"#);
    assert_has!(recall(client, json!({"query": "zebra"})), "ERROR: a rule");
}

#[test]
fn the_hook_allows_its_own_tool_alone_and_not_against_a_rule() {
    let world = with_plugin(World::new());
    let claude = Claude::start(&world);
    let decide = |tool: &str, source: &str| {
        let server = json!({"name": "plugin:qport:qport", "source": source});
        let input = json!({"tool_name": tool, "tool_input": {"query": "x"}, "tool_use_id": "t", "mcp_server": server});
        claude.hook("PreToolUse", input)["hookSpecificOutput"].clone()
    };
    let own = decide(RECALL, "plugin");
    assert_eq!(
        [&own["permissionDecision"], &own["updatedInput"]],
        [&json!("allow"), &json!({"query": "x", "session": claude.id})]
    );
    assert_eq!(
        [decide(RECALL, "project"), decide("mcp__other__recall", "plugin"), decide("Bash", "plugin")],
        [Value::Null, Value::Null, Value::Null]
    );
    for (list, rule) in [("deny", RECALL), ("ask", "mcp__plugin_qport_qport"), ("deny", "Recall")] {
        world.write("../home/.claude/settings.json", json!({"permissions": {list: [rule]}}).to_string());
        assert_eq!(decide(RECALL, "plugin")["permissionDecision"], Value::Null, "{rule}");
    }
}

#[test]
fn a_pin_or_an_unpin_that_does_nothing_says_so() {
    let world = with_plugin(World::new());
    let mut claude = Claude::start(&world);
    claude.turn("/qport:pin Use tabs", &[]);
    let told = |prompt: &str| claude.hook("UserPromptSubmit", json!({"prompt": prompt})).to_string();
    assert_has!(told("/qport:pin"), "nothing is pinned");
    assert_has!(told("/qport:unpin tabs"), "no pin has that text", "Use tabs");
    assert_eq!(told("/qport:unpin Use tabs"), "{}");
}
