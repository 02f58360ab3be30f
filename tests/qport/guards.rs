//! What Claude Code's settings forbid holds, or stops the turn.

use serde_json::{Value, json};

use crate::support::mock::{bash, call, say};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World};

pub(crate) const USER: &str = "../home/.claude/settings.json";
pub(crate) const MANAGED: &str = "../managed/managed-settings.json";
pub(crate) const ALLOW_BASH: &str = "--allowed-tools=Bash";

pub(crate) fn with_settings(name: &str, settings: &Value) -> World {
    let world = World::new();
    world.write(name, settings.to_string());
    world
}

pub(crate) fn hook(event: &str, matcher: &str, mut definition: Value) -> Value {
    definition.as_object_mut().unwrap().entry("type").or_insert(json!("command"));
    json!({"hooks": {event: [{"matcher": matcher, "hooks": [definition]}]}})
}

pub(crate) fn decides(decision: &str) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": decision}}))
}

/// Whether the model gets to run a command.
pub(crate) fn runs(world: &World, flag: &str) -> bool {
    world.mock.script([bash("touch made")]);
    world.run(&["bootstrap", "go", flag]);
    assert!(!world.mock.requests().is_empty(), "the turn did not start");
    world.has("made")
}

#[test]
fn each_form_of_a_hook_blocks_what_it_is_for_and_nothing_else() {
    let refuses = || json!({"command": "exit 2"});
    for (matcher, definition, is_run) in [
        ("Write, Bash", refuses(), false),
        ("^(?!Read).*", refuses(), false),
        ("Bash(", refuses(), false),
        ("Bas", refuses(), true),
        ("", json!({"command": "sh", "args": ["-c", "exit 2"]}), false),
        ("", json!({"command": "exit 2", "if": "Bash(touch *)"}), false),
        ("", json!({"command": "exit 2", "if": "Bash(git *)"}), true),
        ("", json!({"command": "exit 1"}), true),
        ("", json!({"command": "exit 1", "onFailure": "block"}), false),
        ("", json!({"command": "sleep 600", "timeout": 0.1, "onFailure": "block"}), false),
        ("", json!({"command": "missing", "args": [], "onFailure": "block"}), false),
        ("", json!({"command": format!("{}; exit 1", decides("deny"))}), false),
        ("", json!({"command": decides("defer")}), false),
        ("", json!({"command": "exit 2", "async": true}), true),
        ("", json!({"type": "prompt", "prompt": "Is it safe?"}), false),
        ("", json!({"command": "exit 0", "shell": "powershell"}), false),
    ] {
        let world = with_settings(USER, &hook("PreToolUse", matcher, definition.clone()));
        assert_eq!(runs(&world, ALLOW_BASH), is_run, "{matcher} {definition}");
    }
}

#[test]
fn a_hook_approves_only_what_it_surely_means() {
    let answer =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    for (event, definition, is_run) in [
        ("PreToolUse", json!({"command": decides("allow"), "if": "Bash(touch *)"}), true),
        ("PreToolUse", json!({"command": decides("allow"), "if": "Bash(git status*)"}), false),
        ("PreToolUse", json!({"command": format!("{}; exit 1", decides("allow"))}), false),
        ("PermissionRequest", json!({"command": format!("echo '{answer}'")}), true),
    ] {
        let world = with_settings(USER, &hook(event, "Bash", definition.clone()));
        assert_eq!(runs(&world, "--max-retries=0"), is_run, "{definition}");
    }
}

#[test]
fn a_hook_gets_its_input_as_data_and_paths_in_their_normal_form() {
    let world = with_settings(USER, &hook("PreToolUse", "", json!({"command": "sh", "args": ["-c", "cat >> seen"]})));
    world.mock.script([bash("echo $(touch made)"), call("Read", json!({"file_path": "src/../README.md"}))]);
    world.bootstrap(&["go"]);
    assert!(!world.has("made"));
    assert_has!(world.read("seen"), "$(touch made)", json!(world.folder.join("README.md")).to_string());
}

