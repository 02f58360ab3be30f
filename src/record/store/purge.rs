//! Removes every copy of a session from this machine.

use std::io;
use std::path::{Path, PathBuf};

use super::folders::{Area, COPY_SUFFIX, Folders, MASTER_SUFFIX};
use super::journal::Journal;
use super::lock::{self, Lock, Waiting};
use super::master::Scope;
use super::summary::SessionSummary;
use super::{listing, reader, snapshots};
use crate::session::{Head, SessionId};
use crate::system::disk;
use crate::{Error, Result};

/// Removes a session for good, with its subagents, logs, kept originals and snapshots.
///
/// It frees space before it needs any. The session itself goes last, so a purge that stops can be asked for again.
pub(super) fn purge(folders: &Folders, id: &SessionId) -> Result<()> {
    if let Err(error @ Error::NoSuchSession { .. }) = reader::read(folders, id, Scope::Live)
        && folders.copy_path(id).exists()
    {
        // The file of that name is some other program's.
        return Err(error);
    }
    let _lock = lock_on_full_disk(folders, id)?;
    let mut ids = subagents_of(folders, id)?;
    ids.push(id.clone());
    let vaults: Vec<_> = folders.other_vault().into_iter().chain([folders.vault()]).collect();
    let in_vaults = |area: Area, name: String| -> Vec<_> {
        vaults.iter().map(|vault| vault.join(area.as_ref()).join(&name)).collect()
    };

    remove_all(in_vaults(Area::Cache, String::new()))?;
    remove_all(Journal::all(folders).iter().filter(|journal| journal.session_id() == *id).map(Journal::folder))?;
    for id in &ids {
        for area in [Area::Logs, Area::Originals, Area::Scratch, Area::Spares] {
            remove_all(in_vaults(area, id.to_string()))?;
        }
        for area in [Area::Masters, Area::Journals, Area::Receipts] {
            remove_all(in_vaults(area, format!("{id}.draft")))?;
        }
        remove_all([folders.hidden().join(format!("{id}.draft"))])?;
        remove_native_copies(folders, id, head_of(folders, id).as_ref())?;
    }
    snapshots::erase_unneeded(folders, &ids)?;
    for id in &ids {
        remove_all([folders.copy_path(id), folders.hidden().join(format!("{id}.jsonl"))])?;
        for (area, suffix) in [
            (Area::Remotes, ""),
            (Area::Receipts, ""),
            (Area::Journals, ".jsonl"),
            (Area::Sessions, COPY_SUFFIX),
            (Area::Trash, COPY_SUFFIX),
            (Area::Trash, MASTER_SUFFIX),
            (Area::Masters, MASTER_SUFFIX),
        ] {
            remove_all(in_vaults(area, format!("{id}{suffix}")))?;
        }
    }
    remove_all(in_vaults(Area::Cache, String::new()))
}

/// A lock that is held has its file already, so nobody holds one that cannot be created.
fn lock_on_full_disk(folders: &Folders, id: &SessionId) -> Result<Option<Lock>> {
    match lock::lock(folders, id, Waiting::No) {
        Err(Error::Io { cause, .. })
            if matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) =>
        {
            Ok(None)
        }
        locked => locked.map(Some),
    }
}

fn remove_all(paths: impl IntoIterator<Item = PathBuf>) -> Result<()> {
    for path in paths {
        if disk::exists(&path) && path.parent().map_or(Ok(false), disk::has_folder)? {
            disk::remove(&path)?;
            disk::sync_folder_of(&path)?;
        }
    }
    Ok(())
}

fn head_of(folders: &Folders, id: &SessionId) -> Option<Head> {
    let read = |folders: &Folders| reader::read(folders, id, Scope::Live).ok();
    read(folders).or_else(|| read(&folders.trash())).map(|(session, _)| session.head)
}

/// The subagents that a session has started, in the trash too.
pub(super) fn subagents_of(folders: &Folders, id: &SessionId) -> Result<Vec<SessionId>> {
    let mut all = listing::list(folders)?;
    all.extend(listing::list(&folders.trash())?);
    Ok(subagents_among(all, folders, id).into_iter().map(|summary| summary.session_id).collect())
}

/// Those of `sessions` that are subagents of the session `id`.
pub(super) fn subagents_among(
    mut sessions: Vec<SessionSummary>,
    folders: &Folders,
    id: &SessionId,
) -> Vec<SessionSummary> {
    let parent_of = |child: &SessionId| Some(head_of(folders, child)?.metadata.settings.parent?.session_id);
    sessions.retain(|summary| summary.is_subagent && parent_of(&summary.session_id).as_ref() == Some(id));
    sessions
}

/// Removes the copies that the `cli` backend had Claude Code keep, with their outputs. They are named for the session.
pub(super) fn remove_native_copies(folders: &Folders, id: &SessionId, head: Option<&Head>) -> Result<()> {
    /// They lie in `projects/PROJECT/` and beside that folder.
    const MAX_DEPTH: usize = 3;
    let Some(claude_dir) = folders.claude_dir() else { return Ok(()) };
    let last = head.and_then(|head| head.metadata.settings.native_session.as_ref()).map(|native| native.id);
    let is_copy = |path: &Path| {
        let named = path.file_name().and_then(|name| name.to_str()?.get(..36)?.parse().ok());
        named
            .is_some_and(|named| id.has_native_copy(named) || (Some(named) == last && SessionId::is_native_copy(named)))
    };
    let walk = ignore::WalkBuilder::new(claude_dir).standard_filters(false).max_depth(Some(MAX_DEPTH)).build();
    remove_all(walk.flatten().map(ignore::DirEntry::into_path).filter(|path| is_copy(path)).collect::<Vec<_>>())
}
