//! Finds the session that a user means.

use std::path::Path;

use super::folders::Folders;
use super::journal::Journal;
use super::master::Scope;
use super::summary::SessionSummary;
use super::{listing, reader};
use crate::session::SessionId;
use crate::{Error, Result};

pub(super) fn resolve(folders: &Folders, query: &str) -> Result<SessionId> {
    let query = query.trim();
    if let Ok(id) = query.strip_suffix(".json").unwrap_or(query).parse()
        && folders.has(&id)
    {
        return Ok(id);
    }
    let of_claude_code = query.to_ascii_lowercase().parse().map(|id| Journal::of(folders, id).session_id());
    if let Some(id) = of_claude_code.ok().filter(|id| folders.has(id)) {
        return Ok(id);
    }
    let sessions = listing::list(folders)?;
    choose(query, &sessions, || latest(folders, &sessions), &folders.copy_folder())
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
fn latest<'a>(folders: &Folders, newest_first: &'a [SessionSummary]) -> Option<&'a SessionSummary> {
    let is_of_this_tree = |summary: &&SessionSummary| {
        reader::read(folders, &summary.session_id, Scope::Live).ok().is_none_or(|(session, _)| {
            let root = Path::new(&session.head.workspace_context.checkout.root);
            root == folders.root() || root == ""
        })
    };
    let mut of_users = newest_first.iter().filter(|summary| !summary.is_subagent);
    of_users.clone().find(is_of_this_tree).or_else(|| of_users.next())
}
