//! Snapshots of a work tree, in an object database of their own.
//!
//! The user's repository is never opened: its index, refs and stash stay as they are, and its
//! garbage collection cannot take a snapshot away. Files are stored as they are, without filters.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{DiffFormat, FileMode, Repository};

use crate::session::TreeId;
use crate::text::decode_piece;
use crate::{Error, Result};

/// A file's content and mode in a snapshot.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Version {
    pub bytes: Vec<u8>,
    pub mode: FileMode,
}

/// A file before and after; `None` where it did not exist.
#[derive(Debug)]
pub(crate) struct Delta {
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

pub(crate) struct Snapshots {
    pub(super) objects: Repository,
}

pub(super) fn failed(error: impl std::fmt::Display) -> Error {
    Error::Checkpoint(error.to_string())
}

impl Version {
    /// A file as it is on disk. A link counts as its target's name.
    pub(crate) fn read(path: &Path) -> std::io::Result<Self> {
        let metadata = path.symlink_metadata()?;
        let bytes = if metadata.is_symlink() {
            path.read_link()?.into_os_string().into_encoded_bytes()
        } else {
            fs::read(path)?
        };
        Ok(Self { bytes, mode: mode_of(&metadata) })
    }
}

pub(super) fn mode_of(metadata: &Metadata) -> FileMode {
    match metadata.mode() & 0o100 {
        _ if metadata.is_symlink() => FileMode::Link,
        0 => FileMode::Blob,
        _ => FileMode::BlobExecutable,
    }
}

impl Snapshots {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let init =
            |_| Repository::init_opts(folder, git2::RepositoryInitOptions::new().bare(true).external_template(false));
        // Another session may be creating it at this moment.
        let opened = Repository::open_bare(folder).or_else(init).or_else(|_| Repository::open_bare(folder));
        Ok(Self { objects: opened.map_err(|error| failed(error.message()))? })
    }

    pub(super) fn tree(&self, id: &TreeId) -> Result<git2::Tree<'_>> {
        let tree = id.0.parse().and_then(|id| self.objects.find_tree(id));
        tree.map_err(|_| failed("a snapshot is not in this store; snapshots stay where they were taken"))
    }

    fn diff(&self, before: &TreeId, after: &TreeId) -> Result<git2::Diff<'_>> {
        let mut options = git2::DiffOptions::new();
        options.old_prefix("a/").new_prefix("b/").include_typechange(true);
        self.objects
            .diff_tree_to_tree(Some(&self.tree(before)?), Some(&self.tree(after)?), Some(&mut options))
            .map_err(failed)
    }

    /// The changed files, and the patch.
    pub(crate) fn patch(&self, before: &TreeId, after: &TreeId) -> Result<(Vec<String>, String)> {
        let diff = self.diff(before, after)?;
        let names = diff.deltas().filter_map(|delta| Some(delta.new_file().path()?.display().to_string())).collect();
        Ok((names, patch_text(&diff, &|_| false).map_err(failed)?))
    }

    pub(crate) fn deltas(&self, before: &TreeId, after: &TreeId) -> Result<Vec<Delta>> {
        let paths: Vec<_> = self
            .diff(before, after)?
            .deltas()
            .filter_map(|delta| Some(PathBuf::from(OsStr::from_bytes(delta.new_file().path_bytes()?))))
            .collect();
        paths
            .into_iter()
            .map(|path| Ok(Delta { before: self.version(before, &path)?, after: self.version(after, &path)?, path }))
            .collect()
    }

    pub(crate) fn version(&self, tree: &TreeId, path: &Path) -> Result<Option<Version>> {
        let modes = [FileMode::Blob, FileMode::BlobExecutable, FileMode::Link];
        let entry = self.tree(tree)?.get_path(path).ok();
        let found = entry
            .and_then(|entry| Some((entry.id(), modes.into_iter().find(|mode| i32::from(*mode) == entry.filemode())?)));
        found
            .map(|(id, mode)| {
                Ok(Version { bytes: self.objects.find_blob(id).map_err(failed)?.content().to_vec(), mode })
            })
            .transpose()
    }
}

/// A diff as text, less the files for which `is_left_out` holds.
pub(super) fn patch_text(diff: &git2::Diff<'_>, is_left_out: &dyn Fn(&str) -> bool) -> Result<String, git2::Error> {
    let mut patch = Vec::new();
    diff.print(DiffFormat::Patch, |delta, _, line| {
        if !is_left_out(&decode_piece(delta.new_file().path_bytes().unwrap_or_default())) {
            patch.extend(Some(line.origin() as u8).filter(|origin| b"+- ".contains(origin)));
            patch.extend_from_slice(line.content());
        }
        true
    })?;
    Ok(decode_piece(&patch).into_owned())
}
