//! Where each of the store's files lies.
//!
//! A store has two folders. The *directory* holds a copy of each session, where users look for it. The *vault*
//! holds the masters and everything else. `git clean` and `git stash --all` remove a directory that lies in a work
//! tree, so its vault is inside git's own folder. Where that cannot serve, the vault is inside the directory,
//! unless Claude Code was recorded there first; see [`state_vault`].

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::notices::Notices;
use super::state_vault;
use crate::session::{Digest, SessionId};
use crate::system::disk;
use crate::workspace::{DEFAULT_DIRECTORY, Workspace};
use crate::{Error, Result};

const HIDDEN: &str = ".qport";
pub(super) const COPY_SUFFIX: &str = ".json";
pub(super) const MASTER_SUFFIX: &str = ".master";

/// The paths of one store.
#[derive(Debug, Clone)]
pub(super) struct Folders {
    paths: Arc<Paths>,
    /// Whether it stands for the trash, which holds sessions as the store does.
    is_trash: bool,
    /// Whether the directory is left as it is. It is so while Claude Code is recorded, which watches the work tree.
    is_in_background: bool,
    /// Clones share them.
    pub notices: Notices,
}

#[derive(Debug)]
struct Paths {
    directory: PathBuf,
    /// For a directory in a work tree: git's folder, and the vault's place in it.
    in_git: Option<(PathBuf, PathBuf)>,
    uses_git_folder: bool,
    /// For the default directory: the vault's place in the user's state folder.
    in_state: Option<PathBuf>,
    /// The top of the work tree from which the store is used, and its inode.
    root: PathBuf,
    root_inode: Option<u64>,
    /// Names this work tree among those that share the store.
    tree_key: String,
    is_default: bool,
    claude_dir: Option<PathBuf>,
    state_dir: Option<PathBuf>,
}

