//! `qport acp`, as an editor sees it.

use std::io::Write;
use std::process::Stdio;

use base64::Engine as _;
use serde_json::{Value, json};

use crate::crashes::is_alive;
use crate::support::client::Client;
use crate::support::mock::{Mishap, bash, call, say, think};
use crate::support::{BYPASS, World, kinds, png, strings_in, wait_until};

fn new_session(editor: &mut Client, world: &World) -> String {
    let answer = editor.call("session/new", json!({"cwd": world.folder, "mcpServers": []}));
    answer["result"]["sessionId"].as_str().unwrap_or_else(|| panic!("{answer}")).to_owned()
}

fn prompt(id: &str, text: &str) -> Value {
    json!({"sessionId": id, "prompt": [{"type": "text", "text": text}]})
}

fn updates<'a>(editor: &'a Client, kind: &'a str) -> Vec<&'a Value> {
    editor.seen.iter().map(|line| &line["params"]["update"]).filter(|update| update["sessionUpdate"] == kind).collect()
}

/// Answers the next request for permission, and returns its call.
fn choose(editor: &mut Client, option: &str) -> Value {
    let mut request = editor.until(|line| line["method"] == "session/request_permission");
    editor.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": {"outcome": {"outcome": "selected", "optionId": option}}}));
    request["params"]["toolCall"].take()
}

#[test]
fn a_turn_shows_its_calls_and_goes_on_in_the_terminal_and_back() {
    let world = World::new();
    let edit = json!({"file_path": "src/lib.rs", "old_string": "41", "new_string": "42"});
    let todos = json!({"todos": [{"content": "Fix it", "status": "in_progress"}]});
    world.mock.script([
        call("TodoWrite", todos),
        call("Edit", edit),
        bash("touch no"),
        call("Nonsense", json!({})),
        think("So.").and_say("Done."),
    ]);
    let mut editor = Client::start(&world, &["acp"]);
    let id = new_session(&mut editor, &world);
    let turn = editor.ask("session/prompt", prompt(&id, "fix it"));
    let asked = choose(&mut editor, "allow");
    let path = world.folder.join("src/lib.rs");
    assert_eq!((&asked["kind"], &asked["locations"][0]["path"]), (&json!("edit"), &json!(path)));
    assert_eq!(asked["content"], json!([{"type": "diff", "path": path, "oldText": "41", "newText": "42"}]));
    assert_has!(strings_in(&choose(&mut editor, "no such option")["content"]), "touch no");
    assert_eq!(editor.until(|line| line["id"] == turn)["result"]["stopReason"], "end_turn");
    assert!(world.read("src/lib.rs").contains("42") && !world.has("no"));
    let statuses = updates(&editor, "tool_call_update").into_iter().map(|update| update["status"].as_str().unwrap());
    assert_eq!(
        statuses.collect::<Vec<_>>(),
        ["in_progress", "completed", "in_progress", "completed", "failed", "failed"]
    );
    assert_eq!(updates(&editor, "plan")[0]["entries"][0]["content"], "Fix it");
    for kind in ["agent_thought_chunk", "available_commands_update", "usage_update", "session_info_update"] {
        assert!(!updates(&editor, kind).is_empty(), "{kind}");
    }

    world.run(&["send", "--session", &id, "too early"]).expect(4);
    editor.ask("session/close", json!({"sessionId": id}));
    assert!(editor.call("session/resume", json!({"sessionId": id, "cwd": world.folder}))["result"].is_object());
    editor.call("session/close", json!({"sessionId": id}));
    world.ok(&["-p", "--continue", "from the terminal"]);
    editor.seen.clear();
    assert_eq!(editor.call("session/list", json!({}))["result"]["sessions"][0]["sessionId"], id);
    editor.call("session/load", json!({"sessionId": id, "cwd": world.folder, "mcpServers": []}));
    assert_eq!(updates(&editor, "user_message_chunk")[1]["content"]["text"], "from the terminal");
    assert_eq!(updates(&editor, "tool_call").len(), 4);
    let before = world.mock.last();
    editor.call("session/prompt", prompt(&id, "and back"));
    assert!(world.mock.last().extends(&before));
    assert_eq!(editor.finish(), Some(0));
}

