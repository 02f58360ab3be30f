//! The IDs of Claude Code's sessions.

use uuid::Uuid;

/// A UUID of version 4.
pub fn random_uuid() -> Uuid {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}
