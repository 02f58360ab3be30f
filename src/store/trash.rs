//! Deleting sessions, and taking that back.

use super::document::Scope;
use super::folders::{Area, Folders, file_in};
use super::writer::Writer;
use super::{cache, disk, lock, reader};
use crate::session::SessionId;
use crate::{Error, Result};

/// Moves a session to the trash, from where [`restore`] brings it back.
pub(super) fn delete(folders: &Folders, id: &SessionId) -> Result<()> {
    // Opening folds a crashed turn into the file. A damaged session is deleted as it is.
    match Writer::open(folders.clone(), id, false, Scope::Live) {
        Ok(_) | Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => {}
        Err(error) => return Err(error),
    }
    let _lock = lock::lock(folders, id, false)?;
    let trashed = file_in(&folders.prepare(Area::Trash)?, id);
    if trashed.exists() {
        folders.keep_original(id, &trashed)?;
    }
    disk::rename(&folders.path(id), &trashed)
}

/// Brings a session back from the trash.
pub(super) fn restore(folders: &Folders, id: &SessionId) -> Result<()> {
    let _lock = lock::lock(folders, id, false)?;
    let path = folders.path(id);
    if path.symlink_metadata().is_ok() {
        return Err(Error::Invalid(format!("{} exists already; move it away first", path.display())));
    }
    disk::rename(&file_in(&folders.prepare(Area::Trash)?, id), &path)
}

/// Removes a session for good, from the store and the trash, with its logs and kept originals.
pub(super) fn purge(folders: &Folders, id: &SessionId) -> Result<()> {
    if let Err(error @ Error::NoSuchSession { .. }) = reader::read(folders, id, Scope::Live)
        && folders.path(id).exists()
    {
        // The file of that name is some other program's.
        return Err(error);
    }
    let _lock = lock::lock(folders, id, false)?;
    cache::clear_cache(folders)?;
    folders.prepare(Area::Journals)?;
    // The session's file goes last, so that a purge that fails can be asked for again.
    let parts = [
        folders.prepare(Area::Logs)?.join(id.as_str()),
        folders.prepare(Area::Originals)?.join(id.as_str()),
        folders.journal_path(id),
        folders.draft_path(id),
        file_in(&folders.prepare(Area::Trash)?, id),
        folders.path(id),
    ];
    parts.iter().try_for_each(|part| disk::remove(part))
}
