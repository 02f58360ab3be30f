//! Keeps the objects few and small: merges packs, and removes what no session needs.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use tokio_util::sync::CancellationToken;

use super::format_1;
use super::object_id::ObjectId;
use super::objects::{Objects, lock_path, pack_folder};
use super::pack::{self, Pack};
use super::scan::Scan;
use crate::session::SnapshotId;
use crate::{Error, Result, disk};

const MAX_PACKS: usize = 32;
/// Pruning reads the head of every session, so it waits until the packs have doubled and grown by this much.
const PRUNING_STEP_BYTES: u64 = 16 << 20;

/// The objects, while nobody else uses them.
pub(crate) struct Upkeep {
    folder: PathBuf,
    objects: Objects,
    /// Where the packs that were found damaged lie now.
    pub set_aside: Vec<PathBuf>,
}

impl Upkeep {
    /// Waits for the others. `None` if there are no snapshots. It needs no free space.
    pub(crate) fn wait_for(folder: &Path) -> Result<Option<Self>> {
        if !disk::has_folder(folder)? {
            return Ok(None);
        }
        // Where the lock cannot be created, nobody holds it.
        let lock = disk::open_or_create(&lock_path(folder)).ok();
        lock.as_ref().map_or(Ok(()), File::lock).map_err(Error::io("lock", folder))?;
        Self::with(folder, lock).map(Some)
    }

    /// `None` unless there is enough to do, and nobody else uses the objects.
    pub(crate) fn if_due(folder: &Path) -> Result<Option<Self>> {
        let sizes = pack_sizes(folder)?;
        if sizes.len() <= MAX_PACKS && !has_outgrown(folder, sizes.iter().sum()) {
            return Ok(None);
        }
        let lock = disk::open_or_create(&lock_path(folder))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", folder)(error)),
            Ok(()) => Self::with(folder, Some(lock)).map(Some),
        }
    }

    fn with(folder: &Path, lock: Option<File>) -> Result<Self> {
        let objects = Objects::open_locked(folder, lock)?;
        // What is not an intact pack is a damaged one, or the draft of a process that died.
        let intact: HashSet<_> = objects.packs.iter().map(Pack::path).collect();
        let others =
            disk::entries(&pack_folder(folder))?.map(|entry| entry.path()).filter(|path| !intact.contains(&**path));
        let mut set_aside = Vec::new();
        for path in others {
            let is_pack = path.extension().is_some_and(|extension| extension == pack::EXTENSION);
            let kept = path.file_name().map(|name| damaged_folder(folder).join(name)).filter(|_| is_pack);
            match kept {
                Some(kept) => {
                    disk::ensure_folder(&damaged_folder(folder))?;
                    disk::rename(&path, &kept)?;
                    set_aside.push(kept);
                }
                None => disk::remove(&path)?,
            }
        }
        Ok(Self { folder: folder.to_owned(), objects, set_aside })
    }

    fn size(&self) -> Result<u64> {
        Ok(pack_sizes(&self.folder)?.iter().sum())
    }

    pub(crate) fn is_pruning_due(&self) -> Result<bool> {
        Ok(has_outgrown(&self.folder, self.size()?))
    }

    /// Merges the small packs. One that outweighs all smaller ones stays, so no object is copied often.
    pub(crate) fn merge(self, cancel: &CancellationToken) -> Result<()> {
        let mut packs: Vec<_> = self.objects.packs.iter().collect();
        packs.sort_by_key(|pack| pack.len);
        let mut total: u64 = packs.iter().map(|pack| pack.len).sum();
        while let Some(largest) = packs.pop_if(|largest| largest.len > total - largest.len && total > 1 << 20) {
            total -= largest.len;
        }
        self.rewrite(&packs, |_| true, cancel)
    }

    /// Forgets the work trees as they were last seen. Their copies then go with the next pruning.
    pub(crate) fn forget_scans(&self) -> Result<()> {
        disk::remove(&Scan::cache_folder(&self.folder))
    }

    /// Nobody can tell whose files a damaged pack holds, so a purge removes them all.
    pub(crate) fn remove_damaged(&self) -> Result<()> {
        disk::remove(&damaged_folder(&self.folder))
    }

    /// Removes every object that neither these records nor a cached scan need.
    pub(crate) fn prune(self, roots: Vec<SnapshotId>, cancel: &CancellationToken) -> Result<()> {
        let scans =
            disk::entries(&Scan::cache_folder(&self.folder))?.filter_map(|cache| Scan::read_cache(&cache.path()));
        let mut pending: Vec<_> = roots.iter().filter_map(|id| ObjectId::parse(&id.0)).collect();
        pending.extend(scans.map(|scan| scan.root_id()));
        let mut needed = HashSet::new();
        while let Some(id) = pending.pop() {
            if needed.insert(id) {
                pending.extend(self.objects.references(id));
            }
        }

        self.objects.packs.iter().try_for_each(Pack::ensure_readable)?;
        // What needs no free space comes first, and makes room for the rest.
        format_1::prune(&self.folder, &needed)?;
        let outdated = self.objects.packs.iter().filter(|pack| !pack.index.keys().all(|id| needed.contains(id)));
        let (mixed, unneeded): (Vec<_>, Vec<_>) =
            outdated.partition(|pack| pack.index.keys().any(|id| needed.contains(id)));
        unneeded.into_iter().try_for_each(Pack::remove)?;
        self.rewrite(&mixed, |id| needed.contains(&id), cancel)?;
        // Without this note, the next pruning only comes early.
        let _ = disk::replace_shared(&size_note(&self.folder), self.size()?.to_string().as_bytes());
        Ok(())
    }

    /// Replaces packs by one that has the objects to keep.
    fn rewrite(&self, packs: &[&Pack], keeps: impl Fn(ObjectId) -> bool, cancel: &CancellationToken) -> Result<()> {
        if packs.is_empty() {
            return Ok(());
        }
        let mut merged = self.objects.new_pack()?;
        for (pack, id) in
            packs.iter().flat_map(|pack| pack.index.keys().map(move |id| (pack, *id))).filter(|(_, id)| keeps(*id))
        {
            if cancel.is_cancelled() {
                return Ok(());
            }
            if let Some((form, stored)) = pack.read(id) {
                merged.add(id, form, &stored)?;
            }
        }
        packs.iter().try_for_each(|pack| pack.ensure_readable())?;
        merged.finish()?;
        packs.iter().try_for_each(|pack| pack.remove())
    }
}

fn damaged_folder(folder: &Path) -> PathBuf {
    folder.join("damaged")
}

fn pack_sizes(folder: &Path) -> Result<Vec<u64>> {
    Ok(disk::entries(&pack_folder(folder))?.filter_map(|pack| Some(pack.metadata().ok()?.len())).collect())
}

/// The file that holds the size of the packs after the last pruning.
fn size_note(folder: &Path) -> PathBuf {
    folder.join("pruned-size")
}

fn has_outgrown(folder: &Path, size: u64) -> bool {
    let pruned = || serde_json::from_slice::<u64>(&disk::read(&size_note(folder)).ok()?).ok();
    size > PRUNING_STEP_BYTES && size - PRUNING_STEP_BYTES > pruned().unwrap_or(0).saturating_mul(2)
}
