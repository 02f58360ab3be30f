//! Files that only save time. Everything works without them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::folders::{Area, Folders};
use crate::Result;
use crate::system::disk;

pub(super) fn read_cached<T: DeserializeOwned>(folders: &Folders, name: &str) -> Option<T> {
    serde_json::from_slice(&disk::read(&folders.area(Area::Cache).join(name)).ok()?).ok()
}

/// Reads it, and removes it.
pub(super) fn take_cached<T: DeserializeOwned>(folders: &Folders, name: &str) -> Option<T> {
    read_cached(folders, name).filter(|_| disk::remove(&folders.area(Area::Cache).join(name)).is_ok())
}

pub(super) fn write_cached(folders: &Folders, name: &str, value: &impl Serialize) {
    let Ok(json) = serde_json::to_vec(value) else { return };
    // Reading must work in a store that cannot be written.
    let _ = folders.prepare(Area::Cache).and_then(|folder| disk::replace_shared(&folder.join(name), &json));
}

pub(super) fn clear_cache(folders: &Folders) -> Result<()> {
    disk::remove(&folders.area(Area::Cache))
}
