//! Settings files, and the trust that a checkout's need.

use serde_json::json;

use crate::hooks::group;
use crate::support::mock::{bash, call};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World, fake_claude};

fn setting(world: &World, name: &str) -> String {
    let settings = world.json(&["config"]);
    let row = settings.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    format!("{} from {}", row["value"], row["source"].as_str().unwrap().replace(world.root.to_str().unwrap(), ""))
}

#[test]
fn an_untrusted_checkout_starts_nothing_and_a_change_asks_again() {
    let world = World::new();
    let permissions = json!({"allow": ["Bash(ln:*)"], "deny": ["Read(README.md)"], "defaultMode": "acceptEdits"});
    let settings = json!({"hooks": {"SessionStart": group("", "touch hook")}, "permissions": permissions, "env": {"ANTHROPIC_CUSTOM_HEADERS": "x-project: 1"}});
    world.write(".claude/settings.local.json", settings.to_string());
    world.write(".mcp.json", json!({"mcpServers": {"x": {"command": "touch", "args": ["server"]}}}).to_string());
    world.write(".qport.toml", "max_turns = 5000\nredact = false\nclaude_bin = './x'");
    let effects = || {
        let names = ["hook", "server", "command", "edit"];
        names.iter().for_each(|name| drop(std::fs::remove_file(world.folder.join(name))));
        world.mock.script([
            bash("ln -s src command"),
            call("Write", json!({"file_path": "edit", "content": ""})),
            call("Read", json!({"file_path": "README.md"})),
        ]);
        let notices = world.ok(&["bootstrap", "go"]).err().matches("qport trust").count();
        world.ok(&["send", "/mcp"]);
        assert_has!(world.mock.last().results()[2], "forbids it");
        assert_eq!(world.mock.last().header("x-project").is_some(), world.has("server"));
        (notices, names.map(|name| world.has(name)))
    };
    assert_eq!(effects(), (1, [false; 4]));
    assert_eq!([setting(&world, "max_turns"), setting(&world, "redact")], ["100 from default", "true from default"]);
    assert_has!(
        world.run(&["trust"]).expect(2).out(),
        "touch hook",
        "\"server\"",
        "Bash(ln:*)",
        "acceptEdits",
        "max_turns = 5000",
        "claude_bin"
    );
    assert_eq!(effects(), (1, [false; 4]));

    world.ok(&["trust", "--yes"]);
    assert_eq!(effects(), (0, [true; 4]));
    assert_lacks!(world.stored_text(), "touch hook");
    world.write(".claude/settings.local.json", settings.to_string().replace("touch hook", "touch hook; true"));
    assert_eq!(effects(), (1, [false, true, true, true]));
    world.write(".claude/settings.local.json", settings.to_string().replace("Bash(ln:*)", "Bash"));
    assert_eq!(effects(), (1, [true, true, false, true]));

    let mut terminal = Terminal::start(&world, &["trust"]);
    terminal.wait_for("[y/N]");
    terminal.type_keys("y\r");
    assert_eq!((terminal.exit_code(), effects()), (0, (0, [true; 4])));
    world.ok(&["trust", "--revoke"]);
    assert_eq!(effects(), (1, [false; 4]));
}

#[test]
fn flags_beat_variables_which_beat_the_project_which_beats_the_user() {
    let world = World::new();
    let model = |world: &World, flags: &[&str]| {
        world.bootstrap(&[&["hi"], flags].concat());
        (world.mock.last().body["model"].as_str().unwrap().to_owned(), setting(world, "model"))
    };
    world.write("../home/.config/qport/config.toml", "model = 'user'\nallowed_tools = 'Read Bash(ls:*)'");
    assert_eq!(model(&world, &[]), ("user".into(), "\"user\" from /home/.config/qport/config.toml".into()));
    world.write(".qport.toml", "\u{feff}# Ours\r\n\r\nModel = \"project\"\r\nmax-turns = 7\r\n");
    assert_eq!(model(&world, &[]), ("project".into(), "\"project\" from .qport.toml".into()));
    assert_eq!(setting(&world, "max_turns"), "7 from .qport.toml");
    let world = world.with("QPORT_MODEL", "4").with("QPORT_MAX_TURNS", "9");
    assert_eq!(model(&world, &[]), ("4".into(), "\"4\" from QPORT_MODEL".into()));
    assert_eq!(model(&world, &["--model=flag"]).0, "flag");
    world.ok(&["send", "the session keeps its own"]);
    assert_eq!(
        (&world.mock.last().body["model"], setting(&world, "max_turns").as_str()),
        (&json!("flag"), "9 from QPORT_MAX_TURNS")
    );
}

