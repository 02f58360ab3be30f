//! Creates the folder of session files, and puts it back when it has vanished.
//!
//! A missing session file can mean two things: the user removed it, or something removed the whole folder.
//! To tell them apart, the vault remembers the stamp of one hidden file in the folder, the *marker*.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::folders::{Area, Folders, entries};
use crate::disk::{self, Stamp};
use crate::session::SessionId;
use crate::{Error, Result};

const IGNORE_ALL: &[u8] = b"*\n";

fn marker(folders: &Folders) -> PathBuf {
    folders.hidden().join(".gitignore")
}

/// The file in the vault that holds the marker's stamp.
fn record(folders: &Folders) -> PathBuf {
    folders.vault().join("directory.json")
}

/// Whether the directory is the one that the vault knows, and not gone or replaced by a copy.
pub(super) fn is_in_place(folders: &Folders) -> bool {
    let recorded = disk::read(&record(folders)).ok().and_then(|bytes| serde_json::from_slice::<Stamp>(&bytes).ok());
    recorded.is_some() && recorded == Stamp::at(&marker(folders))
}

/// Makes the directory whole: hidden from git, and with every session that the vault has.
pub(super) fn ensure(folders: &Folders) -> Result<()> {
    folders.prepare_directory()?;
    let directory = folders.directory();
    // A folder that the user chose may hold files that git should see.
    let is_own = |entry: fs::DirEntry| [".qport", ".gitignore"].iter().any(|name| entry.file_name() == *name);
    let is_ours = folders.is_default() || (!is_in_place(folders) && disk::entries(directory)?.all(is_own));
    disk::ensure_folder(&folders.hidden())?;
    if is_ours {
        ignore_all(folders, &directory.join(".gitignore"))?;
    }
    if is_in_place(folders) {
        return Ok(());
    }
    if is_ours {
        // git brings a stashed folder back readable by everyone. Only its owner can change that.
        let _ = fs::set_permissions(directory, Permissions::from_mode(0o700));
    }

    // Until the record is written, a process that finds a file missing takes the whole folder for lost, too.
    disk::remove(&record(folders))?;
    ignore_all(folders, &marker(folders))?;
    let count = put_sessions_back(folders)?;
    if count > 0 {
        let (directory, vault) = (directory.display(), folders.vault().display().to_string());
        let sessions = if count == 1 { "session was" } else { "sessions were" };
        folders.notify(format!("{directory} had been removed or replaced; {count} {sessions} put back from {vault}"));
    }
    take_in_journals(folders)?;
    link_twins(folders, entries(directory, ".json")?.map(|(id, _)| id))?;
    link_pointers(folders)?;
    disk::replace_shared(&record(folders), serde_json::json!(Stamp::at(&marker(folders))).to_string().as_bytes())
}

/// Writes a `.gitignore`, unless there is one. An empty one is what a power cut can leave.
fn ignore_all(folders: &Folders, path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok_and(|metadata| metadata.len() > 0) {
        return Ok(());
    }
    let draft = disk::unique_draft(&folders.hidden().join("ignore"));
    disk::replace(path, &draft, |file| std::io::Write::write_all(file, IGNORE_ALL)).map(drop)
}

fn put_sessions_back(folders: &Folders) -> Result<usize> {
    let twins = entries(&folders.prepare(Area::Sessions)?, ".json")?;
    link_all(twins.map(|(id, twin)| (twin.path(), folders.path(&id))))
}

/// Takes over the journals that came with a copy of the directory. For a session that the vault knows, they are stale.
fn take_in_journals(folders: &Folders) -> Result<()> {
    for (id, journal) in entries(&folders.hidden(), ".jsonl")? {
        if !disk::exists(&folders.twin_path(&id)) && disk::exists(&folders.path(&id)) {
            folders.prepare(Area::Journals)?;
            link_all([(journal.path(), folders.journal_path(&id))])?;
        } else if !disk::is_same(&journal.path(), &folders.journal_path(&id)) {
            folders.keep_original(&id, &journal.path())?;
            disk::remove(&journal.path())?;
        }
    }
    Ok(())
}

/// Gives a second name to those of these files that have none, such as one that the user has copied here.
pub(super) fn link_twins(folders: &Folders, ids: impl Iterator<Item = SessionId>) -> Result<()> {
    // A folder that the user chose may hold a `package.json`.
    let sessions = ids.filter(|id| folders.is_default() || id.as_str().starts_with("sess_"));
    let names = sessions.map(|id| (folders.path(&id), folders.twin_path(&id)));
    link_all(names.filter(|(path, _)| path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()))).map(drop)
}

fn link_pointers(folders: &Folders) -> Result<()> {
    let [in_directory, in_vault] = [folders.hidden().join(Area::Current.as_ref()), folders.area(Area::Current)];
    for (from, to) in [(&in_directory, &in_vault), (&in_vault, &in_directory)] {
        if disk::has_folder(from)? {
            disk::ensure_folder(to)?;
            link_all(disk::entries(from)?.map(|pointer| (pointer.path(), to.join(pointer.file_name()))))?;
        }
    }
    Ok(())
}

/// Links each file to its new name in one folder, unless that is taken. Returns how many were linked.
pub(super) fn link_all(files: impl IntoIterator<Item = (PathBuf, PathBuf)>) -> Result<usize> {
    use std::io::ErrorKind::{AlreadyExists, NotFound};
    let mut linked = Vec::new();
    for (from, to) in files.into_iter().filter(|(_, to)| !disk::exists(to)) {
        match disk::link(&from, &to) {
            Ok(()) => linked.push(to),
            // Another process has just done the same, or has deleted the session.
            Err(Error::Io { cause, .. }) if cause.kind() == AlreadyExists => {}
            Err(Error::Io { cause, .. }) if cause.kind() == NotFound && !disk::exists(&from) => {}
            Err(error) => return Err(error),
        }
    }
    linked.last().map_or(Ok(()), |last| disk::sync_folder_of(last))?;
    Ok(linked.len())
}
