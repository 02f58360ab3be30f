//! Runs the library's futures.

use std::io;

pub(super) fn block_on<T>(future: impl Future<Output = T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let output = runtime.block_on(future);
    // A thread may still be waiting for a lock.
    runtime.shutdown_background();
    Ok(output)
}
