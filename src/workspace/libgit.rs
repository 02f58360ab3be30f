//! Reads a repository through libgit2. `None` means that the `git` program must be asked.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use git2::{ErrorCode, Repository, Status, StatusOptions};

use crate::system::disk;

/// From here on, starting the `git` program costs less than libgit2's slower scan.
const LARGE_INDEX: usize = 1500;
const MAX_ATTRIBUTES_BYTES: u64 = 1 << 20;

fn open(root: &Path) -> Option<Repository> {
    Repository::open(root).ok()
}

/// The repository, if libgit2 would compare its work tree correctly.
fn open_for_comparing(root: &Path) -> Option<Repository> {
    let repository = open(root)?;
    // libgit2 takes files left out of a sparse checkout for deleted, and filtered ones for changed.
    let has_filters = match disk::read_regular(&root.join(".gitattributes"), MAX_ATTRIBUTES_BYTES) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).contains("filter="),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    };
    (!has_filters && plain_index_len(&repository).is_some()).then_some(repository)
}

pub(super) fn is_slow_to_compare(root: &Path) -> bool {
    index_len(root).is_some_and(|len| len >= LARGE_INDEX)
}

/// The folder with this work tree's own data, and the one that all its siblings share.
pub(super) fn git_dirs(root: &Path) -> Option<(PathBuf, PathBuf)> {
    let plain = root.join(".git");
    if plain.is_dir() {
        return plain.canonicalize().ok().map(|folder| (folder.clone(), folder));
    }
    let repository = open(root)?;
    Some((repository.path().canonicalize().ok()?, repository.commondir().canonicalize().ok()?))
}

/// The file of ignore rules that the repository's own configuration names. It takes the place of the user's.
pub(super) fn own_excludes_file(common_dir: &Path) -> Option<PathBuf> {
    let path = Some(common_dir.join("config")).filter(|path| path.is_file())?;
    git2::Config::open(&path).ok()?.get_path("core.excludesFile").ok()
}

pub(super) fn work_tree_of(git_dir: &Path) -> Option<PathBuf> {
    open(git_dir)?.workdir()?.canonicalize().ok()
}

pub(super) fn branch_and_head(root: &Path) -> Option<(Option<String>, Option<String>)> {
    let repository = open(root)?;
    let reference = repository.find_reference("HEAD").ok()?;
    let branch = reference.symbolic_target_bytes().map(String::from_utf8_lossy);
    let branch = branch.map(|name| name.trim_start_matches("refs/heads/").to_owned());
    let head = match reference.resolve() {
        Ok(resolved) => resolved.target().map(|id| id.to_string()),
        Err(error) if error.code() == ErrorCode::NotFound => None,
        Err(_) => return None,
    };
    Some((branch, head))
}

pub(super) fn index_len(root: &Path) -> Option<usize> {
    plain_index_len(&open(root)?)
}

/// The entry count in the index's header, unless the index is sparse or split.
fn plain_index_len(repository: &Repository) -> Option<usize> {
    let config = repository.config().ok()?;
    let is_split = fs::read_dir(repository.path())
        .ok()?
        .flatten()
        .any(|entry| entry.file_name().as_encoded_bytes().starts_with(b"sharedindex."));
    if is_split || config.get_bool("core.sparseCheckout").unwrap_or(false) {
        return None;
    }
    let Ok(mut index) = disk::open(&repository.path().join("index").canonicalize().unwrap_or_default()) else {
        return Some(0);
    };
    let mut header = [0; 12];
    index.read_exact(&mut header).ok()?;
    usize::try_from(u32::from_be_bytes(*header.last_chunk()?)).ok()
}

pub(super) fn tracked_files(root: &Path) -> Option<Vec<String>> {
    let index = open(root)?.index().ok()?;
    Some(index.iter().map(|entry| String::from_utf8_lossy(&entry.path).into_owned()).collect())
}

pub(super) fn is_tracked(root: &Path, name: &Path) -> bool {
    let index = open(root).and_then(|repository| repository.index().ok());
    // The crate panics on any other path.
    let is_plain = name.components().all(|part| matches!(part, std::path::Component::Normal(_)));
    index.is_some_and(|index| is_plain && name.file_name().is_some() && index.get_path(name, 0).is_some())
}

pub(super) fn committed_versions(root: &Path, name: &Path) -> Option<Vec<git2::Oid>> {
    const MAX_COMMITS: usize = 2000;
    let repository = open(root)?;
    let mut commits = repository.revwalk().ok()?;
    commits.push_head().ok()?;
    let version = |id| Some(repository.find_commit(id).ok()?.tree().ok()?.get_path(name).ok()?.id());
    Some(commits.take(MAX_COMMITS).flatten().filter_map(version).collect())
}

pub(super) fn committed_texts<'n>(root: &Path, names: impl Iterator<Item = &'n Path>) -> Option<Vec<String>> {
    let repository = open(root)?;
    let tree = repository.head().ok()?.peel_to_tree().ok()?;
    let blobs = names.filter_map(|name| repository.find_blob(tree.get_path(name).ok()?.id()).ok());
    Some(blobs.map(|blob| crate::system::text::decode(blob.content()).into_owned()).collect())
}

pub(super) fn indexed_files(root: &Path) -> Option<Vec<(Vec<u8>, Option<git2::Oid>)>> {
    let index = open(root)?.index().ok()?;
    // For a file that is only meant to be added, the index names a content that git need not have.
    let is_added = |entry: &git2::IndexEntry| entry.flags_extended == 0;
    Some(
        index
            .iter()
            .map(|entry| (is_added(&entry).then_some(entry.id), entry.path))
            .map(|(id, name)| (name, id))
            .collect(),
    )
}

