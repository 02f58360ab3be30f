//! Fails each change to the disk in turn, and checks that the session reopens whole.

use std::cell::Cell;
use std::io;
use std::path::Path;

use super::{Change, Scope, Store, Writer};
use crate::Result;
use crate::process::Environment;
use crate::session::{Kind, Message, PromptInfo, ReplyInfo, SessionId};
use crate::workspace::Workspace;

thread_local! {
    /// The steps to fail, and how many were taken.
    static FAILING: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn step() -> io::Result<()> {
    let (first, end) = FAILING.get();
    let this = TAKEN.replace(TAKEN.get() + 1);
    if (first..end).contains(&this) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
}

fn fail(first: usize, end: usize) {
    FAILING.set((first, end));
    TAKEN.set(0);
}

/// What the store has acknowledged, and so must keep.
#[derive(Default)]
struct Promised {
    id: Option<SessionId>,
    texts: Vec<String>,
}

impl Promised {
    fn append(&mut self, writer: &mut Writer, kind: Kind, text: &str) -> Result<()> {
        writer.append(Message::of_text(kind, text))?;
        self.id = Some(writer.session().id().clone());
        self.texts.push(text.to_owned());
        writer.sync()
    }

    fn turn(&mut self, writer: &mut Writer, name: &str) -> Result<()> {
        self.append(writer, Kind::Prompt(PromptInfo::default()), &format!("{name} prompt"))?;
        let reply = format!("{name} reply");
        writer.record(Change::Text(reply.clone()))?;
        self.texts.push(reply.clone());
        writer.append(Message::of_text(Kind::Reply(ReplyInfo::default()), reply))?;
        writer.sync()
    }

    /// Creation, folding, the archive, the pointer, a log, the trash, and a reply that never ends.
    fn life(&mut self, store: &Store) -> Result<()> {
        let mut writer = match &self.id {
            Some(id) => store.open_writer(id, false, Scope::Live)?,
            None => store.create_writer(),
        };
        self.turn(&mut writer, "first")?;
        let id = writer.session().id().clone();
        store.set_current(&id)?;
        self.append(&mut writer, Kind::Clear { pins: Vec::new() }, "clear")?;
        writer.fold()?;
        self.turn(&mut writer, "second")?;
        drop(writer);

        let mut writer = store.open_writer(&id, false, Scope::Live)?;
        writer.log_for("call").write("line\n", "rest")?;
        self.turn(&mut writer, "third")?;
        writer.record(Change::Text("unfinished".to_owned()))?;
        self.texts.push("unfinished".to_owned());
        drop(writer);
        store.delete(&id)?;
        store.restore(&id)
    }
}

fn store_in(folder: &Path) -> Store {
    Store::of(&Workspace::discover(folder, Environment::default()).unwrap(), Some(Path::new("store")))
}

/// Runs a session's life with steps `first..end` failing, and tells whether any of them was reached.
fn survives(is_foreign: bool, first: usize, end: usize) -> bool {
    const FOREIGN: &str = r#"{"messages": ["foreign prompt"]}"#;
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path());
    let mut promised = Promised::default();
    if is_foreign {
        promised = Promised { id: "foreign".parse().ok(), texts: vec!["foreign prompt".to_owned()] };
        std::fs::create_dir(store.directory()).unwrap();
        std::fs::write(store.directory().join("foreign.json"), FOREIGN).unwrap();
    }
    fail(first, end);
    let outcome = promised.life(&store);
    let was_reached = TAKEN.get() > first;
    fail(0, 0);
    assert!(was_reached || outcome.is_ok(), "{outcome:?}");
    let Some(id) = promised.id.clone() else { return was_reached };
    if store.resolve_in_trash(id.as_str()).is_ok() {
        store.restore(&id).unwrap();
    }

    let stored = || {
        let (session, warnings) = store.read(&id, Scope::Whole).unwrap();
        assert_eq!(warnings, Vec::<String>::new(), "step {first}");
        session.messages.iter().map(Message::text).collect::<Vec<_>>()
    };
    assert_eq!(stored(), promised.texts, "a reader after step {first}");
    promised.turn(&mut store.open_writer(&id, false, Scope::Live).unwrap(), "later").unwrap();
    assert!(!store.folders().journal_path(&id).exists());
    assert_eq!(stored(), promised.texts, "a writer after step {first}");
    if is_foreign {
        let originals =
            std::fs::read_dir(store.folders().area(super::folders::Area::Originals).join("foreign")).unwrap();
        let originals: Vec<_> =
            originals.map(|entry| std::fs::read_to_string(entry.unwrap().path()).unwrap()).collect();
        assert_eq!(originals, [FOREIGN]);
    }
    was_reached
}

#[test]
fn a_session_reopens_whole_whichever_step_fails() {
    for is_foreign in [false, true] {
        // One step that fails is a hiccup; every step from there on is a full disk or a crash.
        let steps =
            (0..).take_while(|&n| survives(is_foreign, n, n + 1) && survives(is_foreign, n, usize::MAX)).count();
        assert!(steps > 60, "only {steps} steps were tried");
    }
}
