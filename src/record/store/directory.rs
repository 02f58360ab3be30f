//! Creates the folder of session files, and hides it from git.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::folders::{Area, Folders};
use crate::Result;
use crate::system::disk;

const IGNORE_ALL: &[u8] = b"*\n";

/// Whether the directory is there, and was set up by qport.
pub(super) fn is_in_place(folders: &Folders) -> bool {
    disk::exists(&folders.hidden().join(".gitignore"))
}

/// A file in the vault of a store that has only been recorded into, and so has never had a directory.
fn unwanted_mark(folders: &Folders) -> std::path::PathBuf {
    folders.vault().join("no-directory")
}

pub(super) fn is_wanted(folders: &Folders) -> bool {
    !disk::exists(&unwanted_mark(folders)) || disk::exists(folders.directory())
}

pub(super) fn ensure(folders: &Folders) -> Result<()> {
    if folders.is_in_background() && folders.vault() != folders.hidden() {
        if !disk::exists(&folders.area(Area::Masters)) && !disk::exists(folders.directory()) {
            folders.prepare(Area::Locks)?;
            disk::create(&unwanted_mark(folders))?;
        }
        return Ok(());
    }
    folders.prepare_directory()?;
    if disk::exists(&unwanted_mark(folders)) {
        disk::remove(&unwanted_mark(folders))?;
    }
    let directory = folders.directory();
    // A folder that the user chose may hold files that git should see.
    let is_own = |entry: fs::DirEntry| [".qport", ".gitignore"].iter().any(|name| entry.file_name() == *name);
    let is_ours = folders.is_default() || (!is_in_place(folders) && disk::entries(directory)?.all(is_own));
    disk::ensure_folder(&folders.hidden())?;
    if is_ours {
        ignore_all(folders, &directory.join(".gitignore"))?;
        // git brings a stashed folder back readable by everyone. Only its owner can change that.
        if directory.metadata().is_ok_and(|metadata| metadata.permissions().mode() & 0o077 != 0) {
            let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
        }
    }
    ignore_all(folders, &folders.hidden().join(".gitignore"))
}

/// Writes a `.gitignore`, unless there is one. An empty one is what a power cut can leave.
fn ignore_all(folders: &Folders, path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return Ok(());
    }
    let draft = disk::unique_draft(&folders.hidden().join("ignore"));
    disk::replace(path, &draft, |file| std::io::Write::write_all(file, IGNORE_ALL)).map(drop)
}
