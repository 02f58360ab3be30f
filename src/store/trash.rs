//! Deleting sessions, and taking that back.

use std::io;

use super::document::Scope;
use super::folders::{Area, Folders, file_in};
use super::writer::Writer;
use super::{cache, directory, lock, reader, snapshots, twins};
use crate::session::SessionId;
use crate::{Error, Result, disk};

/// Moves a session to the trash, from where [`restore`] brings it back.
pub(super) fn delete(folders: &Folders, id: &SessionId) -> Result<()> {
    // Opening folds a crashed turn into the file. A session that cannot be read is deleted as it is.
    match Writer::open(folders.clone(), id, false, Scope::Live) {
        Ok(_) | Err(Error::Damaged { .. } | Error::NewerFormat { .. } | Error::Io { action: "read", .. }) => {}
        Err(error) => return Err(error),
    }
    let _lock = lock::lock(folders, id, false)?;
    let (path, twin) = (folders.path(id), folders.twin_path(id));
    let trashed = file_in(&folders.prepare(Area::Trash)?, id);
    if disk::exists(&trashed) {
        let kept = folders.keep_original(id, &trashed)?;
        folders.notify(format!("the trash had an earlier {id}, which is now {}", kept.display()));
    }
    if twins::have_parted(folders, id) {
        folders.keep_original(id, &twin)?;
    }
    if !disk::is_same(&path, &twin) {
        twins::link_twin(folders, id)?;
    }
    // A twin alone counts as deleted, so a crash between these steps changes nothing.
    disk::remove(&path)?;
    disk::sync_folder_of(&path)?;
    disk::rename(&twin, &trashed)?;
    disk::sync_folder_of(&twin)
}

/// Brings a session back from the trash.
pub(super) fn restore(folders: &Folders, id: &SessionId) -> Result<()> {
    let _lock = lock::lock(folders, id, false)?;
    let (path, twin) = (folders.path(id), folders.twin_path(id));
    if disk::exists(&path) {
        return Err(Error::Invalid(format!("{id} is not in the trash, but at {}", path.display())));
    }
    directory::ensure(folders)?;
    disk::rename(&file_in(&folders.prepare(Area::Trash)?, id), &twin)?;
    directory::link_all([(twin, path)]).map(drop)
}

/// Removes a session for good, from the store and the trash, with its logs, kept originals and snapshots.
/// It needs no free space.
pub(super) fn purge(folders: &Folders, id: &SessionId) -> Result<()> {
    if let Err(error @ Error::NoSuchSession { .. }) = reader::read(folders, id, Scope::Live)
        && folders.path(id).exists()
    {
        // The file of that name is some other program's.
        return Err(error);
    }
    let _lock = match lock::lock(folders, id, false) {
        // A lock that is held has its file already, so nobody holds one that cannot be created.
        Err(Error::Io { cause, .. })
            if matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) =>
        {
            None
        }
        locked => Some(locked?),
    };
    cache::clear_cache(folders)?;
    let [twin_draft, draft] = folders.draft_paths(id);
    // The session's file goes last, so that a purge that fails can be asked for again.
    let parts = [
        folders.log_folder(id),
        folders.area(Area::Originals).join(id.as_str()),
        folders.area(Area::Remotes).join(id.as_str()),
        folders.journal_path(id),
        folders.travelling_journal_path(id),
        twin_draft,
        draft,
        file_in(&folders.area(Area::Trash), id),
        folders.path(id),
        folders.twin_path(id),
    ];
    for part in parts {
        if disk::exists(&part) && part.parent().map_or(Ok(false), disk::has_folder)? {
            disk::remove(&part)?;
            disk::sync_folder_of(&part)?;
        }
    }
    if let Err(error) = snapshots::erase_unneeded(folders) {
        folders.notify(format!("some snapshots of {id} are left until the next purge: {error}"));
    }
    Ok(())
}
