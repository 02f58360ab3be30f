//! Git's rules for which names are ignored. They are read only when a name has to be judged.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Workspace;
use super::libgit::own_excludes_file;
use crate::system::disk::{self, Stamp};
use crate::system::text::decode;

const MAX_FILE_BYTES: u64 = 4 << 20;

/// Whether the rules ignore a file of the work tree, or a folder above it.
pub(crate) fn is_ignored(workspace: &Workspace, file: &Path) -> bool {
    let Ok(name) = file.strip_prefix(workspace.root()) else { return false };
    IgnoreRules::of_workspace(workspace, None).ignore_below(workspace.root(), name)
}

/// The rules that hold in one folder: those of its own files, and then those of the folders above.
pub(crate) struct IgnoreRules<'a> {
    above: Option<&'a Self>,
    folder: PathBuf,
    /// A later one wins.
    files: Vec<PathBuf>,
    matcher: OnceLock<Option<Gitignore>>,
    /// While it stays the same, so do the verdicts.
    pub digest: u64,
}

impl<'a> IgnoreRules<'a> {
    /// The user's and the repository's rules. `index` is its stamp, since a file that git tracks is never ignored.
    pub(crate) fn of_workspace(workspace: &Workspace, index: Option<Stamp>) -> Self {
        let exclude = workspace.common_dir().map(|folder| folder.join("info/exclude"));
        let named = workspace.common_dir().and_then(own_excludes_file).map(|file| workspace.root().join(file));
        let files = named.or_else(gitconfig_excludes_path).into_iter().chain(exclude).collect();
        Self::new(None, workspace.root(), files, xxh3_64_with_seed(format!("{index:?}").as_bytes(), 0))
    }

    /// These rules, and those of the `.gitignore` in `folder`.
    pub(crate) fn with_file_in(&self, folder: &Path) -> IgnoreRules<'_> {
        IgnoreRules::new(Some(self), folder, vec![folder.join(".gitignore")], self.digest)
    }

    fn new(above: Option<&'a Self>, folder: &Path, files: Vec<PathBuf>, seed: u64) -> Self {
        let stamps: Vec<_> = files.iter().map(|file| file.metadata().ok().as_ref().map(Stamp::of)).collect();
        let digest = xxh3_64_with_seed(format!("{stamps:?}").as_bytes(), seed);
        Self { above, folder: folder.to_owned(), files, matcher: OnceLock::new(), digest }
    }

    pub(crate) fn ignore(&self, full: &Path, is_folder: bool) -> bool {
        let matcher = self.matcher.get_or_init(|| self.read()).as_ref();
        match matcher.map(|matcher| matcher.matched(full, is_folder)).filter(|verdict| !verdict.is_none()) {
            Some(verdict) => verdict.is_ignore(),
            None => self.above.is_some_and(|above| above.ignore(full, is_folder)),
        }
    }

    fn ignore_below(&self, folder: &Path, name: &Path) -> bool {
        let mut parts = name.components();
        let Some(first) = parts.next() else { return false };
        let rules = self.with_file_in(folder);
        let next = folder.join(first);
        let rest = parts.as_path();
        rules.ignore(&next, rest != Path::new("") || next.is_dir()) || rules.ignore_below(&next, rest)
    }

    fn read(&self) -> Option<Gitignore> {
        let mut builder = GitignoreBuilder::new(&self.folder);
        for bytes in self.files.iter().filter_map(|file| disk::read_regular(file, MAX_FILE_BYTES).ok()) {
            // Git, too, passes over a pattern that it cannot parse.
            for line in decode(&bytes).lines() {
                let _ = builder.add_line(None, line);
            }
        }
        builder.build().ok()
    }
}
