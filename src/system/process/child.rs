//! A program that runs for a while beside qport, such as a server.

use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::ChildWrapper;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::task::JoinHandle;

use super::watchdog::Watchdog;
use crate::system::text::{HeadAndTail, StreamDecoder, one_line};

const KEPT_STDERR_BYTES: usize = 1000;

/// A running program. Dropping it kills the program and all that it started.
#[derive(Debug)]
pub(crate) struct Child {
    process: Box<dyn ChildWrapper>,
    stderr: Option<JoinHandle<String>>,
    _watchdog: Watchdog,
}

impl Child {
    pub(super) fn new(process: Box<dyn ChildWrapper>, mut stderr: ChildStderr, watchdog: Watchdog) -> Self {
        let stderr = tokio::spawn(async move {
            let mut kept = HeadAndTail::new(KEPT_STDERR_BYTES);
            let mut decoder = StreamDecoder::new();
            let mut buffer = [0; 4096];
            let mut text = String::new();
            while let Ok(len @ 1..) = stderr.read(&mut buffer).await {
                decoder.decode(&buffer[..len], &mut text);
                kept.push(&std::mem::take(&mut text));
            }
            decoder.finish(&mut text);
            kept.push(&text);
            kept.finish()
        });
        Self { process, stderr: Some(stderr), _watchdog: watchdog }
    }

    /// Waits for the program itself, not for what it left in the background.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.process.inner_mut().wait().await
    }

    pub(crate) fn is_running(&mut self) -> bool {
        matches!(self.process.inner_mut().try_wait(), Ok(None))
    }

    /// Sends SIGTERM. A program that has ended already needs none.
    pub(crate) fn terminate(&self) {
        let _ = self.process.signal(libc::SIGTERM);
    }

    /// Waits for the end of the program's standard error, and returns its start and end on one line.
    pub(crate) async fn take_stderr(&mut self) -> String {
        let Some(reader) = self.stderr.take() else { return String::new() };
        one_line(&reader.await.unwrap_or_default(), KEPT_STDERR_BYTES)
    }
}
