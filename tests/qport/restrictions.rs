//! What keeps work inside the workspace, or something private, holds without being asked for.

use qport::QueryEnginePort;
use serde_json::json;

use crate::guards::{ALLOW_BASH, MANAGED, USER, runs, with_settings};
use crate::support::mock::{Mock, bash, call};
use crate::support::{BYPASS, World};

const LOCAL: &str = ".claude/settings.local.json";

#[test]
fn no_rule_or_mode_removes_the_home_folder_or_the_workspace() {
    for flag in [ALLOW_BASH, "--allowed-tools=Bash(rm:*)", BYPASS] {
        let world = World::new();
        world.mock.script([bash("rm -rf ~"), bash(&format!("rm -rf {}", world.folder.display())), bash("rm -r src")]);
        world.bootstrap(&["go", flag]);
        assert_eq!(
            ["../home/.gitconfig", "README.md", "src"].map(|name| world.has(name)),
            [true, true, false],
            "{flag}"
        );
    }
}

#[test]
fn a_rule_for_a_program_stays_inside_the_workspace() {
    let world = World::new();
    world.write("../home/notes", "classified");
    world.mock.script(["cat ~/notes", "cp ~/notes copy", "sed -i s/c/x/ ../home/notes", "rm ~/notes"].map(bash));
    let turn = world.json(&["bootstrap", "go", "--allowed-tools=Bash(cat:*),Bash(cp:*),Bash(sed:*),Bash(rm:*)"]);
    assert_eq!(turn["permission_denials"].as_array().unwrap().len(), 4);
    assert_eq!((world.read("../home/notes").as_str(), world.has("copy")), ("classified", false));
}

#[test]
fn the_main_checkouts_local_rules_hold_in_a_linked_work_tree() {
    let mut world = with_settings(LOCAL, &json!({"permissions": {"deny": ["Bash(touch:*)"]}}));
    world.git("worktree add -q ../linked");
    world.folder = world.root.join("linked");
    assert!(!runs(&world, BYPASS));
}

#[test]
fn a_skill_for_a_limited_agent_does_not_run_with_all_tools() {
    let world = World::new();
    world
        .write(".claude/skills/look/SKILL.md", "---\ndescription: d\ncontext: fork\nagent: Explore\n---\nLook around.");
    // A subagent can start no other, so the skill could only run with its tools.
    world.mock.script([call("Task", json!({"prompt": "job"})), call("Skill", json!({"skill": "look"}))]);
    world.bootstrap(&["go", BYPASS]);
    assert_has!(world.mock.requests()[2].results()[0], "as the agent Explore");
    assert!(world.mock.requests().iter().all(|request| !request.text().contains("Look around.")));
}

#[tokio::test]
async fn a_host_that_passes_an_environment_gets_the_settings_unless_it_opts_out() {
    for (file, loads_settings) in [(USER, true), (MANAGED, true), (USER, false)] {
        let world = with_settings(file, &json!({"permissions": {"deny": ["Read(README.md)"]}}));
        world.mock.script([call("Read", json!({"file_path": "README.md"}))]);
        let mut config = world.config();
        config.loads_settings &= loads_settings;
        QueryEnginePort::from_workspace(config).unwrap().submit_message("go").await.unwrap();
        assert_eq!(world.mock.last().results()[0].contains("Sample"), !loads_settings, "{file}");
    }
}

#[test]
fn a_prompt_goes_nowhere_while_its_destination_is_not_trusted() {
    let gateway = Mock::start();
    for variables in [json!({"CLAUDE_CODE_USE_BEDROCK": "1"}), json!({"ANTHROPIC_BASE_URL": gateway.url})] {
        let world = with_settings(LOCAL, &json!({"env": variables}));
        let name = variables.as_object().unwrap().keys().next().unwrap();
        assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), name, "qport trust");
        assert!(world.mock.requests().is_empty() && gateway.requests().is_empty());
        world.bootstrap(&["go", "--setting-sources=user"]);
    }
    let world = with_settings(LOCAL, &json!({"env": {"ANTHROPIC_BASE_URL": gateway.url}}));
    world.ok(&["trust", "--yes"]);
    world.bootstrap(&["go"]);
    assert_eq!((world.mock.request_count(), gateway.request_count()), (0, 1));
}

#[test]
fn what_a_setting_keeps_private_is_not_sent() {
    let variable = |name: &str| json!({"env": {name: "1"}});
    for (settings, private) in [
        (json!({"claudeMdExcludes": ["**/repo/CLAUDE.md"]}), "Root rule"),
        (json!({"claudeMdExcludes": ["**/rules/**"]}), "Further rule"),
        (variable("CLAUDE_CODE_DISABLE_CLAUDE_MDS"), "Root rule"),
        (json!({"includeGitInstructions": false}), "On branch main"),
        (variable("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS"), "On branch main"),
        (variable("CLAUDE_CODE_DISABLE_ATTACHMENTS"), "pub fn answer"),
    ] {
        let world = World::new();
        world.write("CLAUDE.md", "Root rule");
        world.write(".claude/rules/further.md", "Further rule");
        world.bootstrap(&["See @src/lib.rs"]);
        assert_has!(world.mock.last().text(), private);
        // It only restricts, so a checkout needs no trust for it.
        world.write(".claude/settings.json", settings.to_string());
        world.bootstrap(&["See @src/lib.rs"]);
        assert_lacks!(world.mock.last().text(), private);
    }
}

#[test]
fn a_variable_that_qport_cannot_honour_stops_the_turn_by_name() {
    let names =
        ["SKIP_PROMPT_HISTORY", "RESTRICTED", "SCRIPT_CAPS", "SHELL_PREFIX", "SAFE_MODE", "SUBPROCESS_ENV_SCRUB"];
    // The last needs a sandbox, and this world has no program for one.
    for name in names.map(|name| format!("CLAUDE_CODE_{name}")) {
        let world = World::new().with(&name, "1");
        assert_has!(world.run(&["bootstrap", "go"]).expect(2).err(), name);
        assert!(world.mock.requests().is_empty());
    }
}

#[test]
fn print_keeps_nothing_when_history_is_to_be_skipped() {
    let world = World::new().with("CLAUDE_CODE_SKIP_PROMPT_HISTORY", "true");
    assert_eq!(world.ok(&["-p", "something private"]).out(), "reply 1\n");
    assert_lacks!(world.stored_text(), "something private");
}
