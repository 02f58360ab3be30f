//! What a session did to the files, turn by turn.

use std::collections::BTreeSet;
use std::path::Path;

use serde::Serialize;

use super::left::LeftFile;
use super::overlap::join_overlapping;
use super::recorded::{Recorded, checkpoints};
use super::turns::{prompt_of, start_of_turn};
use crate::record::snapshot::{Patch, Spared};
use crate::record::store::{Scope, Store};
use crate::session::{Checkpoint, Session, SessionId};
use crate::workspace::Workspace;
use crate::{Error, Result};

/// What a session changed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionDiff {
    /// The turns that changed something, oldest first.
    pub turns: Vec<TurnDiff>,
    /// The numbers of the turns that are left out, because their snapshots are gone.
    pub missing_turns: Vec<usize>,
}

/// What one turn changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TurnDiff {
    /// The turn's number, from 1.
    pub turn: usize,
    /// The start of its prompt.
    pub prompt: String,
    /// The files that it created, changed or deleted.
    pub files: Vec<String>,
    /// The changes.
    pub patch: Patch,
    /// The files that changed during its calls, but perhaps not by them. They are not in the patch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncertain: Vec<LeftFile>,
}

/// What each turn changed, or only the turn `only`.
/// A file for which `is_private` holds is named, and not in the patch.
pub(crate) fn diff(
    workspace: &Workspace,
    store: &Store,
    id: &SessionId,
    only: Option<usize>,
    is_private: &dyn Fn(&Path) -> bool,
) -> Result<SessionDiff> {
    let (session, _) = store.read(id, Scope::Whole)?;
    only.map(|turn| start_of_turn(&session, turn)).transpose()?;
    let mut checkpoints = checkpoints(store, &session.head);
    checkpoints.retain(|checkpoint| checkpoint.turn.is_some() && only.is_none_or(|only| checkpoint.turn == Some(only)));
    if checkpoints.is_empty() {
        return Ok(Default::default());
    }
    let recorded = Recorded::open(workspace, store)?;
    let mut diffs = Vec::new();
    let mut missing = Vec::new();
    let mut cause = None;
    for calls in checkpoints.chunk_by(|a, b| a.turn == b.turn) {
        let turn = calls[0].turn.unwrap_or_default();
        match diff_of_turn(&recorded, &session, turn, calls, is_private) {
            Ok(diff) => diffs.extend(Some(diff).filter(|diff| !diff.files.is_empty() || !diff.uncertain.is_empty())),
            Err(error @ Error::Checkpoint { .. }) => {
                missing.push(turn);
                cause = Some(error);
            }
            Err(error) => return Err(error),
        }
    }
    match cause {
        Some(error) if diffs.is_empty() => Err(error),
        _ => Ok(SessionDiff { turns: diffs, missing_turns: missing }),
    }
}

fn diff_of_turn(
    recorded: &Recorded,
    session: &Session,
    turn: usize,
    calls: &[Checkpoint],
    is_private: &dyn Fn(&Path) -> bool,
) -> Result<TurnDiff> {
    let mut own = Vec::new();
    let mut uncertain = Vec::new();
    for calls in calls.chunk_by(|a, b| a.message == b.message) {
        let mut sets = calls.iter().map(|call| recorded.changes(&session.head, call)).collect::<Result<Vec<_>>>()?;
        join_overlapping(calls, &mut sets);
        for change in sets.into_iter().flat_map(|set| set.changes).filter(|change| change.has_contents()) {
            match change.uncertainty.clone() {
                Some(uncertainty) => uncertain.push(LeftFile::of(change.path(), Spared::Uncertain(uncertainty))),
                None => own.push(change),
            }
        }
    }
    let private = own.extract_if(.., |change| is_private(change.path()));
    let private: BTreeSet<_> = private.map(|change| change.path().display().to_string()).collect();
    let patch = Patch::of(&recorded.objects, own)?;
    let mut files = patch.files.clone();
    files.extend(private);
    Ok(TurnDiff { turn, prompt: prompt_of(session, turn), files, patch, uncertain })
}

pub(crate) fn has_touched(workspace: &Workspace, store: &Store, id: &SessionId, path: &Path) -> Result<bool> {
    let name = workspace.name_of(&workspace.resolve(path));
    let head = store.read(id, Scope::Live)?.0.head;
    let context = &head.workspace_context;
    let has_marked = context.files.keys().any(|file| Path::new(file).starts_with(&name));
    if has_marked || context.checkpoints.is_empty() {
        return Ok(has_marked);
    }
    let recorded = Recorded::open(workspace, store)?;
    let closed = checkpoints(store, &head).into_iter().filter(|checkpoint| !checkpoint.is_open());
    let mut changes =
        closed.filter_map(|checkpoint| recorded.changes(&head, &checkpoint).ok()).flat_map(|set| set.changes);
    Ok(changes.any(|change| change.is_own_edit() && change.path().starts_with(&name)))
}
