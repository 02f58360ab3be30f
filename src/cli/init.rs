//! The duties of a container's first process, which inherits every orphan and has to collect it.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use futures_util::future::select_all;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

const PASSED_ON: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

/// Runs a program to its end, passes signals on to it, and collects all other children meanwhile.
///
/// The process must start nothing else, since this would take those children's exit statuses too.
pub(super) async fn run_as_init(program: &Path, args: &[OsString]) -> io::Result<ExitStatus> {
    let listen = |which: Signal| signal(SignalKind::from_raw(which.as_raw()));
    let mut child_ended = listen(Signal::CHILD)?;
    let mut signals = PASSED_ON.into_iter().map(listen).collect::<io::Result<Vec<_>>>()?;
    let child = Pid::from_child(&Command::new(program).args(args).spawn()?);
    loop {
        while let Some((ended, status)) = wait(WaitOptions::NOHANG)? {
            if ended == child {
                return Ok(ExitStatus::from_raw(status.as_raw()));
            }
        }
        tokio::select! {
            _ = child_ended.recv() => {}
            (_, index, _) = select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))) => {
                kill_process(child, PASSED_ON[index])?;
            }
        }
    }
}
