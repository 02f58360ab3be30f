//! Reads the snapshots of format 1: whole trees, as loose objects of a bare git repository.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;

use super::object_id::ObjectId;
use super::pack::MAX_PART_BYTES;
use super::record::{Entry, EntryKind};
use crate::Result;
use crate::session::SnapshotId;
use crate::system::disk;

fn object_folder(folder: &Path) -> PathBuf {
    folder.join("objects")
}

/// An object's bytes, if it is of this class and intact.
fn read(folder: &Path, id: ObjectId, class: &str) -> Option<Vec<u8>> {
    let SnapshotId(hex) = id.into();
    let stored = disk::read(&object_folder(folder).join(&hex[..2]).join(&hex[2..])).ok()?;
    let mut bytes = decompress_to_vec_zlib_with_limit(&stored, MAX_PART_BYTES).ok()?;
    bytes.drain(..=memchr::memchr(0, &bytes)?);
    (ObjectId::of(class, &bytes) == id).then_some(bytes)
}

pub(super) fn content(folder: &Path, id: ObjectId) -> Option<Vec<u8>> {
    read(folder, id, "blob")
}

/// A tree's entries. Git knows only whether a file is executable, so they get the usual permissions.
pub(super) fn tree(folder: &Path, id: ObjectId) -> Option<Vec<(OsString, Entry)>> {
    let bytes = read(folder, id, "tree")?;
    let mut entries = Vec::new();
    let mut rest = bytes.as_slice();
    while let Some(end) = memchr::memchr(0, rest) {
        let (mode, name) = rest[..end].split_at(memchr::memchr(b' ', &rest[..end])?);
        let (kind, permissions) = match mode {
            b"40000" => (EntryKind::Folder, 0o755),
            b"120000" => (EntryKind::Link, 0),
            b"100755" => (EntryKind::File, 0o755),
            _ => (EntryKind::File, 0o644),
        };
        let id;
        (id, rest) = rest[end + 1..].split_at_checked(20)?;
        entries.push((
            OsStr::from_bytes(&name[1..]).to_owned(),
            Entry { kind, permissions, id: ObjectId::from_bytes(id)? },
        ));
    }
    Some(entries)
}

/// Removes the objects that are not `needed`, and the caches of that format.
pub(super) fn prune(folder: &Path, needed: &HashSet<ObjectId>) -> Result<()> {
    for group in
        disk::entries(&object_folder(folder))?.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
    {
        for object in disk::entries(&group.path())? {
            let id = ObjectId::parse(&format!("{}{}", group.file_name().display(), object.file_name().display()));
            if id.is_none_or(|id| !needed.contains(&id)) {
                disk::remove(&object.path())?;
            }
        }
    }
    let is_cache = |name: OsString| name.as_bytes().starts_with(b"known-");
    disk::entries(folder)?.filter(|entry| is_cache(entry.file_name())).try_for_each(|cache| disk::remove(&cache.path()))
}
