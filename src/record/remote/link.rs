//! What a store remembers of a session's exchanges.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::segment::Hash;
use crate::Result;
use crate::record::store::{Store, Writer};
use crate::session::{Digest, Head, SessionId, SnapshotId};

/// The last segment that a session here is known to hold all of. Without it, the two are compared from their start.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Link {
    /// The remote's address, for messages.
    #[serde(default)]
    pub remote: String,
    pub number: u64,
    pub hash: Hash,
    pub tag: String,
    /// The head as of that segment.
    pub head: Head,
    /// Of the last message that this head counts.
    pub last_message: Option<Digest>,
    /// Whether changes to files were left out of a push.
    pub owes_files: bool,
    /// Whether a push stopped after its segment, so that the listing lacks it.
    pub owes_summary: bool,
}

impl Link {
    pub(super) fn messages(&self) -> usize {
        self.head.metadata.message_count
    }

    /// `None` if there is none, or the session is no longer the one that it was made for.
    pub(super) fn read(store: &Store, remote_key: &str, writer: &Writer) -> Option<Self> {
        let link: Self = store.read_remote_note(writer.session().id(), remote_key)?;
        (digest_of_message(writer, link.messages()) == link.last_message).then_some(link)
    }
}

/// For the message with this number, from 1.
pub(super) fn digest_of_message(writer: &Writer, number: usize) -> Option<Digest> {
    let stored = writer.stored_messages(number.checked_sub(1)?..number).ok()?;
    stored.first().map(|stored| Digest::of(stored.line.as_bytes()))
}

/// The changes to files that other machines have made in a session, and that have not been brought here.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Unapplied(pub HashSet<SnapshotId>);

impl Unapplied {
    const NOTE: &str = "unapplied";

    pub(crate) fn read(store: &Store, id: &SessionId) -> Self {
        store.read_remote_note(id, Self::NOTE).unwrap_or_default()
    }

    pub(super) fn add(store: &Store, id: &SessionId, more: HashSet<SnapshotId>) -> Result<()> {
        if more.is_empty() {
            return Ok(());
        }
        let mut all = Self::read(store, id);
        all.0.extend(more);
        store.write_remote_note(id, Self::NOTE, &all)
    }

    pub(crate) fn remove(store: &Store, id: &SessionId, applied: &Self) -> Result<()> {
        let rest = Self::read(store, id).0.difference(&applied.0).cloned().collect();
        store.write_remote_note(id, Self::NOTE, &Self(rest))
    }
}
