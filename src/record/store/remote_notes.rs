//! What a store remembers of a session's dealings with remotes.

use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::folders::{Area, Folders};
use crate::Result;
use crate::session::SessionId;
use crate::system::disk;

fn file_name(name: &str) -> PathBuf {
    PathBuf::from(name).with_extension("json")
}

/// `None` if it is missing or damaged.
pub(super) fn read<T: DeserializeOwned>(folders: &Folders, id: &SessionId, name: &str) -> Option<T> {
    disk::read_json(&folders.part(Area::Remotes, id).join(file_name(name)))
}

pub(super) fn write(folders: &Folders, id: &SessionId, name: &str, note: &impl Serialize) -> Result<()> {
    let path = folders.prepare_for(Area::Remotes, id)?.join(file_name(name));
    disk::replace_shared(&path, serde_json::json!(note).to_string().as_bytes())
}

/// The addresses of the remotes that have the session. One that an earlier release has noted is empty.
pub(super) fn holders(folders: &Folders, id: &SessionId) -> Vec<String> {
    #[derive(serde::Deserialize)]
    struct Link {
        #[serde(default)]
        remote: String,
        #[serde(rename = "hash")]
        _hash: serde::de::IgnoredAny,
    }
    let notes = disk::entries(&folders.part(Area::Remotes, id)).into_iter().flatten();
    let links = notes.filter_map(|note| disk::read_json::<Link>(&note.path()));
    links.map(|link| link.remote).collect()
}
