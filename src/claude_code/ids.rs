//! The IDs of Claude Code's sessions.

use uuid::Uuid;

/// The first bytes of the ID of every copy that qport has Claude Code keep, so that an import can skip them.
const OWN_ID_MARK: [u8; 4] = *b"qpor";

pub(crate) fn is_own_copy(id: Uuid) -> bool {
    id.as_bytes().starts_with(&OWN_ID_MARK)
}

/// A UUID of version 4.
pub fn random_uuid() -> Uuid {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}

pub(super) fn own_uuid() -> Uuid {
    let mut id = random_uuid().into_bytes();
    id[..OWN_ID_MARK.len()].copy_from_slice(&OWN_ID_MARK);
    Uuid::from_bytes(id)
}
