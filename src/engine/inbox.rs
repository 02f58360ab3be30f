//! What the host says to a turn while it runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::session::models::Effort;

/// Stops an engine's turn from another task or thread. Clones share it.
#[derive(Debug, Clone, Default)]
pub(super) struct Interrupter(Arc<Mutex<CancellationToken>>);

impl Interrupter {
    pub(super) fn interrupt(&self) {
        self.token().cancel();
    }

    fn token(&self) -> MutexGuard<'_, CancellationToken> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The receiving end of an [`Interrupter`], for one turn.
///
/// It is dropped when the turn ends, or when the turn's future is dropped. That stops whatever the
/// turn left running on other threads, and uses up the interrupt so that it cannot hit the next turn.
pub(super) struct Inbox {
    interrupter: Interrupter,
    turn: DropGuard,
}

impl Inbox {
    pub(super) fn open(interrupter: &Interrupter) -> Self {
        Self { turn: interrupter.token().child_token().drop_guard(), interrupter: interrupter.clone() }
    }

    /// A token that is cancelled when the turn must stop.
    pub(super) fn cancellation(&self) -> CancellationToken {
        self.turn.token().clone()
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        *self.interrupter.token() = CancellationToken::new();
    }
}

/// What the host has chosen since the session was opened, and the way to the running turn for its messages.
#[derive(Debug, Default)]
pub(super) struct Steering {
    pub model: Option<String>,
    pub effort: Option<Effort>,
    /// It is closed unless a turn is running.
    pub queue: Option<mpsc::UnboundedSender<QueueRequest>>,
    /// Wakes a turn that waits, once a message is stored.
    pub arrival: Arc<Notify>,
    /// Whether the first queued message is becoming a prompt.
    pub is_dequeuing: bool,
}

/// Clones share it.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedSteering(Arc<Mutex<Steering>>);

impl SharedSteering {
    pub(super) fn get(&self) -> MutexGuard<'_, Steering> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A change to the running turn's queue of messages, and the way to say that it is stored.
#[derive(Debug)]
pub(super) enum QueueRequest {
    Add(String, oneshot::Sender<crate::Result<()>>),
    Withdraw(oneshot::Sender<crate::Result<Option<String>>>),
}
