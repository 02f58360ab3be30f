//! Whole sessions, copied within a store or between two. Messages travel as the lines they were stored as.

use std::path::Path;

use serde::Deserialize;

use super::continuation::Continuation;
use super::export::{LOGS, export, set_aside};
use super::file::{self, Parsed};
use super::folders::Folders;
use super::join::{Joined, Origin, Relation};
use super::writer::Writer;
use super::{log, reader};
use crate::error::Input;
use crate::session::{Head, Session, SessionId};
use crate::system::disk;
use crate::{Error, Result};

/// Stores the first messages of a session under a new head. `branch` gives the head, and how many.
pub(super) fn fork(
    folders: &Folders,
    id: &SessionId,
    branch: impl FnOnce(&Session) -> Result<(Head, usize)>,
) -> Result<Head> {
    let (Continuation { head, mut messages, .. }, _) = reader::whole(folders, id)?;
    let (head, kept) =
        branch(&Session { head, messages: messages.iter().map(|stored| stored.message.clone()).collect() })?;
    messages.truncate(kept);
    let mut writer = Writer::claim(folders, &head.session_id)?;
    let logs = log::of_messages(folders, id, &messages);
    writer.replace(Continuation { logs, ..Continuation::whole(head, messages) })?;
    writer.close_open_turn()?;
    writer.save_copy().map(|_| writer.session().head.clone())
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

/// What a session's file holds. `None` if the file is no session's.
fn read_export(path: &Path) -> Result<Option<(Continuation, Vec<String>)>> {
    #[derive(Deserialize)]
    struct Identity {
        session_id: SessionId,
    }
    let Some(path) = path.canonicalize().ok().filter(|path| path.is_file()) else { return Ok(None) };
    let identity =
        disk::read(&path).ok().and_then(|bytes| serde_json::from_str(&crate::system::text::decode(&bytes)).ok());
    let Some(Identity { session_id: id }) = identity else { return Ok(None) };
    let Parsed { mut copy, mut warnings, .. } = match file::read(&id, &path) {
        Err(Error::Damaged { cause, .. }) => {
            return Err(Error::invalid(
                Input::File,
                format!("cannot import {}: {cause}; export it again", path.display()),
            ));
        }
        other => other?,
    };
    match copy.head.extra.shift_remove(LOGS).map(serde_json::from_value) {
        Some(Ok(logs)) => copy.logs = logs,
        Some(Err(error)) => warnings.push(format!("the full output of its calls is left out: {error}")),
        None => {}
    }
    Ok(Some((copy, warnings)))
}

/// Stores an export, or what it has gained. `None` if the file is no session's.
pub(super) fn import(folders: &Folders, path: &Path) -> Result<Option<Arrival>> {
    let Some((copy, warnings)) = read_export(path)? else { return Ok(None) };
    let id = copy.head.session_id.clone();
    match join(folders, copy)? {
        Some(arrival) => Ok(Some(Arrival { warnings, ..arrival })),
        None => Err(Error::Rewritten { id, path: path.to_owned() }),
    }
}

/// Makes a file the session of its ID, whatever that holds. The earlier master is set aside.
pub(super) fn import_in_place_of(folders: &Folders, path: &Path) -> Result<Arrival> {
    let no_session =
        || Error::invalid(Input::File, format!("{} is no session of qport's; name its JSON file", path.display()));
    // It is read first, since it may be the session's own copy, which opening the session sets aside.
    let (mut copy, mut warnings) = read_export(path)?.ok_or_else(no_session)?;
    let id = copy.head.session_id.clone();
    let added = copy.len();
    let is_own_copy = path.canonicalize().is_ok_and(|path| path == folders.copy_path(&id));
    let mut writer = if is_own_copy { Writer::claim(folders, &id) } else { Writer::open_or_claim(folders, &id) }?;
    if writer.is_stored() {
        let kept = set_aside(folders, &id, &export(folders, &id)?)?;
        warnings.push(format!("the session as it was is kept in {}", kept.display()));
    }
    // Thinking was signed over the messages as they were.
    copy.head.metadata.settings.needs_preamble = true;
    copy.head.metadata.settings.native_session = None;
    writer.replace(copy)?;
    writer.overwrite_copy()?;
    Ok(Arrival { id, added, fork_of: None, warnings })
}

/// A pull or an import can bring back an ID that is in the trash. This moves the trash's copy into that session,
/// or into a fork if both have gone on. `None` unless there are two copies that can be joined.
pub(super) fn join_trashed(folders: &Folders, id: &SessionId) -> Result<Option<Arrival>> {
    let trash = folders.trash();
    if !trash.has(id) || !folders.has(id) {
        return Ok(None);
    }
    let Some(arrival) = join(folders, reader::whole(&trash, id)?.0)? else { return Ok(None) };
    if arrival.fork_of.is_some() {
        folders.notices.add(format!("the trash had another course of {id}, which is now the session {}", arrival.id));
    }
    disk::remove(&trash.copy_path(id))?;
    disk::remove(&trash.master_path(id)).map(|()| Some(arrival))
}

/// Adds a whole copy to the session of its ID, or to a fork if both have gone on. `None` if it is a rewrite.
fn join(folders: &Folders, copy: Continuation) -> Result<Option<Arrival>> {
    let id = copy.head.session_id.clone();
    let mut writer = Writer::open_or_claim(folders, &id)?;
    let Joined { relation, added, fork } = writer.join(copy, Origin::Import)?;
    writer.save_copy()?;
    let arrival = match fork {
        Some(fork) => Arrival { id: fork.id().clone(), added, fork_of: Some(id), warnings: Vec::new() },
        None => Arrival { id, added, fork_of: None, warnings: Vec::new() },
    };
    Ok((relation != Relation::Rewritten).then_some(arrival))
}
