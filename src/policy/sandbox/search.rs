//! Finds the paths that fit the globs of rules, since only what exists can be mounted.
//!
//! This runs before each command. A folder's stamp changes whenever a name in it comes or goes,
//! so a folder whose stamp is the same as last time is not read again.

use std::collections::HashMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::policy::permission::PathSet;
use crate::system::disk::Stamp;
use crate::workspace::{IgnoreRules, Workspace};

/// Outside the workspace, a glob is followed this many folders down.
const MAX_OUTSIDE_DEPTH: usize = 3;
/// A folder that has changed more recently could change again and keep its stamp, where a file system's clock is coarse.
const SETTLING_SECONDS: i64 = 3;

/// A folder, and a glob below it.
pub(super) type Glob = (PathBuf, String);

/// Remembers the folders that the last search has read.
#[derive(Debug, Default)]
pub(super) struct GlobSearch {
    globs: Vec<Glob>,
    listings: HashMap<PathBuf, Listing>,
}

#[derive(Debug)]
struct Listing {
    stamp: Stamp,
    matches: Vec<PathBuf>,
    /// Those that do not match. A folder that does is covered as a whole.
    subfolders: Vec<PathBuf>,
    has_ignore_file: bool,
}

/// A search in progress.
struct Walk {
    wanted: PathSet,
    earlier: HashMap<PathBuf, Listing>,
    listings: HashMap<PathBuf, Listing>,
    settled_before: i64,
    found: Vec<PathBuf>,
}

impl GlobSearch {
    /// Globs are followed through the workspace, and one level into its ignored folders.
    pub(super) fn find(&mut self, globs: Vec<Glob>, workspace: &Workspace) -> Vec<PathBuf> {
        self.find_at(globs, workspace, Timestamp::now())
    }

    fn find_at(&mut self, globs: Vec<Glob>, workspace: &Workspace, now: Timestamp) -> Vec<PathBuf> {
        if globs.is_empty() {
            return Vec::new();
        }
        let last = std::mem::take(self);
        let mut walk = Walk {
            wanted: PathSet::of(globs.clone()),
            earlier: if last.globs == globs { last.listings } else { HashMap::new() },
            listings: HashMap::new(),
            settled_before: now.as_second() - SETTLING_SECONDS,
            found: Vec::new(),
        };
        let rules = IgnoreRules::of_workspace(workspace, None);
        for start in starts(&globs, workspace.root()) {
            let depth = if start.starts_with(workspace.root()) { usize::MAX } else { MAX_OUTSIDE_DEPTH };
            if let Ok(metadata) = start.metadata() {
                walk.visit(start, &metadata, &rules, depth);
            }
        }
        *self = Self { globs, listings: walk.listings };
        walk.found
    }
}

/// The folders to walk from. The root is one of them if a glob starts above it.
fn starts(globs: &[Glob], root: &Path) -> Vec<PathBuf> {
    let mut starts: Vec<_> = globs.iter().map(|(folder, _)| folder.clone()).collect();
    if starts.iter().any(|folder| root.starts_with(folder)) {
        starts.push(root.to_owned());
    }
    starts.sort();
    starts.dedup_by(|inner, outer| inner == outer || (inner.starts_with(&*outer) && outer.starts_with(root)));
    starts
}

impl Walk {
    /// Looks at the names in a folder, and at those up to `depth` folders further down.
    fn visit(&mut self, folder: PathBuf, metadata: &Metadata, rules: &IgnoreRules<'_>, depth: usize) {
        let stamp = Stamp::of(metadata);
        let unchanged = self.earlier.remove(&folder).filter(|listing| listing.stamp == stamp);
        let listing = unchanged.unwrap_or_else(|| self.read(&folder, stamp));
        self.found.extend_from_slice(&listing.matches);

        let own_rules = listing.has_ignore_file.then(|| rules.with_file_in(&folder));
        let rules = own_rules.as_ref().unwrap_or(rules);
        for inner in listing.subfolders.iter().filter(|_| depth > 0) {
            let Ok(found) = inner.symlink_metadata() else { continue };
            // A secret often lies right in an ignored folder. What is deeper there has been fetched or built.
            let is_last = inner.ends_with(".git") || found.dev() != metadata.dev() || rules.ignore(inner, true);
            self.visit(inner.clone(), &found, rules, if is_last { 0 } else { depth - 1 });
        }
        if stamp.changed_at().0 < self.settled_before {
            self.listings.insert(folder, listing);
        }
    }

    fn read(&self, folder: &Path, stamp: Stamp) -> Listing {
        let mut listing = Listing { stamp, matches: Vec::new(), subfolders: Vec::new(), has_ignore_file: false };
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            listing.has_ignore_file |= entry.file_name() == ".gitignore";
            if self.wanted.contains(&path) {
                listing.matches.push(path);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                listing.subfolders.push(path);
            }
        }
        listing
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::process::Environment;

    #[test]
    fn each_search_sees_what_has_changed_since_the_last() {
        let folder = tempfile::tempdir().unwrap();
        let workspace = Workspace::discover(folder.path(), Environment::default()).unwrap();
        let root = workspace.root();
        let write = |name: &str, text: &str| {
            // The pause lets a folder's stamp differ, as it would after it had settled.
            std::thread::sleep(std::time::Duration::from_millis(20));
            std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            std::fs::write(root.join(name), text).unwrap();
        };
        let mut search = GlobSearch::default();
        let mut find = |glob: &str| {
            let later = Timestamp::now() + jiff::SignedDuration::from_hours(1);
            let found = search.find_at(vec![(root.to_owned(), glob.to_owned())], &workspace, later);
            let mut names: Vec<_> = found.iter().map(|path| workspace.name_of(path)).collect();
            names.sort();
            names.join(" ")
        };
        for name in ["a/b/old.key", "a/b/note.txt", "built/top.key", "built/deep/inner.key"] {
            write(name, "");
        }
        write(".gitignore", "built\n");
        assert_eq!(find("**/*.key"), "a/b/old.key built/top.key");

        write("a/b/c/new.key", "");
        std::fs::remove_file(root.join("a/b/old.key")).unwrap();
        assert_eq!(find("**/*.key"), "a/b/c/new.key built/top.key");
        write(".gitignore", "");
        assert_eq!(find("**/*.key"), "a/b/c/new.key built/deep/inner.key built/top.key");
        assert_eq!(find("**/*.txt"), "a/b/note.txt");
    }

    #[test]
    fn a_folder_that_has_just_changed_is_not_remembered() {
        let folder = tempfile::tempdir().unwrap();
        let now = Timestamp::now();
        let workspace = Workspace::discover(folder.path(), Environment::default()).unwrap();
        let mut search = GlobSearch::default();
        search.find_at(vec![(workspace.root().to_owned(), "*.key".to_owned())], &workspace, now);
        assert!(search.listings.is_empty());
    }
}
