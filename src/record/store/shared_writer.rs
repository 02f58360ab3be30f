//! Lets a session's writer do its slow work beside the runtime.

use std::ops::Deref;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};
use std::time::Duration;

use super::change::Change;
use super::writer::Writer;
use crate::session::{Session, SessionId};
use crate::system::blocking::unblock;

/// A [`Writer`] that can be lent to another thread for a sync or a copy.
///
/// Only one side uses it at a time, since [`Self::run`] borrows it mutably. The locks matter when a turn's
/// future is dropped during such work: the work goes on, and the writer stays with the engine.
#[derive(Debug)]
pub(crate) struct SharedWriter {
    id: SessionId,
    writer: Arc<RwLock<Writer>>,
    /// Keeps new work from overtaking what a dropped turn left behind.
    queue: Arc<tokio::sync::Mutex<()>>,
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
        Self { id: writer.session().id().clone(), writer: Arc::new(RwLock::new(writer)), queue: Arc::default() }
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

    /// A second way to the writer, for the task that runs the turn.
    pub(crate) fn queue_handle(&self) -> QueueHandle {
        QueueHandle { writer: Arc::downgrade(&self.writer), queue: Arc::clone(&self.queue) }
    }

    /// Runs `work` on another thread.
    pub(crate) async fn run<T: Send + 'static>(&mut self, work: impl FnOnce(&mut Writer) -> T + Send + 'static) -> T {
        let place_in_queue = Arc::clone(&self.queue).lock_owned().await;
        let writer = Arc::clone(&self.writer);
        let (output, id) = unblock(move || {
            let _place_in_queue = place_in_queue;
            let mut writer = writer.write().unwrap_or_else(PoisonError::into_inner);
            (work(&mut writer), writer.session().id().clone())
        })
        .await;
        self.id = id;
        output
    }
}

/// Queues messages while the turn's own future has borrowed the writer.
///
/// It must be polled by the same task as that future. Then the two never hold the lock at once.
pub(crate) struct QueueHandle {
    writer: Weak<RwLock<Writer>>,
    queue: Arc<tokio::sync::Mutex<()>>,
}

impl QueueHandle {
    pub(crate) async fn queue(&self, text: String) -> crate::Result<()> {
        let _no_work_elsewhere = self.queue.lock().await;
        let Some(writer) = self.writer.upgrade() else { return Ok(()) };
        let mut writer = writer.write().unwrap_or_else(PoisonError::into_inner);
        let queued = [&writer.session().head.metadata.queued[..], &[text]].concat();
        writer.record(Change::Queue(queued))
    }
}

impl Drop for SharedWriter {
    /// Waits for leftover work, so that the session's lock is free once its engine is dropped.
    fn drop(&mut self) {
        while Arc::strong_count(&self.writer) > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
