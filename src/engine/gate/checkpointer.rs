//! Records the work tree around each turn that may change it.

use std::path::PathBuf;

use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::blocking::unblock;
use crate::engine::inbox::with_grace;
use crate::engine::record::Recorder;
use crate::engine::state::Setup;
use crate::session::Checkpoint;
use crate::store::{Change, Store};
use crate::text::one_line;
use crate::workspace::{Snapshot, Snapshots, Workspace};

/// Takes a turn's two snapshots. A snapshot that fails is reported, and the turn goes on.
pub(in crate::engine) struct Checkpointer {
    workspace: Workspace,
    store: Store,
    cancel: CancellationToken,
    is_due: bool,
}

impl Checkpointer {
    pub(super) fn new(setup: &Setup, cancel: &CancellationToken) -> Self {
        // A subagent's changes are part of its parent's turn.
        let is_due = setup.parent.is_none();
        Self { workspace: setup.workspace.clone(), store: setup.store.clone(), cancel: cancel.clone(), is_due }
    }

    /// Takes the opening snapshot, unless this turn has one. An interrupt abandons it.
    pub(in crate::engine) async fn open(&mut self, recorder: &mut Recorder<'_>) {
        if !std::mem::take(&mut self.is_due) {
            return;
        }
        let (turn, message, is_first) = {
            let head = &recorder.session().head;
            (head.metadata.turn_count, head.metadata.message_count, head.workspace_context.checkpoints.is_empty())
        };
        let (workspace, store, cancel) = (self.workspace.clone(), self.store.clone(), self.cancel.clone());
        let taking = unblock(move || open_checkpoint(&workspace, &store, Some(turn), message, &[], &cancel));
        let Some(taken) = self.cancel.run_until_cancelled(taking).await else { return };
        let recorded = taken.and_then(|checkpoint| {
            let left_out = checkpoint.left_out.join(", ");
            recorder.record(Change::Checkpoint(checkpoint)).map(|()| left_out)
        });
        match recorded {
            Ok(left_out) if is_first && !left_out.is_empty() => recorder.warn(format!(
                "checkpoints leave out ignored files, and these, which are over 8 MiB or unreadable: {}",
                one_line(&left_out, 200)
            )),
            Err(error) if !self.cancel.is_cancelled() => recorder.warn(format!("this turn cannot be rewound: {error}")),
            _ => {}
        }
    }

    /// Takes the closing snapshot, if a checkpoint is open. If that would delay an interrupt, it is left to the next turn.
    pub(in crate::engine) async fn close(&mut self, recorder: &mut Recorder<'_>) {
        let Some(opening) = recorder.session().open_checkpoint().cloned() else { return };
        let (workspace, store, abandoned) = (self.workspace.clone(), self.store.clone(), CancellationToken::new());
        let _abandon_on_return = abandoned.clone().drop_guard();
        let taking = unblock(move || close_checkpoint(&workspace, &store, opening, &[], &abandoned));
        let Some((closed, taken)) = with_grace(&self.cancel, taking).await else { return };
        let recorded = recorder.with_writer(|writer| writer.record(Change::Checkpoint(closed))).await;
        if let Err(error) = recorded.and(taken) {
            recorder.warn(format!("the turn's changes to files were not recorded: {error}"));
        }
    }
}

/// Takes the first snapshot of a turn, or of a rewind if `turn` is `None`. The files in `also` are recorded even if ignored.
pub(crate) fn open_checkpoint(
    workspace: &Workspace,
    store: &Store,
    turn: Option<usize>,
    message: usize,
    also: &[PathBuf],
    cancel: &CancellationToken,
) -> Result<Checkpoint> {
    let at = Timestamp::now();
    let snapshots = Snapshots::open(&store.snapshot_folder()?)?;
    let Snapshot { tree, left_out, private } = snapshots.take(workspace, store.directory(), None, also, cancel)?;
    Ok(Checkpoint { turn, message, at, before: tree, after: None, left_out, private })
}

/// Takes the second snapshot. If that fails, the checkpoint is closed as if nothing had changed,
/// because one that stayed open would claim all later changes.
pub(crate) fn close_checkpoint(
    workspace: &Workspace,
    store: &Store,
    mut checkpoint: Checkpoint,
    also: &[PathBuf],
    cancel: &CancellationToken,
) -> (Checkpoint, Result<()>) {
    let taken = store.snapshot_folder().and_then(|folder| {
        Snapshots::open(&folder)?.take(workspace, store.directory(), Some(&checkpoint), also, cancel)
    });
    checkpoint.left_out.clear();
    checkpoint.private.retain(|name| !workspace.root().join(name).exists());
    checkpoint.after = Some(taken.as_ref().map_or(&checkpoint.before, |snapshot| &snapshot.tree).clone());
    (checkpoint, taken.map(drop))
}
