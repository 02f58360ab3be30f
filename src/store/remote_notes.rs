//! What a store remembers of a session's dealings with remotes.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::folders::{Area, Folders};
use crate::session::SessionId;
use crate::{Result, disk};

fn file_name(name: &str) -> PathBuf {
    PathBuf::from(name).with_extension("json")
}

/// `None` if it is missing or damaged.
pub(super) fn read<T: DeserializeOwned>(folders: &Folders, id: &SessionId, name: &str) -> Option<T> {
    serde_json::from_slice(&disk::read(&folders.area(Area::Remotes).join(id.as_str()).join(file_name(name))).ok()?).ok()
}

pub(super) fn write(folders: &Folders, id: &SessionId, name: &str, note: &impl Serialize) -> Result<()> {
    let path = folders.prepare_for(Area::Remotes, id)?.join(file_name(name));
    disk::replace_shared(&path, serde_json::json!(note).to_string().as_bytes())
}
