//! Follows a command until it ends, and takes in what it prints.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::ChildStdout;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::command_output::Capture;
use crate::Result;
use crate::system::blocking::unblock;
use crate::system::process::Job;

/// A process that escaped the watchdog may keep the output open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
const READ_BYTES: usize = 64 * 1024;

const REPORT_INTERVAL: Duration = Duration::from_millis(50);

/// Is given the last lines of a command, up to 20 times a second.
pub(crate) type OutputWatcher = dyn Fn(String) + Send + Sync;

pub(super) struct Running {
    pub job: Job,
    pub output: ChildStdout,
    pub capture: Capture,
    pub time_limit: Duration,
}

pub(super) enum Ending {
    Exited(std::io::Result<ExitStatus>),
    TimedOut(Duration),
    Interrupted,
}

pub(super) struct Finished {
    pub ending: Ending,
    pub capture: Capture,
    /// Where the shell was at its end, if it was asked to say.
    pub folder: Option<PathBuf>,
}

impl Running {
    /// Waits until the command ends, or is killed. `on_end` runs before what is left of it is killed.
    /// It is an error if the log cannot be written.
    pub(super) async fn finish(
        self,
        cancel: &CancellationToken,
        on_output: Option<&OutputWatcher>,
        on_end: impl FnOnce(),
    ) -> Result<Finished> {
        let Self { mut job, mut output, mut capture, time_limit } = self;
        let mut buffer = vec![0; READ_BYTES];
        let mut is_open = true;
        let mut time_is_up = std::pin::pin!(sleep(time_limit));
        let mut reports = interval(REPORT_INTERVAL);
        let mut has_news = false;
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let ending = loop {
            tokio::select! {
                read = output.read(&mut buffer), if is_open => match read {
                    Ok(len @ 1..) => {
                        capture = take_output(capture, &buffer[..len]).await?;
                        has_news = on_output.is_some();
                    }
                    _ => is_open = false,
                },
                _ = reports.tick(), if has_news => {
                    if let Some(watcher) = on_output {
                        watcher(capture.last_lines());
                    }
                    has_news = false;
                }
                status = job.exited() => break Ending::Exited(status),
                () = &mut time_is_up => break Ending::TimedOut(time_limit),
                () = cancel.cancelled() => break Ending::Interrupted,
            }
        };
        on_end();
        let folder = job.stop().await;
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while let Ok(Ok(len @ 1..)) = timeout_at(deadline, output.read(&mut buffer)).await {
            capture = take_output(capture, &buffer[..len]).await?;
        }
        let capture = unblock(move || capture.flush().map(|()| capture)).await?;
        Ok(Finished { ending, capture, folder })
    }
}

/// Redacting, condensing and logging a flood of output would hold up the runtime.
async fn take_output(mut capture: Capture, bytes: &[u8]) -> Result<Capture> {
    let bytes = bytes.to_vec();
    unblock(move || capture.push(&bytes).map(|()| capture)).await
}

impl Ending {
    pub(super) fn is_success(&self) -> bool {
        matches!(self, Self::Exited(Ok(status)) if status.success())
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Exited(Ok(status)) => match status.code() {
                Some(code) => format!("Exit code {code}"),
                None => format!("Killed by signal {}", status.signal().unwrap_or_default()),
            },
            Self::Exited(Err(error)) => format!("Lost track of the command: {error}"),
            Self::TimedOut(limit) => format!("Timed out after {} ms and was killed", limit.as_millis()),
            Self::Interrupted => "Interrupted: the command was killed".to_owned(),
        }
    }
}
