//! Catches up with what happened to the store's files while qport was not looking.

use std::collections::BTreeSet;

use super::folders::{Area, COPY_SUFFIX, Folders, MASTER_SUFFIX, entries};
use super::lock::{self, Waiting};
use super::master::{Master, Scope};
use super::receipt::Receipt;
use super::writer::Writer;
use super::{current, directory, file, log, reader, relocate};
use crate::record::snapshot::take_in_old_packs;
use crate::session::SessionId;
use crate::system::disk;
use crate::{Error, Result};

/// Takes in another vault and the files of earlier releases, and writes the directory again if it has vanished.
/// Unless there is such work, its time does not depend on the number of sessions. An unused store is not created.
pub(super) fn store(folders: &Folders) -> Result<()> {
    if !is_used(folders) {
        return Ok(());
    }
    let wants_directory = !folders.is_in_background() && directory::is_wanted(folders);
    let had_vanished = wants_directory && !directory::is_in_place(folders);
    if wants_directory {
        directory::ensure(folders)?;
    }
    let has_moved = relocate::take_in_other_vault(folders)?;
    current::take_in_pointers(folders)?;

    let mut ids = BTreeSet::new();
    let old = [
        (folders.area(Area::Sessions), ".json"),
        (folders.area(Area::Journals), ".jsonl"),
        (folders.hidden(), ".jsonl"),
    ];
    for (folder, suffix) in &old {
        ids.extend(entries(folder, suffix)?.map(|(id, _)| id));
    }
    if !ids.is_empty() || !disk::exists(&folders.area(Area::Masters)) {
        // They can be read as they are.
        let _ = take_in_old_trash(folders);
    }
    // A folder that was copied here has files that git could clean before anyone has opened them.
    if !disk::exists(&folders.area(Area::Masters)) {
        ids.extend(
            entries(folders.directory(), ".json")?.map(|(id, _)| id).filter(|id| is_surely_a_session(folders, id)),
        );
    } else if had_vanished || has_moved {
        ids.extend(entries(&folders.area(Area::Masters), MASTER_SUFFIX)?.map(|(id, _)| id));
    }
    for id in ids {
        // A session that cannot be opened says so when it is asked for.
        let _ = open_briefly(folders, &id);
    }
    let old_folders = [Area::Sessions, Area::Journals].map(|area| folders.area(area));
    for folder in &old_folders {
        // It goes only if it is empty, which it is not while an earlier release has a session open.
        let _ = std::fs::remove_dir(folder);
    }
    take_in_old_packs(&folders.area(Area::Checkpoints), old_folders.iter().any(|folder| disk::exists(folder)))
}

/// Whether anything was ever stored here.
pub(super) fn is_used(folders: &Folders) -> bool {
    let has_sessions = |vault: &std::path::Path| {
        [Area::Masters, Area::Sessions].iter().any(|area| disk::exists(&vault.join(area.as_ref())))
    };
    has_sessions(&folders.vault())
        || folders.other_vault().is_some_and(|other| !folders.is_in_git(&other) && has_sessions(&other))
        || disk::exists(&folders.hidden())
        || (folders.is_default() && disk::exists(folders.directory()))
}

/// Makes a master of each JSON file that an earlier release has put into the trash. A damaged one stays as it is.
fn take_in_old_trash(folders: &Folders) -> Result<()> {
    let trash = folders.trash();
    for (id, _) in entries(&trash.copy_folder(), COPY_SUFFIX)? {
        let _lock = lock::lock(folders, &id, Waiting::Briefly)?;
        let path = trash.copy_path(&id);
        let Some(parsed) = file::read(&id, &path).ok().filter(|parsed| !parsed.is_foreign) else { continue };
        log::seal_all(folders, &id)?;
        if !disk::exists(&trash.master_path(&id)) {
            Master::create(trash.master_path(&id), parsed.copy)?.sync()?;
        } else if reader::whole(&trash, &id)?.0.len() != parsed.copy.len() {
            continue;
        }
        disk::remove(&path)?;
    }
    Ok(())
}

/// A folder that the user chose may hold a `package.json`.
fn is_surely_a_session(folders: &Folders, id: &SessionId) -> bool {
    folders.is_default() || id.as_str().starts_with("sess_") || disk::exists(&folders.master_path(id))
}

/// Makes one session's copy and master agree, if that can be done now. Returns the receipt if they do.
///
/// Reading must work in a store that cannot be written, so a failure is no error.
pub(super) fn session(folders: &Folders, id: &SessionId) -> Option<Receipt> {
    if folders.is_trash() {
        return None;
    }
    Receipt::if_current(folders, id).or_else(|| {
        is_surely_a_session(folders, id).then(|| open_briefly(folders, id).ok())??;
        Receipt::if_current(folders, id)
    })
}

/// A running writer is left to do this itself.
fn open_briefly(folders: &Folders, id: &SessionId) -> Result<()> {
    let mut writer = match Writer::open(folders, id, Waiting::Briefly, Scope::Live) {
        Err(Error::Busy { .. }) => return Ok(()),
        opened => opened?,
    };
    let saved = writer.refresh_copy();
    for warning in std::mem::take(&mut writer.warnings) {
        folders.notices.add(warning);
    }
    saved
}
