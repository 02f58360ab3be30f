//! The engine as an embedder uses it.

use qport::{Error, Event, QueryEnginePort, TurnStatus};
use serde_json::json;

use crate::support::mock::{Mishap, bash, call, say};
use crate::support::{World, fake_claude};

#[tokio::test]
async fn a_reload_changes_no_request() {
    let world = World::new();
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    world.mock.script([bash("echo 1.10e2"), say("one")]);
    engine.submit_message("Analyse the project").await.unwrap();
    let saved = engine.flush_transcript(Some("Title")).unwrap();
    let before = std::fs::read(&saved.path).unwrap();
    engine.submit_message("next").await.unwrap();
    drop(engine);

    world.replace_session(saved.session_id.as_str(), before);
    let mut engine = QueryEnginePort::from_saved_session(world.config(), &saved.session_id).unwrap();
    engine.submit_message("next").await.unwrap();
    let requests = world.mock.requests();
    assert_eq!(requests[2].body, requests[3].body);
}

#[tokio::test]
async fn events_tell_the_turn_in_order_and_can_grant_permission() {
    let world = World::new();
    world.mock.script([bash("touch made"), say("All done.")]);
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    // Spawning also shows that the future can move between threads.
    let turn = tokio::spawn(async move {
        let mut names = Vec::new();
        let on_event = |event: Event| {
            names.push(format!("{event:?}").split(['(', ' ']).next().unwrap().to_owned());
            if let Event::Permission(request) = event {
                assert_eq!(request.preview, "touch made");
                request.allow();
            }
        };
        (engine.stream_submit_message("go", on_event).await.unwrap(), names.join(" "))
    });
    let (result, names) = turn.await.unwrap();
    assert_eq!(
        names,
        "Started Thinking Message Permission ToolStarted Message ToolFinished Text Text Message Finished"
    );
    assert_eq!((result.status, result.text.as_str(), result.requests), (TurnStatus::Success, "All done.", 2));
    assert!(world.has("made"));
}

#[tokio::test]
async fn an_engine_goes_on_after_an_interrupt_and_after_a_dropped_turn() {
    let world = World::new();
    world.mock.script([say("first words").after(1, Mishap::Stall), say("second words").after(1, Mishap::Stall)]);
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    let controls = engine.controls();
    let on_text = |event| matches!(event, Event::Text(_)).then(|| controls.interrupt()).unwrap_or_default();
    assert_eq!(engine.stream_submit_message("one", on_text).await.unwrap().status, TurnStatus::Interrupted);

    let shown = tokio::sync::Notify::new();
    tokio::select! {
        _ = engine.stream_submit_message("two", |event| matches!(event, Event::Text(_)).then(|| shown.notify_one()).unwrap_or_default()) => unreachable!(),
        () = shown.notified() => {}
    }
    assert_eq!(engine.submit_message("three").await.unwrap().text, "reply 3");
    assert_has!(world.mock.last().text(), "first ", "second ");
}

#[tokio::test]
async fn a_second_engine_is_refused_within_one_process_too() {
    let world = World::new();
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    let id = engine.submit_message("hi").await.unwrap().session_id;
    assert!(matches!(QueryEnginePort::from_saved_session(world.config(), &id), Err(Error::Busy { .. })));
    assert_eq!(world.config().history().unwrap().inspect(&id).unwrap().summary.message_count, 2);
    assert_lacks!(format!("{engine:?}"), "test-key");
    drop(engine);
    QueryEnginePort::from_saved_session(world.config(), &id).unwrap();
}

#[tokio::test]
async fn interrupting_a_turn_and_dropping_it_leaves_the_next_one_alone() {
    let world = World::new();
    world.mock.script([say("first words").after(1, Mishap::Stall)]);
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    let (controls, shown) = (engine.controls(), tokio::sync::Notify::new());
    let on_text = |event| matches!(event, Event::Text(_)).then(|| shown.notify_one()).unwrap_or_default();
    tokio::select! {
        biased;
        () = async { shown.notified().await; controls.interrupt() } => {}
        _ = engine.stream_submit_message("one", on_text) => unreachable!(),
    }
    assert_eq!(engine.submit_message("two").await.unwrap().status, TurnStatus::Success);

    // An interrupt between turns still stops the next, once its prompt is stored.
    controls.interrupt();
    assert_eq!(engine.submit_message("three").await.unwrap().status, TurnStatus::Interrupted);
    assert_eq!(engine.submit_message("four").await.unwrap().status, TurnStatus::Success);
    assert_has!(world.mock.last().text(), "one", "two", "three");
}

