//! Deleting sessions, and taking that back.

use std::path::PathBuf;

use super::folders::{Area, Folders};
use super::lock::{self, Waiting};
use super::master::Scope;
use super::writer::Writer;
use super::{catch_up, directory};
use crate::error::Input;
use crate::session::SessionId;
use crate::system::disk;
use crate::{Error, Result};

fn files(folders: &Folders, id: &SessionId) -> [PathBuf; 2] {
    [folders.copy_path(id), folders.master_path(id)]
}

/// Moves a session to the trash, from where [`restore`] brings it back.
pub(super) fn delete(folders: &Folders, id: &SessionId) -> Result<()> {
    let (_lock, is_copy_needless) = match Writer::open(folders, id, Waiting::No, Scope::Live) {
        Ok(mut writer) => {
            // A master that was only just made from its copy has to be durable before that goes.
            writer.master()?.sync_anyway()?;
            (writer.into_lock(), true)
        }
        // A file that cannot be read is deleted as it is.
        Err(Error::Damaged { .. } | Error::NewerFormat { .. } | Error::Io { action: "read", .. }) => {
            (Some(lock::lock(folders, id, Waiting::No)?), false)
        }
        Err(error) => return Err(error),
    };
    folders.prepare(Area::Trash)?;
    for earlier in files(&folders.trash(), id).iter().filter(|path| disk::exists(path)) {
        let kept = folders.keep_original(id, earlier)?;
        folders.notices.add(format!("the trash had an earlier {id}, which is now {}", kept.display()));
        disk::remove(earlier)?;
    }
    disk::remove(&folders.part(Area::Receipts, id))?;
    disk::remove(&folders.part(Area::Spares, id))?;
    // The copy goes first. If it outlived the master, it would be imported again.
    if is_copy_needless && disk::exists(&folders.copy_path(id)) {
        disk::remove(&folders.copy_path(id))?;
        disk::sync_folder(folders.directory())?;
    }
    move_files(folders, &folders.trash(), id)
}

/// Brings a session back from the trash.
pub(super) fn restore(folders: &Folders, id: &SessionId) -> Result<()> {
    let lock = lock::lock(folders, id, Waiting::No)?;
    if folders.has(id) {
        return Err(Error::invalid(
            Input::SessionId,
            format!("{id} is in the store already, at {}", folders.copy_path(id).display()),
        ));
    } else if !folders.trash().has(id) {
        return Err(Error::NoSuchSession { query: id.to_string(), directory: folders.area(Area::Trash) });
    }
    if disk::exists(&folders.trash().copy_path(id)) {
        directory::ensure(folders)?;
    }
    folders.prepare(Area::Masters)?;
    move_files(&folders.trash(), folders, id)?;
    drop(lock);
    catch_up::session(folders, id);
    Ok(())
}

fn move_files(from: &Folders, to: &Folders, id: &SessionId) -> Result<()> {
    for (source, target) in files(from, id).iter().zip(files(to, id)).filter(|(source, _)| disk::exists(source)) {
        disk::move_file(source, &target)?;
        disk::sync_folder_of(source)?;
    }
    Ok(())
}
