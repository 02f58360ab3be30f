//! The plugin in the real Claude Code, on its screen.

use std::sync::mpsc;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::plugin_real::world;
use crate::plugin_recording::listed;
use crate::support::claude_hooks::{recorded, wait_for_sync};
use crate::support::mock::{Mishap, Step, bash, call, say};
use crate::support::pty::Terminal;
use crate::support::{World, kinds, strings_in, wait_until};

/// Keys that come faster than this are taken for a paste.
const PAUSE: Duration = Duration::from_millis(500);
const UP: &str = "\x1b[A";

/// With this as `~/.claude.json`, no dialog comes at the start.
pub(crate) fn onboarded(world: &World) -> String {
    let projects = json!({world.folder.to_str().unwrap(): {"hasTrustDialogAccepted": true}});
    json!({"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["test-key"]}, "projects": projects})
        .to_string()
}

struct Screen<'w> {
    world: &'w World,
    terminal: Terminal,
    steps: mpsc::Sender<Step>,
}

impl<'w> Screen<'w> {
    fn start(world: &'w World, args: &[&str]) -> Self {
        world.write("../home/.claude.json", onboarded(world));
        let (steps, script) = mpsc::channel();
        // The screen also asks for titles and the like, without tools.
        world.mock.respond_with(move |request| {
            (!request.asks_for_summary()).then(|| script.try_recv().ok()).flatten().unwrap_or_else(|| say("Useless"))
        });
        let args = [&["--permission-mode=manual", r#"--settings={"tui":"default"}"#], args].concat();
        let terminal = Terminal::of_program(world, &world.root.join("bin/claude"), &args);
        terminal.see(&["❯", "manual mode"]);
        Self { world, terminal, steps }
    }

    fn press(&mut self, keys: &[&str]) {
        for key in keys {
            std::thread::sleep(PAUSE);
            self.terminal.type_keys(key);
        }
    }

    fn send(&mut self, text: &str, steps: impl IntoIterator<Item = Step>) {
        steps.into_iter().for_each(|step| self.steps.send(step).unwrap());
        self.press(&["\x15", text, "\r"]);
    }

    /// A turn that needs no dialog.
    fn turn(&mut self, prompt: &str, calls: impl IntoIterator<Item = Step>) {
        let answer = format!("Answer to {}", prompt.replace(|c: char| !c.is_alphanumeric(), ""));
        self.send(prompt, calls.into_iter().chain([say(&answer)]));
        self.terminal.see(&[&answer]);
    }

    fn exit(mut self) {
        self.send("/exit", []);
        assert_eq!(self.terminal.exit_code(), 0);
        wait_for_sync(self.world);
    }
}

fn titled(world: &World, title: &str) -> Value {
    let rows = listed(world);
    let row = rows.iter().find(|row| row["title"] == title).unwrap_or_else(|| panic!("no {title} in {rows:?}"));
    recorded(world, row["session_id"].as_str().unwrap())
}

#[test]
#[ignore = "needs Claude Code"]
fn a_session_is_followed_through_rename_compact_branch_clear_and_resume() {
    let world = world();
    let id = uuid::Uuid::new_v4().to_string();
    let mut screen = Screen::start(&world, &["--session-id", &id]);
    screen.turn("Never touch billing.py", []);
    screen.turn("/qport:pin Use tabs", []);
    screen.turn("!echo by-the-user", []);
    screen.send("/rename Named", []);
    screen.send("/compact", []);
    screen.terminal.see(&["Compacted"]);
    screen.turn("compacted", []);
    assert_has!(world.mock.last().text(), "[m1] Never touch billing.py", "session:\n\nUse tabs");
    screen.send("/branch Branched", []);
    screen.turn("on the branch", []);
    screen.send("/clear", []);
    screen.send("/rename Cleared", []);
    screen.turn("afresh", []);
    assert_has!(world.mock.last().text(), "Use tabs");
    screen.send(&format!("/resume {id}"), []);
    screen.terminal.see(&["Answer to compacted"]);
    screen.turn("resumed", []);
    screen.exit();

    let [first, branch, cleared] = ["Named", "Branched", "Cleared"].map(|title| titled(&world, title));
    assert_eq!(listed(&world).len(), 3);
    assert_has!(strings_in(&first), "<bash-stdout>by-the-user", "Answer to resumed");
    assert_eq!([&first, &branch, &cleared].map(|session| &session["metadata"]["turn_count"]), [4, 4, 1]);
    assert_eq!(["compaction", "rewind"].map(|kind| kinds(&first).iter().filter(|own| **own == kind).count()), [1, 0]);
    assert_eq!(branch["metadata"]["parent"]["session_id"], first["session_id"]);
    assert_eq!(cleared["metadata"]["parent"]["session_id"], branch["session_id"]);
    assert!(!world.has(".port_sessions"));
}

#[test]
#[ignore = "needs Claude Code"]
fn its_own_rewind_takes_back_a_command_but_not_what_the_user_did_in_the_dialog() {
    let world = world();
    let mut screen = Screen::start(&world, &[]);
    screen.turn("kept", []);
    screen.send("undone", [bash("echo command >> README.md; rm src/lib.rs"), say("Changed.")]);
    screen.terminal.see(&["Do you want to proceed?"]);
    world.write("README.md", "the user's\n");
    world.write("mine", "");
    // A call that seems this long would own only the files that it names.
    std::thread::sleep(Duration::from_secs(3));
    screen.press(&["\r"]);
    screen.terminal.see(&["Changed."]);

    screen.send("/rewind", []);
    screen.press(&[UP, "\r"]);
    screen.terminal.see(&["Restore conversation"]);
    screen.press(&["\r"]);
    screen.terminal.see(&["restore  README.md", "restore  src/lib.rs", "Take them back"]);
    assert!(!world.has("src/lib.rs"));
    screen.press(&["1"]);
    wait_until(|| world.has("src/lib.rs"));
    screen.turn("instead", []);
    screen.exit();
    assert_eq!((world.read("README.md").as_str(), world.has("mine")), ("the user's\n", true));
    let session = recorded(&world, "latest");
    assert_eq!(kinds(&session).iter().filter(|kind| **kind == "rewind").count(), 1);
    world.mock.respond_with(|_| say("In qport."));
    world.ok(&["send", "--session=latest", "go on"]);
    assert_has!(world.mock.last().text(), "kept", "instead");
    assert_lacks!(world.mock.last().text(), "undone");
}

#[test]
#[ignore = "needs Claude Code"]
fn claude_codes_restoring_of_edits_and_qports_of_commands_agree() {
    let world = world();
    let before = world.tree();
    let mut screen = Screen::start(&world, &["--allowedTools=Bash,Edit"]);
    screen.turn("kept", []);
    let path = world.folder.join("src/lib.rs");
    let edit = call("Edit", json!({"file_path": path, "old_string": "41", "new_string": "42"}));
    let again = call("Edit", json!({"file_path": path, "old_string": "42", "new_string": "43"}));
    screen.turn(
        "both",
        [call("Read", json!({"file_path": path})), edit, again, bash("echo more >> src/lib.rs; touch made")],
    );
    screen.send("/rewind", []);
    screen.press(&[UP, "\r"]);
    screen.terminal.see(&["1. Restore code and conversation"]);
    screen.press(&["\r"]);
    screen.terminal.see(&["remove   made", "Take them back"]);
    screen.press(&["1"]);
    wait_until(|| !world.has("made"));
    screen.exit();
    assert_eq!(world.tree(), before);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_dismissed_call_owns_no_file_and_a_rewind_in_conflict_says_so() {
    let world = world();
    let mut screen = Screen::start(&world, &[]);
    screen.send("dismissed", [bash("touch never")]);
    screen.terminal.see(&["Do you want to proceed?"]);
    world.write("mine", "the user's");
    screen.press(&["\x1b"]);
    screen.terminal.see(&["Interrupted"]);
    screen.send("changes", [bash("echo claude > README.md"), say("Changed.")]);
    screen.terminal.see(&["Do you want to proceed?"]);
    screen.press(&["\r"]);
    screen.terminal.see(&["Changed."]);
    // The answer shows before the hook that ends its turn has run.
    wait_until(|| listed(&world)[0]["status"] != "running");
    assert_lacks!(world.ok(&["rewind-session", "latest", "--to=0"]).out(), "mine");

    world.write("README.md", "the user's\n");
    screen.send("/rewind", []);
    screen.press(&[UP, "\r"]);
    screen.terminal.see(&["Restore conversation"]);
    screen.press(&["\r"]);
    screen.terminal.see(&["These files stay as they are", "conflict README.md"]);
    screen.exit();
}

#[test]
#[ignore = "needs Claude Code"]
fn a_work_tree_a_queued_prompt_an_interrupt_and_a_closed_terminal_are_followed() {
    let world = world();
    let mut screen = Screen::start(&world, &["--allowedTools=Bash,EnterWorktree"]);
    screen.turn("move", [call("EnterWorktree", json!({"name": "w1"})), bash("touch made")]);
    screen.send("wait", [bash("touch begun; until [ -e go ]; do sleep 0.1; done"), bash("touch half; sleep 600")]);
    wait_until(|| world.has(".claude/worktrees/w1/begun"));
    screen.send("typed meanwhile", []);
    std::thread::sleep(PAUSE);
    world.write(".claude/worktrees/w1/go", "");
    wait_until(|| world.has(".claude/worktrees/w1/half"));
    screen.press(&["\x1b"]);
    screen.terminal.see(&["Interrupted"]);
    screen.terminal.signal(Signal::HUP);
    screen.terminal.exit_code();
    wait_for_sync(&world);

    let session = recorded(&world, "latest");
    assert_eq!(
        [&session["metadata"]["turn_count"], &session["workspace_context"]["branch"]],
        [&json!(3), &json!("worktree-w1")]
    );
    assert_eq!(strings_in(&session["messages"]).matches("typed meanwhile").count(), 1);
    let plan = world.json(&["-C", ".claude/worktrees/w1", "rewind-session", "latest", "--to=0"]);
    assert_has!(plan["removed"].to_string(), "made", "half");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_kill_during_a_reply_keeps_the_prompt() {
    let world = world();
    let mut screen = Screen::start(&world, &[]);
    screen.turn("first", []);
    screen.send("cut off", [say("Half of it").after(1, Mishap::Stall)]);
    wait_until(|| world.mock.requests().iter().any(|request| request.text().contains("cut off")));
    screen.terminal.signal(Signal::KILL);
    screen.terminal.exit_code();
    std::fs::remove_dir_all(world.root.join("home/.claude/projects")).unwrap();
    assert_eq!(kinds(&recorded(&world, "latest")), ["prompt", "reply", "prompt"]);
    assert_eq!(listed(&world)[0]["status"], "interrupted");
}
