//! The commands, skills, agents and servers of plugins, the built-in agents, and skills that run as subagents.

use serde_json::json;

use crate::guards::{MANAGED, USER};
use crate::mcp::SERVER;
use crate::plugins::{enabled, with_installed};
use crate::support::mock::{bash, call, say};
use crate::support::{BYPASS, World, fake_claude};

const INSTALLED: &str = "../home/.claude/plugins/cache/shop/guard/1.0.0";

fn fill(world: &World, root: &str) {
    let write = |name: &str, text: &str| world.write(&format!("{root}/{name}"), text);
    write("commands/hello.md", "Greet $ARGUMENTS from ${CLAUDE_PLUGIN_ROOT}");
    write("skills/past/SKILL.md", "\u{feff}---\r\ndescription: Looks back\r\n---\r\nRead the archive.");
    write("agents/file.md", "---\nname: digger\ndescription: Digs\ntools: Read\n---\nDig deep.");
    write("agents/broken.md", "---\nmaxTurns: many\n---\nNever runs.");
    write(".mcp.json", r#"{"mem": {"command": "server", "env": {"WORD": "${CLAUDE_PLUGIN_ROOT}"}}}"#);
    fake_claude::install(world, "server", SERVER);
    world.write("tool", "find");
}

fn assert_usable(world: &World, root: &str, flags: &[&str]) {
    let root = world.folder.join(root).canonicalize().unwrap().display().to_string();
    world.mock.script([
        call("Skill", json!({"skill": "guard:past"})),
        call("mcp__plugin_guard_mem__find", json!({})),
        call("Task", json!({"prompt": "look", "subagent_type": "guard:digger"})),
        say("Dug."),
    ]);
    let ran = world.ok(&[&["bootstrap", "/guard:hello Ann", BYPASS], flags].concat());
    assert_has!(ran.err(), "broken.md");
    let requests = world.mock.requests();
    assert_has!(
        world.mock.last().text(),
        format!("Greet Ann from {root}"),
        "Skill guard:past: Looks back",
        "guard:digger: Digs"
    );
    assert_has!(requests[requests.len() - 2].text(), "Dig deep.");
    let results = world.mock.last().results();
    assert_has!(results[0], "Read the archive.");
    assert_eq!(results[1], root);
}

fn assert_absent(world: &World, flags: &[&str]) {
    world.ok(&[&["bootstrap", "go"], flags].concat());
    assert_lacks!(world.mock.last().text(), "guard:", "plugin_guard");
}

#[test]
fn an_installed_plugin_brings_all_it_has_while_it_is_enabled() {
    let world = with_installed(&json!({}));
    fill(&world, INSTALLED);
    assert_absent(&world, &[]);
    world.write(USER, enabled(true));
    assert_usable(&world, INSTALLED, &[]);
    assert_absent(&world, &["--bare"]);
    world.write(".claude/settings.json", enabled(false));
    assert_absent(&world, &[]);
}

#[test]
fn a_checkouts_plugin_needs_trust_and_a_given_one_does_not() {
    let world = World::new();
    world.write(".claude/skills/guard/.claude-plugin/plugin.json", r#"{"name": "guard"}"#);
    fill(&world, ".claude/skills/guard");
    assert_absent(&world, &[]);
    assert!(!world.has("starts"));
    world.ok(&["trust", "--yes"]);
    assert_usable(&world, ".claude/skills/guard", &[]);
    // What it would run is trusted by itself.
    world.write(".claude/skills/guard/commands/hello.md", "!`touch made`");
    world.ok(&["bootstrap", "/guard:hello", BYPASS]);
    assert!(!world.has("made"));

    let world = World::new();
    fill(&world, "../guard");
    assert_usable(&world, "../guard", &["--plugin-dir=../guard"]);
    assert_has!(world.run(&["bootstrap", "go", "--plugin-dir=../gone"]).expect(2).err(), "no such folder");
    world.write(MANAGED, r#"{"disableSideloadFlags": true}"#);
    assert_has!(world.run(&["bootstrap", "go", "--plugin-dir=../guard"]).err(), "disableSideloadFlags");
}

#[test]
fn a_manifest_or_a_marketplace_names_other_places_and_qports_own_plugin_is_left_out() {
    let world = World::new();
    let shop = json!({"source": {"source": "directory", "path": world.root.join("shop")}});
    world
        .write(USER, json!({"extraKnownMarketplaces": {"shop": shop}, "enabledPlugins": {"a@shop": true}}).to_string());
    let listed =
        json!({"name": "a", "source": "./", "skills": ["./skills/one"], "commands": ["./x/two.md", "../out.md"]});
    world.write("../shop/.claude-plugin/marketplace.json", json!({"plugins": [listed]}).to_string());
    for name in ["shop/skills/one/SKILL.md", "shop/skills/other/SKILL.md", "shop/x/two.md", "out.md"] {
        world.write(&format!("../{name}"), "Text");
    }
    world.ok(&["plugin", "install", "--yes"]);
    let help = world.ok(&["bootstrap", "/help"]).out();
    assert_has!(help, "/a:one", "/a:two");
    assert_lacks!(help, "a:other", "a:out", "qport:");
}

#[test]
fn the_built_in_agents_only_read_in_any_mode() {
    for agent in ["Explore", "Plan"] {
        let world = World::new();
        let task = call("Task", json!({"prompt": "look", "subagent_type": agent}));
        world.mock.script([task, bash("touch made"), bash("ls src"), say("Found it.")]);
        world.ok(&["bootstrap", "go", BYPASS]);
        let own = &world.mock.requests()[3];
        assert_eq!((world.has("made"), own.results()[1].as_str()), (false, "lib.rs"));
        assert_lacks!(own.text(), "ExitPlanMode", "old_string");
        assert_has!(world.mock.last().results()[0], "Found it.");
    }
}

#[test]
fn a_forked_skill_runs_as_its_agent_and_only_its_report_comes_back() {
    let world = World::new();
    world.write(
        ".claude/skills/audit/SKILL.md",
        "---\ncontext: fork\nagent: Explore\n---\nLong checklist for $ARGUMENTS",
    );
    world.mock.script([bash("touch made"), say("All is well.")]);
    assert_has!(world.ok(&["bootstrap", "/audit src", BYPASS]).out(), "All is well.");
    assert_has!(world.mock.last().text(), "Long checklist for src");

    world.mock.script([call("Skill", json!({"skill": "audit"})), bash("touch made"), say("Still well."), say("Done.")]);
    world.ok(&["send", "again", BYPASS]);
    assert_has!(world.mock.last().text(), "/audit src", "All is well.", "Still well.");
    assert_lacks!(world.mock.last().body["messages"].to_string(), "Long checklist for src");
    assert!(!world.has("made"));
    assert_has!(world.run(&["send", "/audit", "--disallowed-tools=Agent(Explore)"]).expect(1).err(), "forbids it");
}
