//! The user's and the project's commands and skills.

use serde_json::json;

use crate::support::World;
use crate::support::mock::{bash, call};

#[test]
fn a_projects_command_runs_and_allows_only_once_trusted_and_only_for_its_turn() {
    let world = World::new();
    let front = "---\nallowed-tools: Bash(touch:*), Bash(git log *)\nmodel: haiku # cheap\n---\n";
    world.write(
        ".claude/commands/c.md",
        format!("{front}!`touch $1` !`grep zzz README.md` Last: !`git log --format=%s@README.md` and @src/lib.rs"),
    );
    assert_has!(world.ok(&["bootstrap", "/c early"]).err(), "qport trust");
    assert_eq!((world.has("early"), &world.mock.last().body["model"]), (false, &json!("claude-opus-5-6")));
    assert_has!(world.ok(&["trust", "--yes"]).out(), "touch $1", "Bash(touch:*)");

    world.mock.script([bash("touch allowed")]);
    let id = world.bootstrap(&["/c embedded"]);
    assert_has!(world.mock.last().text(), "Last: First commit@README.md and", "pub fn answer");
    assert_eq!(world.mock.last().body["model"], "claude-haiku-5-5");
    world.mock.script([bash("touch later")]);
    world.ok(&["send", "more"]);
    assert_eq!(world.mock.last().body["model"], "claude-opus-5-6");
    assert_eq!(["embedded", "allowed", "later"].map(|name| world.has(name)), [true, true, false]);
    assert_eq!(world.json(&["diff-session", &id])[0]["files"], json!(["allowed", "embedded"]));

    assert_has!(world.run(&["send", "/c denied", "--disallowed-tools=Bash(touch:*)"]).expect(2).err(), "forbids it");
    assert_has!(world.run(&["send", "/c 'a; mkdir b'"]).expect(2).err(), "needs permission");
    world.write("../home/.claude/settings.json", r#"{"disableSkillShellExecution": true}"#);
    world.ok(&["send", "/c disabled"]);
    assert!(!world.has("denied") && !world.has("b") && !world.has("disabled"));
}

#[test]
fn a_skill_is_offered_and_loaded_and_one_that_allows_calls_needs_a_rule() {
    let world = World::new();
    world.write(
        "../home/.claude/skills/notes/SKILL.md",
        "---\ndescription: >\n  Write RELEASE notes\n---\nFor $ARGUMENTS read ${CLAUDE_SKILL_DIR}/more.md",
    );
    world.write("../home/.claude/skills/notes/more.md", "MORE");
    world
        .write("../home/.claude/skills/ship/SKILL.md", "---\nallowed-tools:\n  - Bash(touch:*)\n---\n!`touch shipped`");
    world.write(
        ".claude/skills/deploy/SKILL.md",
        "---\ndescription: MANUAL\ndisable-model-invocation: true\n---\nMANUAL",
    );
    let skill = |name| call("Skill", json!({"skill": name, "args": "v2"}));
    world.mock.script([
        skill("notes"),
        call("Read", json!({"file_path": "~/.claude/skills/notes/more.md"})),
        skill("deploy"),
        skill("ship"),
    ]);
    world.bootstrap(&["publish it"]);
    assert_has!(world.mock.requests()[0].text(), "Skill notes: Write RELEASE notes");
    assert_has!(
        world.mock.last().results().concat(),
        "For v2 read /",
        "MORE",
        "no skill \"deploy\"",
        "needs permission"
    );
    assert_lacks!(world.mock.last().text(), "MANUAL");
    assert!(!world.has("shipped"));

    world.mock.script([skill("ship"), skill("notes")]);
    world.bootstrap(&["go", "--allowed-tools=Skill(ship)", "--disallowed-tools=Skill(Notes *)"]);
    assert!(world.has("shipped"));
    assert_has!(world.mock.last().results()[1], "forbids it");
}

#[test]
fn what_a_command_restricts_holds_or_stops_it() {
    let world = World::new();
    world.write(".claude/commands/look.md", "---\ndisallowed-tools: Bash\n---\nLook.");
    world.write(".claude/commands/odd.md", "---\ndisallowed-tools: Bash(rm\n---\nLook.");
    world.write(".claude/commands/guarded.md", "---\nhooks:\n  PreToolUse:\n    - hooks: []\n---\nLook.");
    world.mock.script([bash("ls")]);
    assert_has!(world.ok(&["bootstrap", "/look"]).err(), "forbids it");
    assert_has!(world.run(&["bootstrap", "/odd"]).expect(2).err(), "not a permission rule");
    assert_has!(world.run(&["bootstrap", "/guarded"]).expect(2).err(), "PreToolUse");
}

#[test]
fn a_readme_among_the_agents_is_no_agent() {
    let world = World::new();
    world.write(".claude/agents/README.md", "# Our agents");
    world.bootstrap(&["hi"]);
    assert_lacks!(world.mock.last().text(), "Agent for Task: README");
}

#[test]
fn a_built_in_template_needs_no_trust() {
    assert_eq!(World::new().ok(&["bootstrap", "/review"]).err(), "");
}
