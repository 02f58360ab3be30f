//! Brings the changes that a session made on other machines into this work tree.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::left::LeftFile;
use super::recorded::{Recorded, checkpoints};
use crate::error::Input;
use crate::record::remote::Unapplied;
use crate::record::snapshot::{Activity, Change, Claim, Entry, Restoration, Spared, Uncertainty, carry_out};
use crate::record::store::{Scope, Store};
use crate::session::SessionId;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Which of a session's changes to bring here, and how.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ApplyOptions {
    /// Whether those come too that were made here, or were brought before.
    pub again: bool,
    /// Whether a text in conflict gets both versions between markers, as in git.
    pub markers: bool,
}

/// What bringing a session's files here would do. What this work tree has changed in the same files is kept.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct FilePlan {
    /// The files that are created or changed.
    pub written: Vec<String>,
    /// Those of them that get markers, and have to be resolved by hand.
    pub marked: Vec<String>,
    /// The files that are removed.
    pub removed: Vec<String>,
    /// The files in which this work tree has changed the same lines. Any stops it.
    pub conflicts: Vec<String>,
    /// The changes that do not come, and why.
    pub left: Vec<LeftFile>,
    /// The turns whose files were not pushed.
    pub missing_turns: Vec<usize>,
    #[serde(skip)]
    options: ApplyOptions,
    #[serde(skip)]
    session_id: SessionId,
    #[serde(skip)]
    workspace: Workspace,
    #[serde(skip)]
    store: Store,
}

/// A plan's changes, and the checkpoints that they come from.
struct Work {
    recorded: Recorded,
    changes: Vec<Change>,
    applied: Unapplied,
}

pub(crate) fn plan_files(
    workspace: &Workspace,
    store: &Store,
    id: &SessionId,
    options: ApplyOptions,
) -> Result<FilePlan> {
    plan_work(workspace, store, id, options).map(|(plan, _)| plan)
}

fn plan_work(workspace: &Workspace, store: &Store, id: &SessionId, options: ApplyOptions) -> Result<(FilePlan, Work)> {
    let head = store.read(id, Scope::Live)?.0.head;
    let unapplied = Unapplied::read(store, id);
    let recorded = Recorded::open(workspace, store)?;
    let mut chains = BTreeMap::<PathBuf, Vec<Change>>::new();
    let mut applied = Unapplied::default();
    let mut left = BTreeMap::new();
    let mut missing_turns = Vec::new();
    for checkpoint in checkpoints(store, &head).iter().filter(|checkpoint| !checkpoint.is_open()) {
        let Some(record) = checkpoint.records().pop().filter(|record| options.again || unapplied.0.contains(record))
        else {
            continue;
        };
        let Ok(set) = recorded.changes(&head, checkpoint) else {
            missing_turns.extend(checkpoint.turn);
            continue;
        };
        applied.0.insert(record);
        for change in set.changes {
            match change.skip().map(Spared::Skipped) {
                Some(skip) => drop(left.insert(change.path().to_owned(), skip)),
                // A change that came with commits is left for git to bring.
                None if change.uncertainty == Some(Uncertainty::Commit) => {
                    drop(left.insert(change.path().to_owned(), Spared::Uncertain(Uncertainty::Commit)))
                }
                None => chains.entry(change.path().to_owned()).or_default().push(change),
            }
        }
    }
    missing_turns.dedup();

    let mut restoration = Restoration::new(&recorded.site, &recorded.objects);
    restoration.writes_markers = options.markers;
    for chain in chains.into_values() {
        restoration.redo(&chain)?;
    }
    let changes = restoration.finish()?;
    left.append(&mut restoration.spared);
    let name = |path: &Path| path.display().to_string();
    let names = |is_meant: fn(&Change) -> bool| {
        changes.iter().filter(|change| is_meant(change)).map(|change| name(change.path())).collect()
    };
    let changed = changes.iter().map(Change::path);
    let plan = FilePlan {
        marked: changed.filter(|path| restoration.marked.contains(*path)).map(name).collect(),
        written: names(|change| change.after.is_some_and(Entry::has_content)),
        removed: names(Change::is_removal),
        conflicts: restoration.conflicts.iter().map(|path| name(path)).collect(),
        left: left.into_iter().map(|(path, reason)| LeftFile::of(&path, reason)).collect(),
        missing_turns,
        options,
        session_id: id.clone(),
        workspace: workspace.clone(),
        store: store.clone(),
    };
    Ok((plan, Work { recorded, changes, applied }))
}

impl FilePlan {
    /// Carries the plan out, unless there is a conflict. If it stops half-way, a new plan brings the rest.
    pub fn apply(self) -> Result<()> {
        // The files may have changed while the user was reading the plan.
        let (plan, Work { recorded, changes, applied }) =
            plan_work(&self.workspace, &self.store, &self.session_id, self.options)?;
        if !plan.conflicts.is_empty() {
            return Err(Error::Conflict { files: plan.conflicts });
        }
        let names: Vec<_> = changes.iter().map(|change| change.path().display().to_string()).collect();
        let activity = Activity::begin(&recorded.site, &self.session_id)?;
        activity.announce(Claim::Paths(names.clone()))?;
        carry_out(&recorded.site, &recorded.objects, &changes)?;
        // The files are here. If this fails, other sessions take it for a call that crashed, and learn the same.
        let _ = activity.end(names);
        Unapplied::remove(&self.store, &self.session_id, &applied)
    }
}

/// It is an error if changes from other machines have yet to be brought. A rewind here would not take them back.
pub(crate) fn ensure_applied(workspace: &Workspace, store: &Store, id: &SessionId) -> Result<()> {
    if Unapplied::read(store, id).0.is_empty() {
        return Ok(());
    }
    let (plan, Work { changes, applied, .. }) = plan_work(workspace, store, id, ApplyOptions::default())?;
    if changes.is_empty() && plan.conflicts.is_empty() {
        return Unapplied::remove(store, id, &applied);
    }
    Err(Error::invalid(
        Input::Rewind,
        format!(
            "{id} has changed files elsewhere; pull its files into this checkout first, or rewind only its conversation"
        ),
    ))
}
