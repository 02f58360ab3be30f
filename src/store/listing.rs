//! Lists sessions in a time that does not depend on their size.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::disk::Stamp;
use super::document::{self, Document, Scope};
use super::{Area, Store, file_in};
use crate::session::{Head, SessionId, TurnStatus};
use crate::{Error, Result};

/// Smaller files are checked to the last byte; of larger ones, only the head and the end.
const CHECKED_WHOLE_BYTES: u64 = 64 * 1024;
/// With fewer files to read than this, the cache is not worth a write.
const CACHE_MISSES_TOLERATED: usize = 32;
const CACHE_NAME: &str = "listing-1.json";

/// One row of a listing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionSummary {
    /// The session's ID.
    pub session_id: SessionId,
    /// The title; empty if there is none, or the file cannot be read.
    pub title: String,
    /// When the session was started.
    pub created_at: Timestamp,
    /// When it last changed.
    pub updated_at: Timestamp,
    /// The number of entries in its transcript.
    pub message_count: usize,
    /// The branch that it was last on.
    pub branch: Option<String>,
    /// Whether it can be continued now.
    pub status: SessionStatus,
}

/// The state of a stored session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum SessionStatus {
    /// It can be continued.
    Ready,
    /// A writer has it open.
    Running,
    /// Its last turn was cut off. It can be continued.
    Interrupted,
    /// Its file cannot be read; see [`Store::repair`].
    Damaged,
    /// A later release wrote it.
    NewerFormat,
}

impl SessionSummary {
    pub(crate) fn of(head: &Head, is_running: bool) -> Self {
        let status = match head.metadata.last_status {
            _ if is_running => SessionStatus::Running,
            Some(TurnStatus::Interrupted) => SessionStatus::Interrupted,
            _ => SessionStatus::Ready,
        };
        Self {
            session_id: head.session_id.clone(),
            title: head.title.clone(),
            created_at: head.created_at,
            updated_at: head.updated_at,
            message_count: head.metadata.message_count,
            branch: head.workspace_context.checkout.branch.clone(),
            status,
        }
    }

    fn unreadable(id: &SessionId, metadata: &Metadata, error: &Error) -> Self {
        let status = if matches!(error, Error::NewerFormat { .. }) {
            SessionStatus::NewerFormat
        } else {
            SessionStatus::Damaged
        };
        Self { status, ..Self::of(&Head::new(id.clone(), document::modified(metadata)), false) }
    }
}

impl Store {
    /// Every session, newest first. A file that cannot be read is listed with that status.
    pub fn list(&self) -> Result<Vec<SessionSummary>> {
        self.list_in(&self.directory)
    }

    pub(super) fn list_in(&self, folder: &Path) -> Result<Vec<SessionSummary>> {
        let is_live = folder == self.directory;
        let mut cache = if is_live { self.read_cache() } else { HashMap::new() };
        let ids_in = |area, suffix| -> Result<HashSet<_>> {
            Ok(entries(&self.area(area), suffix)?.map(|(id, _)| id).filter(|_| is_live).collect())
        };
        let (journalled, locked) = (ids_in(Area::Journals, ".jsonl")?, ids_in(Area::Locks, "")?);

        let (mut rows, mut misses) = (Vec::new(), 0);
        for (id, entry) in entries(folder, ".json")? {
            // It may have been deleted since the folder was read.
            let Some(metadata) = entry.metadata().ok().filter(|metadata| !metadata.is_dir()) else { continue };
            let stamp = Stamp::of(&metadata);
            let summary = match cache.remove(&id) {
                Some((cached, summary)) if cached == stamp => summary,
                _ => {
                    misses += 1;
                    let Some(summary) = summarise(&id, &file_in(folder, &id), &metadata) else { continue };
                    summary
                }
            };
            rows.push((stamp, summary));
        }
        if is_live && misses > CACHE_MISSES_TOLERATED {
            self.write_cached(CACHE_NAME, &rows);
        }

        let mut sessions: Vec<_> = rows.into_iter().map(|(_, summary)| summary).collect();
        for summary in &mut sessions {
            let id = summary.session_id.clone();
            if journalled.contains(&id)
                && let Ok((session, _)) = self.read(&id, Scope::Live)
            {
                *summary = SessionSummary::of(&session.head, false);
            }
            if locked.contains(&id) && self.is_running(&id) {
                summary.status = SessionStatus::Running;
            }
        }
        sessions.sort_unstable_by(|a, b| (b.updated_at, &b.session_id).cmp(&(a.updated_at, &a.session_id)));
        Ok(sessions)
    }

    fn read_cache(&self) -> HashMap<SessionId, (Stamp, SessionSummary)> {
        let rows: Vec<(Stamp, SessionSummary)> = self.read_cached(CACHE_NAME).unwrap_or_default();
        rows.into_iter().map(|row| (row.1.session_id.clone(), row)).collect()
    }
}

fn summarise(id: &SessionId, path: &Path, metadata: &Metadata) -> Option<SessionSummary> {
    let peeked = (metadata.len() > CHECKED_WHOLE_BYTES).then(|| Document::peek(path)).flatten();
    match peeked.map_or_else(|| Document::read(id, path, Scope::Whole).map(|document| document.session.head), Ok) {
        Ok(head) => Some(SessionSummary { session_id: id.clone(), ..SessionSummary::of(&head, false) }),
        Err(Error::NoSuchSession { .. }) => None,
        Err(error) => Some(SessionSummary::unreadable(id, metadata, &error)),
    }
}

/// The entries of a folder whose name is an ID and `suffix`. A missing folder is an empty one.
pub(super) fn entries(
    folder: &Path,
    suffix: &'static str,
) -> Result<impl Iterator<Item = (SessionId, DirEntry)> + use<>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        other => Some(other.map_err(Error::io("read", folder))?),
    };
    Ok(entries.into_iter().flatten().flatten().filter_map(move |entry| {
        let id = entry.file_name().to_str()?.strip_suffix(suffix)?.parse().ok()?;
        Some((id, entry))
    }))
}
