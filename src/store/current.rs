//! Which session a work tree is on.

use serde::{Deserialize, Serialize};

use super::disk;
use super::folders::{Area, Folders};
use crate::Result;
use crate::session::SessionId;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pointer {
    pub session_id: SessionId,
    /// Whether the next command that would start a new session continues this one instead.
    pub is_handed_over: bool,
}

pub(super) fn pointer(folders: &Folders) -> Option<Pointer> {
    let pointer: Pointer = serde_json::from_slice(&disk::read(&folders.pointer_path()).ok()?).ok()?;
    folders.path(&pointer.session_id).exists().then_some(pointer)
}

pub(super) fn point_to(folders: &Folders, new: &Pointer) -> Result<()> {
    if pointer(folders).as_ref() == Some(new) {
        return Ok(());
    }
    folders.prepare(Area::Current)?;
    disk::replace_shared(&folders.pointer_path(), new)
}