#[test]
fn the_menus_change_the_mode_and_the_model_within_the_guards() {
    let world = World::new();
    world.write(".claude/settings.json", r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#);
    let mut editor = Client::start(&world, &["acp"]);
    let id = new_session(&mut editor, &world);
    let mut set = |option: &str, value: &str| {
        editor.call("session/set_config_option", json!({"sessionId": id, "configId": option, "value": value}))
    };
    assert_has!(strings_in(&set("mode", "bypassPermissions")["error"]), "disables");
    assert_eq!(set("mode", "auto")["error"]["code"], -32602);
    set("mode", "plan");
    assert_eq!(set("model", "haiku")["result"]["configOptions"][1]["currentValue"], "haiku");

    let question =
        json!({"questions": [{"question": "Which?", "header": "Which", "options": [{"label": "A"}, {"label": "B"}]}]});
    world.mock.script([call("AskUserQuestion", question), call("ExitPlanMode", json!({"plan": "The plan"}))]);
    let turn = editor.ask("session/prompt", prompt(&id, "plan it"));
    assert_eq!(choose(&mut editor, "1")["title"], "Which?");
    assert_has!(strings_in(&choose(&mut editor, "allow")), "The plan");
    editor.until(|line| line["id"] == turn);
    assert_eq!(updates(&editor, "current_mode_update").last().unwrap()["currentModeId"], "default");
    assert_has!(world.mock.last().body["model"].to_string(), "haiku");
    assert_has!(world.mock.last().results()[0], "B");
}

#[test]
fn links_pass_the_rules_and_images_and_selections_arrive() {
    let world = World::new();
    world.write("a note.txt", "NOTED");
    world.write("secret.txt", "HIDDEN");
    let mut editor = Client::start(&world, &["acp", "--disallowed-tools=Read(secret.txt)"]);
    let id = new_session(&mut editor, &world);
    let link = |name: &str| json!({"type": "resource_link", "name": name, "uri": format!("file://{}/{name}", world.folder.display())});
    let image = json!({"type": "image", "mimeType": "image/png", "data": base64::prelude::BASE64_STANDARD.encode(png(1, 1, 100))});
    let selection =
        json!({"type": "resource", "resource": {"uri": "file:///x#L1", "text": "```\nSELECTED @README.md"}});
    let blocks = json!([{"type": "text", "text": "see"}, link("a%20note.txt"), link("secret.txt"), image, selection]);
    editor.call("session/prompt", json!({"sessionId": id, "prompt": blocks}));
    assert_has!(world.mock.last().text(), "NOTED", "SELECTED");
    assert_lacks!(world.mock.last().text(), "HIDDEN", "# Sample");
    assert_eq!(world.mock.last().blocks("image").len(), 1);
}

#[test]
fn a_bad_line_or_a_stalled_turn_holds_up_no_other_session() {
    let (world, other) = (World::new(), World::new());
    let mut editor = Client::start(&world, &["acp", BYPASS]);
    let (stalled, busy) = (new_session(&mut editor, &world), new_session(&mut editor, &other));
    world.mock.script([say("one two three").after(1, Mishap::Stall), bash("touch here")]);
    let turn = editor.ask("session/prompt", prompt(&stalled, "slow"));
    editor.until(|line| line["params"]["update"]["sessionUpdate"] == "agent_message_chunk");
    let queued = editor.ask("session/prompt", prompt(&stalled, "queued"));

    for (line, code) in [("{broken".to_owned(), -32700), ("x".repeat(65 << 20), -32700), ("[]".to_owned(), -32600)] {
        editor.send(format!("\r\n{line}"));
        assert_eq!(editor.until(|line| line["error"].is_object())["error"]["code"], code);
    }
    assert_eq!(editor.call("session/prompt", json!({"sessionId": busy}))["error"]["code"], -32602);
    assert_eq!(editor.call("session/prompt", prompt("unknown", "hi"))["error"]["code"], -32002);
    assert_eq!(editor.call("session/new", json!({"cwd": "relative", "mcpServers": []}))["error"]["code"], -32602);
    assert_eq!(editor.call("session/prompt", prompt(&busy, "quick"))["result"]["stopReason"], "end_turn");
    assert!(other.has("here") && other.session_path(&busy).exists());

    editor.send(json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": stalled}}));
    for request in [turn, queued] {
        assert_eq!(editor.until(|line| line["id"] == request)["result"]["stopReason"], "cancelled");
    }
    assert_eq!(kinds(&world.session(&stalled)), ["prompt", "reply", "prompt"]);
    assert_eq!(editor.call("session/prompt", prompt(&stalled, "again"))["result"]["stopReason"], "end_turn");
}

#[test]
fn a_client_that_dies_or_stops_reading_loses_nothing_and_leaves_no_process() {
    for is_dead in [true, false] {
        for args in [&["acp"][..], &["--input-format=stream-json", "--output-format=stream-json", "--resume=job"]] {
            let world = World::new();
            world.bootstrap(&["start", "--session-id=job"]);
            let command = if is_dead || args == ["acp"] { "echo $$ > pid; exec sleep 60" } else { "echo $$ > pid" };
            world.mock.script([say(&"word ".repeat(30_000)).and_call("Bash", json!({"command": command}))]);
            let mut child = world.command(&[args, &[BYPASS]].concat()).stdin(Stdio::piped()).spawn().unwrap();
            let (mut input, mut send) = (child.stdin.take().unwrap(), Vec::new());
            if args == ["acp"] {
                writeln!(
                    input,
                    "{}",
                    json!({"id": 1, "method": "session/resume", "params": {"sessionId": "job", "cwd": world.folder}})
                )
                .unwrap();
                std::io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0]).unwrap();
                send.push(json!({"id": 2, "method": "session/prompt", "params": prompt("job", "go")}));
            } else {
                send.push(json!({"type": "user", "message": {"content": "go"}}));
            }
            send.iter().for_each(|line| writeln!(input, "{line}").unwrap());
            wait_until(|| world.has("pid") && world.read("pid").ends_with('\n'));
            let _input = if is_dead { (drop(child.stdout.take()), Some(input)).1 } else { (drop(input), None).1 };
            wait_until(|| child.try_wait().unwrap().is_some());
            wait_until(|| !is_alive(&world.read("pid")));
            assert_eq!(kinds(&world.session("job"))[2..5], ["prompt", "reply", "tool_result"]);
        }
    }
}

