//! Reads a session from its file and its journal, without taking its lock.

use std::io;

use super::document::{Document, Scope};
use super::folders::Folders;
use super::{journal, twins};
use crate::disk;
use crate::session::{Session, SessionId};
use crate::{Error, Result};

/// A session as it stands, a reply that is arriving included, and what was wrong with its files.
pub(super) fn read(folders: &Folders, id: &SessionId, scope: Scope) -> Result<(Session, Vec<String>)> {
    let mut document = read_document(folders, id, scope)?;
    document.keep_partial_reply();
    Ok((document.session, document.warnings))
}

pub(super) fn read_document(folders: &Folders, id: &SessionId, scope: Scope) -> Result<Document> {
    if let Some(document) = twins::read_if_parted(folders, id) {
        return Ok(document);
    }
    // Journal first: a fold in between then costs nothing, since the file has its records.
    let journal_path = folders.journal_path(id);
    let journal = disk::read_if_present(&journal_path)?;
    let mut document = match Document::read(id, &folders.path(id), scope) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
            return Err(Error::NoSuchSession { query: id.to_string(), directory: folders.directory().to_owned() });
        }
        other => other?,
    };
    if let Some(journal) = journal {
        journal::replay(&journal, &journal_path, &mut document);
    }
    Ok(document)
}