/// The folders in the vault.
#[derive(Debug, Clone, Copy, PartialEq, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Area {
    Cache,
    Checkpoints,
    Current,
    Locks,
    Logs,
    Masters,
    Originals,
    Receipts,
    Recordings,
    Remotes,
    Scratch,
    Spares,
    Trash,
    /// The journals of formats 1 and 2. Those of Claude Code's sessions are in `Recordings`.
    Journals,
    /// Format 2's second name for each session's JSON file.
    Sessions,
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
        let in_git =
            owner.as_ref().and_then(|owner| Some((owner.common_dir()?.to_owned(), vault_in_git(&directory, owner)?)));
        let uses_git_folder = owner.zip(in_git.as_ref()).is_some_and(|(owner, (git_folder, vault))| {
            let top = if is_default { owner.main_root() } else { owner.root() };
            let mut below_top = directory.ancestors().take_while(|folder| *folder != top && folder.starts_with(top));
            is_writable(if vault.exists() { vault } else { git_folder }) && !below_top.any(disk::is_mount_point)
        });
        let paths = Paths {
            directory,
            in_git,
            uses_git_folder,
            in_state: state_vault::place(workspace).filter(|_| is_default),
            root: workspace.root().to_owned(),
            root_inode: inode_of(workspace.root()),
            tree_key,
            is_default,
            claude_dir: workspace.env.claude_dir(),
            state_dir: workspace.env.state_dir(),
        };
        Self { paths: Arc::new(paths), is_trash: false, is_in_background: false, notices: Notices::default() }
    }

    pub(super) fn state_dir(&self) -> Option<&Path> {
        self.paths.state_dir.as_deref()
    }

    pub(super) fn in_background(&self) -> Self {
        Self { is_in_background: true, ..self.clone() }
    }

    pub(super) fn is_in_background(&self) -> bool {
        self.is_in_background
    }

    pub(super) fn trash(&self) -> Self {
        Self { is_trash: true, ..self.clone() }
    }

    pub(super) fn is_trash(&self) -> bool {
        self.is_trash
    }

    /// The folder that holds the copies. It is created on the first write.
    pub(super) fn directory(&self) -> &Path {
        &self.paths.directory
    }

    pub(super) fn vault(&self) -> PathBuf {
        match &self.paths.in_git {
            // A command may remove the repository while a session is open.
            Some((git_folder, vault)) if self.paths.uses_git_folder && git_folder.exists() => vault.clone(),
            Some(_) => self.hidden(),
            None => {
                let is_first_use = || self.is_in_background && !disk::exists(&self.hidden());
                let in_state = self.paths.in_state.clone().filter(|vault| disk::exists(vault) || is_first_use());
                in_state.unwrap_or_else(|| self.hidden())
            }
        }
    }

    /// Whether a vault at this place lies in git's folder.
    pub(super) fn is_in_git(&self, vault: &Path) -> bool {
        self.paths.in_git.as_ref().is_some_and(|(_, in_git)| in_git == vault)
    }

    /// The place that the vault would have if git's folder could serve, or if it could not.
    pub(super) fn other_vault(&self) -> Option<PathBuf> {
        let (_, in_git) = self.paths.in_git.as_ref()?;
        // The folder has become a repository since it was recorded in.
        if let Some(in_state) = self.paths.in_state.clone().filter(|vault| disk::exists(vault)) {
            return Some(in_state);
        }
        Some(if *in_git == self.vault() { self.hidden() } else { in_git.clone() })
    }

    /// qport's own folder in the directory.
    pub(super) fn hidden(&self) -> PathBuf {
        self.directory().join(HIDDEN)
    }

    pub(super) fn root(&self) -> &Path {
        &self.paths.root
    }

    pub(super) fn is_default(&self) -> bool {
        self.paths.is_default
    }

    /// Where Claude Code keeps its own copies of sessions.
    pub(super) fn claude_dir(&self) -> Option<&Path> {
        self.paths.claude_dir.as_deref()
    }

    /// The name of the file that says which session this work tree is on.
    pub(super) fn tree_key(&self) -> &str {
        &self.paths.tree_key
    }

    pub(super) fn area(&self, area: Area) -> PathBuf {
        self.vault().join(area.as_ref())
    }

    pub(super) fn copy_folder(&self) -> PathBuf {
        if self.is_trash { self.area(Area::Trash) } else { self.directory().to_owned() }
    }

    pub(super) fn master_folder(&self) -> PathBuf {
        self.area(if self.is_trash { Area::Trash } else { Area::Masters })
    }

    pub(super) fn copy_path(&self, id: &SessionId) -> PathBuf {
        self.copy_folder().join(format!("{id}{COPY_SUFFIX}"))
    }

    pub(super) fn master_path(&self, id: &SessionId) -> PathBuf {
        self.master_folder().join(format!("{id}{MASTER_SUFFIX}"))
    }

    /// A session's own file or folder in an area.
    pub(super) fn part(&self, area: Area, id: &SessionId) -> PathBuf {
        self.area(area).join(id.as_str())
    }

    pub(super) fn old_journal_path(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Journals).join(format!("{id}.jsonl"))
    }

    /// Whether the session has a master, or a file to make one from.
    pub(super) fn has(&self, id: &SessionId) -> bool {
        disk::exists(&self.master_path(id)) || disk::exists(&self.copy_path(id))
    }

    /// Creates a folder in the vault, and the vault around it.
    pub(super) fn prepare(&self, area: Area) -> Result<PathBuf> {
        let vault = self.vault();
        if !disk::has_folder(&vault)? {
            if vault == self.hidden() {
                self.prepare_directory()?;
            } else if !self.is_in_git(&vault) {
                state_vault::create(&vault, self.root())?;
            } else if let Some(stores) = vault.parent().filter(|_| !self.is_default()) {
                stores.parent().map_or(Ok(()), disk::ensure_folder)?;
                disk::ensure_folder(stores)?;
            }
            disk::ensure_folder(&vault)?;
        }
        let folder = self.area(area);
        disk::ensure_folder(&folder).map(|()| folder)
    }

    /// Creates the directory itself, and nothing in it.
    pub(super) fn prepare_directory(&self) -> Result<()> {
        self.ensure_unmoved()?;
        if let Some(parent) = self.directory().parent() {
            std::fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
        }
        disk::ensure_folder(self.directory())
    }

    /// It is an error if the workspace has been moved since it was found. Its store has gone with it.
    pub(super) fn ensure_unmoved(&self) -> Result<()> {
        if self.directory().starts_with(self.root()) && inode_of(self.root()) != self.paths.root_inode {
            let cause = "it has been moved or removed; start qport again where it is now";
            return Err(Error::io("go on in", self.root())(io::Error::other(cause)));
        }
        Ok(())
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
}

fn inode_of(path: &Path) -> Option<u64> {
    path.metadata().ok().map(|metadata| metadata.ino())
}

fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
}

/// The vault's place in git's folder, for a directory in the work tree `owner`.
fn vault_in_git(directory: &Path, owner: &Workspace) -> Option<PathBuf> {
    let vault = owner.common_dir().filter(|folder| !directory.starts_with(folder))?.join("qport");
    if directory == owner.main_root().join(DEFAULT_DIRECTORY) {
        return Some(vault);
    }
    let tree = owner.worktree_name().map_or(&[][..], |name| name.as_bytes());
    let place = [tree, b"/", directory.strip_prefix(owner.root()).ok()?.as_os_str().as_bytes()].concat();
    Some(vault.join("stores").join(Digest::of(&place).as_str()))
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
