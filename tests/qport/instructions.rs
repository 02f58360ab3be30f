//! Imports, rules and the instructions of other folders, and files that a prompt names.

use serde_json::json;

use crate::support::mock::{bash, call};
use crate::support::{BYPASS, World, png};

#[test]
fn imports_rules_and_parents_arrive_with_the_first_request() {
    let world = World::new();
    world.write("CLAUDE.md", "\u{feff}See **@docs/a.md**.\r\n\r\n<!-- COMMENT -->\r\n`@docs/code.md` me@docs/code.md\r\n```\r\n@docs/code.md\r\n```");
    world.write("docs/a.md", "FIRST @b\\ c.md#part @../CLAUDE.md");
    world.write("docs/b c.md", "SECOND");
    world.write("docs/code.md", "QUOTED");
    world.write(".claude/rules/deep/r.md", "---\ndescription: FRONT\n---\nPROJECTRULE");
    world.write("../home/.claude/rules/r.md", "USERRULE @~/notes.md");
    world.write("../home/notes.md", "NOTES");
    world.write("../CLAUDE.md", "PARENT");
    world.write("../managed/CLAUDE.md", "MANAGED");
    assert_eq!(world.ok(&["bootstrap", "hi"]).err(), "");
    let text = world.mock.last().text();
    let places = ["MANAGED", "USERRULE", "NOTES", "PARENT", "FIRST", "SECOND", "PROJECTRULE"]
        .map(|word| text.find(word).expect(word));
    assert!(places.is_sorted(), "{text}");
    assert_lacks!(text, "QUOTED", "COMMENT", "FRONT");

    world.ok(&["-p", "hi", "--setting-sources", "user"]);
    assert_has!(world.mock.last().text(), "USERRULE");
    assert_lacks!(world.mock.last().text(), "FIRST", "PROJECTRULE");
}

#[test]
fn a_checkout_imports_from_outside_only_once_trusted_and_never_what_a_rule_hides() {
    let world = World::new();
    world.write("../home/notes.md", "OUTSIDE");
    world.write(".env", "HIDDEN");
    world.write("CLAUDE.md", "@~/notes.md @link.md @.env");
    world.sh("ln -s ../home/notes.md link.md; ln -s .env AGENTS.md; mkdir -p .claude/commands; ln -s ../../.env .claude/commands/a.md");
    let run = || world.ok(&["bootstrap", "hi", "--disallowed-tools=Read(.env)"]).err();
    assert_has!(run(), "needs trust", "a rule guards");
    assert_lacks!(world.mock.last().text(), "OUTSIDE", "HIDDEN");
    assert_has!(world.ok(&["trust", "--yes"]).out(), "home/notes.md");
    run();
    assert_has!(world.mock.last().text(), "OUTSIDE");
    assert_lacks!(world.mock.last().text(), "HIDDEN");
}

#[test]
fn scoped_instructions_arrive_once_with_their_file_and_outlast_compaction() {
    let world = World::new();
    world.write("src/CLAUDE.md", "NESTED");
    world.write("web/CLAUDE.md", "FORWEB");
    world.write("web/a.txt", "");
    world.write(".claude/rules/ts.md", "---\npaths:\n  - **/*.{ts,tsx} # both\n---\nFORTYPESCRIPT");
    world.write(".claude/rules/py.md", "---\npaths: \"src/*.py, *.pyi\"\n---\nFORPYTHON");
    let read = || call("Read", json!({"file_path": "src/lib.rs"}));
    world.mock.script([
        read(),
        read(),
        call("Write", json!({"file_path": "app/a.tsx", "content": ""})),
        bash("cat web/a.txt"),
    ]);
    world.bootstrap(&["go", BYPASS]);
    let counts =
        |text: String| ["NESTED", "FORTYPESCRIPT", "FORWEB", "FORPYTHON"].map(|word| text.matches(word).count());
    let requests = world.mock.requests();
    let seen: Vec<_> = requests.iter().map(|request| counts(request.text())).collect();
    assert_eq!(seen, [[0, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]]);
    assert!(requests.windows(2).all(|pair| pair[1].extends(&pair[0])));

    for (command, expected) in [("/compact", [1, 1, 1, 0]), ("/clear", [0; 4])] {
        world.ok(&["send", command]);
        world.ok(&["send", "go on"]);
        assert_eq!(counts(world.mock.last().text()), expected);
    }
}

#[test]
fn a_named_file_is_attached_as_far_as_rules_and_hooks_allow() {
    let world = World::new();
    world.write("my notes.md", format!("NOTES {}", crate::secrets::key()));
    world.write("shot.png", png(1, 1, 64));
    world.write("lines", "ONE\nTWO\nTHREE\n");
    for name in [".env", "guarded", "../home/outside"] {
        world.write(name, "TOPSECRET");
    }
    let hook = json!({"type": "command", "command": "! grep -q guarded || exit 2"});
    world.write("../home/.claude/settings.json", json!({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}).to_string());
    world.mock.script([call("Write", json!({"file_path": "README.md", "content": "new"}))]);
    let prompt = "Ask @someone: @README.md, @\"my notes.md\" (@lines#L2) @shot.png @src/ @.env @guarded @~/outside";
    let result = world.json(&["bootstrap", prompt, "--disallowed-tools=Read(.env)", "--permission-mode=acceptEdits"]);
    let first = world.mock.requests()[0].clone();
    assert_has!(first.text(), "# Sample", "NOTES [REDACTED", "TWO", "src/lib.rs", ".env could not be attached");
    assert_lacks!(first.text(), "TOPSECRET", "THREE");
    assert_eq!((first.blocks("image").len(), result["permission_denials"].as_array().unwrap().len()), (1, 3));
    assert_eq!(world.read("README.md"), "new");
}
