//! Whole sessions, copied within a store or between two. Messages travel as the lines they were stored as.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::document::{Document, Scope};
use super::folders::{Area, Folders};
use super::writer::Writer;
use super::{lock, log, mend, reader};
use crate::disk;
use crate::session::{Head, Kind, Session, SessionId};
use crate::{Error, Result};

/// The field that an export adds to a session's file.
const LOGS: &str = "logs";

/// The logs that a session's messages point to, by name.
fn logs_of(folders: &Folders, id: &SessionId, session: &Session) -> BTreeMap<String, String> {
    let names = session
        .messages
        .iter()
        .filter_map(|message| if let Kind::ToolResult { log } = &message.kind { log.as_ref() } else { None });
    names.filter_map(|name| Some((name.clone(), log::read_log(folders, id, name)?))).collect()
}

fn store_copy(folders: &Folders, mut document: Document, logs: BTreeMap<String, String>) -> Result<Head> {
    let id = document.session.id().clone();
    let lock = lock::lock(folders, &id, false)?;
    for (name, text) in logs {
        let path = folders.prepare_for(Area::Logs, &id)?.join(Path::new(&name).file_name().unwrap_or("log".as_ref()));
        disk::replace_shared(&path, text.as_bytes())?;
    }
    (document.stamp, document.is_foreign) = (None, false);
    let mut writer = Writer::adopt(folders.clone(), document, lock)?;
    writer.fold()?;
    Ok(writer.session().head.clone())
}

/// Stores the first messages of a session under a new head. `branch` gives the head, and how many.
pub(super) fn fork(
    folders: &Folders,
    id: &SessionId,
    branch: impl FnOnce(&Session) -> Result<(Head, usize)>,
) -> Result<Head> {
    let parent = reader::read_document(folders, id, Scope::Whole)?;
    let (head, kept) = branch(&parent.session)?;
    let child = parent.truncated(head, kept);
    let logs = logs_of(folders, id, &child.session);
    store_copy(folders, child, logs)
}

/// A session's file with its logs in it.
pub(super) fn export(folders: &Folders, id: &SessionId) -> Result<String> {
    let mut document = reader::read_document(folders, id, Scope::Whole)?;
    document.keep_partial_reply();
    let logs = logs_of(folders, id, &document.session);
    document.session.head.extra.insert(LOGS.to_owned(), serde_json::json!(logs));
    Ok(document.text())
}

/// Stores an export, and returns its ID and its number of messages: 0 if the store has it already.
/// `None` if the file is no session's.
pub(super) fn import(folders: &Folders, path: &Path) -> Result<Option<(SessionId, usize)>> {
    #[derive(Deserialize)]
    struct Identity {
        session_id: SessionId,
    }
    let Some((path, bytes)) = path
        .canonicalize()
        .ok()
        .filter(|path| path.is_file())
        .and_then(|path| Some((path.clone(), disk::read(&path).ok()?)))
    else {
        return Ok(None);
    };
    let Ok(Identity { session_id: id }) = serde_json::from_str(&crate::text::decode(&bytes)) else {
        return Ok(None);
    };
    let mut document = match Document::read(&id, &path, Scope::Whole) {
        Err(Error::Damaged { cause, .. }) => {
            return Err(Error::Invalid(format!("cannot import {}: {cause}; export it again", path.display())));
        }
        other => other?,
    };
    mend::session(folders, &id)?;
    match reader::read(folders, &id, Scope::Whole) {
        Err(Error::NoSuchSession { .. }) => {}
        Ok((stored, _)) if stored.messages.starts_with(&document.session.messages) => return Ok(Some((id, 0))),
        _ => {
            return Err(Error::Invalid(format!(
                "this store has another version of {id}; delete that first, or use another store"
            )));
        }
    }
    let logs = document.session.head.extra.shift_remove(LOGS).and_then(|logs| serde_json::from_value(logs).ok());
    let head = store_copy(folders, document, logs.unwrap_or_default())?;
    Ok(Some((id, head.metadata.message_count)))
}
