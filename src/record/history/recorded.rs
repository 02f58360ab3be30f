//! Reads what sessions have recorded of their changes.

use tokio_util::sync::CancellationToken;

use super::unfinished;
use crate::Result;
use crate::record::snapshot::{ChangeSet, Objects, Site, changes_of};
use crate::record::store::Store;
use crate::session::{Checkpoint, Head};
use crate::workspace::Workspace;

/// The snapshots of a store, open for reading.
pub(super) struct Recorded {
    pub site: Site,
    pub objects: Objects,
    store: Store,
}

impl Drop for Recorded {
    fn drop(&mut self) {
        self.store.report_damaged_packs(&self.objects.damaged_packs());
    }
}

impl Recorded {
    pub(super) fn open(workspace: &Workspace, store: &Store) -> Result<Self> {
        let site = store.snapshot_site(workspace)?;
        Ok(Self { objects: site.objects()?, site, store: store.clone() })
    }

    pub(super) fn changes(&self, head: &Head, checkpoint: &Checkpoint) -> Result<ChangeSet> {
        let checkout = &head.workspace_context.checkout;
        changes_of(&self.site, &self.objects, &checkpoint.state, checkout, &CancellationToken::new())
    }
}

/// A session's checkpoints, with those of a subagent that is still running.
pub(super) fn checkpoints(store: &Store, head: &Head) -> Vec<Checkpoint> {
    let expand = |checkpoint| unfinished::expand(store, checkpoint).unwrap_or_default();
    head.workspace_context.checkpoints.iter().flat_map(expand).collect()
}

/// The closed checkpoints that a session made itself. A fork's first ones, and all of a subagent's, are the parent's.
pub(super) fn own_checkpoints(store: &Store, head: &Head) -> Vec<Checkpoint> {
    let parent = head.metadata.settings.parent.as_ref().filter(|parent| store.has(&parent.session_id));
    let inherited = parent.map_or(0, |parent| if parent.is_of_subagent() { usize::MAX } else { parent.messages });
    let mut own = checkpoints(store, head);
    own.retain(|checkpoint| !checkpoint.is_open() && !checkpoint.is_within(inherited));
    own
}
