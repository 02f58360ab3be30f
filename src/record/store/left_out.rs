//! The sessions that the user has deleted, or has kept from being recorded.
//!
//! Claude Code or a remote may still have them, so the plugin would import them, and `blame` would pull them.
//! An empty file for each, in the user's state folder, prevents that.

use std::path::PathBuf;

use super::folders::Folders;
use crate::session::SessionId;
use crate::system::disk;

fn path(folders: &Folders, id: &SessionId) -> Option<PathBuf> {
    Some(folders.state_dir()?.join("left-out").join(id.as_str()))
}

/// A home that cannot be written must not keep a session from being deleted.
pub(super) fn add(folders: &Folders, id: &SessionId) {
    if let Some(path) = path(folders, id) {
        let _ = path.parent().map(std::fs::create_dir_all);
        let _ = disk::create(&path);
    }
}

pub(super) fn contains(folders: &Folders, id: &SessionId) -> bool {
    path(folders, id).is_some_and(|path| disk::exists(&path))
}
