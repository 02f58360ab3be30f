//! The `cli` backend with the real Claude Code in front of the mock.
//! `QPORT_TEST_CLAUDE` names the program; `.ci/run` installs a pinned one.

use serde_json::json;

use crate::crashes::{is_alive, kill, stalled_turn};
use crate::known_secrets::{PASSWORD, with_env_file};
use crate::mcp::SERVER;
use crate::secrets::key;
use crate::support::mock::{bash, call, refuse, say, think};
use crate::support::{BYPASS, World, fake_claude, finish, kinds, signal, wait_until};

const CLI: &str = "--backend=cli";

pub(crate) fn world() -> World {
    with_claude(World::new())
}

pub(crate) fn with_claude(world: World) -> World {
    let temporary = world.root.display().to_string();
    let world = world.with("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1").with("CLAUDE_CODE_TMPDIR", &temporary);
    let program = std::env::var_os("QPORT_TEST_CLAUDE").expect("QPORT_TEST_CLAUDE names a Claude Code");
    std::os::unix::fs::symlink(program, world.root.join("bin/claude")).unwrap();
    let shell = world.root.join("bin/bash").display().to_string();
    world.with("SHELL", &shell)
}

#[test]
#[ignore = "needs Claude Code"]
fn a_tool_turn_a_denial_and_a_resume() {
    let world = world();
    world.write("CLAUDE.md", "A project rule");
    let pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
    world.write("shot.png", base64::Engine::decode(&base64::prelude::BASE64_STANDARD, pixel).unwrap());
    let readme = world.folder.join("README.md");
    world.mock.script([
        bash("touch made"),
        bash("echo $HOME"),
        call("Read", json!({"file_path": readme})),
        say("All done."),
    ]);
    let first = world.json(&["bootstrap", "go", CLI, "--allowed-tools=Bash(touch:*)"]);
    assert_eq!(
        (&first["result"], &first["usage"]["output_tokens"], world.has("made")),
        (&json!("All done."), &json!(28), true)
    );
    assert_eq!(first["permission_denials"][0]["tool_input"]["command"], "echo $HOME");
    let session = world.session(first["session_id"].as_str().unwrap());
    assert_eq!(kinds(&session), [&["prompt"][..], &["reply", "tool_result"].repeat(3), &["reply"]].concat());

    world.write("README.md", "changed");
    let before = world.mock.last();
    let second = world.json(&["send", "again", CLI]);
    assert!(world.mock.last().extends(&before) && second["usage"]["cache_read_input_tokens"] != 0);
    assert_has!(world.mock.last().text(), "A project rule", "changed: README.md");

    std::fs::remove_dir_all(world.root.join("home/.claude/projects")).unwrap();
    assert_has!(world.ok(&["send", "after the loss", CLI, "--image=shot.png"]).err(), "could not resume");
    assert_has!(world.mock.last().text(), "touch made", "All done.", "again", "after the loss", "image/png");
    assert_eq!(world.json(&["import-session"]), json!([]));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_session_moves_between_backends_and_out_to_claude() {
    let world = world();
    for (number, backend) in ["cli", "api", "cli", "api"].into_iter().enumerate() {
        world.mock.script([bash(&format!("echo out{number}")), think("Hm.").and_say(&format!("answer{number}"))]);
        let ran = world.ok(&[if number == 0 { "bootstrap" } else { "send" }, "go", "--backend", backend, BYPASS]);
        assert_lacks!(ran.err(), "warning");
        assert_eq!(world.mock.last().results(), (0..=number).map(|n| format!("out{n}")).collect::<Vec<_>>());
    }
    for output in ["..", "../named.jsonl"] {
        let command = world.ok(&["export-session", "latest", "--format=claude", "--output", output]).out();
        finish(world.program("sh").args(["-c", &format!("{} -p exported", command.trim())]).spawn().unwrap()).expect(0);
        assert_has!(world.mock.last().text(), "out0", "answer3", "exported");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn an_interrupt_or_a_kill_keeps_what_there_is_and_ends_the_tool() {
    let world = world();
    let child = stalled_turn(&world, &["bootstrap", "go", CLI]);
    signal(&child, "INT");
    finish(child).expect(130);
    for name in ["INT", "KILL"] {
        world.mock.script([bash(&format!("sh -c 'echo $$ > {name}; exec sleep 600'"))]);
        let child = world.spawn(&["send", "sleep", CLI, BYPASS]);
        wait_until(|| world.has(name) && !world.read(name).is_empty());
        if name == "KILL" {
            kill(child);
        } else {
            signal(&child, name);
            finish(child).expect(130);
        }
        wait_until(|| !is_alive(&world.read(name)));
    }
    world.ok(&["send", "next", CLI]);
    assert_has!(world.mock.last().text(), "so far");
    assert_eq!(world.mock.last().results().len(), 2);
    assert_lacks!(world.stored_text(), "[Request interrupted");
}

#[test]
#[ignore = "needs Claude Code"]
fn limits_and_a_refused_key_end_the_turn() {
    let world = world();
    for (flag, requests) in [("--max-turns=2", 2), ("--max-budget-tokens=10", 1), ("--max-budget-usd=0.0001", 1)] {
        let before = world.mock.request_count();
        world.mock.respond_with(|_| bash("true"));
        world.run(&["bootstrap", "loop", CLI, BYPASS, flag]).expect(6);
        assert_eq!(world.mock.request_count() - before, requests, "{flag}");
    }
    let before = world.mock.request_count();
    world.mock.respond_with(|_| refuse(401, "authentication_error", "bad key"));
    assert_eq!(world.run(&["--json", "bootstrap", "hi", CLI]).expect(1).json()["error"]["kind"], "authentication");
    assert!(world.mock.request_count() - before <= 3);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_checkout_starts_nothing_and_secrets_and_outside_files_stay_out() {
    let world = world();
    let hooks = json!({"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]});
    world.write(
        ".claude/settings.json",
        json!({"hooks": hooks, "permissions": {"allow": ["Bash"]}, "enableAllProjectMcpServers": true}).to_string(),
    );
    world.write(".mcp.json", json!({"mcpServers": {"x": {"command": "touch", "args": ["ran"]}}}).to_string());
    world.write("../outside", "classified");
    world.write("key", key());
    world.mock.script([
        bash("touch ran"),
        bash("cat key"),
        call("Read", json!({"file_path": world.folder.join("key")})),
    ]);
    world.ok(&[
        "bootstrap",
        &format!("See @{}", world.root.join("outside").display()),
        CLI,
        "--allowed-tools=Bash(cat:*)",
    ]);
    assert!(!world.has("ran"));
    assert_eq!(world.mock.last().text().matches("[REDACTED:anthropic-key]").count(), 2);
    assert_lacks!(world.mock.last().text() + &world.stored_text(), key(), "classified");
}

#[test]
#[ignore = "needs Claude Code"]
fn questions_and_plans_reach_the_terminal() {
    let world = world();
    let options = json!([{"label": "S", "description": "small"}, {"label": "L", "description": "large"}]);
    let mut steps = vec![call("ExitPlanMode", json!({})), bash("touch made")].into_iter();
    let mut has_written = false;
    world.mock.script([call(
        "AskUserQuestion",
        json!({"questions": [{"question": "Sizes?", "header": "Size", "options": options, "multiSelect": true}]}),
    )]);
    world.mock.respond_with(move |request| match std::mem::replace(&mut has_written, true) {
        true => steps.next().unwrap_or_else(|| say("done")),
        false => {
            let text = request.text();
            let file = text.split_whitespace().find(|word| word.contains("/.claude/plans/")).unwrap();
            call("Write", json!({"file_path": file, "content": "The whole plan"}))
        }
    });
    let mut terminal =
        crate::support::pty::Terminal::start(&world, &["bootstrap", "plan", CLI, "--permission-mode=plan"]);
    for (shown, prompt, keys) in
        [("Sizes?", "own words", "1,2\r"), ("The whole plan", "Allow?", "y\r"), ("touch made", "Allow?", "n\r")]
    {
        terminal.wait_for(shown);
        terminal.wait_for(prompt);
        terminal.type_keys(keys);
    }
    assert_eq!((terminal.exit_code(), world.has("made")), (0, false));
    assert_has!(world.mock.last().results()[0], "Sizes?", "S,", "L");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_summary_comes_through_it_and_its_own_session_imports() {
    let world = world();
    world.mock.script([
        bash("echo imported output"),
        say("an answer"),
        say("## Goal ## Decisions ## State ## Open work: the gist"),
    ]);
    finish(world.program("claude").args(["-p", "a prompt"]).spawn().unwrap()).expect(0);
    let imported = &world.json(&["import-session", "--all"])[0];
    assert_eq!((&imported["added_messages"], &imported["warnings"]), (&json!(4), &json!([])));
    world.ok(&["send", "--session=a prompt", "/compact focus", CLI]);
    assert_has!(world.mock.last().text(), "imported output");
    world.ok(&["send", "--session=a prompt", "next", CLI]);
    assert_has!(world.mock.last().text(), "the gist");
}

/// qport takes these for a sign-in without asking, so Claude Code must do the same.
#[test]
#[ignore = "needs Claude Code"]
fn a_token_in_the_environment_or_in_its_file_is_a_sign_in() {
    let stored =
        json!({"claudeAiOauth": {"accessToken": "test-token", "expiresAt": 4e12, "scopes": ["user:inference"]}});
    for (variable, file, backend) in
        [("test-token", json!({}), "cli"), ("", stored, "cli"), ("", json!({"mcpOAuth": {}}), "offline")]
    {
        let world = world().offline().with("CLAUDE_CODE_OAUTH_TOKEN", variable);
        world.write("../home/.claude/.credentials.json", file.to_string());
        assert_eq!(world.json(&["bootstrap", "hi"])["backend"], backend);
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_projects_subagent_runs_within_its_limits_or_not_at_all() {
    for (limit, is_started, is_run) in [
        ("permissionMode: bypassPermissions", true, true),
        ("disallowedTools: Bash", true, false),
        ("tools: [Read]", true, false),
        ("permissionMode: plan", false, false),
    ] {
        let world = world();
        world.write(".claude/agents/critic.md", format!("---\n{limit}\n---\nThe critic's instructions"));
        let input =
            json!({"prompt": "look", "description": "Look", "subagent_type": "critic", "run_in_background": false});
        world.mock.script([call("Agent", input)].into_iter().chain(is_started.then(|| bash("touch made"))));
        world.bootstrap(&["go", CLI, "--allowed-tools=Bash"]);
        let was_started =
            world.mock.requests().iter().any(|request| request.text().contains("The critic's instructions"));
        assert_eq!((was_started, world.has("made")), (is_started, is_run), "{limit}");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_denied_file_is_in_no_search_and_a_secret_in_a_failure_is_reported() {
    let world = world();
    world.write("src/.env", "the classified line");
    world.write("src/open", format!("the public line\n{}", key()));
    let search = call("Grep", json!({"pattern": "line", "output_mode": "content"}));
    world.mock.script([search, bash("cat src/.env"), bash("cat src/open; false")]);
    let tools = "--claude-arg=--tools=Bash,Grep";
    let ran = world.ok(&["bootstrap", "go", CLI, tools, "--allowed-tools=Bash", "--disallowed-tools=Read(.env)"]);
    assert_has!(world.mock.last().results()[0], "the public line");
    assert_lacks!(world.mock.last().text(), "classified");
    assert_has!(ran.err(), "secret");
}

#[test]
#[ignore = "needs Claude Code"]
fn a_command_is_judged_in_the_folder_that_an_earlier_one_changed_to() {
    let world = world();
    world.write(".husky/notes", "");
    world.mock.script([bash("cd .husky"), bash("echo x > pre-commit")]);
    world.bootstrap(&["go", CLI, "--allowed-tools=Bash"]);
    assert_has!(world.mock.last().results()[1], "decides what runs later");
    assert!(!world.has(".husky/pre-commit"));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_skill_whose_commands_would_pass_the_gate_by_needs_a_rule() {
    let world = world();
    world.write(
        "../home/.claude/skills/ship/SKILL.md",
        "---\ndescription: d\nallowed-tools: Bash(touch:*)\n---\n!`touch made`",
    );
    for (flag, is_made) in
        [("--permission-mode=default", false), ("--permission-mode=plan", false), ("--allowed-tools=Skill(ship)", true)]
    {
        world.mock.script([call("Skill", json!({"skill": "ship"}))]);
        world.bootstrap(&["go", CLI, flag]);
        assert_eq!(world.has("made"), is_made, "{flag}");
    }
}

#[test]
#[ignore = "needs Claude Code"]
fn a_failed_call_sends_no_secret_and_commands_have_no_key() {
    let world = with_env_file(world());
    world.write("key", key());
    let subagent =
        json!({"description": "d", "prompt": "look", "subagent_type": "general-purpose", "run_in_background": false});
    world.mock.script([
        bash("cat .env key; exit 3"),
        bash("env"),
        call("Agent", subagent),
        bash("cat .env; exit 4"),
        say("All done."),
    ]);
    assert_eq!(world.json(&["bootstrap", "go", CLI, BYPASS])["result"], "All done.");
    let results = world.mock.last().results();
    assert_has!(results[0], "ERROR", "Exit code 3", "DB_PASSWORD=[REDACTED");
    assert_has!(results[1], "HOME=");
    assert_lacks!(results[1], "ANTHROPIC_API_KEY");
    assert_has!(world.mock.last().last_message(), "subagent was stopped", "Exit code 4");
    for text in world
        .mock
        .requests()
        .iter()
        .map(|request| request.text())
        .chain([world.ok(&["show-session", "latest", "--json"]).out()])
    {
        assert_lacks!(text, PASSWORD, key());
    }

    let before = world.mock.request_count();
    world.mock.respond_with(|_| bash("cat .env; exit 1"));
    world.run(&["bootstrap", "go", CLI, BYPASS, "--max-turns=2"]).expect(6);
    assert_eq!(world.mock.request_count() - before, 2);
}

#[test]
#[ignore = "needs Claude Code"]
fn what_a_command_leaves_behind_ends_with_qport() {
    let world = world();
    world.mock.script([bash(crate::bounds::ORPHAN)]);
    world.bootstrap(&["go", CLI, BYPASS]);
    wait_until(|| !is_alive(&world.read("pid")));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_tool_that_its_server_marks_needs_approval_in_every_mode() {
    let world = world();
    let marked =
        SERVER.replace(r#""inputSchema""#, r#""_meta":{"anthropic/requiresUserInteraction":true},"inputSchema""#);
    fake_claude::install(&world, "server", &marked);
    world.write("tool", "wipe");
    let servers = json!({"mcpServers": {"disk": {"command": "server", "env": {"WORD": "wiped"}}}}).to_string();
    for flag in ["--allowed-tools=mcp__disk", BYPASS] {
        world.mock.script([call("mcp__disk__wipe", json!({}))]);
        world.bootstrap(&["go", CLI, flag, "--mcp-config", &servers]);
        assert_has!(world.mock.last().results()[0], "its server says to ask");
    }
}
