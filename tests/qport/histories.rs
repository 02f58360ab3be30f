//! Whatever happened before, the mock accepts every request. The cases are seeded.

use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use qport::{Event, PermissionMode, QueryEnginePort};
use serde_json::{Value, json};

use crate::support::mock::{Mishap, Step, bash, call, refuse, say, think};
use crate::support::{World, strings_in};

pub(crate) fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

#[derive(Debug, Clone)]
enum Action {
    /// A turn whose replies are the steps with these numbers.
    Turn {
        replies: Vec<usize>,
        ending: Ending,
    },
    Command(&'static str),
    Reload,
    EditByHand,
}

/// What happens at the event with this index.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Ending {
    Finish,
    Interrupt(usize),
    Crash(usize),
}

fn steps() -> [Step; 9] {
    let read = json!({"file_path": "README.md"});
    [
        bash("echo some output"),
        call("Read", read.clone()).and_call("Read", read.clone()).and_call("Bash", json!({"command": "false"})),
        think("").and_say("").and_say("with a call").and_call("Glob", json!({"pattern": "*"})),
        think("Only thinking.").stop("max_tokens"),
        call("Read", read).stop("refusal"),
        think("Hm.").and_say("a pause").stop("pause_turn"),
        think("Hm.").and_say("cut off here").after(4, Mishap::Cut),
        refuse(500, "api_error", "broken"),
        say("three plain words"),
    ]
}

fn action() -> impl Strategy<Value = Action> {
    let ending = prop_oneof![
        Just(Ending::Finish),
        (0..12_usize).prop_map(Ending::Interrupt),
        (0..12_usize).prop_map(Ending::Crash)
    ];
    prop_oneof![
        6 => (prop::collection::vec(0..steps().len(), 0..4), ending).prop_map(|(replies, ending)| Action::Turn { replies, ending }),
        2 => prop::sample::select(&["/compact", "/compact focus", "/clear", "/pin rule", "/unpin 1", "/status"][..]).prop_map(Action::Command),
        1 => Just(Action::Reload),
        1 => Just(Action::EditByHand),
    ]
}

async fn play(actions: Vec<Action>) {
    let world = World::new();
    let mut config = world.config();
    (config.permission_mode, config.max_retries) = (PermissionMode::BypassPermissions, 0);
    let mut engine = QueryEnginePort::from_workspace(config.clone()).unwrap();
    let id = engine.flush_transcript(None).unwrap().session_id;
    let mut owed = Vec::new();

    for (number, action) in actions.into_iter().enumerate() {
        let mut disk_at_crash = None;
        match &action {
            Action::Turn { replies, ending } => {
                world.mock.script(replies.iter().map(|index| steps()[*index].clone()));
                let (controls, mut index) = (engine.controls(), 0);
                let on_event = |event: Event| {
                    if *ending == Ending::Crash(index) {
                        // What `kill -9` leaves is what the files hold at this instant.
                        disk_at_crash = Some(
                            world
                                .stored_files()
                                .into_iter()
                                .map(|path| (fs::read(&path).unwrap(), path))
                                .collect::<Vec<_>>(),
                        );
                    }
                    if [Ending::Interrupt(index), Ending::Crash(index)].contains(ending)
                        && !matches!(event, Event::Finished(_))
                    {
                        controls.interrupt();
                    }
                    index += 1;
                };
                owed.push(format!("prompt <{number}>"));
                let outcome = engine.stream_submit_message(&owed[owed.len() - 1], on_event).await;
                assert!(matches!(outcome, Ok(_) | Err(qport::Error::Backend { .. })), "{outcome:?}");
            }
            Action::Command(command) => {
                assert!(matches!(engine.submit_message(*command).await, Ok(_) | Err(qport::Error::Invalid { .. })))
            }
            Action::EditByHand => world.write("README.md", format!("edit {number}")),
            Action::Reload => {}
        }
        if disk_at_crash.is_some() || matches!(action, Action::Reload) {
            drop(engine);
            disk_at_crash.into_iter().flatten().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());
            engine = QueryEnginePort::from_saved_session(config.clone(), &id).unwrap();
        }
    }
    world.mock.script([]);
    engine.submit_message("the end").await.unwrap();
    drop(engine);
    let stored = strings_in(&world.session(id.as_str()));
    owed.iter().for_each(|prompt| assert_has!(stored, prompt));
}

fn block() -> impl Strategy<Value = Value> {
    let id = || prop::sample::select(&["a", "b", "not an id"][..]);
    prop_oneof![
        prop::sample::select(&["", " ", "words"][..]).prop_map(|text| json!({"type": "text", "text": text})),
        id().prop_map(|id| json!({"type": "tool_use", "id": id, "name": id, "input": {}})),
        (id(), prop::sample::select(vec![json!(""), json!("x"), json!([{"type": "text", "text": ""}])])).prop_map(
            |(id, content)| json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": true})
        ),
        Just(json!({"type": "thinking", "thinking": "x", "signature": "from elsewhere"})),
        Just(json!({"type": "text", "text": 5})),
    ]
}

proptest! {
    #![proptest_config(config(48))]

    #[test]
    fn turns_interrupts_crashes_and_reloads_in_any_order(actions in prop::collection::vec(action(), 1..10)) {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(play(actions));
    }

    #[test]
    fn any_blocks_in_any_order(messages in prop::collection::vec((any::<bool>(), prop::collection::vec(block(), 0..4)), 0..8)) {
        let world = World::plain();
        let message = |(is_user, content): (bool, Vec<Value>)| json!({"role": if is_user { "user" } else { "assistant" }, "content": content});
        world.write(".port_sessions/any.json", json!({"messages": messages.into_iter().map(message).collect::<Vec<_>>()}).to_string());
        world.ok(&["send", "--session=any", "one"]);
        world.ok(&["send", "--session=any", "two"]);
        prop_assert!(world.mock.last().extends(&world.mock.requests()[0]));
    }
}
