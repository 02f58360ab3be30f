//! Where each of the store's files lies, and the creation of the folders for them.

use std::io;
use std::path::{Path, PathBuf};

use super::disk;
use crate::session::{Digest, SessionId};
use crate::workspace::Workspace;
use crate::{Error, Result};

pub(crate) const DEFAULT_DIRECTORY: &str = ".port_sessions";
const HIDDEN: &str = ".qport";

/// The paths of one store.
#[derive(Debug, Clone)]
pub(super) struct Folders {
    directory: PathBuf,
    /// Names this work tree among those that share the store.
    tree_key: String,
    is_default: bool,
}

/// The hidden subfolders.
#[derive(Debug, Clone, Copy, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Area {
    Cache,
    Checkpoints,
    Current,
    Journals,
    Locks,
    Logs,
    Originals,
    Trash,
}

impl Folders {
    pub(super) fn of(workspace: &Workspace, directory: Option<&Path>) -> Self {
        let default = workspace.main_root().join(DEFAULT_DIRECTORY);
        let directory = directory.map_or_else(|| default.clone(), |directory| workspace.resolve(directory));
        let is_default = directory == default;
        // The default store moves with its repository, so there the key must not be a path.
        let tree = match workspace.worktree_name() {
            _ if !is_default => Some(workspace.root().as_os_str()),
            name => name.map(|name| name.as_os_str()),
        };
        let tree_key =
            tree.map_or_else(|| "main".to_owned(), |name| Digest::of(name.as_encoded_bytes()).as_str().to_owned());
        Self { directory, tree_key, is_default }
    }

    /// The folder that holds the session files. It is created on the first write.
    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Where a session's file is.
    pub(super) fn path(&self, id: &SessionId) -> PathBuf {
        file_in(&self.directory, id)
    }

    /// The object database of the snapshots, which all sessions share.
    pub(super) fn snapshot_folder(&self) -> Result<PathBuf> {
        let folder = self.prepare(Area::Checkpoints)?;
        disk::ensure_folder(&folder.join("objects")).map(|_| folder)
    }

    pub(super) fn area(&self, area: Area) -> PathBuf {
        self.directory.join(HIDDEN).join(area.as_ref())
    }

    pub(super) fn journal_path(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Journals).join(format!("{id}.jsonl"))
    }

    pub(super) fn log_folder(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Logs).join(id.as_str())
    }

    /// The file that names this work tree's current session.
    pub(super) fn pointer_path(&self) -> PathBuf {
        self.area(Area::Current).join(&self.tree_key)
    }

    /// Where the next version of a session's file is written. The lock makes the fixed name safe.
    pub(super) fn draft_path(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Journals).join(format!("{id}.draft"))
    }

    /// Creates a hidden subfolder, and the store around it.
    pub(super) fn prepare(&self, area: Area) -> Result<PathBuf> {
        let hidden = self.directory.join(HIDDEN);
        if !self.is_default
            && let Some(parent) = self.directory.parent()
        {
            std::fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
        }
        let is_new = disk::ensure_folder(&self.directory)?;
        // A folder that the user chose, and that was there, may hold files that git should see.
        let ignored = if is_new || self.is_default { &self.directory } else { &hidden };
        let was_unused = disk::ensure_folder(&hidden)?;
        let ignore_file = ignored.join(".gitignore");
        if (was_unused || self.is_default) && ignore_file.symlink_metadata().is_err() {
            disk::write(&mut disk::create(&ignore_file)?, b"*\n", &ignore_file)?;
        }
        let folder = self.area(area);
        disk::ensure_folder(&folder)?;
        Ok(folder)
    }

    /// Creates a session's own folder in a hidden subfolder.
    pub(super) fn prepare_for(&self, area: Area, id: &SessionId) -> Result<PathBuf> {
        let folder = self.prepare(area)?.join(id.as_str());
        disk::ensure_folder(&folder)?;
        Ok(folder)
    }

    /// Copies a file that is about to be replaced or removed to where it stays until a purge.
    pub(super) fn keep_original(&self, id: &SessionId, path: &Path) -> Result<PathBuf> {
        let bytes = disk::read(path)?;
        // Named for its content, so that an attempt that failed half-way leaves no second copy.
        let name = Path::new(Digest::of(&bytes).as_str()).with_extension(path.extension().unwrap_or_default());
        let copy = self.prepare_for(Area::Originals, id)?.join(name);
        disk::replace(&copy, &copy.with_extension("draft"), |file| io::Write::write_all(file, &bytes))?;
        Ok(copy)
    }
}

pub(super) fn file_in(folder: &Path, id: &SessionId) -> PathBuf {
    folder.join(format!("{id}.json"))
}
