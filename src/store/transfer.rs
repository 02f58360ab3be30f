//! Whole sessions, copied within a store or between two. Messages travel as the lines they were stored as.

use std::path::Path;

use serde::Deserialize;

use super::continuation::{Continuation, fork_head};
use super::document::{Document, Scope};
use super::folders::{Area, Folders, file_in};
use super::writer::Writer;
use super::{log, mend, reader};
use crate::disk;
use crate::session::{Head, Session, SessionId};
use crate::{Error, Result};

/// The field that an export adds to a session's file.
const LOGS: &str = "logs";

/// Stores the first messages of a session under a new head. `branch` gives the head, and how many.
pub(super) fn fork(
    folders: &Folders,
    id: &SessionId,
    branch: impl FnOnce(&Session) -> Result<(Head, usize)>,
) -> Result<Head> {
    let parent = reader::read_document(folders, id, Scope::Whole)?;
    let (head, kept) = branch(&parent.session)?;
    let child = parent.truncated(head, kept);
    let logs = log::of_session(folders, id, &child.session);
    let mut writer = Writer::store_copy(folders, child, &logs)?;
    writer.close_open_turn()?;
    writer.fold_changes().map(|()| writer.session().head.clone())
}

/// A session's file with its logs in it.
pub(super) fn export(folders: &Folders, id: &SessionId) -> Result<String> {
    let mut document = reader::read_document(folders, id, Scope::Whole)?;
    document.keep_partial_reply();
    let logs = log::of_session(folders, id, &document.session);
    document.session.head.extra.insert(LOGS.to_owned(), serde_json::json!(logs));
    Ok(document.text())
}

/// Where an export has gone.
pub(crate) struct Arrival {
    pub id: SessionId,
    /// 0 if the store has all its messages already.
    pub added: usize,
    /// The session here that it departs from, if it has become a fork of that.
    pub fork_of: Option<SessionId>,
    /// What was wrong with the file.
    pub warnings: Vec<String>,
}

/// Stores an export, or what it has gained. `None` if the file is no session's.
pub(super) fn import(folders: &Folders, path: &Path) -> Result<Option<Arrival>> {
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
    let mut warnings = std::mem::take(&mut document.warnings);
    let logs = document.session.head.extra.shift_remove(LOGS).map(serde_json::from_value).transpose();
    let logs = logs.inspect_err(|error| warnings.push(format!("the full output of its calls is left out: {error}")));
    let arrival = join(folders, Continuation::of(document, logs.ok().flatten().unwrap_or_default()))?;
    Ok(Some(Arrival { warnings, ..arrival }))
}

/// A pull or an import can bring back an ID that is in the trash. This moves the trash's copy into that session,
/// or into a fork if both have gone on. `None` unless there are two copies.
pub(super) fn join_trashed(folders: &Folders, id: &SessionId) -> Result<Option<Arrival>> {
    let trashed = file_in(&folders.area(Area::Trash), id);
    if !disk::exists(&trashed) || !disk::exists(&folders.path(id)) {
        return Ok(None);
    }
    let document = Document::read(id, &trashed, Scope::Whole)?;
    let logs = log::of_session(folders, id, &document.session);
    let arrival = join(folders, Continuation::of(document, logs))?;
    if arrival.fork_of.is_some() {
        folders.notify(format!("the trash had another course of {id}, which is now the session {}", arrival.id));
    }
    disk::remove(&trashed).map(|()| Some(arrival))
}

/// Adds a whole copy to the session of its ID. If both have gone on, it is added to a fork.
fn join(folders: &Folders, mut copy: Continuation) -> Result<Arrival> {
    let mut fork_of = None;
    loop {
        let id = copy.head.session_id.clone();
        mend::session(folders, &id)?;
        let mut writer = match Writer::open_as_it_is(folders.clone(), &id, false, Scope::Whole) {
            Err(Error::NoSuchSession { .. }) => {
                Writer::create(folders.clone(), Head::new(id.clone(), copy.head.created_at))
            }
            opened => opened?,
        };
        let (shared, own) = (writer.shared_with(&copy), writer.session().head.metadata.message_count);
        let Some(first_new) = copy.messages.get(shared).filter(|_| shared < own) else {
            let added = copy.len() - shared;
            if added > 0 || !writer.is_stored() {
                writer.take_over(copy, shared)?;
            }
            return Ok(Arrival { id, added, fork_of, warnings: Vec::new() });
        };
        // Named for the place where it departs, so that the next export of that copy finds the same fork.
        let fork_id = SessionId::derived_from(&format!("{id} {shared} {}", serde_json::json!(first_new.message)));
        copy.head = fork_head(&copy.head, fork_id, copy.messages.iter().map(|stored| &stored.message), shared);
        fork_of = Some(id);
    }
}
