//! Keeps slow work from holding up other sessions and interrupts.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;

/// How long the work that wraps up a turn may go on after an interrupt.
const GRACE: Duration = Duration::from_millis(50);

/// Runs `work` on a thread for blocking work, and waits for its result.
///
/// Dropping the future does not stop the work, so work that can take long should watch a cancellation token.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, output) = oneshot::channel();
    run_boxed(Box::new(move || drop(sender.send(work())))).await;
    output.await.expect("the work has run")
}

/// Tokio's task takes several kilobytes of code for each type of closure, so all callers share this one.
async fn run_boxed(work: Box<dyn FnOnce() + Send>) {
    let span = tracing::Span::current();
    match tokio::task::spawn_blocking(move || span.in_scope(work)).await.map_err(JoinError::try_into_panic) {
        Ok(()) => {}
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Runs work that should be done even after an interrupt, but gives up if it would delay the interrupt.
pub(crate) async fn with_grace<T>(cancel: &CancellationToken, work: impl Future<Output = T>) -> Option<T> {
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

/// Threads for one piece of work on many files. Rayon's global pool is the embedding program's.
pub(crate) fn pool() -> std::io::Result<rayon::ThreadPool> {
    const MAX_THREADS: usize = 8;
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(std::io::Error::other)
}
