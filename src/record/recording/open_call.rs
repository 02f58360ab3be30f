//! A call between the hook before it and the hook after it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::entry::{Effects, Entry, Event, Watched};
use crate::Result;
use crate::record::snapshot::{Record, SuspendedWatch, changes_of};
use crate::record::store::{Journal, Source, Store, Survives};
use crate::session::{Checkout, CheckpointState, ClaudeId, ToolUse};
use crate::workspace::Workspace;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OpenCall {
    /// Redacted.
    pub call: ToolUse,
    /// The paths that its words stand for.
    pub named: Vec<String>,
    pub agent: Option<ClaudeId>,
    pub source: Source,
    /// Where it runs. That may be another work tree than the session began in.
    pub folder: PathBuf,
    pub watch: SuspendedWatch,
    /// Set if the hook after it has failed. Without that hook, a call counts as denied.
    pub has_run: bool,
}

impl OpenCall {
    /// Closes a call whose end was not seen. All that differs now may be its doing, and is marked as uncertain.
    pub(crate) fn abandon(self, workspace: &Workspace, store: &Store, journal: &Journal) -> Result<()> {
        // Its work tree may have been removed.
        if let Ok(workspace) = Workspace::discover(&self.folder, workspace.env.clone()) {
            let site = store.snapshot_site(&workspace)?;
            let mut objects = site.objects()?;
            let state = CheckpointState::Open { opening: self.watch.opening.clone() };
            let set = changes_of(&site, &objects, &state, &Checkout::default(), &CancellationToken::new());
            // Without its first snapshot nothing can be said of the call.
            if let Some(set) = set.ok().filter(|set| !set.changes.is_empty()) {
                let changes = objects.put_record(&Record::Changes(set))?.into();
                objects.commit()?;
                let at = self.watch.at;
                let watched = Some(Watched { call: self.call.clone(), at, until: at, changes });
                let event = Event::Effects(Effects { call_id: self.call.id.clone(), watched, files: Vec::new() });
                let entry = Entry { agent: self.agent, ..Entry::new(at, self.source, event) };
                journal.add(&entry, at, Survives::PowerCut)?;
            }
            self.watch.withdraw(&site, &journal.session_id())?;
        }
        journal.close_call(&self.call.id)
    }
}
