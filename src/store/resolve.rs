//! Finds the session that a user means.

use std::path::Path;

use super::document::Scope;
use super::folders::{Folders, file_in};
use super::listing::{self, SessionSummary};
use super::{layout, reader};
use crate::session::SessionId;
use crate::{Error, Result};

pub(super) fn resolve_in(folders: &Folders, folder: &Path, query: &str) -> Result<SessionId> {
    let query = query.trim();
    if let Ok(id) = query.strip_suffix(".json").unwrap_or(query).parse()
        && file_in(folder, &id).symlink_metadata().is_ok()
    {
        return Ok(id);
    }
    let sessions = listing::list_in(folders, folder)?;
    choose(query, &sessions, || latest(folders, folder, &sessions), folder)
}

/// Finds the one of `sessions` that a title, a prefix or `latest` means. `place` is where they are.
pub(crate) fn choose<'a>(
    query: &str,
    sessions: &'a [SessionSummary],
    latest: impl FnOnce() -> Option<&'a SessionSummary>,
    place: &Path,
) -> Result<SessionId> {
    let query = query.trim();
    let prefix = query.to_ascii_lowercase();
    let has_prefix = |id: &str| {
        id.starts_with(query) || [id, id.trim_start_matches("sess_")].iter().any(|id| id.starts_with(&prefix))
    };
    let mut candidates: Vec<_> = match query {
        "" => Vec::new(),
        "latest" => latest().into_iter().collect(),
        _ => sessions.iter().filter(|session| session.title == query).collect(),
    };
    if candidates.is_empty() && !query.is_empty() {
        candidates.extend(sessions.iter().filter(|session| has_prefix(session.session_id.as_str())));
    }
    let mut candidates: Vec<_> = candidates.into_iter().map(|session| session.session_id.clone()).collect();
    match candidates.len() {
        0 => Err(Error::NoSuchSession { query: query.to_owned(), directory: place.to_owned() }),
        1 => Ok(candidates.swap_remove(0)),
        _ => Err(Error::AmbiguousSession { query: query.to_owned(), candidates }),
    }
}

/// The newest session of this work tree, or else of any. It is never a subagent's.
fn latest<'a>(folders: &Folders, folder: &Path, newest_first: &'a [SessionSummary]) -> Option<&'a SessionSummary> {
    let mut of_another_tree = None;
    for summary in newest_first {
        let id = &summary.session_id;
        let stored = layout::unchecked_head(&file_in(folder, id));
        // A first turn that is running, or crashed, has its work tree in the journal.
        let head = stored.clone().filter(|head| !head.workspace_context.checkout.root.is_empty());
        let head = head.or_else(|| Some(reader::read(folders, id, Scope::Live).ok()?.0.head)).or(stored);
        let Some(head) = head else { return Some(summary) };
        let root = Path::new(&head.workspace_context.checkout.root);
        if head.is_subagent() {
            continue;
        } else if root == folders.root() || root == "" {
            return Some(summary);
        }
        of_another_tree.get_or_insert(summary);
    }
    of_another_tree
}
