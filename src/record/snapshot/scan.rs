//! The whole work tree at one moment.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::object_id::ObjectId;
use super::record::{EntryKind, Skip};
use super::walk::{Node, Occasion, Phase, Walk};
use crate::Result;
use crate::system::disk::Stamp;

/// The work tree at one moment, with what lets the next scan pass over unchanged files.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Scan {
    root: Node,
    index: Option<Stamp>,
    /// What it has cost to get here from the cache on disk.
    #[serde(skip)]
    pub(super) unsaved_cost: u64,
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

    /// Whether both have the same files, and not only the same contents.
    pub(super) fn has_same_files(&self, other: &Self) -> bool {
        let mut pairs = vec![(&self.root, &other.root)];
        while let Some((own, others)) = pairs.pop() {
            if (own.entry, own.stamp.inode()) != (others.entry, others.stamp.inode()) {
                return false;
            }
            pairs.extend(own.children().iter().zip(others.children()));
        }
        true
    }

    pub(super) fn inode_of(&self, path: &Path) -> Option<u64> {
        path.iter().try_fold(&self.root, |node, name| node.child(name.as_bytes())).map(|node| node.stamp.inode())
    }

    /// The files that are too large or unreadable.
    pub(crate) fn unrecorded_files(&self) -> Vec<PathBuf> {
        let mut found = Vec::new();
        let mut folders = vec![(PathBuf::new(), &self.root)];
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
}
