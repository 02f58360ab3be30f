//! Closes a checkpoint after the fact: that of a call whose end was not seen, or that of a subagent.

use tokio_util::sync::CancellationToken;

use crate::record::snapshot::{Objects, Record, changes_of};
use crate::record::store::{Change, Scope, Store};
use crate::session::{Checkout, Checkpoint, CheckpointState};
use crate::workspace::Workspace;
use crate::{Error, Result};

/// The checkpoints that this one stands for: a subagent's, as part of its parent's call, or else itself.
pub(super) fn expand(store: &Store, checkpoint: &Checkpoint) -> Result<Vec<Checkpoint>> {
    let CheckpointState::Subagent { subagent } = &checkpoint.state else { return Ok(vec![checkpoint.clone()]) };
    let of_subagent = match store.read(subagent, Scope::Live) {
        // It never started.
        Err(Error::NoSuchSession { .. }) => Vec::new(),
        read => read?.0.head.workspace_context.checkpoints,
    };
    Ok(of_subagent
        .into_iter()
        .map(|own| Checkpoint { turn: checkpoint.turn, message: checkpoint.message, ..own })
        .collect())
}

/// The change that closes an open checkpoint. `None` if it belongs to another project, and has to be closed there.
///
/// The objects must be held until the change is recorded.
pub(crate) fn close_unfinished(
    workspace: &Workspace,
    store: &Store,
    checkpoint: &Checkpoint,
    checkout: &Checkout,
    cancel: &CancellationToken,
) -> Result<Option<(Change, Option<Objects>)>> {
    let expanded = expand(store, checkpoint)?;
    if !expanded.iter().any(Checkpoint::is_open) {
        return Ok(Some((Change::Closed { at: checkpoint.at, checkpoints: expanded }, None)));
    }
    let site = store.snapshot_site(workspace)?;
    let mut objects = site.objects()?;
    let mut checkpoints = Vec::new();
    for one in expanded {
        let changes = match one.records().pop().filter(|_| one.is_open()) {
            None => {
                checkpoints.push(one);
                continue;
            }
            // It now counts as a turn whose snapshots are gone.
            Some(record) if !objects.has_record(&record) => record,
            Some(_) => match changes_of(&site, &objects, &one.state, checkout, cancel)? {
                set if !site.can_rewind(&set.origin) => return Ok(None),
                set if set.changes.is_empty() => continue,
                set => objects.put_record(&Record::Changes(set))?.into(),
            },
        };
        checkpoints.push(Checkpoint { state: CheckpointState::Closed { changes }, ..one });
    }
    objects.commit()?;
    Ok(Some((Change::Closed { at: checkpoint.at, checkpoints }, Some(objects))))
}
