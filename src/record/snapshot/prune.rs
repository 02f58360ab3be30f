//! Removes the objects that no session needs.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::merge::{damaged_folder, repack};
use super::object_id::ObjectId;
use super::objects::Objects;
use super::packs::{self, Lock, PackCache};
use super::{format_1, scan_cache};
use crate::session::SnapshotId;
use crate::system::disk;
use crate::{Error, Result};

/// Pruning reads the head of every session, so it waits until the packs have doubled and grown by this much.
const STEP_BYTES: u64 = 16 << 20;

/// The objects, while nobody else uses them.
pub(crate) struct Pruning {
    folder: PathBuf,
    objects: Objects,
}

impl Pruning {
    /// Waits for the others. `None` if there are no snapshots. It needs no free space.
    pub(crate) fn wait_for(folder: &Path) -> Result<Option<Self>> {
        if !disk::has_folder(folder)? {
            return Ok(None);
        }
        Self::with(folder, Lock::Use.exclusive(folder)?).map(Some)
    }

    /// `None` unless there is enough to free, and nobody else uses the objects.
    pub(crate) fn if_due(folder: &Path) -> Result<Option<Self>> {
        if !has_outgrown(folder)? && scan_cache::of_removed_trees(folder)?.is_empty() {
            return Ok(None);
        }
        let Some(lock) = Lock::Use.open(folder) else { return Ok(None) };
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", folder)(error)),
            Ok(()) => Self::with(folder, Some(lock)).map(Some),
        }
    }

    fn with(folder: &Path, lock: Option<File>) -> Result<Self> {
        let drafts_of_the_dead = packs::files(folder)?.map(|entry| entry.path()).filter(|path| !packs::is_pack(path));
        for path in drafts_of_the_dead.chain(scan_cache::of_removed_trees(folder)?) {
            disk::remove(&path)?;
        }
        Ok(Self { folder: folder.to_owned(), objects: Objects::open_locked(folder, PackCache::default(), lock)? })
    }

    /// Leaves only what these records need. Nobody can tell whose files a damaged pack holds, so those go too.
    pub(crate) fn erase_all_but(self, roots: &[SnapshotId]) -> Result<()> {
        disk::remove(&scan_cache::cache_folder(&self.folder))?;
        disk::remove(&damaged_folder(&self.folder))?;
        let set_aside = self.prune(roots, &CancellationToken::new())?;
        set_aside.iter().try_for_each(|path| disk::remove(path))
    }

    /// Removes every object that neither these records nor a cached scan need. Returns where damaged packs lie now.
    pub(crate) fn prune(mut self, roots: &[SnapshotId], cancel: &CancellationToken) -> Result<Vec<PathBuf>> {
        let mut pending: Vec<_> = roots.iter().filter_map(|id| ObjectId::parse(&id.0)).collect();
        pending.extend(scan_cache::roots(&self.folder)?);
        let mut needed = HashSet::new();
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(self.objects.references(id));
            }
        }
        self.objects.ensure_readable()?;

        // What needs no free space comes first, and makes room for the rest.
        format_1::prune(&self.folder, &needed)?;
        let mut mixed = Vec::new();
        for pack in self.objects.packs().iter() {
            let needed_count = pack.ids().filter(|id| needed.contains(id)).count();
            if needed_count == 0 && !pack.is_damaged() {
                disk::remove(&pack.path)?;
            } else if needed_count < pack.ids().count() || pack.is_damaged() {
                mixed.push(Arc::clone(pack));
            }
        }
        let set_aside = repack(&self.folder, &mixed, |id| needed.contains(&id), cancel)?;
        // Without this note, the next pruning only comes early.
        let _ = disk::replace_shared(&size_note(&self.folder), size(&self.folder)?.to_string().as_bytes());
        Ok(set_aside)
    }
}

fn size(folder: &Path) -> Result<u64> {
    Ok(packs::files(folder)?.filter_map(|pack| Some(pack.metadata().ok()?.len())).sum())
}

/// The file that holds the size of the packs after the last pruning.
fn size_note(folder: &Path) -> PathBuf {
    folder.join("pruned-size")
}

fn has_outgrown(folder: &Path) -> Result<bool> {
    let pruned = || disk::read_json::<u64>(&size_note(folder));
    let size = size(folder)?;
    Ok(size > STEP_BYTES && size - STEP_BYTES > pruned().unwrap_or(0).saturating_mul(2))
}
