//! The folder that a session works in: where it is, what git says of it, and what changed.

mod drift;
mod git_program;
mod inert;
mod instructions;
mod libgit;
mod replace;
mod text_file;

use std::ffi::OsString;
use std::io;
use std::path::{Component, Path, PathBuf};

pub(crate) use drift::digest_of_file;
pub use drift::{Drift, DriftChange};
use git_program::GitProgram;
pub(crate) use inert::{Inert, inert_repository};
pub(crate) use instructions::{Instruction, Instructions};
pub(crate) use libgit::patch_bytes;
pub use replace::replace_file;
pub(crate) use text_file::{GuardedFiles, read_text};

use crate::process::Environment;
use crate::session::Checkout;
use crate::{Error, Result};

/// Outside git nothing bounds a walk: the folder may be a whole home.
const MAX_WALKED_FILES: usize = 20_000;

const MAX_LINKS: usize = 40;

/// Why git could not answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error("this folder is not in a git repository")]
    NoRepository,
    #[error("libgit2 cannot read this repository, and the `git` program failed: {0}")]
    Unreadable(String),
    #[error("{0} is not a plain file")]
    Special(&'static str),
}

/// A git work tree, or a plain folder.
#[derive(Debug, Clone)]
pub(crate) struct Workspace {
    /// The top of the work tree, with links resolved.
    root: PathBuf,
    /// Where the user started, and so where tools run.
    cwd: PathBuf,
    repository: Option<Repository>,
    pub env: Environment,
    /// Whether the files that customise a session are to be ignored.
    pub is_bare: bool,
    /// `None` if all count.
    pub sources: Option<Vec<SettingSource>>,
    pub customisation: Customisation,
    pub guarded: GuardedFiles,
}

/// What the settings say of the commands, skills, agents and instructions in `.claude` folders.
#[derive(Debug, Clone, Default)]
pub(crate) struct Customisation {
    pub skips_commands: bool,
    pub skips_agents: bool,
    pub disabled_skills: Vec<String>,
    /// These run only when the user names them.
    pub manual_skills: Vec<String>,
    pub skips_embedded_commands: bool,
    /// The requests of the project's commands and instructions that the user has trusted.
    pub trusted: Vec<String>,
    /// Where an administrator's instructions are.
    pub managed_folder: Option<PathBuf>,
}

