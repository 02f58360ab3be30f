//! Keeps the last scan of each large work tree for the next process. Losing one only costs time, so none is synced.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_64;

use super::object_id::ObjectId;
use super::pack::{MAX_PART_BYTES, encode};
use super::scan::Scan;
use super::site::{Site, tree_key};
use super::walk::LARGE_COST;
use crate::Result;
use crate::system::disk::{self, Stamp};

/// Beside each scan lies a file with the path of its work tree.
const TREE_EXTENSION: &str = "tree";

pub(super) fn cache_folder(folder: &Path) -> PathBuf {
    folder.join("scans")
}

pub(super) fn read(site: &Site) -> Option<Scan> {
    read_file(&cache_folder(&site.folder).join(tree_key(site.root())))
}

fn read_file(path: &Path) -> Option<Scan> {
    let bytes = disk::read(path).ok().filter(|bytes| bytes.len() <= MAX_PART_BYTES)?;
    let (bytes, claimed) = bytes.split_last_chunk()?;
    (checksum(path, bytes)? == *claimed).then(|| postcard::from_bytes(bytes).ok())?
}

/// Keeps the scan, if that spares the next process enough.
pub(crate) fn cache_scan(site: &Site, scan: &Scan) -> Result<()> {
    if scan.unsaved_cost < LARGE_COST { Ok(()) } else { write(site, scan) }
}

pub(super) fn write(site: &Site, scan: &Scan) -> Result<()> {
    let folder = cache_folder(&site.folder);
    disk::ensure_folder(&folder)?;
    let path = folder.join(tree_key(site.root()));
    let mut bytes = encode(scan)?;
    bytes.extend(checksum(&path, &bytes).unwrap_or_default());
    for (path, bytes) in [(path.with_extension(TREE_EXTENSION), site.root().as_os_str().as_bytes()), (path, &bytes)] {
        // On a full disk the turn is better off without a cache.
        let _ = disk::replace_unsynced(&path, &disk::unique_draft(&path), |file| file.write_all(bytes));
    }
    Ok(())
}

/// The snapshots that the cached scans stand for.
pub(super) fn roots(folder: &Path) -> Result<impl Iterator<Item = ObjectId> + use<>> {
    Ok(disk::entries(&cache_folder(folder))?.filter_map(|entry| Some(read_file(&entry.path())?.root_id())))
}

/// The files of the scans whose work trees are not known to exist any more.
pub(super) fn of_removed_trees(folder: &Path) -> Result<Vec<PathBuf>> {
    let has_tree = |path: &Path| {
        disk::read(&path.with_extension(TREE_EXTENSION)).is_ok_and(|root| Path::new(OsStr::from_bytes(&root)).is_dir())
    };
    Ok(disk::entries(&cache_folder(folder))?.map(|entry| entry.path()).filter(|path| !has_tree(path)).collect())
}

/// It depends on the inode of the cache's folder, so a cache that was copied or came with a checkout is not used.
fn checksum(path: &Path, bytes: &[u8]) -> Option<[u8; 8]> {
    Some((xxh3_64(bytes) ^ Stamp::at(path.parent()?)?.inode()).to_le_bytes())
}