#[test]
fn a_session_goes_by_the_name_that_loaded_it_and_an_approval_shows_every_change() {
    let world = World::new();
    world.bootstrap(&["first"]);
    world.write("twice", "old one\nold two\n");
    let edit = json!({"file_path": "twice", "old_string": "old", "new_string": "new", "replace_all": true});
    world.mock.script([call("Read", json!({"file_path": "twice"})), call("Edit", edit)]);
    let mut editor = Client::start(&world, &["acp"]);
    editor.call("session/load", json!({"sessionId": "latest", "cwd": world.folder, "mcpServers": []}));
    let turn = editor.ask("session/prompt", prompt("latest", "go"));
    assert_has!(strings_in(&choose(&mut editor, "allow")["content"]), "+new one", "+new two");
    assert_eq!(editor.until(|line| line["id"] == turn)["result"]["stopReason"], "end_turn");
}

#[test]
fn continue_finds_the_session_of_a_server_that_was_killed_in_its_first_turn() {
    let world = World::new();
    world.bootstrap(&["an older session"]);
    world.mock.script([bash("kill -9 $(cat ../server)")]);
    let mut editor = Client::start(&world, &["acp", BYPASS]);
    world.write("../server", editor.child.id().to_string());
    let id = new_session(&mut editor, &world);
    editor.ask("session/prompt", prompt(&id, "cut off"));
    assert_eq!(editor.child.wait().unwrap().code(), None);
    world.ok(&["-p", "--continue", "go on"]);
    assert_eq!(crate::remotes::prompts(&world.session(&id)), ["cut off", "go on"]);
}

#[test]
fn a_dozen_sessions_record_their_calls_at_once_with_few_open_files() {
    const CALLS: usize = 8;
    let world = World::new();
    let before = world.tree();
    world.mock.respond_with(|request| match request.results().len() {
        done @ ..CALLS => {
            let name = request.text().split_once("write-to-").unwrap().1[..2].to_owned();
            call("Write", json!({"file_path": format!("{name}-{done}"), "content": "text"}))
        }
        _ => say("Done."),
    });
    let mut editor = Client::of(world.limited_to_files(256, &["acp", BYPASS]));
    let ids: Vec<_> = (0..12).map(|_| new_session(&mut editor, &world)).collect();
    for (number, id) in ids.iter().enumerate() {
        editor.ask("session/prompt", prompt(id, &format!("write-to-{number:02}")));
    }
    for _ in &ids {
        editor.until(|line| line["result"]["stopReason"] == "end_turn");
    }
    assert_eq!(editor.finish(), Some(0));
    assert_eq!(world.tree().len(), before.len() + ids.len() * CALLS);
    for id in &ids {
        world.ok(&["rewind-session", id, "--to=0", "--yes"]);
    }
    assert_eq!(world.tree(), before);
}

#[test]
fn without_credentials_the_editor_is_told_to_authenticate_and_how() {
    let world = World::new().with("ANTHROPIC_API_KEY", "");
    let mut editor = Client::start(&world, &["acp"]);
    let methods = editor.call("initialize", json!({"protocolVersion": 1}))["result"]["authMethods"].take();
    assert_has!(methods[0]["description"].to_string(), "ANTHROPIC_API_KEY");
    let id = new_session(&mut editor, &world);
    assert_eq!(editor.call("session/prompt", prompt(&id, "hi"))["error"]["code"], -32000);
    assert_eq!(editor.call("authenticate", json!({"methodId": methods[0]["id"]}))["result"], json!({}));
}
