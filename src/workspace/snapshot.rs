//! Takes a snapshot: finds the files, stores those that have changed, and writes the trees.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use git2::{FileMode, Index, IndexEntry, IndexTime, ObjectType, Odb, Oid};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::checkpoint::{Snapshots, Version, failed, mode_of};
use super::{Workspace, replace_file};
use crate::Result;
use crate::session::{Checkpoint, Digest, TreeId};

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_FILES: usize = 200_000;
const MAX_TOTAL_BYTES: u64 = 2 << 30;
/// A file that changed this recently could change again without its time doing so.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_millis(100);
/// Files get their times from a clock that lags by a tick.
const BIRTH_SLACK: SignedDuration = SignedDuration::from_millis(10);

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub tree: TreeId,
    /// The files that were too large, or could not be read.
    pub left_out: Vec<String>,
    /// The files that only their owner may read.
    pub private: Vec<String>,
}

/// Files by their path from the root. The order of the bytes is the one that git's trees need.
type Files = BTreeMap<OsString, Metadata>;

/// A file's size and time of change, and the blob that it was then.
#[derive(Serialize, Deserialize)]
struct Known((u64, i64, i64), [u8; 20]);

/// The first snapshot of a pair.
struct Opening<'a> {
    checkpoint: &'a Checkpoint,
    paths: HashSet<OsString>,
    blobs: HashSet<Oid>,
}

impl Opening<'_> {
    /// What was there before, but not recorded, is not the turn's work, and no rewind may delete it.
    fn has_missed(&self, path: &OsStr, metadata: &Metadata, blob: Oid) -> bool {
        let is_old = || {
            let born = metadata.created().or_else(|_| metadata.modified()).ok();
            let born = born.and_then(|time| Timestamp::try_from(time).ok());
            born.is_some_and(|born| self.checkpoint.at.duration_since(born) > BIRTH_SLACK)
                && !self.blobs.contains(&blob)
        };
        !self.paths.contains(path) && (is_old() || self.checkpoint.left_out.iter().any(|name| path == name.as_str()))
    }
}

impl Snapshots {
    /// Records the work tree, less what is ignored and what lies in `store`.
    /// `opening` is the checkpoint that this snapshot completes, if it is not the first of a pair.
    /// The files in `also` are recorded even if they are ignored.
    pub(crate) fn take(
        &self,
        workspace: &Workspace,
        store: &Path,
        opening: Option<&Checkpoint>,
        also: &[PathBuf],
        cancel: &CancellationToken,
    ) -> Result<Snapshot> {
        let opening = opening.map(|checkpoint| self.opening(checkpoint)).transpose()?;
        let mut files = unignored_files(workspace.root(), store)?;
        // Being ignored does not take out a file that git tracks, or that the first snapshot has.
        let tracked = workspace.tracked_files();
        let recorded = opening.iter().flat_map(|opening| &opening.paths).map(Path::new);
        for path in tracked.iter().map(Path::new).chain(recorded).chain(also.iter().map(PathBuf::as_path)) {
            add_file(&mut files, path, workspace, store);
        }

        let objects = self.objects.odb().map_err(failed)?;
        let blobs = self.store_blobs(&files, workspace.root(), &objects, cancel)?;
        let (mut entries, mut left_out, mut private) = (Vec::new(), Vec::new(), Vec::new());
        for ((path, metadata), blob) in files.iter().zip(blobs) {
            private.extend((metadata.mode() & 0o044 == 0).then(|| path.display().to_string()));
            match blob {
                Some(blob) if opening.as_ref().is_some_and(|opening| opening.has_missed(path, metadata, blob)) => {}
                Some(blob) => entries.push((path.as_bytes(), mode_of(metadata), blob)),
                None => left_out.push(path.display().to_string()),
            }
        }
        let tree = write_tree(&entries, 0, &objects).map_err(failed)?;
        Ok(Snapshot { tree: TreeId(tree.to_string()), left_out, private })
    }

