//! Keeps the calls of a subagent in the background from writing at the same time as any other.
//!
//! A checkpoint sees all that changes while its call runs, so a rewind could not tell two such calls apart.

use std::sync::Arc;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

/// Clones share it.
#[derive(Debug, Clone, Default)]
pub(in crate::engine) struct WriteOrder {
    lock: Arc<RwLock<()>>,
    is_in_background: bool,
}

/// A call holds this from before its checkpoint opens until that is closed.
#[expect(dead_code, reason = "the guards are only held")]
pub(super) enum Writing {
    /// Subagents that their parent waits for may overlap, since a rewind joins their changes.
    Shared(OwnedRwLockReadGuard<()>),
    Alone(OwnedRwLockWriteGuard<()>),
}

impl WriteOrder {
    pub(in crate::engine) fn for_subagent(&self, is_in_background: bool) -> Self {
        Self { is_in_background, ..self.clone() }
    }

    pub(super) async fn wait(&self) -> Writing {
        let lock = Arc::clone(&self.lock);
        if self.is_in_background {
            Writing::Alone(lock.write_owned().await)
        } else {
            Writing::Shared(lock.read_owned().await)
        }
    }
}
