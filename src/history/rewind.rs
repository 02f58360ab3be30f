//! Takes a session's files and conversation back to an earlier turn.

use std::path::PathBuf;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::turns::{end_of_turn, settings_after};
use crate::engine::{close_checkpoint, open_checkpoint};
use crate::session::{FileMark, Kind, Message, SessionId, TurnStatus};
use crate::store::{Change, Store, Writer};
use crate::workspace::{Restoration, Snapshots, Workspace, digest_of_file};
use crate::{Error, Result};

/// What to rewind, and how far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewind {
    /// The turn to go back to the end of; 0 is the start. `None` undoes the last rewind.
    pub to_turn: Option<usize>,
    /// Whether the files go back.
    pub files: bool,
    /// Whether the conversation goes back.
    pub conversation: bool,
}

impl Rewind {
    /// Files and conversation, as they were after `turn`.
    pub fn to(turn: usize) -> Self {
        Self { to_turn: Some(turn), ..Self::undo() }
    }

    /// Files and conversation, as they were before the last rewind.
    pub fn undo() -> Self {
        Self { to_turn: None, files: true, conversation: true }
    }
}

/// What a rewind would do. It holds the session's lock until it is applied or dropped.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RewindPlan {
    /// The session.
    pub session_id: SessionId,
    /// The files that get an earlier content.
    pub restored: Vec<String>,
    /// The files that are removed, because they did not exist then.
    pub removed: Vec<String>,
    /// The files in which someone else has changed the same lines since. Any stops the rewind.
    pub conflicts: Vec<String>,
    /// The turns that leave the conversation. They stay in the transcript.
    pub dropped_turns: Vec<usize>,
    #[serde(skip)]
    writer: Writer,
    #[serde(skip)]
    workspace: Workspace,
    #[serde(skip)]
    store: Store,
    #[serde(skip)]
    request: Rewind,
    #[serde(skip)]
    to_message: usize,
}

/// Closes the checkpoint of a crashed turn, or of a rewind.
fn close_open_checkpoint(workspace: &Workspace, store: &Store, writer: &mut Writer, also: &[PathBuf]) -> Result<()> {
    let Some(opening) = writer.session().open_checkpoint().cloned() else { return Ok(()) };
    let (closed, taken) = close_checkpoint(workspace, store, opening, also, &CancellationToken::new());
    writer.record(Change::Checkpoint(closed)).and(taken)
}

pub(super) fn plan(workspace: &Workspace, store: &Store, mut writer: Writer, request: Rewind) -> Result<RewindPlan> {
    close_open_checkpoint(workspace, store, &mut writer, &[])?;
    let (session, id) = (writer.session(), writer.session().id().clone());
    let last_rewind = || session.messages.iter().rposition(|message| matches!(message.kind, Kind::Rewind { .. }));
    let to_message = match request.to_turn {
        Some(turn) => end_of_turn(session, turn)?,
        None => last_rewind().ok_or_else(|| Error::Invalid(format!("{id} has no rewind to undo; name a turn")))?,
    };
    let (now, then) = (session.thread(session.messages.len()), session.thread(to_message));
    let is_dropped =
        |message| request.conversation && now.binary_search(&message).is_ok() && then.binary_search(&message).is_err();
    let dropped_turns = session.turns().filter(|(_, message)| is_dropped(*message)).map(|(turn, _)| turn).collect();

    let (restored, removed, conflicts) = Default::default();
    let mut plan = RewindPlan {
        session_id: id,
        restored,
        removed,
        conflicts,
        dropped_turns,
        writer,
        workspace: workspace.clone(),
        store: store.clone(),
        request,
        to_message,
    };
    let restoration = plan.restoration()?;
    for (path, _, planned) in restoration.changes() {
        if planned.is_some() { &mut plan.restored } else { &mut plan.removed }.push(path.display().to_string());
    }
    plan.conflicts = restoration.conflicts;
    Ok(plan)
}

impl RewindPlan {
    /// Undoes every later checkpoint, newest first. Those of rewinds count too, so going forward again works.
    fn restoration(&self) -> Result<Restoration> {
        let Self { writer, workspace, store, .. } = self;
        let mut restoration = Restoration::default();
        let checkpoints = writer.session().head.workspace_context.checkpoints.iter().rev();
        for checkpoint in checkpoints.filter(|checkpoint| self.request.files && !checkpoint.is_within(self.to_message))
        {
            let snapshots = Snapshots::open(&store.snapshot_folder()?)?;
            let deltas =
                snapshots.deltas(&checkpoint.before, checkpoint.after.as_ref().unwrap_or(&checkpoint.before))?;
            deltas.into_iter().for_each(|delta| restoration.undo(delta, workspace));
            restoration.private.extend(checkpoint.private.iter().map(PathBuf::from));
        }
        restoration.find_obstacles(workspace);
        Ok(restoration)
    }

    /// Carries the plan out, unless there is a conflict. [`Rewind::undo`] takes it back.
    pub fn apply(mut self) -> Result<()> {
        // The files may have changed while the user was reading the plan.
        let restoration = self.restoration()?;
        if !restoration.conflicts.is_empty() {
            return Err(Error::Conflict { files: restoration.conflicts });
        }
        let (writer, workspace, store) = (&mut self.writer, &self.workspace, &self.store);
        let paths: Vec<_> = restoration.changes().map(|(path, ..)| path.clone()).collect();
        if !paths.is_empty() {
            let message = writer.session().head.metadata.message_count;
            writer.record(Change::Checkpoint(open_checkpoint(
                workspace,
                store,
                None,
                message,
                &paths,
                &CancellationToken::new(),
            )?))?;
        }
        let Rewind { to_turn, conversation, .. } = self.request;
        if conversation {
            writer.record(Change::Settings(settings_after(writer.session(), self.to_message)))?;
            writer.record(Change::Status(TurnStatus::Success))?;
        }
        let what = if !conversation {
            "The files were"
        } else if self.request.files {
            "The files and the conversation were"
        } else {
            "The conversation was"
        };
        let text = to_turn
            .map_or_else(|| "The last rewind was undone.".to_owned(), |turn| format!("{what} rewound to turn {turn}."));
        writer.append(Message::of_text(Kind::Rewind { to_message: conversation.then_some(self.to_message) }, text))?;
        writer.sync()?;

        let restored = restoration.carry_out(workspace);
        close_open_checkpoint(workspace, store, writer, &paths)?;
        // If the conversation went back too, the files are as it remembers them, which is no drift.
        for (path, ..) in restoration.changes().filter(|_| conversation) {
            let name = path.display().to_string();
            if let Some(mark) = writer.session().head.workspace_context.files.get(&name) {
                let mark = FileMark { left: digest_of_file(&workspace.root().join(path)), ..mark.clone() };
                writer.record(Change::File { name, mark })?;
            }
        }
        writer.fold().and(restored)
    }
}
