//! Files that only save time. Everything works without them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::folders::{Area, Folders};
use crate::Result;
use crate::system::disk;

pub(super) fn read_cached<T: DeserializeOwned>(folders: &Folders, name: &str) -> Option<T> {
    disk::read_json(&folders.area(Area::Cache).join(name))
}

/// Reads it, and removes it.
pub(super) fn take_cached<T: DeserializeOwned>(folders: &Folders, name: &str) -> Option<T> {
    read_cached(folders, name).filter(|_| disk::remove(&folders.area(Area::Cache).join(name)).is_ok())
}

pub(super) fn write_cached(folders: &Folders, name: &str, value: &impl Serialize) {
    if let Ok(json) = serde_json::to_vec(value) {
        write_bytes(folders, name, &json);
    }
}

/// Like [`read_cached`], in a form that is several times quicker to parse than JSON.
pub(super) fn read_binary<T: DeserializeOwned>(folders: &Folders, name: &str) -> Option<T> {
    postcard::from_bytes(&disk::read(&folders.area(Area::Cache).join(name)).ok()?).ok()
}

pub(super) fn write_binary(folders: &Folders, name: &str, value: &impl Serialize) {
    if let Ok(bytes) = postcard::to_stdvec(value) {
        write_bytes(folders, name, &bytes);
    }
}

fn write_bytes(folders: &Folders, name: &str, bytes: &[u8]) {
    // Reading must work in a store that cannot be written.
    let _ = folders.prepare(Area::Cache).and_then(|folder| disk::replace_shared(&folder.join(name), bytes));
}

pub(super) fn clear_cache(folders: &Folders) -> Result<()> {
    disk::remove(&folders.area(Area::Cache))
}
