//! What qport last saw of a session's copy and its master, when the two agreed.
//!
//! A receipt only saves time. Without one, the copy is read and compared.

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::folders::{Area, Folders};
use super::summary::SessionSummary;
use crate::Result;
use crate::session::SessionId;
use crate::system::disk::{self, Stamp};

/// The stamps of a session's two files. `None` for one that is missing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamps {
    pub master: Option<Stamp>,
    pub copy: Option<Stamp>,
}

impl Stamps {
    pub(super) fn of(folders: &Folders, id: &SessionId) -> Self {
        Self { master: Stamp::at(&folders.master_path(id)), copy: Stamp::at(&folders.copy_path(id)) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Receipt {
    pub stamps: Stamps,
    /// Of the session in the copy.
    pub summary: SessionSummary,
}

impl Receipt {
    pub(super) fn read(folders: &Folders, id: &SessionId) -> Option<Self> {
        disk::read_json(&folders.part(Area::Receipts, id))
    }

    /// The receipt, if neither file has changed since.
    pub(super) fn if_current(folders: &Folders, id: &SessionId) -> Option<Self> {
        Self::read(folders, id).filter(|receipt| receipt.stamps == Stamps::of(folders, id))
    }

    /// The caller holds the session's lock.
    pub(super) fn write(&self, folders: &Folders) -> Result<()> {
        let path = folders.prepare(Area::Receipts)?.join(self.summary.session_id.as_str());
        let json = serde_json::json!(self).to_string();
        disk::replace_unsynced(&path, &path.with_extension("draft"), |file| file.write_all(json.as_bytes())).map(drop)
    }
}
