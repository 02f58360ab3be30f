//! What runs unasked, and what happens to the rest. The rules themselves are tested beside their code.

use serde_json::json;

use crate::support::mock::{bash, call};
use crate::support::pty::Terminal;
use crate::support::{BYPASS, World};

fn write(path: &str) -> crate::support::mock::Step {
    call("Write", json!({"file_path": path, "content": "text\n"}))
}

#[test]
fn each_mode_runs_what_it_says() {
    for (flags, expected) in [
        (&[][..], [true, false, false, false, false]),
        (&["--permission-mode=acceptEdits"], [true, false, true, false, true]),
        (&["--permission-mode=plan", "--allowed-tools=Bash,Edit"], [true, false, false, false, false]),
        (&["--allowed-tools", "Bash(touch:*) Edit(./made)", "--allowedTools=Read"], [true, true, true, false, true]),
        (&[BYPASS], [true; 5]),
        (&[BYPASS, "--disallowed-tools=bash,Write"], [true, true, false, false, false]),
    ] {
        let world = World::new();
        world.write("../outside", "x");
        let read = |path| call("Read", json!({"file_path": path}));
        world.mock.script([
            read("README.md"),
            read("../outside"),
            write("made"),
            write(".git/made"),
            bash("touch touched"),
        ]);
        let result = world.json(&[&["bootstrap", "go"], flags].concat());
        let ran: Vec<_> =
            world.mock.last().results().iter().map(|result| !result.contains("Permission denied")).collect();
        assert_eq!(ran, expected, "{flags:?}");
        assert_eq!(["made", ".git/made", "touched"].map(|name| world.has(name)), expected[2..], "{flags:?}");
        assert_eq!(
            result["permission_denials"].as_array().unwrap().len(),
            expected.iter().filter(|ran| !**ran).count()
        );
    }
}

#[test]
fn a_denial_names_the_call_and_the_flag() {
    let world = World::new();
    world.mock.script([bash("cargo test --all"), write("src/new.rs")]);
    let ran = world.ok(&["--json", "bootstrap", "go"]);
    let denial = &ran.json()["permission_denials"][0];
    assert_eq!(
        (&denial["tool_name"], &denial["tool_input"]),
        (&json!("Bash"), &json!({"command": "cargo test --all"}))
    );
    assert_eq!(denial["tool_use_id"], world.mock.last().blocks("tool_use")[0]["id"]);
    assert_has!(
        ran.err(),
        "--allowed-tools 'Bash(cargo test:*)'",
        "--permission-mode acceptEdits or --allowed-tools 'Edit(./src/new.rs)'"
    );
    assert_has!(world.run(&["send", "go", "--allowed-tools", "Bash(oops"]).expect(2).err(), "lacks its `)`");
}

#[test]
fn a_file_that_a_rule_forbids_is_in_no_search_and_no_diff() {
    let world = World::new();
    world.write("config/private.täxt", "old\n");
    world.commit("Add");
    world.write("config/private.täxt", "classified\n");
    world.repository().config().unwrap().set_bool("diff.noprefix", true).unwrap();
    std::os::unix::fs::symlink("config/private.täxt", world.folder.join("alias")).unwrap();
    world.mock.script([
        call("Grep", json!({"pattern": "class", "output_mode": "content"})),
        call("Read", json!({"file_path": "alias"})),
    ]);
    world.ok(&["bootstrap", "Show the diff", "--disallowed-tools", "Read(private.*)"]);
    assert_has!(world.mock.last().text(), "may not read unasked", "No matches", "Permission denied");
    assert_lacks!(world.mock.last().text(), "classified");
}

#[test]
fn a_terminal_is_asked_and_shown_the_command_or_the_diff() {
    let world = World::new();
    let edit = call("Edit", json!({"file_path": "src/lib.rs", "old_string": "41", "new_string": "42"}));
    let commands = ["rm README.md # \x1b[2K\r", "cp README.md a", "cp README.md b", "mkdir c"];
    world.mock.script([edit].into_iter().chain(commands.map(bash)));
    let mut terminal = Terminal::start(&world, &["bootstrap", "go"]);
    for (shown, keys) in [
        ("+    42", "y\r"),
        ("rm README.md # ␛[2K␍", "\r"),
        ("cp README.md a", "a\r"),
        ("cp README.md b", "y\r"),
        ("mkdir c", "\x03"),
    ] {
        terminal.wait_for(shown);
        terminal.wait_for("Allow?");
        terminal.type_keys(keys);
    }
    assert_eq!(terminal.exit_code(), 130);
    assert_has!(world.read("src/lib.rs"), "42");
    assert_eq!(["README.md", "a", "b", "c"].map(|name| world.has(name)), [true, true, true, false]);
    world.ok(&["send", "next"]);
    assert_has!(world.mock.last().results().join("\n"), "the user refused", "interrupted first");
}

#[test]
fn always_holds_for_the_rest_of_the_run_only() {
    let world = World::new();
    world.mock.script([bash("touch 1"), bash("touch 2")]);
    let mut terminal = Terminal::start(&world, &["bootstrap", "go"]);
    terminal.wait_for("Bash(touch:*)");
    terminal.type_keys("a\r");
    assert_eq!(terminal.exit_code(), 0);
    world.mock.script([bash("touch 3")]);
    world.ok(&["send", "again"]);
    assert_eq!(["1", "2", "3"].map(|name| world.has(name)), [true, true, false]);
}
