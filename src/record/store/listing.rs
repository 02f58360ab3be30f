//! Lists sessions in a time that does not depend on their size.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fs::DirEntry;
use std::path::Path;

use rayon::prelude::*;

use super::folders::{Area, COPY_SUFFIX, Folders, MASTER_SUFFIX, entries};
use super::master::Scope;
use super::receipt::{Receipt, Stamps};
use super::summary::{SessionStatus, SessionSummary};
use super::{cache, catch_up, file, journal, lock, reader};
use crate::session::SessionId;
use crate::system::disk::Stamp;
use crate::{Error, Result};

/// With fewer receipts to read than this, the cache is not worth a write.
const CACHE_MISSES_TOLERATED: usize = 32;
/// It holds the receipts of all sessions in one file.
const CACHE_NAME: &str = "receipts";

/// The sessions of the store or its trash, newest first.
pub(super) fn list(folders: &Folders) -> Result<Vec<SessionSummary>> {
    let mut sessions = in_parallel(folders, || summaries(folders))??;
    let locked = if folders.is_trash() { HashSet::new() } else { ids_in(folders, Area::Locks)? };
    for summary in sessions.iter_mut().filter(|summary| locked.contains(&summary.session_id)) {
        if lock::is_running(folders, &summary.session_id) {
            summary.status = SessionStatus::Running;
        }
    }
    for (id, _) in journal::busy_sessions(folders) {
        if let Some(summary) = sessions.iter_mut().find(|summary| summary.session_id == id && !folders.is_trash()) {
            summary.status = SessionStatus::Running;
        }
    }
    // A stable sort makes use of the order that the cache has already.
    sessions.sort_by(newest_first);
    Ok(sessions)
}

fn summaries(folders: &Folders) -> Result<Vec<SessionSummary>> {
    let read_cache =
        || (!folders.is_trash()).then(|| cache::read_binary::<Vec<Receipt>>(folders, CACHE_NAME)).flatten();
    let (stamps, cached) = rayon::join(|| stamps_of_all(folders), read_cache);
    let mut changed = stamps?;
    let mut receipts = cached.unwrap_or_default();
    receipts.retain(|Receipt { stamps, summary }| {
        changed.get(&summary.session_id) == Some(stamps) && changed.remove(&summary.session_id).is_some()
    });
    let cached_count = receipts.len();
    let caught_up: Vec<_> = changed.par_iter().map(|(id, _)| (id, catch_up::session(folders, id))).collect();
    let mut unsettled = Vec::new();
    for (id, receipt) in caught_up {
        match receipt {
            Some(receipt) => receipts.push(receipt),
            None => unsettled.push(id.clone()),
        }
    }
    // Catching up may have made forks.
    if folders.notices.has_any() {
        let known: HashSet<_> = receipts.iter().map(|receipt| &receipt.summary.session_id).collect();
        unsettled = ids(folders)?.into_iter().filter(|id| !known.contains(id)).collect();
    }
    if receipts.len() - cached_count > CACHE_MISSES_TOLERATED {
        receipts.sort_by(|a, b| newest_first(&a.summary, &b.summary));
        cache::write_binary(folders, CACHE_NAME, &receipts);
    }
    let mut summaries: Vec<_> = receipts.into_iter().map(|receipt| receipt.summary).collect();
    summaries.par_extend(unsettled.par_iter().filter_map(|id| summarise(folders, id)));
    Ok(summaries)
}

/// Reads a session that is running, in the trash, or in a store that cannot be written.
fn summarise(folders: &Folders, id: &SessionId) -> Option<SessionSummary> {
    match reader::read(folders, id, Scope::Live) {
        Ok((session, _)) => Some(SessionSummary::of(&session.head, false)),
        Err(Error::NoSuchSession { .. }) => None,
        Err(error) => {
            let found =
                folders.copy_path(id).symlink_metadata().or_else(|_| folders.master_path(id).symlink_metadata());
            Some(SessionSummary::unreadable(id, file::modified(&found.ok()?), &error))
        }
    }
}

pub(super) fn stamps_of_all(folders: &Folders) -> Result<HashMap<SessionId, Stamps>> {
    let stamps_in = |folder: &Path, suffix| -> Result<Vec<_>> {
        // A file may have been deleted since the folder was read.
        let stamped = |(id, entry): (SessionId, DirEntry)| {
            Some((id, Stamp::of(&entry.metadata().ok().filter(|found| !found.is_dir())?)))
        };
        Ok(entries(folder, suffix)?.collect::<Vec<_>>().into_par_iter().filter_map(stamped).collect())
    };
    let (masters, copies) = rayon::join(
        || stamps_in(&folders.master_folder(), MASTER_SUFFIX),
        || match stamps_in(&folders.copy_folder(), COPY_SUFFIX) {
            // `git clean` has just removed the directory.
            Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            found => found,
        },
    );
    let mut all: HashMap<_, _> =
        masters?.into_iter().map(|(id, stamp)| (id, Stamps { master: Some(stamp), copy: None })).collect();
    for (id, stamp) in copies? {
        all.entry(id).or_default().copy = Some(stamp);
    }
    Ok(all)
}

/// Every name that may be a session's.
pub(super) fn ids(folders: &Folders) -> Result<HashSet<SessionId>> {
    let masters = entries(&folders.master_folder(), MASTER_SUFFIX)?;
    Ok(masters.chain(entries(&folders.copy_folder(), COPY_SUFFIX).into_iter().flatten()).map(|(id, _)| id).collect())
}

/// The sessions that have a part in an area.
pub(super) fn ids_in(folders: &Folders, area: Area) -> Result<HashSet<SessionId>> {
    Ok(entries(&folders.area(area), "")?.map(|(id, _)| id).collect())
}

/// Runs `work` on threads that end with it.
pub(super) fn in_parallel<T: Send>(folders: &Folders, work: impl FnOnce() -> T + Send) -> Result<T> {
    Ok(crate::system::blocking::pool().map_err(Error::io("start threads to read", folders.directory()))?.install(work))
}

fn newest_first(a: &SessionSummary, b: &SessionSummary) -> Ordering {
    (b.updated_at, &b.session_id).cmp(&(a.updated_at, &a.session_id))
}
