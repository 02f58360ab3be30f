//! A work tree together with the folder in which its snapshots are kept.

use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use jiff::Timestamp;

use super::looks::{self, Looks};
use super::object_id::ObjectId;
use super::objects::Objects;
use super::packs::{Lock, PackCache};
use super::record::{Entry, EntryKind, MAX_FILE_BYTES, Origin, Skip};
use crate::Result;
use crate::session::Digest;
use crate::system::disk;
use crate::system::disk::Stamp;
use crate::workspace::Workspace;

/// A file in the folder of a linked work tree's running calls. It still tells of that once the work tree is gone.
const LINKED_MARK: &str = "linked";

#[derive(Debug, Clone)]
pub(crate) struct Site {
    pub(super) workspace: Workspace,
    pub(super) folder: PathBuf,
    /// The folder of session files, which is no part of any snapshot.
    pub(super) store: PathBuf,
    /// Whether that folder is this project's own, and so moves with it.
    has_own_store: bool,
    pub(super) looks: Looks,
    packs: PackCache,
}

/// Where something was recorded, as seen from a site.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// This folder, the same one moved, or a clone whose changes were brought here.
    Here,
    /// Another work tree of this repository, which has its own files.
    OtherTree,
    /// Its changes may have been merged into this one, or not.
    RemovedTree,
    OtherProject,
}

/// Tells a work tree's files in the folder of snapshots from those of others that share the store.
pub(super) fn tree_key(root: &Path) -> String {
    Digest::of(root.as_os_str().as_bytes()).as_str().to_owned()
}

impl Site {
    pub(crate) fn new(
        workspace: Workspace,
        folder: PathBuf,
        store: PathBuf,
        has_own_store: bool,
        looks: Looks,
        packs: PackCache,
    ) -> Self {
        Self { workspace, folder, store, has_own_store, looks, packs }
    }

    pub(crate) fn objects(&self) -> Result<Objects> {
        Objects::open(&self.folder, self.packs.clone())
    }

    /// Whether [`Self::objects`] would have to wait for another process.
    pub(crate) fn is_locked(&self) -> bool {
        let is_held = |lock: Lock| lock.open(&self.folder).is_some_and(|file| file.try_lock_shared().is_err());
        is_held(Lock::Use) || is_held(Lock::List)
    }

    /// The time for a checkpoint. It is later than that of every earlier one.
    pub(crate) fn next_instant(&self) -> Timestamp {
        looks::next_instant(&self.folder)
    }

    pub(super) fn root(&self) -> &Path {
        self.workspace.root()
    }

    fn running_folder(&self, root: &Path) -> PathBuf {
        self.folder.join(format!("running-{}", tree_key(root)))
    }

    /// Creates the folder for the calls that run in this work tree.
    pub(super) fn prepare_running_folder(&self) -> Result<PathBuf> {
        let folder = self.running_folder(self.root());
        disk::ensure_folder(&folder)?;
        if self.workspace.worktree_name().is_some() {
            disk::open_or_create(&folder.join(LINKED_MARK))?;
        }
        Ok(folder)
    }

    pub(crate) fn origin(&self) -> Origin {
        let inode = self.root().metadata().map_or(0, |metadata| metadata.ino());
        Origin { root: self.root().into(), inode, commit: self.workspace.checkout().and_then(|checkout| checkout.head) }
    }

    /// Whether `origin` is this project: the same folder, the same one moved, or a clone.
    pub(crate) fn is_project_of(&self, origin: &Origin) -> bool {
        let is_same_path = self.root() == origin.root;
        let is_same_inode = self.root().metadata().is_ok_and(|metadata| metadata.ino() == origin.inode);
        self.has_own_store
            || match &origin.commit {
                Some(commit) => (is_same_path && is_same_inode) || self.workspace.has_commit(commit),
                None => is_same_path || is_same_inode,
            }
    }

    /// Whether what was recorded in `origin` can be taken back here.
    pub(crate) fn can_rewind(&self, origin: &Origin) -> bool {
        matches!(self.place_of(origin), Place::Here | Place::RemovedTree)
    }

