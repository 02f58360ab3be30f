//! The gate by itself, with calls as either backend makes them.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Admission;
use crate::backend::claude_code::tools::access_of;
use crate::engine::assembly::Assembly;
use crate::engine::event::Event;
use crate::engine::test_session::TestSession;
use crate::policy::permission::{PermissionMode, Rule};
use crate::session::{BackendKind, ToolUse};
use crate::tools::Outcome;

const BACKENDS: [BackendKind; 2] = [BackendKind::Api, BackendKind::Cli];

/// Takes calls through the gate, and returns the names of the events with each refusal among them.
/// The user answers every question with "always". A call that is admitted does nothing.
async fn pass(
    session: &mut TestSession,
    backend: BackendKind,
    cancel: &CancellationToken,
    calls: &[(&str, Value)],
) -> Vec<String> {
    let setup = session.open.setup.clone();
    let log = std::sync::Mutex::new(Vec::new());
    let mut emit = |event: Event| {
        log.lock().unwrap().push(format!("{event:?}").split(['(', ' ']).next().unwrap().to_owned());
        if let Event::Permission(request) = event {
            request.allow_always();
        }
    };
    let assembly = Assembly::new(&setup, backend.capabilities(), cancel.clone());
    let mut gate = assembly.gate(&assembly.hook_runner());
    let mut recorder = session.recorder(&mut emit);
    recorder.settings.has_redacted = true;
    for (name, input) in calls {
        let call: ToolUse = serde_json::from_value(json!({"id": "1", "name": name, "input": input})).unwrap();
        let inspect = |call: &ToolUse| match backend {
            BackendKind::Api => setup.tools.prepare(call).map(|call| (call.access(), ())),
            _ => Ok((access_of(call, &setup.workspace), ())),
        };
        match gate.admit(&mut recorder, &call, inspect).await.unwrap() {
            Admission::Granted(admitted, ()) => {
                gate.complete(&mut recorder, *admitted, Outcome::default(), 100).await.unwrap();
            }
            Admission::Refused(refusal) => log.lock().unwrap().push(refusal.to_string()),
        }
    }
    log.into_inner().unwrap()
}

fn bash(command: &str) -> (&'static str, Value) {
    ("Bash", json!({"command": command}))
}

#[tokio::test]
async fn both_backends_get_the_same_rulings() {
    const REFUSED: &str = "ToolStarted ToolFinished Refused: a REDACT";
    const RAN: &str = "ToolStarted Message ToolFinished";
    for backend in BACKENDS {
        let mut session =
            TestSession::new(|config| config.disallowed_tools = Rule::parse_list("Bash(rm:*) Read(.env)").unwrap());
        let placeholder = ("Write", json!({"file_path": "key", "content": "[REDACTED:aws-key]"}));
        for (call, expected) in [
            (("Read", json!({"file_path": "a"})), RAN.to_owned()),
            (("Read", json!({"file_path": ".env"})), "Denied Permission denied".to_owned()),
            (bash("make all"), format!("Permission {RAN}")),
            (bash("make all -j"), RAN.to_owned()),
            (bash("make all; rm x"), "Denied Permission denied".to_owned()),
            (bash("make all '[REDACTED:aws-key]'"), REFUSED.to_owned()),
            (placeholder, REFUSED.to_owned()),
        ] {
            let events =
                pass(&mut session, backend, &CancellationToken::new(), std::slice::from_ref(&call)).await.join(" ");
            assert!(events.starts_with(&expected), "{backend} {call:?}: {events}");
        }
    }
}

#[tokio::test]
async fn a_placeholder_that_a_file_holds_already_may_stay() {
    let edit = |old: &str, new: &str| ("Edit", json!({"file_path": "test.txt", "old_string": old, "new_string": new}));
    for backend in BACKENDS {
        let mut session = TestSession::new(|config| config.permission_mode = PermissionMode::BypassPermissions);
        std::fs::write(session.folder.path().join("test.txt"), "a [REDACTED:jwt] b").unwrap();
        let calls = [edit("a [REDACTED:jwt]", "c [REDACTED:jwt]"), edit("b", "[REDACTED:jwt]")];
        let events = pass(&mut session, backend, &CancellationToken::new(), &calls).await;
        assert!(events[0] == "ToolStarted" && events[5].starts_with("Refused"), "{events:?}");
    }
}

#[tokio::test]
async fn only_a_call_that_may_write_takes_a_snapshot_and_none_runs_after_an_interrupt() {
    for backend in BACKENDS {
        let mut session = TestSession::new(|config| config.permission_mode = PermissionMode::BypassPermissions);
        let running = CancellationToken::new();
        let interrupted = CancellationToken::new();
        interrupted.cancel();
        pass(&mut session, backend, &running, &[("Glob", json!({"pattern": "*"}))]).await;
        assert!(pass(&mut session, backend, &interrupted, &[bash("make")]).await[0].starts_with("Not run"));
        assert!(!session.open.setup.store.vault().join("checkpoints/packs-2").exists());
        pass(&mut session, backend, &running, &[bash("make"), bash("true")]).await;
        assert!(session.open.setup.store.vault().join("checkpoints/packs-2").exists());
        assert_eq!(session.on_disk().head.workspace_context.checkpoints, [], "a call that changes nothing leaves none");
    }
}

#[tokio::test]
async fn approving_a_plan_ends_plan_mode() {
    let mut session = TestSession::new(|config| config.permission_mode = PermissionMode::Plan);
    let calls = [bash("make"), ("ExitPlanMode", json!({"plan": "Build it"}))];
    let events = pass(&mut session, BackendKind::Cli, &CancellationToken::new(), &calls).await;
    assert_eq!([&events[0], &events[2]], ["Denied", "Permission"]);
    assert_eq!(session.open.setup.permissions.mode(), PermissionMode::Default);
    assert_eq!(session.open.setup.config.permission_mode, PermissionMode::Plan);
}
