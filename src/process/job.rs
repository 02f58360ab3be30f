//! A shell command that takes no input.
//!
//! Its standard input is free to be the watchdog's lifeline, so one shell starts both the watchdog and the command.

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::time::Duration;

use process_wrap::tokio::ChildWrapper;
use tokio::process::{ChildStdin, ChildStdout};

use super::environment::Environment;
use super::launch::{Launch, Started};
use super::watchdog::KILL_TREE;

const SUPERVISOR: &str = include_str!("supervisor.sh");
const WATCHDOG_TIMEOUT: Duration = Duration::from_millis(500);

/// A running command. Dropping it kills the command.
pub(crate) struct Job {
    process: Box<dyn ChildWrapper>,
    lifeline: Option<ChildStdin>,
}

impl Job {
    /// Starts `command` in bash, and returns its standard output and error as one stream.
    /// `wrapper` is a program with arguments that is to start bash, or nothing.
    pub(crate) fn start(
        command: &str,
        wrapper: &[OsString],
        env: &Environment,
        folder: &Path,
    ) -> io::Result<(Self, ChildStdout)> {
        let mut supervisor = Launch::new("/bin/sh", env, folder);
        supervisor
            .args(["-c", &[KILL_TREE, SUPERVISOR].concat(), "qport"])
            .args(wrapper)
            .args(["bash", "-c", command])
            .detach();
        let Started { process, stdin, stdout, .. } = supervisor.start()?;
        Ok((Self { process, lifeline: Some(stdin) }, stdout))
    }

    /// Waits for the shell itself, not for what it left in the background.
    pub(crate) async fn exited(&mut self) -> io::Result<ExitStatus> {
        self.process.inner_mut().wait().await
    }

    /// Kills whatever is left of the command.
    pub(crate) async fn stop(mut self) {
        self.lifeline = None;
        if tokio::time::timeout(WATCHDOG_TIMEOUT, self.exited()).await.is_err() {
            // The command has killed its watchdog.
            let _ = self.process.start_kill();
        }
    }
}
