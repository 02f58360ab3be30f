//! Keeps slow synchronous work off the async runtime, so that other sessions and interrupts go on meanwhile.

/// Runs `work` on a thread for blocking work, and waits for its result.
///
/// Dropping the future does not stop the work, so work that can take long should watch a cancellation token.
pub async fn unblock<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// Threads for one piece of work on many files. Rayon's global pool is the embedding program's.
pub(crate) fn pool() -> std::io::Result<rayon::ThreadPool> {
    const MAX_THREADS: usize = 8;
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(std::io::Error::other)
}
