//! Takes changes back out of the work tree, and leaves what others have changed since.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use git2::{FileMode, MergeFileInput};

use super::checkpoint::{Delta, Version};
use super::{Workspace, replace_file};
use crate::{Error, Result};

/// What must happen to the files. Nothing has happened yet.
#[derive(Debug, Default)]
pub(crate) struct Restoration {
    /// Each file as it is, and as it will be.
    files: BTreeMap<PathBuf, (Option<Version>, Option<Version>)>,
    pub conflicts: Vec<String>,
    /// The files to bring back for their owner alone.
    pub private: Vec<PathBuf>,
}

impl Restoration {
    /// Plans to undo one change. Changes must come newest first.
    pub(crate) fn undo(&mut self, Delta { path, before, after }: Delta, workspace: &Workspace) {
        let name = path.display().to_string();
        if self.conflicts.contains(&name) {
            return;
        }
        // A snapshot may have come with a checkout, and a folder may have become a link since.
        let is_plain =
            path.components().all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")));
        let folder = workspace.root().join(path.parent().unwrap_or(&path));
        let now = match Version::read(&workspace.root().join(&path)) {
            _ if !is_plain || workspace.resolve(&folder) != folder => return self.conflicts.push(name),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return self.conflicts.push(name),
            read => read.ok(),
        };
        let (_, planned) = self.files.entry(path).or_insert_with(|| (now.clone(), now));
        if *planned == after {
            *planned = before;
        } else if *planned != before {
            match planned
                .as_ref()
                .zip(after.zip(before))
                .and_then(|(now, (after, before))| merged(&after, now, &before))
            {
                Some(merged) => *planned = Some(merged),
                None => self.conflicts.push(name),
            }
        }
    }

    /// Counts as conflicts the files that could not be written, because something that stays is in their place.
    pub(crate) fn find_obstacles(&mut self, workspace: &Workspace) {
        let is_removed = |full: &Path| {
            self.files
                .get(full.strip_prefix(workspace.root()).unwrap_or(full))
                .is_some_and(|(_, planned)| planned.is_none())
        };
        let is_blocked = |path: &Path| {
            let full = workspace.root().join(path);
            let mut inside = ignore::WalkBuilder::new(&full).standard_filters(false).build().flatten().skip(1);
            let is_folder = full.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
            (is_folder && inside.any(|entry| !entry.path().is_dir() && !is_removed(entry.path())))
                || full.ancestors().skip(1).any(|folder| folder.is_file() && !is_removed(folder))
        };
        let blocked = self.changes().filter(|(path, _, planned)| planned.is_some() && is_blocked(path));
        let blocked: Vec<_> = blocked.map(|(path, ..)| path.display().to_string()).collect();
        self.conflicts.extend(blocked);
    }

    /// The files that would change, each with what it is and what it would be.
    pub(crate) fn changes(&self) -> impl Iterator<Item = (&PathBuf, &Option<Version>, &Option<Version>)> {
        let changes = self.files.iter().map(|(path, (now, planned))| (path, now, planned));
        changes.filter(|(path, now, planned)| {
            now != planned && !self.conflicts.iter().any(|name| Path::new(name) == *path)
        })
    }

    /// Deletions come first, since a file may be in the way of a folder or the reverse.
    pub(crate) fn carry_out(&self, workspace: &Workspace) -> Result<()> {
        for (path, ..) in self.changes().filter(|(_, now, planned)| now.is_some() && planned.is_none()) {
            let full = workspace.root().join(path);
            fs::remove_file(&full).map_err(Error::io("remove", &full))?;
            let folders = full.ancestors().skip(1).take_while(|folder| !workspace.cwd().starts_with(folder));
            folders.take_while(|folder| fs::remove_dir(folder).is_ok()).for_each(drop);
        }
        for (path, version) in self.changes().filter_map(|(path, _, planned)| Some((path, planned.as_ref()?))) {
            let access = if self.private.contains(path) { 0o600 } else { 0o666 };
            write(&workspace.root().join(path), version, access).map_err(Error::io("restore", path))?;
        }
        Ok(())
    }
}

/// `now` without the change from `before` to `after`, if the two do not overlap.
fn merged(after: &Version, now: &Version, before: &Version) -> Option<Version> {
    if [after, now, before].iter().any(|version| version.mode == FileMode::Link || version.bytes.contains(&0)) {
        return None;
    }
    let [ancestor, ours, theirs] = [after, now, before].map(|version| {
        let mut input = MergeFileInput::new();
        input.content(&version.bytes);
        input
    });
    let result = git2::merge_file(&ancestor, &ours, &theirs, None).ok().filter(|result| result.is_automergeable())?;
    Some(Version {
        bytes: result.content().to_vec(),
        mode: if now.mode == after.mode { before.mode } else { now.mode },
    })
}

fn write(path: &Path, Version { bytes, mode }: &Version, access_if_new: u32) -> io::Result<()> {
    // An empty folder may stand in its place.
    let _ = fs::remove_dir(path);
    if *mode == FileMode::Link {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let link = |name: &Path| std::os::unix::fs::symlink(OsStr::from_bytes(bytes), name);
        return Ok(tempfile::Builder::new().make_in(folder, link)?.persist(path)?);
    }
    replace_file(path, bytes, access_if_new)?;
    // Snapshots know only whether a file is executable; who may read it stays as it is.
    let now = path.metadata()?.permissions().mode() & 0o777;
    let wanted = if *mode == FileMode::BlobExecutable { now | (now & 0o444) >> 2 } else { now & 0o666 };
    if wanted == now { Ok(()) } else { fs::set_permissions(path, PermissionsExt::from_mode(wanted)) }
}
