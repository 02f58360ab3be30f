//! Ctrl-C, and the signals that mean the same.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub(super) struct Signals(Vec<Signal>);

impl Signals {
    /// From here on these signals no longer kill the process.
    pub(super) fn listen() -> io::Result<Self> {
        let hangup = Some(SignalKind::hangup()).filter(|_| !is_ignored(libc::SIGHUP));
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        kinds.map(signal).collect::<io::Result<_>>().map(Self)
    }

    pub(super) async fn next(&mut self) {
        futures_util::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

/// Whether the parent asked for a signal to be ignored, as `nohup` does. Only Linux says.
fn is_ignored(signal: i32) -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}
