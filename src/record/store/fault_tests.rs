//! Fails each change to the disk in turn, and checks that the session reopens whole.

use std::ops::Range;
use std::path::Path;

use super::{Change, Scope, Store, Writer};
use crate::Result;
use crate::session::{Block, Kind, Message, PromptInfo, ReplyInfo, SessionId, ToolUse};
use crate::system::disk::test_faults::{each_step, failing};
use crate::system::process::Environment;
use crate::workspace::Workspace;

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

    /// Creation, the copy, an opening, the pointer, a log, the trash, and a reply that never ends.
    fn life(&mut self, store: &Store) -> Result<()> {
        let mut writer = match &self.id {
            Some(id) => store.open_writer(id, false, Scope::Live)?,
            None => store.create_writer(crate::session::SessionId::random()),
        };
        self.turn(&mut writer, "first")?;
        let id = writer.session().id().clone();
        store.set_current(&id)?;
        self.append(&mut writer, Kind::Clear { pins: Vec::new() }, "clear")?;
        writer.save_copy()?;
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

pub(super) fn store_in(folder: &Path, is_in_git: bool) -> Store {
    if is_in_git {
        git2::Repository::init(folder).unwrap();
    }
    Store::of(&Workspace::discover(folder, Environment::default()).unwrap(), None)
}

/// Runs a session's life with these steps failing, and tells whether any of them was reached.
fn survives(is_foreign: bool, is_in_git: bool, steps: Range<usize>) -> bool {
    const FOREIGN: &str = r#"{"messages": ["foreign prompt"]}"#;
    let folder = tempfile::tempdir().unwrap();
    let first = steps.start;
    let store = store_in(folder.path(), is_in_git);
    let mut promised = Promised::default();
    if is_foreign {
        promised = Promised { id: "foreign".parse().ok(), texts: vec!["foreign prompt".to_owned()] };
        std::fs::create_dir(store.directory()).unwrap();
        std::fs::write(store.directory().join("foreign.json"), FOREIGN).unwrap();
    }
    let (outcome, was_reached) = failing(steps, || promised.life(&store));
    assert!(was_reached || outcome.is_ok(), "{outcome:?}");
    let Some(id) = promised.id.clone() else { return was_reached };
    if is_in_git && !is_foreign {
        assert!(
            git2::Repository::open(folder.path()).unwrap().is_path_ignored(store.path(&id)).unwrap(),
            "step {first}"
        );
        // What `git clean` would do next.
        std::fs::remove_dir_all(store.directory()).unwrap();
    }
    if store.resolve_in_trash(id.as_str()).is_ok() {
        store.restore(&id).unwrap();
    }

    let stored = || {
        let (session, warnings) = store.read(&id, Scope::Whole).unwrap();
        assert_eq!(warnings, [], "step {first}");
        session.messages.iter().map(Message::text).collect::<Vec<_>>()
    };
    assert_eq!(stored(), promised.texts, "a reader after step {first}");
    let mut writer = store.open_writer(&id, false, Scope::Live).unwrap();
    writer.close_open_turn().and_then(|()| promised.turn(&mut writer, "later")).unwrap();
    drop(writer);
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
    for (is_foreign, is_in_git) in [(false, true), (true, false)] {
        let steps = each_step(|steps| survives(is_foreign, is_in_git, steps));
        assert!(steps > 100, "only {steps} steps were tried");
    }
}

#[test]
fn a_session_never_grows_past_what_can_be_read() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), false);
    let mut writer = store.create_writer(crate::session::SessionId::random());
    let id = writer.session().id().clone();
    let mut fill = |kind: Kind| {
        let refusal = std::iter::repeat_with(|| writer.append(Message::of_text(kind.clone(), "x".repeat(10_000))))
            .find_map(Result::err);
        assert!(refusal.unwrap().to_string().contains("fork it at an earlier turn, or start a new one"));
        writer.session().head.metadata.message_count
    };
    let prompts = fill(Kind::Prompt(PromptInfo::default()));
    let all = fill(Kind::Reply(ReplyInfo::default()));
    assert!(all > prompts, "a turn that has begun has room to go on");
    writer.save_copy().unwrap();
    drop(writer);
    assert_eq!(store.read(&id, Scope::Whole).unwrap().0.messages.len(), all);
    store.delete(&id).unwrap();
}

#[test]
fn a_call_that_is_nested_too_deeply_to_be_read_again_is_not_stored() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), false);
    let mut writer = store.create_writer(crate::session::SessionId::random());
    let is_stored = |depth: usize| {
        let input = (0..depth).fold(serde_json::json!(1), |inner, _| serde_json::json!({"a": inner}));
        let mut call: ToolUse = serde_json::from_str(r#"{"id": "1", "name": "Tool", "input": {}}"#).unwrap();
        call.input.insert("a".to_owned(), input);
        writer.append(Message::new(Kind::Reply(ReplyInfo::default()), vec![Block::ToolUse(call)])).is_ok()
    };
    let stored = (118..128).map(is_stored).filter(|is_stored| *is_stored).count();
    let (session, warnings) = store.read(writer.session().id(), Scope::Whole).unwrap();
    assert!((1..10).contains(&stored));
    assert_eq!((session.messages.len(), warnings), (stored, Vec::new()));
}

#[test]
fn a_live_context_is_read_from_its_opening_wherever_that_lies() {
    let folder = tempfile::tempdir().unwrap();
    let store = store_in(folder.path(), false);
    // These put the opening on each side of the edge between two blocks of the search.
    for len in (130_000..131_100).step_by(7) {
        let mut writer = store.create_writer(SessionId::random());
        writer.append(Message::of_text(Kind::Note, "retired")).unwrap();
        writer.append(Message::of_text(Kind::Clear { pins: Vec::new() }, "")).unwrap();
        writer.record(Change::Title("x".repeat(len))).unwrap();
        let (session, _) = store.read(writer.id(), Scope::Live).unwrap();
        assert_eq!((session.messages.len(), session.head.metadata.message_count), (1, 2), "{len}");
    }
}
