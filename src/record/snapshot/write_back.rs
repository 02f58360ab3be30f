//! Carries a planned restoration out. Each file changes at once or not at all, and all of it is durable at the end.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::objects::{Objects, missing};
use super::record::{Change, Entry, EntryKind};
use super::site::Site;
use crate::Result;
use crate::system::disk;
use crate::workspace::restore_file;

/// The changes list a folder before what is in it.
pub(crate) fn carry_out(site: &Site, objects: &Objects, changes: &[Change]) -> Result<()> {
    // A read-only folder has to let its files change.
    let parents: BTreeSet<_> =
        changes.iter().filter_map(|change| change.path().parent()).map(|parent| site.root().join(parent)).collect();
    let permissions_of =
        |folder: &PathBuf| Some(folder.symlink_metadata().ok().filter(Metadata::is_dir)?.mode() as u16 & 0o7777);
    let read_only: Vec<_> = parents
        .iter()
        .filter_map(|folder| Some((folder, permissions_of(folder).filter(|mode| mode & 0o200 == 0)?)))
        .collect();
    read_only.iter().try_for_each(|(folder, permissions)| set_permissions(folder, permissions | 0o200))?;
    let sync = || {
        parents
            .iter()
            .filter(|folder| permissions_of(folder).is_some())
            .try_for_each(|folder| disk::sync_folder(folder))
    };
    let changed = change_entries(site, objects, changes).and_then(|()| sync());
    for (folder, permissions) in read_only.into_iter().filter(|(folder, _)| permissions_of(folder).is_some()) {
        set_permissions(folder, permissions)?;
    }
    changed?;
    for change in changes.iter().rev() {
        if let Some(folder) = change.after.filter(|entry| entry.is_folder()) {
            set_permissions(&site.root().join(change.path()), folder.permissions)?;
        }
    }
    Ok(())
}

fn change_entries(site: &Site, objects: &Objects, changes: &[Change]) -> Result<()> {
    let full = |change: &Change| site.root().join(change.path());
    let is_folder = |side: Option<Entry>| side.is_some_and(Entry::is_folder);
    // Removals come first, since a file may be in the way of a folder or the reverse.
    for change in changes.iter().rev().filter(|change| change.before.is_some()) {
        let path = full(change);
        match (is_folder(change.before), change.after.map(Entry::is_folder)) {
            (true, None | Some(false)) => disk::change("remove", &path, || fs::remove_dir(&path))?,
            (false, None | Some(true)) => disk::change("remove", &path, || fs::remove_file(&path))?,
            _ => {}
        }
    }
    for change in changes {
        let (path, Some(entry)) = (full(change), change.after) else { continue };
        if entry.has_content() {
            let content = objects.content(entry.id).ok_or_else(missing)?;
            disk::change("restore", &path, || write(&path, entry, &content))?;
        } else if !is_folder(change.before) {
            disk::change("restore", &path, || DirBuilder::new().mode(0o700).create(&path))?;
        }
        if change.before.is_none_or(|before| before.kind != entry.kind || entry.kind == EntryKind::Link) {
            disk::give_to_folders_owner(&path);
        }
    }
    Ok(())
}

fn set_permissions(folder: &Path, permissions: u16) -> Result<()> {
    disk::change("restore", folder, || fs::set_permissions(folder, Permissions::from_mode(permissions.into())))
}

fn write(path: &Path, entry: Entry, content: &[u8]) -> io::Result<()> {
    if entry.kind != EntryKind::Link {
        return restore_file(path, content, u32::from(entry.permissions) & 0o777);
    }
    let link = |name: &Path| std::os::unix::fs::symlink(OsStr::from_bytes(content), name);
    let draft = tempfile::Builder::new().prefix(".qport").make_in(path.parent().unwrap_or(path), link)?;
    Ok(draft.persist(path)?)
}
