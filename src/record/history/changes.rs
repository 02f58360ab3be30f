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
    /// The changes, as `git apply` takes them. A file that is not UTF-8 has a binary patch.
    pub patch: String,
    /// The same, with the lines of every text file as they are, in any encoding.
    #[serde(skip)]
    pub patch_bytes: Vec<u8>,
    /// The files that changed during its calls, but perhaps not by them. They are not in the patch.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncertain: Vec<LeftFile>,
}

impl TurnDiff {
    /// The changes for people to read: binary files are only named, and bytes that are not UTF-8 become U+FFFD.
    pub fn readable_patch(&self) -> String {
        let (text, mut is_binary) = (String::from_utf8_lossy(&self.patch_bytes), false);
        let readable = text.split_inclusive('\n').filter_map(|line| {
            is_binary &= !line.starts_with("diff ");
            if line == "GIT binary patch\n" {
                is_binary = true;
                return Some("Binary files differ\n");
            }
            (!is_binary).then_some(line)
        });
        readable.collect()
    }
}

/// What each turn changed, or only the turn `only`, and the turns whose snapshots are gone.
/// A file for which `is_private` holds is named, and not in the patch.
pub(crate) fn diff(
    workspace: &Workspace,
    store: &Store,
    id: &SessionId,
    only: Option<usize>,
    is_private: &dyn Fn(&Path) -> bool,
) -> Result<(Vec<TurnDiff>, Vec<usize>)> {
    let (session, _) = store.read(id, Scope::Whole)?;
    only.map(|turn| start_of_turn(&session, turn)).transpose()?;
    let mut checkpoints = checkpoints(store, &session.head);
    checkpoints.retain(|checkpoint| checkpoint.turn.is_some() && only.is_none_or(|only| checkpoint.turn == Some(only)));
    if checkpoints.is_empty() {
        return Ok(Default::default());
    }
    let recorded = Recorded::open(workspace, store)?;
    let (mut diffs, mut missing, mut cause) = (Vec::new(), Vec::new(), None);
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
        _ => Ok((diffs, missing)),
    }
}

fn diff_of_turn(
    recorded: &Recorded,
    session: &Session,
    turn: usize,
    calls: &[Checkpoint],
    is_private: &dyn Fn(&Path) -> bool,
) -> Result<TurnDiff> {
    let (mut own, mut uncertain) = (Vec::new(), Vec::new());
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
    let Patch { bytes, text, mut files } = Patch::of(&recorded.objects, own)?;
    files.extend(private);
    Ok(TurnDiff { turn, prompt: prompt_of(session, turn), files, patch: text, patch_bytes: bytes, uncertain })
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
    Ok(changes.any(|change| change.uncertainty.is_none() && change.has_contents() && change.path().starts_with(&name)))
}