pub(super) fn staged_since(root: &Path, commit: &str) -> Option<Vec<String>> {
    let repository = open(root)?;
    let tree = repository.find_commit(commit.parse().ok()?).ok()?.tree().ok()?;
    let diff = repository.diff_tree_to_index(Some(&tree), None, None).ok()?;
    Some(
        diff.deltas()
            .filter_map(|delta| Some(String::from_utf8_lossy(delta.new_file().path_bytes()?).into_owned()))
            .collect(),
    )
}

pub(super) fn has_commit(root: &Path, id: &str) -> Option<bool> {
    let repository = open(root)?;
    Some(id.parse().is_ok_and(|id| repository.find_commit(id).is_ok()))
}

pub(super) fn status(root: &Path) -> Option<Vec<String>> {
    let repository = open_for_comparing(root)?;
    let statuses = repository.statuses(Some(StatusOptions::new().include_untracked(true))).ok()?;
    let line =
        |entry: git2::StatusEntry| format!("{} {}", code(entry.status()), String::from_utf8_lossy(entry.path_bytes()));
    // Attributes in a subfolder or in git's own can name a filter too.
    let is_in_doubt = |entry: git2::StatusEntry| {
        entry.status().is_wt_modified() && filter_of(&repository, entry.path_bytes()).is_some()
    };
    (!statuses.iter().any(is_in_doubt)).then(|| statuses.iter().map(line).collect())
}

fn filter_of(repository: &Repository, name: &[u8]) -> Option<String> {
    let value = repository.get_attr(Path::new(OsStr::from_bytes(name)), "filter", git2::AttrCheckFlags::default());
    if let git2::AttrValue::String(filter) = git2::AttrValue::from_string(value.ok()?) {
        Some(filter.to_owned())
    } else {
        None
    }
}

/// Those of `names` that are under one of these filters, and have the size that they had when they were added.
pub(super) fn filtered_and_same_size<'n>(root: &Path, filters: &[&str], names: &[&'n str]) -> Option<Vec<&'n str>> {
    let repository = open(root)?;
    let index = repository.index().ok()?;
    let changed_at = |path: PathBuf| path.metadata().and_then(|metadata| metadata.modified()).ok();
    let is_filter_older =
        changed_at(repository.commondir().join("config")) < changed_at(repository.path().join("index"));
    // A file that was stored before its filter was defined can be compared as it is.
    let was_filtered = |entry: &git2::IndexEntry| {
        let stored = repository.odb().and_then(|objects| objects.read_header(entry.id));
        is_filter_older || stored.is_ok_and(|(size, _)| size as u64 != u64::from(entry.file_size))
    };
    let is_same = |name: &&str| {
        let sizes = index.get_path(Path::new(name), 0).zip(root.join(name).symlink_metadata().ok());
        filter_of(&repository, name.as_bytes()).is_some_and(|filter| filters.contains(&filter.as_str()))
            && sizes.is_some_and(|(entry, file)| u64::from(entry.file_size) == file.len() && was_filtered(&entry))
    };
    Some(names.iter().copied().filter(is_same).collect())
}

/// The two letters of `git status --short`.
fn code(status: Status) -> String {
    if status.is_conflicted() {
        return "UU".to_owned();
    }
    if status == Status::WT_NEW {
        return "??".to_owned();
    }
    let letter = |flags: [Status; 4]| flags.into_iter().zip("AMDT".chars()).find(|(flag, _)| status.contains(*flag));
    let staged = letter([Status::INDEX_NEW, Status::INDEX_MODIFIED, Status::INDEX_DELETED, Status::INDEX_TYPECHANGE]);
    let unstaged = letter([Status::WT_NEW, Status::WT_MODIFIED, Status::WT_DELETED, Status::WT_TYPECHANGE]);
    [staged, unstaged].iter().map(|found| found.map_or(' ', |(_, letter)| letter)).collect()
}

pub(super) fn diff(root: &Path, is_left_out: &dyn Fn(&str) -> bool) -> Option<String> {
    let repository = open_for_comparing(root)?;
    let tree = repository.head().and_then(|head| head.peel_to_tree()).ok();
    let diff = repository.diff_tree_to_workdir_with_index(tree.as_ref(), None).ok()?;
    let is_filtered = |delta: git2::DiffDelta<'_>| {
        delta.new_file().path_bytes().is_some_and(|name| filter_of(&repository, name).is_some())
    };
    let patch = (!diff.deltas().any(is_filtered)).then(|| patch_bytes(&diff, is_left_out))?;
    Some(String::from_utf8_lossy(&patch.ok()?).into_owned())
}

/// A diff as a patch, less the files for which `is_left_out` holds.
pub(crate) fn patch_bytes(diff: &git2::Diff<'_>, is_left_out: &dyn Fn(&str) -> bool) -> Result<Vec<u8>, git2::Error> {
    let mut patch = Vec::new();
    diff.print(git2::DiffFormat::Patch, |delta, _, line| {
        if !is_left_out(&String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default())) {
            patch.extend(Some(line.origin() as u8).filter(|origin| b"+- ".contains(origin)));
            patch.extend_from_slice(line.content());
        }
        true
    })?;
    Ok(patch)
}

pub(super) fn log(root: &Path, count: usize) -> Option<Vec<String>> {
    let repository = open(root)?;
    let newest = match repository.head() {
        Ok(head) => head.peel_to_commit().ok()?,
        Err(error) => return (error.code() == ErrorCode::UnbornBranch).then(Vec::new),
    };
    let commits = std::iter::successors(Some(newest), |commit| commit.parent(0).ok());
    let line = |commit: git2::Commit| {
        format!(
            "{:.7} {}",
            commit.id().to_string(),
            String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default())
        )
    };
    Some(commits.take(count).map(line).collect())
}
