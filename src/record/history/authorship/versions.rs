//! A file's lines, wherever a version of it is kept. A version has none if it is binary, cannot be read,
//! or is too large for a snapshot.

use std::ffi::OsStr;
use std::path::Path;

use git2::{Blob, Repository};

use super::lines::Line;
use crate::record::snapshot::MAX_FILE_BYTES;
use crate::system::disk::read_regular;
use crate::system::text::decode;

pub(super) fn lines_in(bytes: &[u8]) -> Vec<Line> {
    let text = decode(bytes);
    if text.contains('\0') { Vec::new() } else { Line::all_in(&text) }
}

pub(super) fn in_blob(blob: &Blob<'_>) -> Vec<Line> {
    if blob.size() as u64 > MAX_FILE_BYTES { Vec::new() } else { lines_in(blob.content()) }
}

pub(super) fn in_commit(repository: &Repository, commit: &str, name: &OsStr) -> Vec<Line> {
    let blob = || {
        let tree = repository.find_commit(commit.parse()?)?.tree()?;
        repository.find_blob(tree.get_path(name.as_ref())?.id())
    };
    blob().map(|blob| in_blob(&blob)).unwrap_or_default()
}

pub(super) fn on_disk(path: &Path) -> Vec<Line> {
    read_regular(path, MAX_FILE_BYTES).map(|bytes| lines_in(&bytes)).unwrap_or_default()
}
