//! Which session a work tree is on.
//!
//! The pointer has a name in the directory too, so that it travels with a copy of that, as in a CI cache.

use std::io::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::folders::{Area, Folders};
use super::{directory, twins};
use crate::session::SessionId;
use crate::{Result, disk};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pointer {
    /// The session that the user chose.
    pub session_id: Option<SessionId>,
    /// Whether the next command that would start a new session continues this one instead.
    pub is_handed_over: bool,
    /// The session of a one-off turn, if that was the last. It does not displace the chosen one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub one_off: Option<SessionId>,
}

/// In the vault, and in the directory. Outside git they are the same.
fn paths(folders: &Folders) -> [PathBuf; 2] {
    [folders.area(Area::Current), folders.hidden().join(Area::Current.as_ref())]
        .map(|path| path.join(folders.tree_key()))
}

/// The pointer, without the sessions that no longer exist.
pub(super) fn pointer(folders: &Folders) -> Pointer {
    let read = |path: &PathBuf| serde_json::from_slice::<Pointer>(&disk::read(path).ok()?).ok();
    let mut pointer = paths(folders).iter().find_map(read).unwrap_or_default();
    for named in [&mut pointer.session_id, &mut pointer.one_off] {
        named.take_if(|id| !folders.path(id).exists());
    }
    pointer
}

pub(super) fn point_to(folders: &Folders, new: &Pointer) -> Result<()> {
    if pointer(folders) == *new {
        return Ok(());
    }
    directory::ensure(folders)?;
    folders.prepare(Area::Current)?;
    let ([twin, path], json) = (paths(folders), serde_json::json!(new).to_string());
    if twin == path {
        return disk::replace_shared(&path, json.as_bytes());
    }
    disk::ensure_folder(&folders.hidden().join(Area::Current.as_ref()))?;
    let drafts = [disk::unique_draft(&twin), disk::unique_draft(&path)];
    twins::replace_both([&twin, &path], &drafts, |file| file.write_all(json.as_bytes())).map(drop)
}

/// Moves the pointer from one session to another, wherever it names the first.
pub(super) fn replace(folders: &Folders, old: &SessionId, new: &SessionId) -> Result<()> {
    let mut moved = pointer(folders);
    for named in [&mut moved.session_id, &mut moved.one_off].into_iter().flatten().filter(|named| *named == old) {
        *named = new.clone();
    }
    point_to(folders, &moved)
}
