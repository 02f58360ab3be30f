//! Keeps the packs few and intact. Others may use the objects meanwhile.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::object_id::ObjectId;
use super::pack::{Draft, Pack};
use super::packs::{Lock, PackCache, is_old, is_pack, old_pack_folder, pack_folder};
use crate::Result;
use crate::system::disk;

const MAX_PACKS: usize = 32;
/// Packs that together are smaller than this are always merged.
const SMALL_BYTES: u64 = 32 << 10;

pub(super) fn is_due(packs: &[Arc<Pack>]) -> bool {
    let mut own = packs.iter().filter(|pack| !is_old(&pack.path));
    own.clone().count() > MAX_PACKS || own.any(|pack| pack.is_damaged())
}

/// Merges the small packs and the damaged ones, if that is due. Returns where the damaged ones lie now.
pub(crate) fn merge_packs(folder: &Path, cache: &PackCache, cancel: &CancellationToken) -> Result<Vec<PathBuf>> {
    let _in_use = Lock::Use.shared(folder)?;
    let _unlisted = Lock::List.exclusive(folder)?;
    let mut packs = cache.list_locked(folder)?;
    if !is_due(&packs) {
        return Ok(Vec::new());
    }
    packs.retain(|pack| !is_old(&pack.path));
    packs.sort_by_cached_key(|pack| (!pack.is_damaged(), pack.size));
    let mut total: u64 = packs.iter().map(|pack| pack.size).sum();
    // A pack that outweighs all smaller ones stays, so an object is copied only as often as its pack doubles.
    let stays = |pack: &Pack, total: u64| !pack.is_damaged() && pack.size > total - pack.size && total > SMALL_BYTES;
    while let Some(largest) = packs.pop_if(|largest| stays(largest, total)) {
        total -= largest.size;
    }
    repack(folder, &packs, |_| true, cancel)
}

/// Replaces packs by one that has the objects to keep. Returns where the damaged ones lie now.
pub(super) fn repack(
    folder: &Path,
    packs: &[Arc<Pack>],
    keeps: impl Fn(ObjectId) -> bool,
    cancel: &CancellationToken,
) -> Result<Vec<PathBuf>> {
    if packs.is_empty() {
        return Ok(Vec::new());
    }
    let mut draft = Draft::create(&pack_folder(folder))?;
    let mut damaged = Vec::new();
    for pack in packs {
        if !pack.copy_into(&mut draft, |id| !cancel.is_cancelled() && keeps(id))? {
            damaged.push(&pack.path);
        }
    }
    if cancel.is_cancelled() {
        return Ok(Vec::new());
    }
    draft.finish()?;
    let set_aside = damaged.into_iter().map(|path| move_into(path, &damaged_folder(folder))).collect::<Result<_>>()?;
    for pack in packs {
        disk::remove(&pack.path)?;
    }
    Ok(set_aside)
}

pub(super) fn damaged_folder(folder: &Path) -> PathBuf {
    folder.join("damaged")
}

/// Moves the packs of earlier releases out of their reach. While one `is_running`, it keeps its own names for them.
pub(crate) fn take_in_old_packs(folder: &Path, is_running: bool) -> Result<()> {
    let old_packs = || -> Result<Vec<_>> {
        Ok(disk::entries(&old_pack_folder(folder))?.map(|entry| entry.path()).filter(|path| is_pack(path)).collect())
    };
    if old_packs()?.is_empty() {
        return Ok(());
    }
    let _in_use = Lock::Use.shared(folder)?;
    let _unlisted = Lock::List.exclusive(folder)?;
    disk::ensure_folder(&pack_folder(folder))?;
    for path in old_packs()? {
        let new = pack_folder(folder).join(path.file_name().unwrap_or_default());
        match (is_running, disk::exists(&new)) {
            (true, true) => {}
            (true, false) => disk::change("write", &new, || std::fs::hard_link(&path, &new))?,
            (false, true) => disk::sync_folder_of(&new).and_then(|()| disk::remove(&path))?,
            (false, false) => disk::rename(&path, &new)?,
        }
    }
    Ok(())
}

fn move_into(path: &Path, folder: &Path) -> Result<PathBuf> {
    disk::ensure_folder(folder)?;
    let moved = folder.join(path.file_name().unwrap_or_default());
    disk::rename(path, &moved)?;
    Ok(moved)
}
