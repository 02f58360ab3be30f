//! The folder of packs, and the two locks that let many processes share it.

use std::fs::{DirEntry, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::pack::{self, Pack};
use crate::system::disk::{self, Stamp};
use crate::{Error, Result};

const OLD_FOLDER: &str = "packs";

pub(super) fn pack_folder(folder: &Path) -> PathBuf {
    folder.join("packs-2")
}

/// Where earlier releases write their packs. They would prune what only a master names.
pub(super) fn old_pack_folder(folder: &Path) -> PathBuf {
    folder.join(OLD_FOLDER)
}

pub(super) fn is_old(pack: &Path) -> bool {
    pack.parent().is_some_and(|folder| folder.ends_with(OLD_FOLDER))
}

/// The packs and drafts in both folders.
pub(super) fn files(folder: &Path) -> Result<impl Iterator<Item = DirEntry> + use<>> {
    Ok(disk::entries(&old_pack_folder(folder))?.chain(disk::entries(&pack_folder(folder))?))
}

pub(super) fn is_pack(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == pack::EXTENSION)
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Lock {
    /// Shared by all who use the objects. Pruning needs it alone.
    Use,
    /// Shared while the packs are listed. A merge needs it alone, so that a listing sees its input or its output.
    List,
}

impl Lock {
    /// `None` where the file cannot be created. Nobody holds the lock then.
    pub(super) fn open(self, folder: &Path) -> Option<File> {
        let path = folder.join(match self {
            Self::Use => "lock",
            Self::List => "list-lock",
        });
        disk::open_or_create(&path).or_else(|_| disk::open(&path)).ok()
    }

    pub(super) fn shared(self, folder: &Path) -> Result<Option<File>> {
        self.wait(folder, File::lock_shared)
    }

    pub(super) fn exclusive(self, folder: &Path) -> Result<Option<File>> {
        self.wait(folder, File::lock)
    }

    fn wait(self, folder: &Path, lock: fn(&File) -> io::Result<()>) -> Result<Option<File>> {
        let file = self.open(folder);
        file.as_ref().map_or(Ok(()), lock).map_err(Error::io("lock", folder))?;
        Ok(file)
    }
}

/// The packs of the last listing, so that a turn reads each index once. Clones share them.
#[derive(Debug, Clone, Default)]
pub(crate) struct PackCache(Arc<Listed>);

type Listed = Mutex<Vec<Arc<Pack>>>;

/// Hands out one cache for as long as anyone holds it, so an idle session holds no index. Clones share it.
#[derive(Debug, Clone, Default)]
pub(crate) struct SharedPackCache(Arc<Mutex<Weak<Listed>>>);

impl SharedPackCache {
    pub(crate) fn get(&self) -> PackCache {
        let mut shared = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let cache = shared.upgrade().unwrap_or_default();
        *shared = Arc::downgrade(&cache);
        PackCache(cache)
    }
}

impl PackCache {
    pub(super) fn list(&self, folder: &Path) -> Result<Vec<Arc<Pack>>> {
        let _lock = Lock::List.shared(folder)?;
        self.list_locked(folder)
    }

    /// The caller holds [`Lock::List`].
    pub(super) fn list_locked(&self, folder: &Path) -> Result<Vec<Arc<Pack>>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut packs = Vec::new();
        for path in files(folder)?.map(|entry| entry.path()).filter(|path| is_pack(path)) {
            let stamp = Stamp::at(&path);
            match known.iter().find(|pack| Some(pack.stamp) == stamp && pack.path == path) {
                Some(pack) => packs.push(Arc::clone(pack)),
                None => packs.extend(Pack::open(path)?.map(Arc::new)),
            }
        }
        known.clone_from(&packs);
        Ok(packs)
    }
}
