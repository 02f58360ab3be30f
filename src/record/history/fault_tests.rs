//! Fails each change to the disk in turn, while a call is recorded and while it is rewound.

use std::fs;
use std::ops::Range;
use std::path::Path;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Rewind;
use crate::config::Config;
use crate::record::snapshot::{Naming, Reach, Watch};
use crate::record::store::{Change, Scope};
use crate::session::{Checkpoint, CheckpointState, Kind, Message, PromptInfo, SessionId};
use crate::system::disk::test_faults::{each_step, failing};
use crate::{Error, Result};

const NAMES: [&str; 5] = ["edited", "removed/file", "replaced", "replaced/file", "made"];

fn contents(root: &Path) -> [Option<String>; 5] {
    NAMES.map(|name| fs::read_to_string(root.join(name)).ok())
}

fn write(root: &Path, names: &[&str], text: &str) {
    for path in names.iter().map(|name| root.join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// A folder with a session of one prompt.
fn project() -> (tempfile::TempDir, Config, SessionId) {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), &["edited", "removed/file", "replaced"], "before");
    let config = Config::new(folder.path());
    let mut writer = config.store().unwrap().create_writer(crate::session::SessionId::random());
    writer.append(Message::of_text(Kind::Prompt(PromptInfo::default()), "go")).unwrap();
    (folder, config, writer.session().id().clone())
}

/// Records a call as the gate does. It runs only if its checkpoint is on disk.
fn record_call(config: &Config, id: &SessionId) -> Result<()> {
    let (workspace, store) = config.locate()?;
    let cancel = CancellationToken::new();
    let mut writer = store.open_writer(id, false, Scope::Live)?;
    let (watch, opening, _) =
        Watch::begin(store.snapshot_site(&workspace)?, id, Reach::Anything, None, &cancel)?.unwrap();
    let open = Checkpoint {
        turn: Some(1),
        message: 1,
        at: Timestamp::now(),
        until: None,
        state: CheckpointState::Open { opening },
    };
    writer.append(Message::of_text(Kind::Note, "stands for the call's result"))?;
    writer.record(Change::Checkpoint(open.clone()))?;
    writer.sync()?;

    fs::remove_dir_all(workspace.root().join("removed")).unwrap();
    fs::remove_file(workspace.root().join("replaced")).unwrap();
    write(workspace.root(), &["edited", "replaced/file", "made"], "after");

    let mut findings = watch.finish(&Naming::default(), false, &cancel)?;
    findings.objects.commit()?;
    let state = CheckpointState::Closed { changes: findings.changes.unwrap() };
    writer.record(Change::Closed { at: open.at, checkpoints: vec![Checkpoint { state, ..open }] })
}

fn rewind(config: &Config, id: &SessionId, request: Rewind) -> Result<()> {
    config.history()?.plan_rewind(id, request)?.apply()
}

#[test]
fn a_call_that_ran_can_be_rewound_whichever_step_fails() {
    let survives = |steps: Range<usize>| {
        let (folder, config, id) = project();
        let before = contents(folder.path());
        let (_, was_reached) = failing(steps.clone(), || record_call(&config, &id));
        if contents(folder.path()) == before {
            // Checkpoints work again by themselves, also if the fault hit their very first use.
            record_call(&config, &id).unwrap();
        }
        rewind(&config, &id, Rewind { uncertain: true, ..Rewind::to(0) }).unwrap();
        assert_eq!(contents(folder.path()), before, "{steps:?}");
        was_reached
    };
    assert!(each_step(survives) > 40);
}

#[test]
fn a_rewind_says_truly_how_far_it_got_and_can_be_undone_whichever_step_fails() {
    let survives = |steps: Range<usize>| {
        let (folder, config, id) = project();
        let before = contents(folder.path());
        record_call(&config, &id).unwrap();
        let after = contents(folder.path());
        let (outcome, was_reached) = failing(steps.clone(), || rewind(&config, &id, Rewind::to(0)));
        if outcome.is_ok() {
            assert_eq!(contents(folder.path()), before, "{steps:?}");
        }
        if matches!(outcome, Ok(()) | Err(Error::RewindStopped { .. })) {
            rewind(&config, &id, Rewind::undo()).unwrap();
        }
        assert_eq!(contents(folder.path()), after, "{steps:?}");
        let (session, _) = config.store().unwrap().read(&id, Scope::Whole).unwrap();
        assert_eq!(session.live().next().map(|(_, message)| message.text()), Some("go".to_owned()), "{steps:?}");
        rewind(&config, &id, Rewind::to(0)).unwrap();
        assert_eq!(contents(folder.path()), before, "{steps:?}");
        was_reached
    };
    assert!(each_step(survives) > 25);
}

#[test]
fn a_purge_that_fails_spares_the_other_sessions_and_can_be_repeated() {
    let survives = |steps: Range<usize>| {
        let (folder, config, id) = project();
        let before = contents(folder.path());
        let store = config.store().unwrap();
        record_call(&config, &id).unwrap();
        let fork = config.history().unwrap().fork(&id, None, None).unwrap().session_id;
        let (_, was_reached) = failing(steps.clone(), || store.purge(&fork));
        store.purge(&fork).unwrap();
        assert_eq!((store.list().unwrap().len(), store.list_trash().unwrap().len()), (1, 0));
        rewind(&config, &id, Rewind::to(0)).unwrap();
        assert_eq!(contents(folder.path()), before, "{steps:?}");
        was_reached
    };
    assert!(each_step(survives) > 10);
}
