//! `qport plugin install`, `uninstall` and `status`.

use serde_json::{Value, json};

use crate::plugin_recording::listed;
use crate::support::claude_hooks::{Claude, wait_for_sync, with_plugin};
use crate::support::pty::Terminal;
use crate::support::{World, files_below};

const FOLDER: &str = "../home/.claude/skills/qport";

fn states(world: &World) -> Vec<Value> {
    let status = world.json(&["plugin", "status"]);
    status["installations"].as_array().unwrap().iter().map(|place| place["state"].clone()).collect()
}

#[test]
fn installing_shows_all_it_writes_and_uninstalling_keeps_the_sessions() {
    let world = World::new();
    let shown = world.run(&["plugin", "install"]).expect(2).out();
    assert!(!world.has("../home/.claude"));
    let world = with_plugin(world);
    let written = files_below(&world.root.join("home/.claude"));
    assert!(written.len() > 5 && written.iter().all(|path| shown.contains(path.to_str().unwrap())), "{shown}");
    assert_eq!(states(&world), ["installed", "not_installed"]);

    let mut claude = Claude::start(&world);
    claude.turn("kept", &[]);
    claude.exit();
    world.ok(&["plugin", "uninstall"]);
    assert!(!world.has(FOLDER));
    assert_eq!(listed(&world)[0]["title"], "kept");
    assert_has!(world.ok(&["plugin", "uninstall"]).out(), "was not in");
}

#[test]
fn it_offers_to_import_each_projects_sessions_into_that_project() {
    let mut world = World::new();
    Claude::silent(&world, "here").user_line("of this project");
    world.sh("git init -q ../other; git init -q ../private; echo 'record = false' > ../private/.qport.toml");
    for name in ["other", "private"] {
        world.folder = world.root.join(name);
        Claude::silent(&world, name).user_line(format!("of the {name} one"));
    }
    world.folder = world.root.join("repo");
    let mut terminal = Terminal::start(&world, &["plugin", "install"]);
    for (question, answer) in [("Write it?", "y\r"), ("Import the 3 sessions", "n\r")] {
        terminal.wait_for(question);
        terminal.type_keys(answer);
    }
    assert_eq!((terminal.exit_code(), listed(&world).len()), (0, 0));
    assert_eq!(world.json(&["plugin", "install", "--project", "--yes"])["imported"], 1);
    assert_eq!(world.json(&["plugin", "install", "--yes"])["imported"], 1);
    let all = world.ok(&["list-sessions", "--all-projects", "--json"]).out();
    assert_has!(all, "of this project", "of the other one");
    assert!(!all.contains("private one") && !world.has("../other/.port_sessions"));
}

#[test]
fn what_was_deleted_or_kept_from_recording_is_not_imported_unasked() {
    let mut world = with_plugin(World::new());
    for (record, removal) in [("1", &["delete-session"][..]), ("1", &["delete-session", "--purge"]), ("0", &[])] {
        world = world.with("QPORT_RECORD", record);
        let mut claude = Claude::start(&world);
        claude.turn("unwanted", &[]);
        let id = claude.exit();
        wait_for_sync(&world);
        if !removal.is_empty() {
            world.ok(&[removal, &[&id]].concat());
        }
    }
    let world = world.with("QPORT_RECORD", "1");
    assert_eq!((&world.json(&["plugin", "install", "--yes"])["imported"], listed(&world).len()), (&0.into(), 0));
}

#[test]
fn a_projects_plugin_names_no_path_in_git_and_qports_own_turns_leave_it_out() {
    let world = World::new();
    world.ok(&["plugin", "install", "--project", "--yes"]);
    let world = with_plugin(world);
    world.sh(&format!("git add -A; ! git grep -q --cached -F '{}'", env!("CARGO_BIN_EXE_qport")));
    assert_eq!(states(&world), ["installed", "installed"]);
    assert_lacks!(world.ok(&["bootstrap", "hi"]).err(), "warning");
    assert_eq!((listed(&world).len(), world.has(".git/qport/recordings")), (1, false));
}

#[test]
fn what_is_not_the_plugin_is_neither_overwritten_nor_removed() {
    let world = World::new();
    world.write(&format!("{FOLDER}/SKILL.md"), "the user's");
    world.sh("mkdir -p .claude/skills ../elsewhere; ln -s ../../../elsewhere .claude/skills/qport");
    for args in [&["install", "--yes"][..], &["uninstall"], &["install", "--project", "--yes"]] {
        assert_has!(world.run(&[&["plugin"], args].concat()).expect(2).err(), "move it away");
    }
    assert_eq!(files_below(&world.folder.join(FOLDER)).len() + files_below(&world.root.join("elsewhere")).len(), 1);
}

#[test]
fn doctor_and_status_say_why_nothing_would_be_recorded() {
    let world = with_plugin(World::new());
    let finding = |code| {
        let checks = world.run(&["doctor", "--json"]).expect(code).json();
        let check = checks.as_array().unwrap().iter().find(|check| check["name"] == "plugin").unwrap().clone();
        format!("{}: {}", check["status"].as_str().unwrap(), check["evidence"])
    };
    assert_has!(finding(0), "pass");
    for (settings, cause) in [
        (json!({"disableAllHooks": true}), "hooks off"),
        (json!({"enabledPlugins": {"qport@skills-dir": false}}), "enabledPlugins"),
    ] {
        world.write("../home/.claude/settings.json", settings.to_string());
        assert_has!(finding(0), "warning", cause);
        assert_has!(world.ok(&["plugin", "status"]).out(), cause);
    }
    world.write(&format!("{FOLDER}/program"), "/gone/qport\n");
    assert_has!(finding(1), "failure", "binary is missing");
    world.write(&format!("{FOLDER}/hooks/hooks.json"), "{}");
    assert_has!(finding(0), "outdated");
}

#[test]
fn a_projects_copy_is_named_by_status_and_by_uninstall() {
    let world = World::new();
    world.ok(&["plugin", "install", "--project", "--yes"]);
    assert_has!(world.ok(&["plugin", "uninstall"]).out(), "uninstall --project");
    assert_lacks!(world.ok(&["plugin", "status"]).out(), "are recorded.");
    assert_lacks!(world.ok(&["plugin", "uninstall", "--project"]).out(), "uninstall --project");
}