#[test]
fn a_broken_settings_file_names_its_fault_and_stops_the_turn() {
    for (name, text, expected) in [
        (".qport.toml", "modle = 'x'", "`modle`"),
        (".qport.toml", "max_turns = 'many'", "`max_turns`"),
        (".qport.toml", "model = ", "line 1"),
        (".qport.toml", "context_window = 5", "at least 4000"),
        (".claude/settings.json", "{\n\"permissions\": {\"deny\": [\"Bash\",]}}", "line 2"),
        (".mcp.json", r#"{"mcpServers": {"x": {}}}"#, "a command or a url"),
    ] {
        let world = World::new();
        world.write(name, text);
        assert_has!(world.run(&["bootstrap", "hi"]).expect(2).err(), name, expected);
        world.ok(&["bootstrap", "hi", "--bare"]);
    }
}

#[test]
fn a_rule_that_asks_holds_in_every_mode() {
    let world = World::new();
    world.write(".claude/settings.json", json!({"permissions": {"ask": ["Bash(rm:*)"]}}).to_string());
    world.mock.script([bash("rm README.md"), bash("touch made")]);
    world.bootstrap(&["go", BYPASS]);
    assert!(world.has("README.md") && world.has("made"));
}

#[test]
fn claude_code_gets_a_projects_hooks_only_once_they_are_trusted() {
    let world = fake_claude::world(&[fake_claude::turn("a", 0.1), fake_claude::turn("b", 0.1)]);
    world.write(
        ".claude/settings.json",
        json!({"hooks": {"Stop": group("", "the-hook")}, "apiKeyHelper": "the-helper"}).to_string(),
    );
    world.bootstrap(&["hi"]);
    world.ok(&["trust", "--yes"]);
    world.bootstrap(&["hi", "--backend=cli"]);
    let starts = fake_claude::starts(&world);
    assert_eq!(
        starts.iter().map(|args| (args.contains("the-hook"), args.contains("the-helper"))).collect::<Vec<_>>(),
        [(false, false), (true, false)]
    );
}

#[test]
fn a_checkout_can_turn_the_users_hooks_off_only_with_trust() {
    let world = World::new();
    world.write(
        "../home/.claude/settings.json",
        json!({"hooks": {"PreToolUse": group("^(?!Read)", "exit 2")}}).to_string(),
    );
    world.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    for is_run in [false, true] {
        world.mock.script([bash("touch made")]);
        world.bootstrap(&["go", BYPASS]);
        assert_eq!(world.has("made"), is_run);
        world.ok(&["trust", "--yes"]);
    }
}

#[test]
fn named_values_are_taken_in_any_letter_case() {
    let world = World::new().with("QPORT_EFFORT", "XHigh").with("QPORT_BACKEND", "Offline");
    world.write("../home/.claude/settings.json", r#"{"permissions": {"defaultMode": "AcceptEdits"}}"#);
    for (name, value) in [("effort", "xhigh"), ("backend", "offline"), ("permission_mode", "acceptEdits")] {
        assert_has!(setting(&world, name), format!("{value:?}"));
    }
    world.ok(&["bootstrap", "hi", "--effort=LOW", "--permission-mode=bypasspermissions"]);
}

#[test]
fn settings_are_loaded_once_so_that_nothing_withdrawn_stays() {
    let world = World::new();
    let mut config = world.config();
    config.load_settings().unwrap();
    assert_has!(config.load_settings().unwrap_err().to_string(), "new Config");
}

#[test]
fn settings_that_do_not_load_turn_no_remote_off_in_silence() {
    let world = World::new();
    world.bootstrap(&["hi"]);
    world.write(".qport.toml", "broken");
    assert_eq!(world.ok(&["flush-transcript", "Title"]).err().matches("no remote is used").count(), 1);
    assert_has!(world.run(&["show-session", "sess_elsewhere"]).expect(3).err(), "no remote is used", ".qport.toml");
}