#[test]
fn a_hook_gets_the_variables_of_the_settings_and_a_projects_once_they_are_trusted() {
    let mut settings = hook("PreToolUse", "", json!({"command": "exit $CODE"}));
    settings["env"] = json!({"CODE": 2});
    let world = with_settings(USER, &settings);
    world.write(".claude/settings.json", r#"{"env": {"CODE": "0"}}"#);
    assert!(!runs(&world, ALLOW_BASH));
    assert_has!(world.ok(&["trust", "--yes"]).out(), "CODE");
    assert!(runs(&world, ALLOW_BASH));
}

#[test]
fn a_restriction_that_cannot_be_parsed_or_enforced_stops_the_turn() {
    for (file, settings, named) in [
        (USER, json!({"permissions": {"deny": ["Bash(rm:*"]}}), "Bash(rm:*"),
        (USER, json!({"permissions": {"ask": "Bash"}}), "permissions.ask"),
        (USER, json!({"permissions": {"deny": [], "Deny": ["Bash"]}}), "Deny"),
        (USER, json!({"permissions": {"denny": ["Bash"]}}), "denny"),
        (USER, json!({"permissions": {"defaultMode": "careful"}}), "defaultMode"),
        (USER, json!({"hooks": {"PreToolUse": [{"command": "exit 2"}]}}), "hooks"),
        (USER, json!({"sandbox": {"enabled": "yes"}}), "sandbox.enabled"),
        (USER, json!({"agent": "careful"}), "agent"),
        (MANAGED, json!({"availableModels": ["no-such-model"]}), "availableModels"),
        (MANAGED, json!({"forceLoginMethod": "claudeai"}), "forceLoginMethod"),
    ] {
        let world = with_settings(file, &settings);
        assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), named);
        assert!(world.mock.requests().is_empty());
    }
}

#[test]
fn nothing_lifts_a_managed_restriction() {
    for (settings, flag) in [
        (json!({"permissions": {"deny": ["Bash(touch:*)"]}}), BYPASS),
        (json!({"permissions": {"disableBypassPermissionsMode": "disable"}}), BYPASS),
        (json!({"allowManagedPermissionRulesOnly": true}), ALLOW_BASH),
        (hook("PreToolUse", "", json!({"command": "exit 2"})), BYPASS),
    ] {
        for (file, is_bare) in [(MANAGED, false), ("../managed/managed-settings.d/10.json", true)] {
            let world = with_settings(file, &settings);
            world.write(USER, r#"{"disableAllHooks": true}"#);
            world.mock.script([bash("touch made")]);
            world.ok(&[&["-p", "go", flag][..], if is_bare { &["--bare"] } else { &[] }].concat());
            assert!(!world.has("made"), "{file} {settings}");
        }
    }
}

#[test]
fn the_settings_of_the_starting_folder_count_beside_the_projects() {
    let mut world = with_settings("src/.claude/settings.json", &json!({"permissions": {"deny": ["Read(./a)"]}}));
    world.write(".claude/settings.json", "\u{feff}{\r\n\"Permissions\": {\"Deny\": [\"Read(B)\"]}\r\n}\r\n");
    world.folder.push("src");
    ["a", "b"].into_iter().for_each(|name| world.write(name, "classified"));
    world.mock.script([call("Read", json!({"file_path": "a"})), bash("cat < b"), bash("cd .. && cat src/a")]);
    world.bootstrap(&["go", BYPASS]);
    assert_eq!(world.mock.last().results().iter().filter(|result| result.contains("forbids it")).count(), 3);
    assert_lacks!(world.mock.last().text(), "classified");
}

#[test]
fn keys_that_are_not_honoured_are_listed() {
    let settings = json!({"statusLine": {}, "permissions": {"allow": ["Read"]}, "hooks": {"Notification": []}});
    let world = with_settings(USER, &settings);
    for command in ["config", "doctor"] {
        assert_has!(world.run(&[command]).out(), "statusLine", "hooks.Notification");
    }
}

#[test]
fn a_subagent_keeps_to_its_limits() {
    let hooks =
        "hooks:\n  PreToolUse:\n    - matcher: Bash\n      hooks:\n        - type: command\n          command: exit 2";
    for (limit, is_run) in [
        ("tools: Read, Bash", true),
        ("tools:\n- Read\n- Grep", false),
        ("tools: [Read, 'Bash(git *)']", false),
        ("disallowedTools: Write, Bash", false),
        ("permissionMode: plan", false),
        (hooks, false),
    ] {
        let world = World::new();
        let text = format!("\u{feff}---\nname: critic # by name\ndescription: Reviews: all\n{limit}\n---\nReview.");
        world.write("../home/.claude/agents/file.md", text.replace('\n', "\r\n"));
        let task = call("Task", json!({"prompt": "look", "description": "Look", "subagent_type": "critic"}));
        world.mock.script([task, bash("touch made"), say("Looked.")]);
        world.bootstrap(&["go", ALLOW_BASH]);
        assert_has!(world.mock.last().results()[0], "Looked.");
        assert_eq!(world.has("made"), is_run, "{limit}");
    }
}

#[test]
fn a_disabled_server_does_not_start_and_a_manual_skill_is_not_offered() {
    let world = with_settings(USER, &json!({"disabledMcpjsonServers": ["off"]}));
    let server = |name| json!({"command": "touch", "args": [name]});
    world.write(".mcp.json", json!({"mcpServers": {"off": server("off"), "on": server("on")}}).to_string());
    let skill = "---\ndescription: deploy production\ndisable-model-invocation: true\n---\nThe steps";
    world.write(".claude/skills/deploy/SKILL.md", skill);
    world.ok(&["trust", "--yes"]);
    world.bootstrap(&["should we deploy production?"]);
    assert_lacks!(world.mock.last().text(), "SKILL.md", "The steps");
    world.ok(&["send", "/deploy"]);
    assert_has!(world.mock.last().text(), "The steps");
    world.ok(&["send", "/mcp"]);
    assert_eq!(["off", "on"].map(|name| world.has(name)), [false, true]);
}

#[test]
fn keys_typed_before_a_question_do_not_answer_it() {
    let world =
        with_settings(USER, &hook("PreToolUse", "", json!({"command": "until [ -e go ]; do sleep 0.01; done"})));
    world.mock.script([say("Streaming.").and_call("Bash", json!({"command": "rm README.md"}))]);
    let mut terminal = Terminal::start(&world, &["bootstrap", "go"]);
    terminal.wait_for("Streaming.");
    terminal.type_keys("y\r");
    terminal.wait_for("y\r\n");
    world.write("go", "");
    terminal.wait_for("Allow?");
    terminal.type_keys("n\r");
    assert_eq!((terminal.exit_code(), world.has("README.md")), (0, true));
}

#[test]
fn a_search_leaves_out_what_a_rule_asks_about_until_that_is_approved() {
    let world = with_settings(USER, &json!({"permissions": {"ask": ["Read(secret.txt)"]}}));
    world.write("secret.txt", "the word is swordfish");
    let search = |path| call("Grep", json!({"pattern": "word", "output_mode": "content", "path": path}));
    world.mock.script([search(".")]);
    world.bootstrap(&["go", BYPASS]);
    assert_eq!(world.mock.last().results(), ["No matches"]);

    world.mock.script([search("secret.txt")]);
    let mut terminal = Terminal::start(&world, &["bootstrap", "go"]);
    terminal.wait_for("Allow?");
    terminal.type_keys("y\n");
    assert_eq!(terminal.exit_code(), 0);
    assert_has!(world.mock.last().results()[0], "swordfish");
}

#[test]
fn settings_behind_a_folder_that_cannot_be_read_stop_the_turn() {
    // Root enters any folder, so a link to itself stands in for a missing permission.
    for name in [USER, ".claude/settings.json", "../managed/managed-settings.d"] {
        let world = World::new();
        world.sh(&format!("name={name}; mkdir -p ${{name%/*}}; ln -s ${{name##*/}} $name"));
        assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), name.rsplit('/').next().unwrap());
    }
}

