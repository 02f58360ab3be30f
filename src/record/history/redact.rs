//! Takes a secret out of a stored session, and finds out where else it is.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;

use super::recorded::{Recorded, checkpoints};
use crate::error::Input;
use crate::record::store::{MIN_SECRET_CHARS, Scope, SearchMode, Store};
use crate::session::SessionId;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// A line of a longer secret is replaced by itself from this length on.
const MIN_LINE_CHARS: usize = 8;

/// What a redaction did, and where the secret still is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Redacted {
    /// The session.
    pub session_id: SessionId,
    /// How often the secret stood in its transcript and logs, and in those of its subagents.
    pub replaced: usize,
    /// The files whose snapshots hold it. Only a purge removes those.
    pub in_snapshots_of: Vec<String>,
    /// The other sessions in the store that hold it, such as forks.
    pub in_sessions: Vec<SessionId>,
}

pub(crate) fn redact(workspace: &Workspace, store: &Store, id: &SessionId, secret: &str) -> Result<Redacted> {
    if secret.trim().chars().count() < MIN_SECRET_CHARS {
        return Err(Error::invalid(
            Input::Query,
            format!("a secret has at least {MIN_SECRET_CHARS} characters; name all of it"),
        ));
    }
    // A tool may have numbered or indented its lines, and a title has only the first.
    let lines = secret.lines().map(str::trim).filter(|line| *line != secret && line.chars().count() >= MIN_LINE_CHARS);
    let secrets: Vec<_> = [secret].into_iter().chain(lines).map(str::to_owned).collect();
    let replaced = store.redact(id, &secrets)?;
    // A query has a limit on its length, and the start of a long secret is as telling.
    let hits = store.search(&secret[..secret.floor_char_boundary(200)], SearchMode::Phrase)?.hits;
    let in_sessions: BTreeSet<_> = hits.into_iter().map(|hit| hit.session_id).filter(|other| other != id).collect();
    let in_snapshots_of = files_with(workspace, store, id, secret)?.into_iter().collect();
    Ok(Redacted { session_id: id.clone(), replaced, in_snapshots_of, in_sessions: in_sessions.into_iter().collect() })
}

/// The files that held the secret before or after one of the session's calls changed them.
fn files_with(workspace: &Workspace, store: &Store, id: &SessionId, secret: &str) -> Result<BTreeSet<String>> {
    let mut files = BTreeSet::new();
    let Ok((session, _)) = store.read(id, Scope::Live) else { return Ok(files) };
    let checkpoints = checkpoints(store, &session.head);
    if checkpoints.is_empty() {
        return Ok(files);
    }
    let recorded = Recorded::open(workspace, store)?;
    let finder = memchr::memmem::Finder::new(secret);
    let search = |id| recorded.objects.content(id).is_some_and(|content| finder.find(&content).is_some());
    // Each content is searched once, although several files may have it.
    let mut holds_secret = HashMap::new();
    let sets = checkpoints.iter().filter_map(|checkpoint| recorded.changes(&session.head, checkpoint).ok());
    for change in sets.flat_map(|set| set.changes) {
        let mut sides = change.before.into_iter().chain(change.after).filter(|side| side.has_content());
        if sides.any(|side| *holds_secret.entry(side.id).or_insert_with(|| search(side.id))) {
            files.insert(change.path().display().to_string());
        }
    }
    Ok(files)
}
