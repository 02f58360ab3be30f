//! Where each of the store's files lies.
//!
//! A store has two folders. The *directory* holds the session files, where users look for them. The *vault*
//! holds everything else, and a second name for each session file. `git clean` and `git stash --all` remove a
//! directory that lies in a work tree, so its vault is inside git's own folder, which they leave alone.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::session::{Digest, SessionId};
use crate::workspace::Workspace;
use crate::{Error, Result, disk};

/// The folder of session files, at the workspace's root.
pub const DEFAULT_DIRECTORY: &str = ".port_sessions";
const HIDDEN: &str = ".qport";

/// The paths of one store.
#[derive(Debug, Clone)]
pub(super) struct Folders {
    directory: PathBuf,
    /// Git's folder and the vault in it, for a directory in a work tree.
    in_git: Option<(PathBuf, PathBuf)>,
    /// The top of the work tree from which the store is used.
    root: PathBuf,
    /// Names this work tree among those that share the store.
    tree_key: String,
    is_default: bool,
    /// What was done to the store that the user has yet to hear of. Clones share them.
    notices: Arc<Mutex<Vec<String>>>,
}

/// The folders in the vault.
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
    Remotes,
    Sessions,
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
        let tree_key = tree.map_or_else(|| "main".to_owned(), |name| Digest::of(name.as_bytes()).as_str().to_owned());
        // Several projects may share a chosen directory, and each must find the same vault for it.
        let around =
            || Workspace::discover(directory.ancestors().find(|path| path.is_dir())?, workspace.env.clone()).ok();
        let owner = if is_default { Some(workspace.clone()) } else { around() };
        let in_git = owner.and_then(|owner| Some((owner.common_dir()?.to_owned(), vault_in_git(&directory, &owner)?)));
        Self { directory, in_git, root: workspace.root().to_owned(), tree_key, is_default, notices: Arc::default() }
    }

    /// The folder that holds the session files. It is created on the first write.
    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    pub(super) fn vault(&self) -> PathBuf {
        match &self.in_git {
            // A command may remove the repository while a session is open.
            Some((git_folder, vault)) if git_folder.exists() => vault.clone(),
            _ => self.hidden(),
        }
    }

    /// qport's own folder in the directory. Outside git, and in format 1, it is the vault.
    pub(super) fn hidden(&self) -> PathBuf {
        self.directory.join(HIDDEN)
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn is_default(&self) -> bool {
        self.is_default
    }

    /// Where a session's file is.
    pub(super) fn path(&self, id: &SessionId) -> PathBuf {
        file_in(&self.directory, id)
    }

    /// The second name of a session's file.
    pub(super) fn twin_path(&self, id: &SessionId) -> PathBuf {
        file_in(&self.area(Area::Sessions), id)
    }

    pub(super) fn area(&self, area: Area) -> PathBuf {
        self.vault().join(area.as_ref())
    }

    pub(super) fn journal_path(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Journals).join(format!("{id}.jsonl"))
    }

    /// A second name of the journal, so that a copy of the directory has a turn that crashed.
    pub(super) fn travelling_journal_path(&self, id: &SessionId) -> PathBuf {
        self.hidden().join(format!("{id}.jsonl"))
    }

    pub(super) fn log_folder(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Logs).join(id.as_str())
    }

    /// The name of the file that says which session this work tree is on.
    pub(super) fn tree_key(&self) -> &str {
        &self.tree_key
    }

    /// Where the next version of a session's file is written: in the vault, and then in the directory.
    /// The lock makes the fixed names safe.
    pub(super) fn draft_paths(&self, id: &SessionId) -> [PathBuf; 2] {
        [self.area(Area::Journals).join(format!("{id}.draft")), self.hidden().join(format!("{id}.draft"))]
    }

    /// Creates a folder in the vault, and the vault around it.
    pub(super) fn prepare(&self, area: Area) -> Result<PathBuf> {
        let vault = self.vault();
        if !disk::has_folder(&vault)? {
            if vault == self.hidden() {
                self.prepare_directory()?;
            } else if let Some(parent) = vault.parent().filter(|_| !self.is_default) {
                create_parents(parent)?;
            }
            disk::ensure_folder(&vault)?;
        }
        let folder = self.area(area);
        disk::ensure_folder(&folder).map(|()| folder)
    }

    /// Creates the directory itself, and nothing in it.
    pub(super) fn prepare_directory(&self) -> Result<()> {
        self.directory.parent().map_or(Ok(()), create_parents)?;
        disk::ensure_folder(&self.directory)
    }

    /// Creates a session's own folder in an area.
    pub(super) fn prepare_for(&self, area: Area, id: &SessionId) -> Result<PathBuf> {
        let folder = self.prepare(area)?.join(id.as_str());
        disk::ensure_folder(&folder).map(|()| folder)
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

    pub(super) fn notify(&self, notice: String) {
        self.notices.lock().unwrap_or_else(PoisonError::into_inner).push(notice);
    }

    pub(super) fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The vault for a directory in the work tree `owner`, unless that is no repository or git's folder is read-only.
fn vault_in_git(directory: &Path, owner: &Workspace) -> Option<PathBuf> {
    let git_folder = owner.common_dir().filter(|folder| !directory.starts_with(folder))?;
    let vault = git_folder.join("qport");
    (vault.exists() || rustix::fs::access(git_folder, rustix::fs::Access::WRITE_OK).is_ok()).then_some(())?;
    if directory == owner.main_root().join(DEFAULT_DIRECTORY) {
        return Some(vault);
    }
    let tree = owner.worktree_name().map_or(&[][..], |name| name.as_bytes());
    let place = [tree, b"/", directory.strip_prefix(owner.root()).ok()?.as_os_str().as_bytes()].concat();
    Some(vault.join("stores").join(Digest::of(&place).as_str()))
}

fn create_parents(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).map_err(Error::io("create", folder))
}

pub(super) fn file_in(folder: &Path, id: &SessionId) -> PathBuf {
    folder.join(format!("{id}.json"))
}

/// The entries of a folder whose name is an ID and `suffix`. A missing folder is an empty one.
pub(super) fn entries(
    folder: &Path,
    suffix: &'static str,
) -> Result<impl Iterator<Item = (SessionId, std::fs::DirEntry)> + use<>> {
    Ok(disk::entries(folder)?.filter_map(move |entry| {
        let id = entry.file_name().to_str()?.strip_suffix(suffix)?.parse().ok()?;
        Some((id, entry))
    }))
}
