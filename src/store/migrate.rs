//! Moves into the vault what lies in the directory's hidden folder.
//!
//! Format 1 kept everything there, and so does a store outside git until its folder becomes part of a repository.

use std::fs;
use std::path::Path;

use super::folders::{Area, Folders, entries};
use super::lock;
use crate::session::SessionId;
use crate::{Error, Result, disk};

const MOVED: [Area; 7] =
    [Area::Remotes, Area::Journals, Area::Logs, Area::Checkpoints, Area::Originals, Area::Trash, Area::Sessions];
const DROPPED: [Area; 2] = [Area::Cache, Area::Locks];

/// Each step is a rename, so the next call finishes what a crash has left.
pub(super) fn into_vault(folders: &Folders) -> Result<()> {
    let hidden = folders.hidden();
    if hidden == folders.vault() || !disk::has_folder(&hidden)? {
        return Ok(());
    }
    let old = |area: Area| hidden.join(area.as_ref());
    // A process that uses the old place would not notice the move.
    for (id, entry) in entries(&old(Area::Locks), "")? {
        if let Some(holder) = lock::holder(&disk::open(&entry.path())?) {
            return Err(Error::Busy { id, holder });
        }
    }
    for area in MOVED {
        if disk::has_folder(&old(area))? {
            let to = folders.prepare(area)?;
            merge(folders, &old(area), &to, None)?;
        }
    }
    DROPPED.into_iter().map(old).filter(|folder| disk::exists(folder)).try_for_each(|folder| disk::remove(&folder))
}

/// Moves a folder's content into another. `owner` is the session that it all belongs to, if that is known.
fn merge(folders: &Folders, from: &Path, to: &Path, owner: Option<&SessionId>) -> Result<()> {
    for entry in disk::entries(from)? {
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        let named = source.file_stem().and_then(|name| name.to_str()?.parse::<SessionId>().ok());
        let owner = owner.or(named.as_ref());
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        if !is_folder {
            // This refuses a link, which may have come with a checkout.
            disk::open(&source)?;
        }
        if !disk::exists(&target) && disk::change("move", &source, || fs::rename(&source, &target)).is_ok() {
            continue;
        }
        if is_folder {
            disk::ensure_folder(&target)?;
            merge(folders, &source, &target, owner)?;
        } else if !disk::exists(&target) {
            disk::link(&source, &target)?;
        } else if let Some(owner) = owner.filter(|_| !is_copy(folders, &source, &target)) {
            folders.keep_original(owner, &source)?;
        }
    }
    disk::sync_folder(to)?;
    disk::remove(from)
}

/// Whether the vault has this file already. Snapshots are named for their content.
fn is_copy(folders: &Folders, source: &Path, target: &Path) -> bool {
    target.starts_with(folders.area(Area::Checkpoints))
        || matches!((disk::read(source), disk::read(target)), (Ok(source), Ok(target)) if source == target)
}