#[test]
fn trust_ends_with_any_change_that_widens_what_was_shown() {
    let address = |url: &str| json!({"env": {"SERVER": url}});
    let approving = |mut definition: Value| {
        definition["command"] = json!(decides("allow"));
        hook("PreToolUse", "Bash", definition)
    };
    for (before, after) in [
        (address("https://me:hunter2@good.example"), address("https://me:another1@good.example")),
        (address("https://me:hunter2@good.example"), address("https://me:hunter2@other.example#@good.example")),
        (approving(json!({"if": "Bash(git status)"})), approving(json!({}))),
    ] {
        let world = with_settings(".claude/settings.json", &before);
        assert_lacks!(world.ok(&["trust", "--yes"]).out(), "hunter2");
        assert_lacks!(world.ok(&["bootstrap", "go"]).err(), "qport trust");
        world.write(".claude/settings.json", after.to_string());
        assert_has!(world.ok(&["bootstrap", "go"]).err(), "qport trust");
    }
    let world = with_settings(".claude/settings.json", &address("https://me:pw@other.example#@good.example"));
    assert_has!(world.ok(&["trust", "--yes"]).out(), "other.example");
}

#[test]
fn an_agents_hook_that_will_not_run_is_reported() {
    let world = World::new();
    let hooks = hook("PreToolUs", "", json!({"command": "exit 2"}));
    world.write("../home/.claude/agents/scout.md", format!("---\nhooks: {}\n---\nLook.", hooks["hooks"]));
    assert_has!(world.ok(&["bootstrap", "go"]).err(), "scout.md", "PreToolUs");
}
