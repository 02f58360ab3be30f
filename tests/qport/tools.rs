//! What each tool does, seen from the model's side.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::mock::{bash, call, say, think};
use crate::support::{BYPASS, World, png, wait_until};

/// Runs the calls in a new session, one to a reply, and returns their results.
pub(crate) fn results(world: &World, calls: &[(&str, Value)]) -> Vec<String> {
    world.mock.script(calls.iter().map(|(name, input)| call(name, input.clone())));
    world.bootstrap(&["go", BYPASS]);
    world.mock.last().results()
}

pub(crate) fn edit(path: &str, old: &str, new: &str) -> (&'static str, Value) {
    ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

pub(crate) fn read(path: &str) -> (&'static str, Value) {
    ("Read", json!({"file_path": path}))
}

#[test]
fn a_task_of_several_rounds_really_fixes_a_file() {
    let world = World::new();
    world.write("add.sh", "add() { echo $(($1 - $2)); }\n");
    world.write("check.sh", ". ./add.sh\n[ $(add 2 3) = 5 ] && echo PASSED || { echo FAILED; exit 1; }\n");
    let (name, input) = edit("add.sh", "$1 - $2", "$1 + $2");
    world.mock.script([
        bash("sh check.sh"),
        call("Grep", json!({"pattern": r"add\(\)", "output_mode": "content"})),
        call("Read", json!({"file_path": "add.sh"})),
        call(name, input),
        bash("sh check.sh"),
        say("Fixed the sign."),
    ]);
    let ran =
        world.ok(&["bootstrap", "Fix add", "--permission-mode=acceptEdits", "--allowed-tools", "Bash(sh check.sh)"]);

    assert_eq!(world.read("add.sh"), "add() { echo $(($1 + $2)); }\n");
    let old = "add() { echo $(($1 - $2)); }";
    assert_eq!(
        world.mock.last().results(),
        ["ERROR: Exit code 1\nFAILED", &format!("add.sh:1:{old}"), &format!("1\t{old}\n"), "Updated add.sh", "PASSED"]
    );
    assert_eq!(
        ran.err(),
        "✗ Bash(sh check.sh)\n✓ Grep(add\\(\\))\n✓ Read(add.sh)\n✓ Edit(add.sh)\n✓ Bash(sh check.sh)\n"
    );
}

#[test]
fn calls_of_one_reply_keep_their_order_around_a_write() {
    let world = World::new();
    let calls = [
        read("README.md"),
        read("src/lib.rs"),
        edit("README.md", "Sample", "Changed"),
        read("README.md"),
        read("none"),
    ];
    world
        .mock
        .script([calls.into_iter().fold(think("All at once."), |step, (name, input)| step.and_call(name, input))]);
    world.bootstrap(&["go", BYPASS]);
    let results = world.mock.last().results();
    assert_eq!([&results[0], &results[3]], ["1\t# Sample\n", "1\t# Changed\n"]);
    assert_has!(results[4], "ERROR: Cannot read none");
}

#[test]
fn edit_keeps_line_endings_marks_and_modes() {
    let world = World::new();
    for (before, old, new, after) in [
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb\r\nc", "\nb\n", "\n", "a\r\nc"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\nb\r\nc\n", "b", "b\nb", "a\nb\r\nb\r\nc\n"),
        ("\u{feff}größe\n", "größe", "size", "\u{feff}size\n"),
    ] {
        world.write("file", before);
        std::fs::set_permissions(world.folder.join("file"), std::fs::Permissions::from_mode(0o751)).unwrap();
        assert_eq!(results(&world, &[edit("file", old, new)]), ["Updated file"]);
        assert_eq!(world.read("file"), after);
        assert_eq!(world.folder.join("file").metadata().unwrap().permissions().mode() & 0o777, 0o751);
    }
}

#[test]
fn edit_and_write_refuse_what_would_lose_text() {
    let world = World::new();
    world.write("twice", "x x\n");
    let write = |path| ("Write", json!({"file_path": path, "content": "new\n"}));
    let all = ("Edit", json!({"file_path": "twice", "old_string": "x", "new_string": "y", "replace_all": true}));
    let change = ("Bash", json!({"command": "echo more >> README.md"}));
    let calls = [edit("twice", "x", "y"), edit("twice", "z", "y"), write("README.md"), read("README.md"), change];
    let results = results(
        &world,
        &[&calls[..], &[edit("README.md", "Sample", "x"), write("README.md"), all, write("new/file")]].concat(),
    );
    let expected = [
        "2 times",
        "does not occur",
        "Read it before",
        "Sample",
        "(no output)",
        "have changed since",
        "has changed since",
        "Updated",
        "Created",
    ];
    results.iter().zip(expected).for_each(|(result, expected)| assert_has!(result, expected));
    assert_eq!(
        [world.read("README.md"), world.read("twice"), world.read("new/file")],
        ["# x\nmore\n", "y y\n", "new\n"]
    );
}

