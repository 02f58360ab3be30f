//! The engine as an embedder uses it.

use qport::{Error, Event, QueryEnginePort, TurnStatus};

use crate::support::World;
use crate::support::mock::{Mishap, bash, say};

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

    std::fs::write(&saved.path, before).unwrap();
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
    let interrupter = engine.interrupter();
    let on_text = |event| matches!(event, Event::Text(_)).then(|| interrupter.interrupt()).unwrap_or_default();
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
