//! Deleting sessions, and taking that back.

use super::{Area, Scope, SessionSummary, Store, Writer, disk, file_in};
use crate::session::SessionId;
use crate::{Error, Result};

impl Store {
    /// Moves a session to the trash, from where [`Self::restore`] brings it back.
    pub fn delete(&self, id: &SessionId) -> Result<()> {
        // Opening folds a crashed turn into the file. A damaged session is deleted as it is.
        match Writer::open(self.clone(), id, false) {
            Ok(_) | Err(Error::Damaged { .. } | Error::NewerFormat { .. }) => {}
            Err(error) => return Err(error),
        }
        let _lock = self.lock(id, false)?;
        let trashed = file_in(&self.prepare(Area::Trash)?, id);
        if trashed.exists() {
            self.keep_original(id, &trashed)?;
        }
        disk::rename(&self.path(id), &trashed)
    }

    /// The sessions in the trash, newest first.
    pub fn list_trash(&self) -> Result<Vec<SessionSummary>> {
        self.list_in(&self.area(Area::Trash))
    }

    /// Like [`Self::resolve`], among the sessions in the trash.
    pub fn resolve_in_trash(&self, query: &str) -> Result<SessionId> {
        self.resolve_in(&self.area(Area::Trash), query)
    }

    /// Brings a session back from the trash.
    pub fn restore(&self, id: &SessionId) -> Result<()> {
        let _lock = self.lock(id, false)?;
        let path = self.path(id);
        if path.symlink_metadata().is_ok() {
            return Err(Error::Invalid(format!("{} exists already; move it away first", path.display())));
        }
        disk::rename(&file_in(&self.prepare(Area::Trash)?, id), &path)
    }

    /// Removes a session for good, from the store and the trash, with its logs and kept originals.
    pub fn purge(&self, id: &SessionId) -> Result<()> {
        if let Err(error @ Error::NoSuchSession { .. }) = self.read(id, Scope::Live)
            && self.path(id).exists()
        {
            // The file of that name is some other program's.
            return Err(error);
        }
        let _lock = self.lock(id, false)?;
        self.clear_cache()?;
        self.prepare(Area::Journals)?;
        // The session's file goes last, so that a purge that fails can be asked for again.
        let parts = [
            self.prepare(Area::Logs)?.join(id.as_str()),
            self.prepare(Area::Originals)?.join(id.as_str()),
            self.journal_path(id),
            self.draft_path(id),
            file_in(&self.prepare(Area::Trash)?, id),
            self.path(id),
        ];
        parts.iter().try_for_each(|part| disk::remove(part))
    }
}
