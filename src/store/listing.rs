//! Lists sessions in a time that does not depend on their size.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fs::{DirEntry, Metadata};
use std::path::Path;

use jiff::Timestamp;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::document::{self, Document, Scope};
use super::folders::{Area, Folders, entries, file_in};
use super::{cache, layout, lock, mend, reader, twins};
use crate::disk::Stamp;
use crate::session::{Head, SessionId, TurnStatus};
use crate::{Error, Result};

/// Smaller files are checked to the last byte; of larger ones, only the head and the end.
const CHECKED_WHOLE_BYTES: u64 = 64 * 1024;
/// With fewer files to read than this, the cache is not worth a write.
const CACHE_MISSES_TOLERATED: usize = 32;
const CACHE_NAME: &str = "listing-2.json";

/// A summary, and the file as it was then.
type Row = (Stamp, SessionSummary);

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
    /// Whether it is a subagent's.
    #[serde(default)]
    pub is_subagent: bool,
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
    /// Its file cannot be read; see [`Store::repair`](crate::Store::repair).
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
            is_subagent: head.is_subagent(),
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

/// The sessions in `folder`, which is the store itself or its trash.
pub(super) fn list_in(folders: &Folders, folder: &Path) -> Result<Vec<SessionSummary>> {
    let is_live = folder == folders.directory();
    // Journals first: a fold in between then costs nothing, since the file has its records.
    let journalled = ids_in(folders, Area::Journals, ".jsonl")?;
    let mut sessions = in_parallel(folders, || {
        // Reading must work in a store that cannot be written.
        let _ = mend::sessions(folders);
        list_files(folders, folder, is_live)
    })??;
    if is_live {
        add_running_turns(folders, &mut sessions, &journalled)?;
    }
    Ok(sessions)
}

/// What the files alone say, from the cache where a file has not changed.
fn list_files(folders: &Folders, folder: &Path, is_cached: bool) -> Result<Vec<SessionSummary>> {
    let (files, mut rows) = rayon::join(
        || files_in(folder),
        || is_cached.then(|| cache::read_cached::<Vec<Row>>(folders, CACHE_NAME)).flatten().unwrap_or_default(),
    );
    let mut changed = files?;
    rows.retain(|(stamp, SessionSummary { session_id: id, .. })| {
        changed.get(id) == Some(stamp) && changed.remove(id).is_some()
    });
    let is_cache_stale = is_cached && changed.len() > CACHE_MISSES_TOLERATED;
    rows.par_extend(changed.into_par_iter().filter_map(|(id, stamp)| Some((stamp, summarise(&id, folder)?))));
    // A stable sort makes use of the order that the cache has already.
    rows.sort_by(|(_, a), (_, b)| newest_first(a, b));
    if is_cache_stale {
        cache::write_cached(folders, CACHE_NAME, &rows);
    }

    Ok(rows.into_iter().map(|(_, summary)| summary).collect())
}

/// Brings in what only journals and locks know.
fn add_running_turns(
    folders: &Folders,
    sessions: &mut [SessionSummary],
    journalled: &HashSet<SessionId>,
) -> Result<()> {
    let locked = ids_in(folders, Area::Locks, "")?;
    for summary in sessions.iter_mut() {
        let is_stale = || locked.contains(&summary.session_id) && twins::have_parted(folders, &summary.session_id);
        if (journalled.contains(&summary.session_id) || is_stale())
            && let Ok((session, _)) = reader::read(folders, &summary.session_id, Scope::Live)
        {
            *summary = SessionSummary::of(&session.head, false);
        }
        if locked.contains(&summary.session_id) && lock::is_running(folders, &summary.session_id) {
            summary.status = SessionStatus::Running;
        }
    }
    sessions.sort_by(newest_first);
    Ok(())
}

/// Runs `work` on threads that end with it.
pub(super) fn in_parallel<T: Send>(folders: &Folders, work: impl FnOnce() -> T + Send) -> Result<T> {
    Ok(crate::blocking::pool().map_err(Error::io("start threads to read", folders.directory()))?.install(work))
}

pub(super) fn ids_in(folders: &Folders, area: Area, suffix: &'static str) -> Result<HashSet<SessionId>> {
    Ok(entries(&folders.area(area), suffix)?.map(|(id, _)| id).collect())
}

fn newest_first(a: &SessionSummary, b: &SessionSummary) -> Ordering {
    (b.updated_at, &b.session_id).cmp(&(a.updated_at, &a.session_id))
}

fn files_in(folder: &Path) -> Result<HashMap<SessionId, Stamp>> {
    let stamped = |(id, entry): (SessionId, DirEntry)| {
        // It may have been deleted since the folder was read.
        let metadata = entry.metadata().ok().filter(|metadata| !metadata.is_dir())?;
        Some((id, Stamp::of(&metadata)))
    };
    Ok(entries(folder, ".json")?.collect::<Vec<_>>().into_par_iter().filter_map(stamped).collect())
}

fn summarise(id: &SessionId, folder: &Path) -> Option<SessionSummary> {
    let path = &file_in(folder, id);
    let metadata = &path.symlink_metadata().ok()?;
    let head =
        if metadata.len() > CHECKED_WHOLE_BYTES { layout::unchecked_head(path) } else { layout::checked_head(path) };
    match head.map_or_else(|| Document::read(id, path, Scope::Whole).map(|document| document.session.head), Ok) {
        Ok(head) => Some(SessionSummary { session_id: id.clone(), ..SessionSummary::of(&head, false) }),
        Err(Error::NoSuchSession { .. }) => None,
        Err(error) => Some(SessionSummary::unreadable(id, metadata, &error)),
    }
}