/// Whose settings, instructions, commands and servers are meant. The names are Claude Code's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SettingSource {
    /// Those in the user's home folder.
    User,
    /// Those that the project shares.
    Project,
    /// The user's own for this project.
    Local,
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
    fn of(root: &Path, git_dir: &Path, common_dir: &Path) -> Self {
        let folders = Some((git_dir.to_owned(), common_dir.to_owned()));
        if git_dir == common_dir {
            return Self { main: root.to_owned(), worktree: None, folders };
        }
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
        let Some(root) = cwd.ancestors().find(is_top).map(Path::to_owned) else {
            return Ok(Self {
                root: cwd.clone(),
                cwd,
                repository: None,
                env,
                is_bare: false,
                sources: None,
                customisation: Customisation::default(),
                guarded: GuardedFiles::default(),
            });
        };
        let dirs = libgit::git_dirs(&root).or_else(|| GitProgram::new(&root, &env).git_dirs().ok());
        let repository = match dirs {
            Some((git_dir, common_dir)) => Repository::of(&root, &git_dir, &common_dir),
            None => Repository { main: root.clone(), worktree: None, folders: None },
        };
        Ok(Self {
            root,
            cwd,
            repository: Some(repository),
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

    pub(crate) fn worktree_name(&self) -> Option<&OsString> {
        self.repository.as_ref()?.worktree.as_ref()
    }

    /// Asks libgit2, and the `git` program where libgit2 fails or would be wrong.
    fn ask<T>(
        &self,
        library: impl FnOnce(&Path) -> Option<T>,
        program: impl FnOnce(&GitProgram) -> io::Result<T>,
    ) -> Result<T, GitError> {
        self.repository.as_ref().ok_or(GitError::NoRepository)?;
        match library(&self.root) {
            Some(answer) => Ok(answer),
            None => program(&GitProgram::new(&self.root, &self.env))
                .map_err(|error| GitError::Unreadable(error.to_string())),
        }
    }

    /// What is checked out, or `None` if the repository cannot be read.
    pub(crate) fn checkout(&self) -> Option<Checkout> {
        let (branch, head) = match self.ask(libgit::branch_and_head, GitProgram::branch_and_head) {
            Ok(found) => found,
            Err(GitError::NoRepository) => (None, None),
            Err(_) => return None,
        };
        Some(Checkout { root: self.root.display().to_string(), branch, head })
    }

    /// Both libgit2 and git would wait for ever on a pipe with one of these names.
    fn ensure_comparable(&self) -> Result<(), GitError> {
        let is_special =
            |name: &&str| self.root.join(name).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        [".gitattributes", ".gitignore"]
            .into_iter()
            .find(is_special)
            .map_or(Ok(()), |name| Err(GitError::Special(name)))
    }

    /// The changed files, as `git status --short` lists them.
    pub(crate) fn status(&self) -> Result<Vec<String>, GitError> {
        self.ensure_comparable()?;
        self.ask(libgit::status, GitProgram::status)
    }

    /// The staged and unstaged changes, as a patch, less the files for which `is_left_out` holds.
    pub(crate) fn diff(&self, is_left_out: &dyn Fn(&str) -> bool) -> Result<String, GitError> {
        self.ensure_comparable()?;
        self.ask(|root| libgit::diff(root, is_left_out), |git| git.diff(is_left_out))
    }

    /// The latest commits, one to a line.
    pub(crate) fn log(&self, count: usize) -> Result<Vec<String>, GitError> {
        self.ask(|root| libgit::log(root, count), |git| git.log(count))
    }

    /// The tracked files; outside git, those that no ignore file excludes.
    pub(crate) fn files(&self) -> Vec<String> {
        self.ask(libgit::tracked_files, GitProgram::tracked_files).unwrap_or_else(|_| {
            let entries = ignore::WalkBuilder::new(&self.root).require_git(false).build().flatten();
            let files =
                entries.take(MAX_WALKED_FILES).filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
            files.map(|entry| self.name_of(entry.path())).collect()
        })
    }

    /// The tracked files, each with the ID of its content if libgit2 can read that.
    pub(crate) fn indexed_files(&self) -> Vec<(Vec<u8>, Option<git2::Oid>)> {
        let names_only =
            |git: &GitProgram| Ok(git.tracked_files()?.into_iter().map(|name| (name.into(), None)).collect());
        self.ask(libgit::indexed_files, names_only).unwrap_or_default()
    }

    /// The files whose entry in the index differs from that in `commit`. Without a commit, that is all of them.
    pub(crate) fn staged_since(&self, commit: Option<&str>) -> Result<Vec<String>, GitError> {
        match commit {
            Some(commit) => self.ask(|root| libgit::staged_since(root, commit), |git| git.staged_since(commit)),
            None => self.ask(libgit::tracked_files, GitProgram::tracked_files),
        }
    }

    /// Whether the repository has a commit. The ID may come from a session's file, and so be any text.
    pub(crate) fn has_commit(&self, id: &str) -> bool {
        id.bytes().all(|byte| byte.is_ascii_hexdigit())
            && self.ask(|root| libgit::has_commit(root, id), |git| git.has_commit(id)).unwrap_or(false)
    }

    /// The length of [`Self::files`], read from the index's header where that is enough.
    pub(crate) fn file_count(&self) -> usize {
        let counted = self.repository.as_ref().and_then(|_| libgit::index_len(&self.root));
        counted.unwrap_or_else(|| self.files().len())
    }

    /// How a session names a file: relative to the root, so that the name survives a move.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// The file that `path` really means, whether or not it exists yet.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        self.absolute(path, MAX_LINKS)
    }

    /// Like [`Self::resolve`], for a path in the settings. If it is relative, it starts at the root.
    pub(crate) fn resolve_from_root(&self, path: &str) -> PathBuf {
        self.resolve(&if path.starts_with('~') { path.into() } else { self.root.join(path) })
    }

    /// `path` from the root of the file system, without `~`, `.` and `..`. No link is followed.
    pub(crate) fn normalise(&self, path: &Path) -> PathBuf {
        self.absolute(path, 0)
    }

    fn absolute(&self, path: &Path, mut links_left: usize) -> PathBuf {
        let path = match (path.strip_prefix("~"), self.env.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.to_owned(),
        };
        follow(self.cwd.clone(), &path, &mut links_left, &mut |_| ())
    }
}

/// Walks `path` from `resolved` as the kernel would, and shows `visit` each step. Unlike `canonicalize` it follows
/// a dangling link, since a write would.
fn follow(mut resolved: PathBuf, path: &Path, links_left: &mut usize, visit: &mut dyn FnMut(&Path)) -> PathBuf {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        visit(&resolved);
        if *links_left > 0
            && let Ok(target) = resolved.read_link()
        {
            *links_left -= 1;
            resolved.pop();
            resolved = follow(resolved, &target, links_left, visit);
        }
    }
    resolved
}

/// Whether an absolute path leads through `/proc`, and so means another file for each process.
pub(crate) fn depends_on_process(path: &Path) -> bool {
    let mut passes = false;
    follow(PathBuf::new(), path, &mut { MAX_LINKS }, &mut |step| passes |= step == Path::new("/proc"));
    passes
}

fn not_a_folder(folder: &Path, error: &io::Error) -> Error {
    Error::Invalid(format!("cannot work in {}: {error}; name an existing folder", folder.display()))
}