    fn opening<'a>(&self, checkpoint: &'a Checkpoint) -> Result<Opening<'a>> {
        let mut index = Index::new().map_err(failed)?;
        index.read_tree(&self.tree(&checkpoint.before)?).map_err(failed)?;
        let (paths, blobs) = index.iter().map(|entry| (OsStr::from_bytes(&entry.path).to_owned(), entry.id)).unzip();
        Ok(Opening { checkpoint, paths, blobs })
    }

    /// The blob of each file, or `None` for one that cannot be recorded. Only changed files are read.
    fn store_blobs(
        &self,
        files: &Files,
        root: &Path,
        objects: &Odb<'_>,
        cancel: &CancellationToken,
    ) -> Result<Vec<Option<Oid>>> {
        let name = format!("known-{}.json", Digest::of(root.as_os_str().as_bytes()).as_str());
        let cache = self.objects.path().join(name);
        let earlier: HashMap<String, Known> =
            fs::read(&cache).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
        let (mut known, now) = (HashMap::new(), Timestamp::now());
        let mut blobs = Vec::with_capacity(files.len());
        for (path, metadata) in files {
            if cancel.is_cancelled() {
                return Err(failed("the turn was interrupted"));
            }
            let stamp = (metadata.len(), metadata.ctime(), metadata.ctime_nsec());
            let cached = path.to_str().and_then(|name| earlier.get(name)).filter(|known| known.0 == stamp);
            let blob = match cached.and_then(|known| Oid::from_bytes(&known.1).ok()).filter(|id| objects.exists(*id)) {
                Some(blob) => Some(blob),
                None if metadata.len() > MAX_FILE_BYTES || !is_name_for_git(path, metadata) => None,
                None => {
                    let version = Version::read(&root.join(path)).ok();
                    version
                        .map(|version| objects.write(ObjectType::Blob, &version.bytes))
                        .transpose()
                        .map_err(failed)?
                }
            };
            let settled = blob.filter(|_| now.duration_since(changed_at(metadata)) > CLOCK_SLACK);
            known.extend(
                path.to_str().zip(settled.and_then(|blob| Some(Known(stamp, blob.as_bytes().try_into().ok()?)))),
            );
            blobs.push(blob);
        }
        // Without the cache, the next snapshot only takes longer.
        let _ = serde_json::to_vec(&known).map(|bytes| replace_file(&cache, &bytes, 0o600));
        Ok(blobs)
    }
}

fn changed_at(metadata: &Metadata) -> Timestamp {
    Timestamp::from_millisecond(metadata.ctime().saturating_mul(1000).saturating_add(metadata.ctime_nsec() / 1_000_000))
        .unwrap_or_default()
}

fn is_recordable(metadata: &Metadata) -> bool {
    metadata.is_file() || metadata.is_symlink()
}

/// The files and links that git would not ignore.
fn unignored_files(root: &Path, store: &Path) -> Result<Files> {
    let store = store.to_owned();
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).ignore(false).parents(false).require_git(false);
    walk.filter_entry(move |entry| {
        entry.file_name() != ".git" && entry.file_name() != ".qport" && entry.path() != store
    });
    let (mut files, mut total) = (Files::new(), 0);
    for entry in walk.build().flatten() {
        let Some(metadata) = entry.metadata().ok().filter(is_recordable) else {
            continue;
        };
        total += metadata.len().min(MAX_FILE_BYTES);
        if files.len() == MAX_FILES || total > MAX_TOTAL_BYTES {
            return Err(failed("the folder has more than 200,000 files or 2 GiB that are not ignored"));
        }
        files.insert(entry.path().strip_prefix(root).unwrap_or(entry.path()).into(), metadata);
    }
    Ok(files)
}

/// Adds a file that the walk left out, unless it lies in the store or behind a link.
fn add_file(files: &mut Files, path: &Path, workspace: &Workspace, store: &Path) {
    if files.contains_key(path.as_os_str()) {
        return;
    }
    let full = workspace.root().join(path);
    if !full.starts_with(store) && full.parent().is_some_and(|folder| workspace.resolve(folder) == folder) {
        files.extend(full.symlink_metadata().ok().filter(is_recordable).map(|metadata| (path.into(), metadata)));
    }
}

/// libgit2 could not read a tree again that held a name such as `.GIT`.
fn is_name_for_git(path: &OsStr, metadata: &Metadata) -> bool {
    let (time, mode, path) = (IndexTime::new(0, 0), mode_of(metadata).into(), path.as_bytes().to_vec());
    let (dev, ino, uid, gid, file_size, flags, flags_extended) = Default::default();
    let id = Oid::ZERO_SHA1;
    let entry =
        IndexEntry { ctime: time, mtime: time, dev, ino, mode, uid, gid, file_size, id, flags, flags_extended, path };
    Index::new().and_then(|mut index| index.add(&entry)).is_ok()
}

/// Writes the tree of sorted files whose paths agree in their first `prefix` bytes.
///
/// libgit2's own way to do this opens every blob, which takes longer than all the rest.
fn write_tree(files: &[(&[u8], FileMode, Oid)], prefix: usize, objects: &Odb<'_>) -> Result<Oid, git2::Error> {
    let folder_len = |path: &[u8]| memchr::memchr(b'/', &path[prefix..]);
    let share_folder = |a: &[u8], b: &[u8]| folder_len(a).is_some_and(|len| b.starts_with(&a[..=prefix + len]));
    let mut tree = Vec::new();
    for group in files.chunk_by(|a, b| share_folder(a.0, b.0)) {
        let (path, mode, blob) = group[0];
        let (name, mode, id) = match folder_len(path) {
            Some(len) => (&path[prefix..][..len], FileMode::Tree, write_tree(group, prefix + len + 1, objects)?),
            None => (&path[prefix..], mode, blob),
        };
        tree.extend([format!("{:o} ", u32::from(mode)).as_bytes(), name, b"\0", id.as_bytes()].concat());
    }
    objects.write(ObjectType::Tree, &tree)
}
