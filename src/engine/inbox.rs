//! What the host says to a turn while it runs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::session::models::Effort;

/// How long the work that wraps up a turn may go on after an interrupt.
const GRACE: Duration = Duration::from_millis(50);

/// Stops an engine's turn from another task or thread.
#[derive(Debug, Clone)]
pub struct Interrupter(Arc<Mutex<CancellationToken>>);

impl Interrupter {
    /// Stops the running turn, or else the next one as soon as its prompt is stored.
    /// The turn keeps what it has, and ends as [interrupted](crate::TurnStatus::Interrupted).
    /// A prompt that may be too large for the window is stored only if it has been found to fit by then.
    pub fn interrupt(&self) {
        self.token().cancel();
    }

    pub(super) fn new() -> Self {
        Self(Arc::default())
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
    pub queue: Option<mpsc::UnboundedSender<QueuedMessage>>,
}

/// Clones share it.
#[derive(Debug, Clone, Default)]
pub(super) struct SharedSteering(Arc<Mutex<Steering>>);

impl SharedSteering {
    pub(super) fn get(&self) -> MutexGuard<'_, Steering> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A message for the running turn, and the way to say that it is stored.
#[derive(Debug)]
pub(super) struct QueuedMessage {
    pub text: String,
    pub stored: oneshot::Sender<crate::Result<()>>,
}

/// Runs work that should be done even after an interrupt, but gives up if it would delay the interrupt.
pub(super) async fn with_grace<T>(cancel: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
    let grace_over = async {
        cancel.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        biased;
        output = work => Some(output),
        () = grace_over => None,
    }
}