#[test]
fn an_edit_in_a_later_turn_keeps_what_the_user_changed() {
    let world = World::new();
    results(&world, &[read("README.md")]);
    world.write("README.md", "# Sample\nmine\n");
    let (name, input) = edit("README.md", "Sample", "x");
    world.mock.script([call(name, input)]);
    world.ok(&["send", "edit", BYPASS]);
    assert_has!(world.mock.last().results()[1], "have changed since you read it");
    assert_eq!(world.read("README.md"), "# x\nmine\n");
}

#[test]
fn read_pages_long_files_and_shows_images() {
    let world = World::new();
    world.write("long", (1..=3000).map(|n| format!("line {n}\r\n")).collect::<String>());
    world.write("wide", "🦀".repeat(100_000));
    world.write("binary", [1, 0, 2]);
    world.write("empty", "");
    world.write("shot.png", png(4, 4, 64));
    let page = ("Read", json!({"file_path": "long", "offset": 2999, "limit": 1}));
    let results = results(
        &world,
        &[read("long"), page, read("wide"), read("binary"), read("empty"), read("src"), read("shot.png")],
    );
    let expected = [
        "2000\tline 2000\n[The file has 3000 lines. Continue with offset 2001.]",
        "2999\tline 2999\n[",
        "🦀 [… 98000 more characters",
        "binary file",
        "0 lines",
        "folder",
        "image/png",
    ];
    results.iter().zip(expected).for_each(|(result, expected)| assert_has!(result, expected));
}

#[test]
fn glob_and_grep_leave_out_what_git_ignores() {
    let world = World::new();
    world.write(".gitignore", "target\n");
    world.write("target/lib.rs", "fn answer() {}\n");
    world.write(".hidden/note.md", "The ANSWER\r\nis here\r\n");
    let results = results(
        &world,
        &[
            ("Glob", json!({"pattern": "*.rs"})),
            ("Glob", json!({"pattern": "**/*"})),
            ("Glob", json!({"pattern": world.folder.join("src/*")})),
            ("Grep", json!({"pattern": "answer", "-i": true})),
            ("Grep", json!({"pattern": "ANSWER$", "output_mode": "content", "-C": 1, "glob": "*.md"})),
            ("Grep", json!({"pattern": r"u32 \{\s+41", "output_mode": "count", "multiline": true, "type": "rust"})),
            ("Grep", json!({"pattern": ".", "output_mode": "content", "path": "src/lib.rs", "head_limit": 1})),
            ("Grep", json!({"pattern": "nowhere"})),
        ],
    );
    let expected = [
        "src/lib.rs",
        ".gitignore\n.hidden/note.md\nREADME.md\nsrc/lib.rs",
        "src/lib.rs",
        ".hidden/note.md\nsrc/lib.rs",
        ".hidden/note.md:1:The ANSWER\n.hidden/note.md-2-is here",
        "src/lib.rs:1",
        "src/lib.rs:1:pub fn answer() -> u32 {\n[There are more than these 1 lines. Narrow the search.]",
        "No matches",
    ];
    assert_eq!(results, expected);
}

#[test]
fn long_output_is_capped_between_characters_and_logged_whole() {
    let world = World::new();
    let commands =
        ["seq 200000; exit 3", "printf a; for n in $(seq 100000); do printf 🦀; done", r"printf 'a\377b' >&2"];
    let results = results(&world, &commands.map(|command| ("Bash", json!({"command": command}))));
    assert_has!(results[0], "ERROR: Exit code 3\n1\n2\n", "bytes left out", "\n200000\n[Full output");
    assert!(results.iter().all(|result| result.len() < 31_000));
    assert_lacks!(results[1], "\u{fffd}");
    assert_eq!(results[2], "a\u{fffd}b");
    let log =
        |result: &str| std::fs::read_to_string(result.rsplit_once(", or ").unwrap().1.trim_end_matches(']')).unwrap();
    assert_eq!((log(&results[0]).lines().count(), log(&results[1])), (200_000, format!("a{}", "🦀".repeat(100_000))));
}

#[test]
fn nothing_that_a_command_started_outlives_it() {
    let world = World::new();
    let sleeper = |name| format!("sh -c 'echo $$ > {name}; exec sleep 600'");
    let calls = [
        (
            "Bash",
            json!({"command": format!("echo begun; apart {}; echo never", sleeper("foreground")), "timeout": 1500}),
        ),
        (
            "Bash",
            json!({"command": format!("{} & until [ -s background ]; do sleep 0.01; done; cat; echo over", sleeper("background"))}),
        ),
    ];
    let results = results(&world, &calls);
    assert_eq!(results, ["ERROR: Timed out after 1500 ms and was killed. Its output until then:\nbegun", "over"]);
    for name in ["foreground", "background"] {
        wait_until(|| !crate::crashes::is_alive(&world.read(name)));
    }
}
