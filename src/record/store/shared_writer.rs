//! Lets a session's writer do its slow work beside the runtime.

use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crossbeam_utils::sync::WaitGroup;
use tokio::sync::OwnedMutexGuard;

use super::change::Change;
use super::writer::Writer;
use crate::session::{Session, SessionId};
use crate::system::blocking::unblock;

/// A [`Writer`] that can be lent to another thread for a sync or a copy.
///
/// Such work goes on if the future that waits for it is dropped, as that of a turn may be. Later work then waits for it.
#[derive(Debug)]
pub(crate) struct SharedWriter {
    id: SessionId,
    writer: Arc<RwLock<Writer>>,
    /// Held for the whole of a loan, so that others wait in order, and without blocking the runtime.
    queue: Arc<tokio::sync::Mutex<()>>,
    loans: WaitGroup,
}

/// The writer on another thread. The fields are dropped in this order, so the loan ends after it has let go.
struct Loan {
    writer: Arc<RwLock<Writer>>,
    _place_in_queue: OwnedMutexGuard<()>,
    _outstanding: WaitGroup,
}

impl Loan {
    fn writer(&self) -> RwLockWriteGuard<'_, Writer> {
        self.writer.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A view of the session. It cannot be held across an `await`.
pub(crate) struct SessionView<'a>(RwLockReadGuard<'a, Writer>);

impl Deref for SessionView<'_> {
    type Target = Session;

    fn deref(&self) -> &Session {
        self.0.session()
    }
}

impl SharedWriter {
    pub(crate) fn new(writer: Writer) -> Self {
        let id = writer.session().id().clone();
        Self { id, writer: Arc::new(RwLock::new(writer)), queue: Arc::default(), loans: WaitGroup::new() }
    }

    /// The session's ID. It changes if the writer goes on in a fork.
    pub(crate) fn id(&self) -> &SessionId {
        &self.id
    }

    pub(crate) fn get(&self) -> RwLockReadGuard<'_, Writer> {
        self.writer.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get_mut(&mut self) -> RwLockWriteGuard<'_, Writer> {
        self.writer.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn session(&self) -> SessionView<'_> {
        SessionView(self.get())
    }

    /// A second way to the writer. The session stays locked while it lives.
    pub(crate) fn queue_handle(&self) -> QueueHandle {
        QueueHandle { writer: Arc::clone(&self.writer), queue: Arc::clone(&self.queue) }
    }

    /// Runs `work` on another thread.
    pub(crate) async fn run<T: Send + 'static>(&mut self, work: impl FnOnce(&mut Writer) -> T + Send + 'static) -> T {
        let loan = Loan {
            _place_in_queue: Arc::clone(&self.queue).lock_owned().await,
            _outstanding: self.loans.clone(),
            writer: Arc::clone(&self.writer),
        };
        let (output, id) = unblock(move || {
            let mut writer = loan.writer();
            (work(&mut writer), writer.session().id().clone())
        })
        .await;
        self.id = id;
        output
    }
}

/// Queues messages while the turn's own future has borrowed the writer.
pub(crate) struct QueueHandle {
    writer: Arc<RwLock<Writer>>,
    queue: Arc<tokio::sync::Mutex<()>>,
}

impl QueueHandle {
    pub(crate) async fn queue(&self, text: String) -> crate::Result<()> {
        let _no_work_elsewhere = self.queue.lock().await;
        let mut writer = self.writer.write().unwrap_or_else(PoisonError::into_inner);
        let queued = [&writer.session().head.metadata.queued[..], &[text]].concat();
        writer.record(Change::Queue(queued))
    }

    /// Takes the last message out of the queue. The first one stays if it `is_being_sent`.
    pub(crate) async fn withdraw(&self, is_being_sent: impl Fn() -> bool) -> crate::Result<Option<String>> {
        let _no_work_elsewhere = self.queue.lock().await;
        let mut writer = self.writer.write().unwrap_or_else(PoisonError::into_inner);
        let mut queued = writer.session().head.metadata.queued.clone();
        let Some(last) = queued.pop().filter(|_| !queued.is_empty() || !is_being_sent()) else { return Ok(None) };
        writer.record(Change::Queue(queued)).map(|()| Some(last))
    }
}

impl Drop for SharedWriter {
    /// Waits for leftover work, so that the session's lock is free once its engine is dropped.
    fn drop(&mut self) {
        std::mem::take(&mut self.loans).wait();
    }
}
