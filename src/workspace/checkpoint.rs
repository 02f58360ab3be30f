//! Snapshots of a work tree, in an object database of their own.
//!
//! The user's repository is never opened: its index, refs and stash stay as they are, and its
//! garbage collection cannot take a snapshot away. Files are stored as they are, without filters.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{DiffFormat, FileMode, Index, IndexEntry, IndexTime, Oid, Repository};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Workspace, replace_file};
use crate::session::{Checkpoint, Digest, TreeId};
use crate::{Error, Result};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_FILES: usize = 200_000;
const MAX_TOTAL_BYTES: u64 = 2 << 30;
/// A file that changed this recently could change again without its time doing so.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_millis(100);

/// Files get their times from a clock that lags by a tick.
const BIRTH_SLACK: SignedDuration = SignedDuration::from_millis(10);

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

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub tree: TreeId,
    /// The files that were too large, or could not be read.
    pub left_out: Vec<String>,
    /// The files that only their owner may read.
    pub private: Vec<String>,
}

/// A file's size and time of change, and the blob that it was then.
#[derive(PartialEq, Serialize, Deserialize)]
struct Known(u64, i64, i64, String);

pub(crate) struct Snapshots {
    objects: Repository,
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Checkpoint(error.to_string())
}

fn changed_at(metadata: &Metadata) -> Timestamp {
    Timestamp::from_millisecond(metadata.ctime().saturating_mul(1000).saturating_add(metadata.ctime_nsec() / 1_000_000))
        .unwrap_or_default()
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

fn is_recordable(metadata: &Metadata) -> bool {
    metadata.is_file() || metadata.is_symlink()
}

fn mode_of(metadata: &Metadata) -> FileMode {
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

    /// Records the work tree, less what is ignored and what lies in `store`.
    /// `opening` is the checkpoint that this snapshot completes, if it is not the first of a pair.
    /// The files in `also` are recorded even if they are ignored.
    pub(crate) fn take(
        &self,
        workspace: &Workspace,
        store: &Path,
        opening: Option<&Checkpoint>,
        also: &[PathBuf],
    ) -> Result<Snapshot> {
        let mut files = files_of(workspace.root(), store)?;
        // Being ignored does not take out a file that git tracks, or that the first snapshot has.
        let (recorded, recorded_blobs): (HashSet<_>, HashSet<_>) =
            opening.map(|opening| self.entries(&opening.before)).transpose()?.into_iter().flatten().unzip();
        let tracked = workspace.tracked_files().into_iter().map(PathBuf::from);
        for path in tracked.chain(recorded.iter().chain(also).cloned()) {
            let full = workspace.root().join(&path);
            if !files.contains_key(&path)
                && !full.starts_with(store)
                && full.parent().is_some_and(|folder| workspace.resolve(folder) == folder)
            {
                files.extend(full.symlink_metadata().ok().filter(is_recordable).map(|metadata| (path, metadata)));
            }
        }
        // What was there before, but not recorded, is not the turn's work, and no rewind may delete it.
        let was_there = |path: &PathBuf, metadata: &Metadata, id: &Oid| {
            let born = metadata
                .created()
                .or_else(|_| metadata.modified())
                .ok()
                .and_then(|time| Timestamp::try_from(time).ok());
            let is_old = |opening: &Checkpoint| {
                born.is_some_and(|born| opening.at.duration_since(born) > BIRTH_SLACK) && !recorded_blobs.contains(id)
            };
            !recorded.contains(path)
                && opening.is_some_and(|opening| {
                    is_old(opening) || opening.left_out.iter().any(|name| Path::new(name) == path)
                })
        };
        let is_private = |metadata: &Metadata| metadata.mode() & 0o044 == 0;
        let private = files
            .iter()
            .filter(|(_, metadata)| is_private(metadata))
            .map(|(path, _)| path.display().to_string())
            .collect();

        let cache_path = self
            .objects
            .path()
            .join(format!("known-{}.json", Digest::of(workspace.root().as_os_str().as_bytes()).as_str()));
        let mut earlier: HashMap<String, Known> =
            fs::read(&cache_path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let (mut known, mut index, mut left_out, now) =
            (HashMap::new(), Index::new().map_err(failed)?, Vec::new(), Timestamp::now());
        for (path, metadata) in files {
            let name = path.display().to_string();
            let stamp = (metadata.len(), metadata.ctime(), metadata.ctime_nsec());
            let cached = earlier
                .remove(&name)
                .filter(|known| (known.0, known.1, known.2) == stamp)
                .and_then(|known| known.3.parse().ok());
            let read = || Version::read(&workspace.root().join(&path)).ok();
            let id = match cached {
                Some(id) => Some(id),
                None if metadata.len() > MAX_FILE_BYTES => None,
                None => read().map(|version| self.objects.blob(&version.bytes)).transpose().map_err(failed)?,
            };
            if id.is_some_and(|id| was_there(&path, &metadata, &id)) {
                continue;
            }
            match id.filter(|id| index.add(&index_entry(&path, &metadata, *id)).is_ok()) {
                Some(id) if now.duration_since(changed_at(&metadata)) > CLOCK_SLACK => {
                    drop(known.insert(name, Known(stamp.0, stamp.1, stamp.2, id.to_string())))
                }
                Some(_) => {}
                None => left_out.push(name),
            }
        }
        let tree =
            index.write_tree_to(&self.objects).inspect_err(|_| drop(fs::remove_file(&cache_path))).map_err(failed)?;
        // Without the cache, the next snapshot only takes longer.
        let _ = serde_json::to_vec(&known).map(|bytes| replace_file(&cache_path, &bytes, 0o600));
        Ok(Snapshot { tree: TreeId(tree.to_string()), left_out, private })
    }

    fn tree(&self, id: &TreeId) -> Result<git2::Tree<'_>> {
        let tree = id.0.parse().and_then(|id| self.objects.find_tree(id));
        tree.map_err(|_| failed("a snapshot is not in this store; snapshots stay where they were taken"))
    }

    fn entries(&self, tree: &TreeId) -> Result<Vec<(PathBuf, Oid)>> {
        let mut index = Index::new().map_err(failed)?;
        index.read_tree(&self.tree(tree)?).map_err(failed)?;
        Ok(index.iter().map(|entry| (OsStr::from_bytes(&entry.path).into(), entry.id)).collect())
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
        if !is_left_out(&String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default())) {
            patch.extend(Some(line.origin() as u8).filter(|origin| b"+- ".contains(origin)));
            patch.extend_from_slice(line.content());
        }
        true
    })?;
    Ok(String::from_utf8_lossy(&patch).into_owned())
}

/// The files and links that git would not ignore, by their path from the root.
fn files_of(root: &Path, store: &Path) -> Result<BTreeMap<PathBuf, Metadata>> {
    let store = store.to_owned();
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).ignore(false).parents(false).require_git(false);
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git" && entry.file_name() != ".qport" && entry.path() != store
    });
    let (mut files, mut total) = (BTreeMap::new(), 0);
    for entry in walk.build().flatten() {
        let Some(metadata) = entry.metadata().ok().filter(is_recordable) else {
            continue;
        };
        total += metadata.len().min(MAX_FILE_BYTES);
        if files.len() == MAX_FILES || total > MAX_TOTAL_BYTES {
            return Err(failed("the folder has more than 200,000 files or 2 GiB that are not ignored"));
        }
        files.insert(entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned(), metadata);
    }
    Ok(files)
}

fn index_entry(path: &Path, metadata: &Metadata, id: Oid) -> IndexEntry {
    let (time, mode, path) = (IndexTime::new(0, 0), mode_of(metadata).into(), path.as_os_str().as_bytes().to_vec());
    IndexEntry {
        ctime: time,
        mtime: time,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id,
        flags: 0,
        flags_extended: 0,
        path,
    }
}
