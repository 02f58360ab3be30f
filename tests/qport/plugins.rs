//! The hooks of Claude Code's plugins, and guards that are not trusted yet.

use serde_json::{Value, json};

use crate::guards::{ALLOW_BASH, MANAGED, USER, decides, hook, runs, with_settings};
use crate::support::mock::call;
use crate::support::{BYPASS, World};

const PROJECT: &str = ".claude/settings.json";
const AMONG_SKILLS: &str = "../home/.claude/skills/guard";

fn refusal() -> Value {
    hook("PreToolUse", "Bash", json!({"command": "exit 2"}))
}

fn write_plugin(world: &World, root: &str, hooks: &Value) {
    world.write(&format!("{root}/.claude-plugin/plugin.json"), r#"{"name": "guard"}"#);
    world.write(&format!("{root}/hooks/hooks.json"), hooks.to_string());
}

/// As `claude plugin install guard@shop` leaves it.
pub(crate) fn with_installed(hooks: &Value) -> World {
    let world = World::new();
    let root = world.root.join("home/.claude/plugins/cache/shop/guard/1.0.0");
    write_plugin(&world, root.to_str().unwrap(), hooks);
    let installed = json!({"version": 2, "plugins": {"guard@shop": [{"scope": "user", "installPath": root}]}});
    world.write("../home/.claude/plugins/installed_plugins.json", installed.to_string());
    world
}

pub(crate) fn enabled(is_on: bool) -> String {
    json!({"enabledPlugins": {"guard@shop": is_on}}).to_string()
}

#[test]
fn an_installed_plugin_guards_while_it_is_enabled() {
    for (settings, is_run) in [(enabled(true), false), (enabled(false), true), ("{}".to_owned(), true)] {
        let world = with_installed(&refusal());
        world.write(USER, &settings);
        assert_eq!(runs(&world, BYPASS), is_run, "{settings}");
    }
}

#[test]
fn a_checkout_needs_trust_to_turn_on_a_plugin_whatever_its_marketplace_is_called() {
    for shop in ["shop", "my-skills-dir"] {
        let world = World::new();
        let root = world.root.join("plugin");
        write_plugin(&world, root.to_str().unwrap(), &hook("SessionStart", "", json!({"command": "touch ~/ran"})));
        let id = format!("guard@{shop}");
        let installed = json!({"version": 2, "plugins": {&id: [{"scope": "user", "installPath": root}]}});
        world.write("../home/.claude/plugins/installed_plugins.json", installed.to_string());
        world.write(PROJECT, json!({"enabledPlugins": {id: true}}).to_string());
        world.bootstrap(&["go"]);
        assert!(!world.has("../home/ran"), "{shop}");
        world.ok(&["trust", "--yes"]);
        world.bootstrap(&["go"]);
        assert!(world.has("../home/ran"), "{shop}");
    }
}

#[test]
fn hooks_count_wherever_a_plugin_declares_them() {
    for (manifest, file) in [
        (json!({}), "hooks/hooks.json"),
        (json!({"hooks": "./more.json"}), "more.json"),
        (json!({"hooks": ["./hooks/hooks.json"]}), "hooks/hooks.json"),
        (json!({"hooks": refusal()["hooks"]}), "unused.json"),
    ] {
        let world = World::new();
        world.write(&format!("{AMONG_SKILLS}/.claude-plugin/plugin.json"), manifest.to_string());
        world.write(&format!("{AMONG_SKILLS}/{file}"), format!("\u{feff}{:#}", refusal()).replace('\n', "\r\n"));
        assert!(!runs(&world, BYPASS), "{manifest}");
    }
}

#[test]
fn a_plugin_runs_from_a_marketplace_in_a_folder_and_knows_its_root() {
    let world = World::new();
    let shop = json!({"source": {"source": "directory", "path": world.root.join("shop")}});
    world.write(
        USER,
        json!({"extraKnownMarketplaces": {"shop": shop}, "enabledPlugins": {"guard@shop": true}}).to_string(),
    );
    world.write("../shop/.claude-plugin/marketplace.json", r#"{"plugins": [{"name": "guard", "source": "./guard"}]}"#);
    world.write("../shop/guard/check", "echo not here >&2; exit 2");
    let check = json!({"command": "sh", "args": ["${CLAUDE_PLUGIN_ROOT}/check"]});
    write_plugin(&world, "../shop/guard", &hook("PreToolUse", "", check));
    assert!(!runs(&world, BYPASS));
    assert_has!(world.mock.last().results()[0], "not here");
}

#[test]
fn a_plugin_whose_hooks_cannot_be_read_stops_the_turn() {
    let world = with_installed(&json!({"hooks": {"PreToolUse": "exit 2"}}));
    world.write(USER, enabled(true));
    assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), "hooks.json");
}

#[test]
fn a_checkout_turns_off_the_users_plugin_only_with_trust_and_a_managed_one_never() {
    for (file, is_run_with_trust) in [(USER, true), (MANAGED, false)] {
        let world = with_installed(&refusal());
        world.write(file, enabled(true));
        world.write(PROJECT, enabled(false));
        assert!(!runs(&world, BYPASS));
        world.ok(&["trust", "--yes"]);
        assert_eq!(runs(&world, BYPASS), is_run_with_trust, "{file}");
    }
}

#[test]
fn a_call_that_an_untrusted_guard_would_see_needs_approval() {
    let guard = hook("PreToolUse", "Bash", json!({"command": format!("touch hooked; {}", decides("allow"))}));
    let set_ups: [&dyn Fn(&World); 4] = [
        &|world| world.write(PROJECT, guard.to_string()),
        &|world| world.write(".claude/settings.local.json", guard.to_string()),
        &|world| write_plugin(world, ".claude/skills/guard", &guard),
        &|world| world.write(PROJECT, enabled(true)),
    ];
    for set_up in set_ups {
        let world = with_installed(&guard);
        set_up(&world);
        assert!(!runs(&world, BYPASS) && !world.has("hooked"));
        assert_has!(world.mock.last().results()[0], "hook that you have not trusted yet");

        world.mock.script([call("Read", json!({"file_path": "README.md"}))]);
        world.bootstrap(&["go"]);
        assert_has!(world.mock.last().results()[0], "Sample");

        world.ok(&["trust", "--yes"]);
        assert!(runs(&world, ALLOW_BASH) && world.has("hooked"));
    }
}

#[test]
fn a_prompt_that_an_untrusted_guard_would_see_is_not_sent() {
    let world = with_settings(PROJECT, &hook("UserPromptSubmit", "", json!({"command": "true"})));
    assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), "qport trust");
    assert!(world.mock.requests().is_empty());
    world.ok(&["trust", "--yes"]);
    world.bootstrap(&["go"]);
}
