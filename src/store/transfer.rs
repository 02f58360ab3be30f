//! Whole sessions, copied within a store or between two. Messages travel as the lines they were stored as.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::document::Document;
use super::{Area, Scope, Store, Writer, disk};
use crate::session::{Head, Kind, Session, SessionId};
use crate::{Error, Result};

/// The field that an export adds to a session's file.
const LOGS: &str = "logs";

impl Store {
    /// The logs that a session's messages point to, by name.
    fn logs_of(&self, id: &SessionId, session: &Session) -> BTreeMap<String, String> {
        let names = session
            .messages
            .iter()
            .filter_map(|message| if let Kind::ToolResult { log } = &message.kind { log.as_ref() } else { None });
        names.filter_map(|name| Some((name.clone(), self.read_log(id, name)?))).collect()
    }

    fn store_copy(&self, mut document: Document, logs: BTreeMap<String, String>) -> Result<Head> {
        let id = document.session.id().clone();
        let lock = self.lock(&id, false)?;
        for (name, text) in logs {
            let path = self.prepare_for(Area::Logs, &id)?.join(Path::new(&name).file_name().unwrap_or("log".as_ref()));
            disk::write(&mut disk::create(&path)?, text.as_bytes(), &path)?;
        }
        (document.stamp, document.is_foreign) = (None, false);
        let mut writer = Writer::adopt(self.clone(), document, lock)?;
        writer.fold()?;
        Ok(writer.session().head.clone())
    }

    /// Stores the first messages of a session under a new head. `branch` gives the head, and how many.
    pub(crate) fn fork(&self, id: &SessionId, branch: impl FnOnce(&Session) -> Result<(Head, usize)>) -> Result<Head> {
        let parent = self.read_document(id, Scope::Whole)?;
        let (head, kept) = branch(&parent.session)?;
        let child = parent.truncated(head, kept);
        let logs = self.logs_of(id, &child.session);
        self.store_copy(child, logs)
    }

    /// A session's file with its logs in it.
    pub(crate) fn export(&self, id: &SessionId) -> Result<String> {
        let mut document = self.read_document(id, Scope::Whole)?;
        document.keep_partial_reply();
        let logs = self.logs_of(id, &document.session);
        document.session.head.extra.insert(LOGS.to_owned(), serde_json::json!(logs));
        Ok(document.text())
    }

    /// Stores an export, and returns its ID and its number of messages: 0 if the store has it already.
    /// `None` if the file is no session's.
    pub(crate) fn import(&self, path: &Path) -> Result<Option<(SessionId, usize)>> {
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
        match self.read(&id, Scope::Whole) {
            Err(Error::NoSuchSession { .. }) => {}
            Ok((stored, _)) if stored.messages.starts_with(&document.session.messages) => return Ok(Some((id, 0))),
            _ => {
                return Err(Error::Invalid(format!(
                    "this store has another version of {id}; delete that first, or use another store"
                )));
            }
        }
        let logs = document.session.head.extra.shift_remove(LOGS).and_then(|logs| serde_json::from_value(logs).ok());
        let head = self.store_copy(document, logs.unwrap_or_default())?;
        Ok(Some((id, head.metadata.message_count)))
    }
}
