//! Which session a work tree is on.
//!
//! The pointer is in the directory too, so that it travels with a copy of that, as in a CI cache.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::directory;
use super::folders::{Area, Folders};
use crate::Result;
use crate::session::SessionId;
use crate::system::disk;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pointer {
    /// The session that the user chose.
    pub session_id: Option<SessionId>,
    /// Whether the next command that would start a new session continues this one instead.
    pub is_handed_over: bool,
    /// The session of a one-off turn, if that was the last. It does not displace the chosen one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_off: Option<SessionId>,
}

/// In the vault, and in the directory. Outside git they are the same.
fn paths(folders: &Folders) -> [PathBuf; 2] {
    [folders.area(Area::Current), folders.hidden().join(Area::Current.as_ref())]
        .map(|path| path.join(folders.tree_key()))
}

/// The pointer, without the sessions that no longer exist.
pub(super) fn pointer(folders: &Folders) -> Pointer {
    let mut pointer = paths(folders).iter().find_map(|path| disk::read_json::<Pointer>(path)).unwrap_or_default();
    for named in [&mut pointer.session_id, &mut pointer.one_off] {
        named.take_if(|id| !folders.has(id));
    }
    pointer
}

pub(super) fn point_to(folders: &Folders, new: &Pointer) -> Result<()> {
    if pointer(folders) == *new {
        return Ok(());
    }
    if folders.vault() == folders.hidden() {
        directory::ensure(folders)?;
    }
    folders.prepare(Area::Current)?;
    let [in_vault, in_directory] = paths(folders);
    let json = serde_json::json!(new).to_string();
    // The turn that follows syncs, and takes the new name along.
    let fill = |file: &mut File| file.write_all(json.as_bytes());
    disk::replace_unsynced(&in_vault, &disk::unique_draft(&in_vault), |file| {
        fill(file).and_then(|()| file.sync_data())
    })?;
    if in_directory != in_vault {
        // `git clean` may be removing the directory. The pointer in the vault is the one that counts.
        let _ = disk::ensure_folder_unsynced(&folders.hidden().join(Area::Current.as_ref()))
            .and_then(|()| disk::replace_unsynced(&in_directory, &disk::unique_draft(&in_directory), fill));
    }
    Ok(())
}

/// Puts into the vault the pointers that only the directory has, as after a copy or a move.
pub(super) fn take_in_pointers(folders: &Folders) -> Result<()> {
    for pointer in disk::entries(&folders.hidden().join(Area::Current.as_ref()))? {
        let in_vault = folders.area(Area::Current).join(pointer.file_name());
        if !disk::exists(&in_vault) && pointer.path().extension().is_none() {
            folders.prepare(Area::Current)?;
            disk::copy(&pointer.path(), &in_vault)?;
        }
    }
    Ok(())
}

/// Moves the pointer from one session to another, wherever it names the first.
pub(super) fn replace(folders: &Folders, old: &SessionId, new: &SessionId) -> Result<()> {
    let mut moved = pointer(folders);
    for named in [&mut moved.session_id, &mut moved.one_off].into_iter().flatten().filter(|named| *named == old) {
        *named = new.clone();
    }
    point_to(folders, &moved)
}
