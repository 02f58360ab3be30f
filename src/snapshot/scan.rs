//! The whole work tree at one moment, and its cache.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::object_id::ObjectId;
use super::pack::{MAX_PART_BYTES, encode};
use super::record::{EntryKind, Skip};
use super::site::Site;
use super::walk::{LARGE_COST, Node, Occasion, Phase, Walk};
use crate::Result;
use crate::disk::{self, Stamp};

/// The work tree at one moment, with what lets the next scan pass over unchanged files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    root: Node,
    index: Option<Stamp>,
    /// What it has cost to get here from the cache on disk.
    #[serde(skip)]
    unsaved_cost: u64,
}

impl Scan {
    pub(super) fn take(occasion: &Occasion<'_>, previous: Option<&Self>) -> Result<Self> {
        let known_index = previous.and_then(|scan| scan.index);
        let walk = Walk::new(occasion, known_index);
        Ok(Self {
            root: walk.run(previous.map(|scan| &scan.root))?,
            // Only a scan before a call checks that git still has what was borrowed.
            index: if occasion.phase == Phase::After { known_index } else { walk.index_stamp() },
            unsaved_cost: previous.map_or(0, |scan| scan.unsaved_cost) + walk.cost(),
        })
    }

    pub(super) fn root_id(&self) -> ObjectId {
        self.root.entry.id
    }

    pub(super) fn inode_of(&self, path: &Path) -> Option<u64> {
        path.iter().try_fold(&self.root, |node, name| node.child(name.as_bytes())).map(|node| node.stamp.inode())
    }

    /// The files that are too large or unreadable.
    pub(crate) fn unrecorded_files(&self) -> Vec<PathBuf> {
        let (mut found, mut folders) = (Vec::new(), vec![(PathBuf::new(), &self.root)]);
        while let Some((path, folder)) = folders.pop() {
            for node in folder.children() {
                let path = || path.join(OsStr::from_bytes(&node.name));
                match node.entry.kind {
                    EntryKind::Folder => folders.push((path(), node)),
                    EntryKind::Skipped(Skip::TooLarge | Skip::Unreadable) => found.push(path()),
                    _ => {}
                }
            }
        }
        found
    }

    pub(super) fn cache_folder(folder: &Path) -> PathBuf {
        folder.join("scans")
    }

    pub(super) fn read_cache(path: &Path) -> Option<Self> {
        let bytes = disk::read(path).ok().filter(|bytes| bytes.len() <= MAX_PART_BYTES)?;
        let (bytes, checksum) = bytes.split_last_chunk()?;
        (cache_checksum(path, bytes)? == *checksum).then(|| postcard::from_bytes(bytes).ok())?
    }

    pub(super) fn cached(site: &Site) -> Option<Self> {
        Self::read_cache(&Self::cache_folder(&site.folder).join(site.tree_key()))
    }

    /// Keeps the scan for the next process, if that spares it enough. Losing it only costs time, so it is not synced.
    pub(crate) fn save_if_worthwhile(&self, site: &Site) -> Result<()> {
        if self.unsaved_cost < LARGE_COST {
            return Ok(());
        }
        let folder = Self::cache_folder(&site.folder);
        disk::ensure_folder(&folder)?;
        let (path, mut bytes) = (folder.join(site.tree_key()), encode(self)?);
        bytes.extend(cache_checksum(&path, &bytes).unwrap_or_default());
        let draft = disk::unique_draft(&path);
        let written = disk::write(&mut disk::create(&draft)?, &bytes, &path);
        written
            .and_then(|()| disk::change("write", &path, || fs::rename(&draft, &path)))
            .or_else(|_| disk::remove(&draft))
    }
}

/// It depends on the inode of the cache's folder, so a cache that was copied or came with a checkout is not used.
fn cache_checksum(path: &Path, bytes: &[u8]) -> Option<[u8; 8]> {
    Some((xxh3_64(bytes) ^ Stamp::at(path.parent()?)?.inode()).to_le_bytes())
}
