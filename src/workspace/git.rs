//! What git says of a workspace.

use std::io;
use std::path::Path;

use super::git_program::GitProgram;
use super::{Workspace, libgit};
use crate::session::Checkout;

/// Outside git nothing bounds a walk: the folder may be a whole home.
const MAX_WALKED_FILES: usize = 20_000;

/// Why git could not answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error("this folder is not in a git repository")]
    NoRepository,
    #[error("this repository needs the `git` program, which failed: {0}")]
    Unreadable(String),
    #[error("{0} is not a plain file")]
    Special(&'static str),
}

impl Workspace {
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

    /// What is checked out now, if that differs from what is `known`. If git cannot tell, only the root can differ.
    pub(crate) fn new_checkout(&self, known: &Checkout) -> Option<Checkout> {
        let now =
            self.checkout().unwrap_or_else(|| Checkout { root: self.root.display().to_string(), ..known.clone() });
        (now != *known).then_some(now)
    }

    /// Compares the work tree. In a large one the `git` program is quicker, so it is asked first.
    fn compare<T>(
        &self,
        library: impl FnOnce(&Path) -> Option<T>,
        program: impl Fn(&GitProgram) -> io::Result<T>,
    ) -> Result<T, GitError> {
        // Both would wait for ever on a pipe with one of these names.
        for name in [".gitattributes", ".gitignore"] {
            if self.root.join(name).metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
                return Err(GitError::Special(name));
            }
        }
        if libgit::is_slow_to_compare(&self.root)
            && let Ok(answer) = program(&GitProgram::new(&self.root, &self.env))
        {
            return Ok(answer);
        }
        self.ask(library, program)
    }

    /// The changed files, as `git status --short` lists them.
    pub(crate) fn status(&self) -> Result<Vec<String>, GitError> {
        self.compare(libgit::status, GitProgram::status)
    }

    /// The staged and unstaged changes, as a patch, less the files for which `is_left_out` holds.
    pub(crate) fn diff(&self, is_left_out: &dyn Fn(&str) -> bool) -> Result<String, GitError> {
        self.compare(|root| libgit::diff(root, is_left_out), |git| git.diff(is_left_out))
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

    /// Whether git is known to track the file at this absolute path.
    pub(crate) fn is_tracked(&self, path: &Path) -> bool {
        self.repository.is_some()
            && path.strip_prefix(&self.root).is_ok_and(|name| libgit::is_tracked(&self.root, name))
    }

    /// The IDs of the contents that a file has had in the recent commits of this branch.
    pub(crate) fn committed_versions(&self, name: &Path) -> Vec<git2::Oid> {
        self.repository.as_ref().and_then(|_| libgit::committed_versions(&self.root, name)).unwrap_or_default()
    }

    /// What the last commit holds at these absolute paths, as far as libgit2 can read it.
    pub(crate) fn committed_texts(&self, paths: &[std::path::PathBuf]) -> Vec<String> {
        let names = paths.iter().filter_map(|path| path.strip_prefix(&self.root).ok());
        self.repository.as_ref().and_then(|_| libgit::committed_texts(&self.root, names)).unwrap_or_default()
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
}