#[tokio::test]
async fn a_turn_can_be_dropped_at_any_await() {
    let world = World::new();
    world.mock.respond_with(
        |request| if request.last_message().contains("go") { bash("echo x >> log") } else { say("done") },
    );
    let mut config = world.config();
    config.permission_mode = qport::PermissionMode::BypassPermissions;
    let mut engine = QueryEnginePort::from_workspace(config.clone()).unwrap();
    for polls in 1.. {
        let mut turn = Box::pin(engine.submit_message("go"));
        let mut left = polls;
        let is_finished = std::future::poll_fn(|context| {
            left -= 1;
            match turn.as_mut().poll(context) {
                std::task::Poll::Pending if left > 0 => std::task::Poll::Pending,
                state => std::task::Poll::Ready(state.map(Result::unwrap).is_ready()),
            }
        });
        if is_finished.await {
            break;
        }
    }
    let id = engine.session_id().clone();
    drop(engine);
    let mut engine = QueryEnginePort::from_saved_session(config, &id).unwrap();
    assert_eq!(engine.take_warnings(), []);
    assert_eq!(engine.submit_message("last").await.unwrap().text, "done");
}

/// The runtime has one thread. If a turn blocked it, this test would hang.
#[tokio::test]
async fn two_engines_share_a_thread_and_an_interrupt_does_not_wait_for_git() {
    let (stuck, free) = (World::new(), World::new());
    // A filter makes qport ask the `git` program, and this one does not answer until it is removed.
    stuck.write(".gitattributes", "*.bin filter=large");
    let _ = std::fs::remove_file(stuck.root.join("bin/git"));
    fake_claude::install(&stuck, "git", "#!/bin/sh\n: > ../asked\nwhile [ -e \"$0\" ]; do sleep 0.05; done\n");
    let mut slow = QueryEnginePort::from_workspace(stuck.config()).unwrap();
    let mut quick = QueryEnginePort::from_workspace(free.config()).unwrap();
    let controls = slow.controls();
    let meanwhile = async {
        while !stuck.has("../asked") {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
        let turn = quick.submit_message("two").await;
        controls.interrupt();
        turn
    };
    let (first, second) = tokio::join!(slow.submit_message("one"), meanwhile);
    assert_eq!([first.unwrap().status, second.unwrap().status], [TurnStatus::Interrupted, TurnStatus::Success]);
    assert_has!(stuck.stored_text(), "one");
}

#[tokio::test]
async fn a_subagents_events_say_whose_they_are() {
    let world = World::new();
    world.mock.script([call("Task", json!({"prompt": "look"})), bash("touch made"), say("Found it."), say("Done.")]);
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    let (mut own_text, mut child_text, mut calls, mut origins) = (String::new(), String::new(), Vec::new(), Vec::new());
    let on_event = |event| match event {
        Event::Text(text) => own_text += &text,
        Event::Permission(request) => {
            origins.push(request.call.subagent.clone().unwrap());
            request.allow();
        }
        Event::ToolStarted(call) => calls.push((call.tool_name, call.tool_use_id, call.subagent.is_some())),
        Event::Subagent { subagent, event, .. } => {
            origins.push(subagent);
            if let Event::Text(text) = *event {
                child_text += &text;
            }
        }
        _ => {}
    };
    let turn = engine.stream_submit_message("go", on_event).await.unwrap();
    assert_eq!((own_text.as_str(), child_text.as_str(), world.has("made")), ("Done.", "Found it.", true));
    assert_eq!(
        calls.iter().map(|(name, _, is_childs)| (name.as_str(), *is_childs)).collect::<Vec<_>>(),
        [("Task", false), ("Bash", true)]
    );
    origins.dedup();
    assert_eq!((origins.len(), &origins[0].tool_use_id), (1, &calls[0].1));
    assert_eq!(
        world.session(origins[0].session_id.as_str())["metadata"]["parent"]["session_id"],
        json!(turn.session_id)
    );
}

#[tokio::test]
async fn an_interrupt_does_not_let_in_a_prompt_that_cannot_fit() {
    let world = World::new();
    let mut engine = QueryEnginePort::from_workspace(world.config()).unwrap();
    engine.submit_message("small").await.unwrap();
    engine.controls().interrupt();
    let turn = engine.submit_message("huge ".repeat(2_000_000)).await.unwrap();
    assert_eq!(turn.status, TurnStatus::Interrupted);
    engine.submit_message("next").await.unwrap();
    assert_lacks!(world.stored_text(), "huge");
}

#[test]
fn the_librarys_messages_name_no_command_line() {
    let command_line = regex::Regex::new(r#""[^"\n]*(?:[a-z,;] `?--[a-z]|`qport [a-z])[^"\n]*""#).unwrap();
    // These are about the flags of other programs.
    let about_others = ["claude_code/probe.rs", "permission/expansion.rs", "process/bubblewrap.rs"];
    for (file, code) in crate::layout::library_sources() {
        if !about_others.iter().any(|name| file.ends_with(name)) {
            assert_eq!(command_line.find(&code).map(|found| found.as_str()), None, "{file}");
        }
    }
}
