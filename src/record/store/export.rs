//! A session with its logs, as one file.

use std::path::PathBuf;

use super::continuation::Continuation;
use super::file::Layout;
use super::folders::{Area, Folders};
use super::{log, reader};
use crate::session::SessionId;
use crate::system::disk;
use crate::{Error, Result};

/// The field that an export adds to a session's file.
pub(super) const LOGS: &str = "logs";

pub(super) fn export(folders: &Folders, id: &SessionId) -> Result<String> {
    let (Continuation { mut head, messages, .. }, _) = reader::whole(folders, id)?;
    head.extra.insert(LOGS.to_owned(), serde_json::json!(log::of_messages(folders, id, &messages)));
    let mut text = Vec::new();
    let written = Layout::begin(&mut text, &head).and_then(|mut layout| {
        messages.iter().try_for_each(|stored| layout.message(stored.line.as_bytes()))?;
        layout.end()
    });
    written.map_err(Error::io("export", &folders.copy_path(id)))?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Keeps an export among the session's originals, and returns where.
pub(super) fn set_aside(folders: &Folders, id: &SessionId, export: &str) -> Result<PathBuf> {
    let kept = folders.prepare_for(Area::Originals, id)?.join(format!("{:016x}.json", rand::random::<u64>()));
    disk::replace_shared(&kept, export.as_bytes()).map(|()| kept)
}
