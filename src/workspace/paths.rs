//! Turns the paths that calls and settings name into the files that they mean.

use std::path::{Component, Path, PathBuf};

use super::Workspace;

const MAX_LINKS: usize = 40;

impl Workspace {
    /// How a session names a file: relative to the root, so that the name survives a move.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    /// The file that `path` really means, whether or not it exists yet.
    pub(crate) fn resolve(&self, path: &Path) -> PathBuf {
        self.absolute(path, MAX_LINKS)
    }

    /// Like [`Self::resolve`], from a folder that is resolved already. That saves a look at each folder above it.
    pub(crate) fn resolve_below(&self, folder: &Path, path: &Path) -> PathBuf {
        let mut links_left = MAX_LINKS;
        follow(folder.to_owned(), path, &mut links_left, &mut |_| ())
    }

    /// Like [`Self::resolve`], for a path in the settings. A relative one starts at the [boundary](Self::boundary).
    pub(crate) fn resolve_from_root(&self, path: &str) -> PathBuf {
        self.resolve(&if path.starts_with('~') { path.into() } else { self.boundary().join(path) })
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
