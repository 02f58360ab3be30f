//! Catches up with what happened to the store's files while qport was not looking.

use std::collections::HashMap;
use std::os::unix::fs::DirEntryExt;

use super::folders::{Area, Folders, entries, file_in};
use super::{directory, lock, migrate, trash, twins};
use crate::session::SessionId;
use crate::{Result, disk};

/// Mends the two folders, in a time that does not depend on the number of sessions unless one was lost.
/// A store that was never used is not created.
pub(super) fn store(folders: &Folders) -> Result<()> {
    let is_used = disk::exists(&folders.area(Area::Sessions))
        || disk::exists(&folders.hidden())
        || (folders.is_default() && disk::exists(folders.directory()));
    if is_used { directory::ensure(folders).and_then(|()| migrate::into_vault(folders)) } else { Ok(()) }
}

/// Mends one session's file, after [`store`]. What a running writer will mend itself is left to it.
pub(super) fn session(folders: &Folders, id: &SessionId) -> Result<()> {
    let (path, twin) = (folders.path(id), folders.twin_path(id));
    if twins::have_parted(folders, id) {
        return lock::lock(folders, id, false).map_or(Ok(()), |_lock| twins::rejoin(folders, id));
    }
    if disk::exists(&path) || !disk::exists(&twin) || !directory::is_in_place(folders) {
        return Ok(());
    }
    // The user has removed this file alone.
    let (is_running, trashed) = (lock::is_running(folders, id), file_in(&folders.prepare(Area::Trash)?, id));
    if !is_running && !disk::exists(&folders.journal_path(id)) && !disk::exists(&trashed) {
        return disk::change("move", &twin, || std::fs::rename(&twin, &trashed));
    }
    directory::link_all([(twin, path)])?;
    if is_running { Ok(()) } else { trash::delete(folders, id) }
}

/// Mends every session's file, after [`store`]. A folder's entries hold their inodes, so few files are looked at.
/// If all was well, it returns the IDs, so that the caller need not read the folder again.
pub(super) fn sessions(folders: &Folders) -> Result<Option<Vec<SessionId>>> {
    if !disk::exists(&folders.area(Area::Sessions)) {
        return Ok(None);
    }
    let inodes = |folder: &std::path::Path| -> Result<HashMap<SessionId, u64>> {
        Ok(entries(folder, ".json")?.map(|(id, entry)| (id, entry.ino())).collect())
    };
    let (files, twins) = rayon::join(|| inodes(folders.directory()), || inodes(&folders.area(Area::Sessions)));
    let (mut files, twins) = (files?, twins?);
    let is_well = files.len() == twins.len() && twins.iter().all(|(id, inode)| files.get(id) == Some(inode));
    if is_well {
        return Ok(Some(files.into_keys().collect()));
    }
    for (id, inode) in twins {
        if files.remove(&id) != Some(inode) {
            session(folders, &id)?;
        }
    }
    directory::link_twins(folders, files.into_keys()).map(|()| None)
}
