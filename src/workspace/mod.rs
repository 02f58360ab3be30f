//! The folder that a session works in: where it is, what git says of it, and what changed.

mod customisation;
mod drift;
mod env_files;
mod git;
mod git_program;
mod ignore_rules;
mod inert;
mod instructions;
mod libgit;
mod paths;
mod replace;
mod text_file;
mod worktree;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

pub use customisation::SettingSource;
pub(crate) use customisation::{Component, Customisation, PluginContent};
pub(crate) use drift::digest_of_file;
pub use drift::{Drift, DriftChange};
pub(crate) use env_files::{env_files_below, is_env_file, private_variables, variables_in};
pub(crate) use git::GitError;
use git_program::GitProgram;
pub(crate) use ignore_rules::{IgnoreRules, is_ignored};
pub(crate) use inert::{Inert, inert_repository};
pub(crate) use instructions::{Instruction, Instructions};
pub(crate) use libgit::patch_bytes;
pub(crate) use paths::depends_on_process;
pub use replace::replace_file;
pub(crate) use replace::restore_file;
pub(crate) use text_file::{GuardedFiles, read_text};
pub use worktree::Worktree;

/// The folder of session files, at the workspace's root.
pub(crate) const DEFAULT_DIRECTORY: &str = ".port_sessions";

use crate::error::Input;
use crate::system::process::Environment;
use crate::{Error, Result};

/// A git work tree, or a plain folder.
#[derive(Debug, Clone)]
pub(crate) struct Workspace {
    /// The top of the work tree, with links resolved.
    root: PathBuf,
    /// Where the user started, and so where tools run.
    cwd: PathBuf,
    /// Whether the root is the user's home folder, or lies above it.
    holds_home: bool,
    repository: Option<Repository>,
    pub env: Environment,
    /// Whether the files that customise a session are to be ignored.
    pub is_bare: bool,
    /// `None` if all count.
    pub sources: Option<Vec<SettingSource>>,
    pub customisation: Customisation,
    pub guarded: GuardedFiles,
}

/// How a work tree belongs to its repository.
#[derive(Debug, Clone)]
struct Repository {
    /// The main checkout, which outlives linked worktrees.
    main: PathBuf,
    /// The name of a linked worktree.
    worktree: Option<OsString>,
    /// The folder with this work tree's own data, and the one that all its siblings share. `None` if git cannot say.
    folders: Option<(PathBuf, PathBuf)>,
}

impl Repository {
    fn at(root: &Path, env: &Environment) -> Self {
        let folders = libgit::git_dirs(root).or_else(|| GitProgram::new(root, env).git_dirs().ok());
        let Some((git_dir, common_dir)) = folders.as_ref().filter(|(own, common)| own != common) else {
            return Self { main: root.to_owned(), worktree: None, folders };
        };
        // A bare repository or a submodule has no checkout beside its data.
        let main = common_dir.parent().filter(|_| common_dir.ends_with(".git")).map(Path::to_owned);
        let main = main.or_else(|| libgit::work_tree_of(common_dir)).unwrap_or_else(|| common_dir.to_owned());
        Self { main, worktree: git_dir.file_name().map(ToOwned::to_owned), folders }
    }
}

impl Workspace {
    pub(crate) fn discover(folder: &Path, env: Environment) -> Result<Self> {
        let cwd = folder.canonicalize().map_err(|error| not_a_folder(folder, &error))?;
        if !cwd.is_dir() {
            return Err(not_a_folder(folder, &io::ErrorKind::NotADirectory.into()));
        }
        let is_top = |dir: &&Path| dir.join(".git").is_file() || dir.join(".git/HEAD").exists();
        let top = cwd.ancestors().find(is_top);
        let home = env.get("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        Ok(Self {
            holds_home: top.zip(home).is_some_and(|(top, home)| home.starts_with(top)),
            repository: top.map(|root| Repository::at(root, &env)),
            root: top.unwrap_or(&cwd).to_owned(),
            cwd,
            env,
            is_bare: false,
            sources: None,
            customisation: Customisation::default(),
            guarded: GuardedFiles::default(),
        })
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The folder that a session may use without asking. That is the root, unless the repository is one of
    /// dotfiles, which holds all that the user has. Then it is the starting folder.
    pub(crate) fn boundary(&self) -> &Path {
        if self.holds_home { &self.cwd } else { &self.root }
    }

    pub(crate) fn cwd(&self) -> &Path {
        &self.cwd
    }

    /// The folders whose `.claude` holds the project's settings: the root, and the one where the user started.
    pub(crate) fn settings_folders(&self) -> impl Iterator<Item = &Path> {
        [self.root()].into_iter().chain((self.cwd != self.root).then_some(self.cwd()))
    }

    /// Whether the files of this source customise the session.
    pub(crate) fn reads(&self, source: SettingSource) -> bool {
        !self.is_bare && self.sources.as_ref().is_none_or(|sources| sources.contains(&source))
    }

    /// The folder that holds the default store.
    pub(crate) fn main_root(&self) -> &Path {
        self.repository.as_ref().map_or(&self.root, |repository| &repository.main)
    }

    /// Git's folder for this work tree's own data, such as its index.
    pub(crate) fn git_dir(&self) -> Option<&Path> {
        Some(&self.repository.as_ref()?.folders.as_ref()?.0)
    }

    /// Git's folder for what all the repository's work trees share.
    pub(crate) fn common_dir(&self) -> Option<&Path> {
        Some(&self.repository.as_ref()?.folders.as_ref()?.1)
    }

    /// Has git ignore a path below the root, in this clone alone.
    pub(crate) fn exclude_from_git(&self, name: &str) -> Result<()> {
        let Some(path) = self.common_dir().map(|folder| folder.join("info/exclude")) else { return Ok(()) };
        let bytes = match crate::system::disk::read_regular(&path, 1 << 20) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            read => read.map_err(Error::io("read", &path))?,
        };
        if crate::system::text::decode(&bytes).lines().any(|rule| rule.trim().trim_matches('/') == name) {
            return Ok(());
        }
        replace_file(&path, &[&bytes, format!("\n/{name}\n").as_bytes()].concat(), 0o666)
            .map_err(Error::io("write", &path))
    }

    pub(crate) fn worktree_name(&self) -> Option<&OsString> {
        self.repository.as_ref()?.worktree.as_ref()
    }
}

fn not_a_folder(folder: &Path, error: &io::Error) -> Error {
    Error::invalid(Input::Folder, format!("cannot work in {}: {error}; name an existing folder", folder.display()))
}
