//! The names of objects.

use aws_lc_rs::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use serde::{Deserialize, Serialize};

use crate::session::SnapshotId;

/// The hash of an object. For a file's content it is the ID that git gives it, so git's copy can stand in for ours.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ObjectId([u8; 20]);

impl ObjectId {
    /// `class` keeps apart objects of different sorts that have the same bytes.
    pub(super) fn of(class: &str, bytes: &[u8]) -> Self {
        let mut hash = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
        hash.update(format!("{class} {}\0", bytes.len()).as_bytes());
        hash.update(bytes);
        let mut id = [0; 20];
        id.copy_from_slice(hash.finish().as_ref());
        Self(id)
    }

    pub(super) fn of_content(bytes: &[u8]) -> Self {
        Self::of("blob", bytes)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    pub(super) fn parse(hex: &str) -> Option<Self> {
        Self::from_bytes(hex.parse::<git2::Oid>().ok().filter(|_| hex.len() == 40)?.as_bytes())
    }

    pub(super) fn for_git(self) -> git2::Oid {
        git2::Oid::from_bytes(&self.0).unwrap_or(git2::Oid::ZERO_SHA1)
    }
}

impl From<ObjectId> for SnapshotId {
    fn from(id: ObjectId) -> Self {
        Self(id.for_git().to_string())
    }
}
