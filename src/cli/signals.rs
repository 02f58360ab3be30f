//! Ctrl-C, and the signals that mean the same to a turn.

use std::io;

use futures_util::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub(super) struct Signals {
    interrupt: Signal,
    /// Those that end a chat too, not only its turn.
    terminations: Vec<Signal>,
    is_terminated: bool,
}

impl Signals {
    /// From here on these signals no longer kill the process.
    pub(super) fn listen() -> io::Result<Self> {
        let hangup = Some(SignalKind::hangup()).filter(|_| !is_ignored(libc::SIGHUP));
        let terminations =
            [SignalKind::terminate()].into_iter().chain(hangup).map(signal).collect::<io::Result<_>>()?;
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminations, is_terminated: false })
    }

    pub(super) async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            () = any(&mut self.terminations) => self.is_terminated = true,
        }
    }

    /// Waits for a signal that ends a chat. A Ctrl-C meanwhile is used up, or it would stop the next turn.
    pub(super) async fn termination(&mut self) {
        while !self.is_terminated {
            self.next().await;
        }
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.is_terminated
    }
}

/// Finishes short work that must not stop half-way, such as writing files back, even after Ctrl-C.
pub(super) fn held_back<T>(work: impl FnOnce() -> T) -> Result<T, super::failure::Failure> {
    Ok(super::runtime::block_on(async { Signals::listen().map(|_signals| work()) })??)
}

async fn any(signals: &mut [Signal]) {
    select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
}

/// Whether the parent asked for a signal to be ignored, as `nohup` does.
#[cfg(target_os = "linux")]
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

/// Elsewhere only unsafe code can tell.
#[cfg(not(target_os = "linux"))]
fn is_ignored(_signal: i32) -> bool {
    false
}
