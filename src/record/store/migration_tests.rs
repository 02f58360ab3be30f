//! Stops the migration of each format's fixture at every step, and runs it again.

use std::fs;
use std::ops::Range;
use std::path::Path;

use super::fault_tests::store_in;
use super::folders::Area;
use super::{Scope, Store};
use crate::session::SessionId;
use crate::system::disk::test_faults::{each_step, failing};
use crate::workspace::Workspace;

fn project(format: u8, is_in_git: bool) -> (tempfile::TempDir, Store) {
    let folder = tempfile::tempdir().unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{format}-project/store"));
    let walk = ignore::WalkBuilder::new(&fixture).standard_filters(false).build();
    for source in walk.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()) {
        let target = folder.path().join(".port_sessions").join(source.strip_prefix(&fixture).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(source, target).unwrap();
    }
    let store = store_in(folder.path(), is_in_git);
    (folder, store)
}

/// The text of every message and log, which snapshots are there, and the titles in the trash.
fn contents(root: &Path, store: &Store) -> (Vec<String>, Vec<bool>, Vec<String>) {
    let [summary] = &store.list().unwrap()[..] else { panic!("there is not just one session") };
    let id = &summary.session_id;
    let (session, warnings) = store.read(id, Scope::Whole).unwrap();
    assert_eq!((warnings, store.current().as_ref()), (Vec::new(), Some(id)));
    let workspace = Workspace::discover(root, Default::default()).unwrap();
    let objects = store.snapshot_site(&workspace).unwrap().objects().unwrap();
    let records = session.head.workspace_context.checkpoints.iter().flat_map(|checkpoint| checkpoint.records());
    (
        session.messages.iter().map(|message| store.full_text(id, message)).collect(),
        records.map(|record| objects.has_record(&record)).collect(),
        store.list_trash().unwrap().into_iter().map(|summary| summary.title).collect(),
    )
}

#[test]
fn a_migration_that_stops_at_any_step_is_finished_by_the_next_command() {
    for (format, is_in_git) in [(1, true), (2, true), (2, false)] {
        let (folder, store) = project(format, is_in_git);
        let expected = contents(folder.path(), &store);
        assert!(expected.0.concat().contains("3456") && expected.1.contains(&true) && expected.2 == ["Trashed"]);
        let survives = |steps: Range<usize>| {
            let (folder, store) = project(format, is_in_git);
            let (_, was_reached) = failing(steps.clone(), || store.mend());
            assert_eq!(contents(folder.path(), &store), expected, "format {format}, {steps:?}");
            was_reached
        };
        assert!(each_step(survives) > 20);
    }
}

#[test]
fn a_session_that_an_earlier_release_has_open_is_read_and_left_alone() {
    let (_folder, store) = project(2, false);
    let id: SessionId = "sess_wetla2qsyl5r".parse().unwrap();
    let lock = fs::File::open(store.folders().part(Area::Locks, &id)).unwrap();
    lock.lock().unwrap();
    let journal = store.folders().old_journal_path(&id);
    let before = fs::read(&journal).unwrap();

    let while_open = store.read(&id, Scope::Whole).unwrap().0.messages;
    assert!(matches!(store.open_writer(&id, false, Scope::Live), Err(crate::Error::Busy { .. })));
    assert_eq!(fs::read(&journal).unwrap(), before);
    let count_in = |name: &str| fs::read_dir(store.folders().area(Area::Checkpoints).join(name)).unwrap().count();
    assert_eq!(["packs", "packs-2"].map(count_in), [3, 3]);

    lock.unlock().unwrap();
    assert_eq!(store.read(&id, Scope::Whole).unwrap().0.messages, while_open);
    assert!(!journal.exists());
    assert_eq!(["packs", "packs-2"].map(count_in), [0, 3]);
}
