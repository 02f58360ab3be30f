//! Finds the session that a user means.

use std::path::Path;

use super::folders::{Folders, file_in};
use super::listing;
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
    let prefix = query.to_ascii_lowercase();
    let has_prefix = |id: &str| {
        id.starts_with(query) || [id, id.trim_start_matches("sess_")].iter().any(|id| id.starts_with(&prefix))
    };
    let mut candidates: Vec<_> = match query {
        "" => Vec::new(),
        "latest" => sessions.iter().take(1).collect(),
        _ => sessions.iter().filter(|session| session.title == query).collect(),
    };
    if candidates.is_empty() && !query.is_empty() {
        candidates.extend(sessions.iter().filter(|session| has_prefix(session.session_id.as_str())));
    }
    let mut candidates: Vec<_> = candidates.into_iter().map(|session| session.session_id.clone()).collect();
    match candidates.len() {
        0 => Err(Error::NoSuchSession { query: query.to_owned(), directory: folder.to_owned() }),
        1 => Ok(candidates.swap_remove(0)),
        _ => Err(Error::AmbiguousSession { query: query.to_owned(), candidates }),
    }
}
