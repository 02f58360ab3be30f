//! Stopping a turn from outside.

use std::sync::{Arc, Mutex, PoisonError};

use tokio_util::sync::CancellationToken;

/// Stops an engine's turn from another task or thread.
#[derive(Debug, Clone)]
pub struct Interrupter(Arc<Mutex<CancellationToken>>);

impl Interrupter {
    /// Stops the running turn, or else the next one as soon as its prompt is stored.
    /// The turn keeps what it has, and ends as [interrupted](crate::TurnStatus::Interrupted).
    pub fn interrupt(&self) {
        self.token().cancel();
    }

    pub(super) fn new() -> Self {
        Self(Arc::default())
    }

    pub(super) fn following(parent: &CancellationToken) -> Self {
        Self(Arc::new(Mutex::new(parent.child_token())))
    }

    pub(super) fn token(&self) -> CancellationToken {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn reset(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = CancellationToken::new();
    }
}