    pub(crate) fn place_of(&self, origin: &Origin) -> Place {
        let other = Workspace::discover(Path::new(&origin.root), self.workspace.env.clone()).ok();
        let is_sibling = |other: Workspace| {
            other.root() == origin.root
                && other.root() != self.root()
                && other.common_dir().is_some()
                && other.common_dir() == self.workspace.common_dir()
        };
        let is_this_tree =
            self.root() == origin.root || Stamp::at(self.root()).is_some_and(|root| root.inode() == origin.inode);
        if !self.is_project_of(origin) {
            Place::OtherProject
        } else if other.is_some_and(is_sibling) {
            Place::OtherTree
        } else if !is_this_tree && disk::exists(&self.running_folder(Path::new(&origin.root)).join(LINKED_MARK)) {
            Place::RemovedTree
        } else {
            Place::Here
        }
    }

    /// Whether a path from the root is one that snapshots cover. A record that came with a checkout may hold any.
    pub(super) fn covers(&self, path: &Path) -> bool {
        let is_plain = |part: Component<'_>| matches!(part, Component::Normal(name) if !is_reserved(name.as_bytes()));
        path.components().all(is_plain) && path != "" && !self.is_store(&self.root().join(path))
    }

    /// A store at the root shares its folder with the user's files.
    pub(super) fn is_store(&self, full: &Path) -> bool {
        if self.store == self.root() {
            full.parent() == Some(self.root())
                && full.file_name().is_some_and(|name| name.as_bytes().starts_with(b"sess_"))
        } else {
            full.starts_with(&self.store) && !self.root().starts_with(&self.store)
        }
    }

    /// What has this name now, ignored or not. Its content goes into `objects`.
    /// Nothing has a name that leads through a file or a link.
    pub(super) fn look(&self, path: &Path, objects: &Objects) -> Result<Option<Entry>> {
        let is_folder = |folder: &Path| self.root().join(folder).symlink_metadata().is_ok_and(|found| found.is_dir());
        let full = self.root().join(path);
        let metadata = match full.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return Ok(Some(Entry::skipped(Skip::Unreadable)));
            }
            Ok(metadata) if path.ancestors().skip(1).all(is_folder) => metadata,
            _ => return Ok(None),
        };
        let (entry, content) = read_entry(&full, &metadata);
        content.map_or(Ok(entry.id), |content| objects.put_content(entry.id, &content)).map(|_| Some(entry))
    }
}

/// Git's own folder, and qport's.
pub(super) fn is_reserved(name: &[u8]) -> bool {
    name.eq_ignore_ascii_case(b".git") || name == b".qport"
}

/// The entry for a file, with its content if that is to be kept. A link's content is its target's name.
pub(super) fn read_entry(full: &Path, metadata: &Metadata) -> (Entry, Option<Vec<u8>>) {
    let (kind, permissions, content) = if metadata.is_dir() {
        return (Entry::folder(metadata.mode() as u16 & 0o7777), None);
    } else if metadata.is_symlink() {
        (EntryKind::Link, 0, full.read_link().map(|target| target.into_os_string().into_encoded_bytes()))
    } else if metadata.is_file() {
        (EntryKind::File, metadata.mode() as u16 & 0o777, disk::read_regular(full, MAX_FILE_BYTES))
    } else {
        return (Entry::skipped(Skip::Special), None);
    };
    match content {
        Ok(content) => (Entry { kind, permissions, id: ObjectId::of_content(&content) }, Some(content)),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => (skipped_file(Skip::TooLarge, metadata), None),
        Err(_) => (skipped_file(Skip::Unreadable, metadata), None),
    }
}

/// The entry for a file that is not read. Its ID changes when the file does.
pub(super) fn skipped_file(skip: Skip, metadata: &Metadata) -> Entry {
    let stamp = [metadata.len().cast_signed(), metadata.mtime(), metadata.mtime_nsec()].map(i64::to_le_bytes);
    Entry { id: ObjectId::of("stamp", stamp.as_flattened()), ..Entry::skipped(skip) }
}
