//! Takes in the vault that a store has in its other place.
//!
//! Format 1 had its vault inside the directory, and so does a store outside git until its folder becomes a repository.
//! The other way round, git's folder can become read-only, or the directory a mount.

use std::path::Path;

use super::folders::{Area, Folders, entries};
use super::writer::Writer;
use super::{lock, reader};
use crate::session::SessionId;
use crate::system::disk::{self, Stamp};
use crate::{Error, Result};

/// The masters come last, so that no session is here before its parts are.
#[rustfmt::skip]
const KEPT: [Area; 9] = [
    Area::Remotes, Area::Logs, Area::Checkpoints, Area::Originals, Area::Trash, Area::Journals, Area::Sessions, Area::Recordings,
    Area::Masters,
];
const DROPPED: [Area; 5] = [Area::Cache, Area::Receipts, Area::Scratch, Area::Spares, Area::Locks];

/// Tells whether there was anything to take in. The next call finishes what a crash has left.
pub(super) fn take_in_other_vault(folders: &Folders) -> Result<bool> {
    let Some(other) = folders.other_vault() else { return Ok(false) };
    let place = |area: Area| other.join(area.as_ref());
    // What lies in git's folder is only copied, once: the mount may be gone tomorrow.
    let mark = Stamp::at(&other).filter(|_| folders.is_in_git(&other));
    let mark = mark.map(|stamp| folders.vault().join(format!("copied-{}", stamp.inode())));
    let has_nothing = !KEPT.into_iter().chain(DROPPED).any(|area| disk::exists(&place(area)));
    if has_nothing || mark.as_deref().is_some_and(disk::exists) || !disk::has_folder(&other)? {
        return Ok(false);
    }
    // A process that uses the other place would not notice the move.
    for (id, entry) in entries(&place(Area::Locks), "")?.filter(|_| mark.is_none()) {
        if let Some(holder) = lock::holder(&disk::open(&entry.path())?) {
            return Err(Error::Busy { id, holder });
        }
    }
    let merger = Merger { folders, moves: mark.is_none() };
    for area in KEPT {
        if disk::has_folder(&place(area))? {
            merger.merge(&place(area), &folders.prepare(area)?, None)?;
        }
    }
    match mark {
        Some(mark) => drop(disk::create(&mark)?),
        None => {
            let marks =
                disk::entries(&other)?.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"copied-"));
            for path in marks.map(|entry| entry.path()).chain(DROPPED.map(place)) {
                disk::remove(&path)?;
            }
            // A vault in the state folder has nothing else to keep.
            if other != folders.hidden() {
                disk::remove(&other)?;
            }
        }
    }
    Ok(true)
}

struct Merger<'a> {
    folders: &'a Folders,
    moves: bool,
}

impl Merger<'_> {
    /// Puts a folder's content into another. `owner` is the session that it all belongs to, if that is known.
    fn merge(&self, from: &Path, to: &Path, owner: Option<&SessionId>) -> Result<()> {
        for entry in disk::entries(from)? {
            let source = entry.path();
            let target = to.join(entry.file_name());
            let named = source.file_stem().and_then(|name| name.to_str()?.parse::<SessionId>().ok());
            let owner = owner.or(named.as_ref());
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                disk::ensure_folder(&target)?;
                self.merge(&source, &target, owner)?;
            } else if !disk::exists(&target) {
                // This refuses a link, which may have come with a checkout.
                disk::open(&source)?;
                if self.moves { disk::move_file(&source, &target) } else { disk::copy(&source, &target) }?;
            } else if let Some(owner) = owner.filter(|_| !self.is_duplicate(&source, &target)) {
                self.keep_both(owner, &source, &target)?;
            }
        }
        if self.moves { disk::remove(from) } else { Ok(()) }
    }

    /// Snapshots are named for their content.
    fn is_duplicate(&self, source: &Path, target: &Path) -> bool {
        target.starts_with(self.folders.area(Area::Checkpoints)) || disk::have_same_content(source, target)
    }

    fn keep_both(&self, id: &SessionId, source: &Path, target: &Path) -> Result<()> {
        if *target != self.folders.master_path(id) {
            return self.folders.keep_original(id, source).map(drop);
        }
        let mut writer = Writer::claim(self.folders, id)?;
        writer.take_in(reader::of_master(self.folders, id, source)?.0)?;
        writer.sync()
    }
}
