//! Records the work tree around each turn that may change it.

use std::path::PathBuf;

use jiff::Timestamp;

use super::QueryEnginePort;
use super::turn::Turn;
use crate::Result;
use crate::session::Checkpoint;
use crate::store::Change;
use crate::workspace::{Snapshot, Snapshots};

impl QueryEnginePort {
    fn snapshot(&self, opening: Option<&Checkpoint>, also: &[PathBuf]) -> Result<Snapshot> {
        let store = &self.store;
        Snapshots::open(&store.snapshot_folder()?)?.take(&self.workspace, store.directory(), opening, also)
    }

    /// The checkpoint that has no second snapshot yet.
    fn open_checkpoint(&self) -> Option<&Checkpoint> {
        self.writer.session().head.workspace_context.checkpoints.last().filter(|checkpoint| checkpoint.after.is_none())
    }

    /// Takes the first snapshot of a turn, or of a rewind. Returns the files that it lacks.
    pub(super) fn begin_checkpoint(&mut self, turn: Option<usize>, also: &[PathBuf]) -> Result<Vec<String>> {
        let at = Timestamp::now();
        let Snapshot { tree, left_out, private } = self.snapshot(None, also)?;
        let message = self.writer.session().head.metadata.message_count;
        self.writer.record(Change::Checkpoint(Checkpoint {
            turn,
            message,
            at,
            before: tree,
            after: None,
            left_out: left_out.clone(),
            private,
        }))?;
        Ok(left_out)
    }

    /// Takes the second snapshot, if one is due: at the end of a turn, or after its crash.
    pub(super) fn end_checkpoint(&mut self, also: &[PathBuf]) -> Result<()> {
        let Some(mut opening) = self.open_checkpoint().cloned() else { return Ok(()) };
        let taken = self.snapshot(Some(&opening), also);
        opening.left_out.clear();
        opening.private.retain(|name| !self.workspace.root().join(name).exists());
        // One that stayed open would claim everything that happens later.
        let after = taken.as_ref().map_or_else(|_| opening.before.clone(), |snapshot| snapshot.tree.clone());
        self.writer.record(Change::Checkpoint(Checkpoint { after: Some(after), ..opening }))?;
        taken.map(drop)
    }
}

impl Turn<'_> {
    /// Called before each call that may write. A checkpoint that fails does not stop the work.
    pub(super) fn checkpoint(&mut self) {
        // A subagent's changes are part of its parent's turn.
        if std::mem::replace(&mut self.has_checkpoint, true) || self.engine.subagent.is_some() {
            return;
        }
        let is_first = self.session().head.workspace_context.checkpoints.is_empty();
        match self.engine.begin_checkpoint(Some(self.session().head.metadata.turn_count), &[]) {
            Ok(left_out) if is_first && !left_out.is_empty() => {
                let names = crate::text::one_line(&left_out.join(", "), 200);
                self.warn(format!(
                    "checkpoints leave out ignored files, and these, which are over 8 MiB or unreadable: {names}"
                ));
            }
            Ok(_) => {}
            Err(error) => self.warn(format!("this turn cannot be rewound: {error}")),
        }
    }

    pub(super) fn close_checkpoint(&mut self) {
        if let Err(error) = self.engine.end_checkpoint(&[]) {
            self.warn(format!("the turn's changes to files were not recorded: {error}"));
        }
    }
}
