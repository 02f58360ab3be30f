//! One JSON value to a line, in both directions. Threads do the waiting, so a slow client holds up no session.

use std::io::{self, BufRead, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::cli::terminal;

/// Twice the largest prompt, for its escapes and images.
const MAX_LINE_BYTES: u64 = 64 << 20;
/// A client that leaves this much unread, and then reads nothing for `TIMEOUT`, counts as gone.
const MAX_UNREAD_BYTES: usize = 16 << 20;
const TIMEOUT: Duration = Duration::from_secs(5);
const PIECE_BYTES: usize = 16 << 10;

/// Each line, or why it is no JSON. It ends with the input.
pub(super) fn read_lines() -> tokio::sync::mpsc::Receiver<Result<Value, String>> {
    let (sender, lines) = tokio::sync::mpsc::channel(8);
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        loop {
            let mut line = Vec::new();
            let parsed = match input.by_ref().take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line) {
                Ok(0) | Err(_) => return,
                Ok(count) if count as u64 > MAX_LINE_BYTES => {
                    let _ = (!line.ends_with(b"\n")).then(|| input.skip_until(b'\n'));
                    Err("a line is longer than 64 MiB; put the text in a file and name that".to_owned())
                }
                Ok(_) if line.trim_ascii().is_empty() => continue,
                Ok(_) => {
                    qport::io::mend_surrogates(&mut line);
                    qport::io::parse_json(&qport::io::decode(&line))
                        .map_err(|error| format!("a line cannot be read as JSON: {error}"))
                }
            };
            if sender.blocking_send(parsed).is_err() {
                return;
            }
        }
    });
    lines
}

#[derive(Default)]
struct ByteCounts {
    sent: AtomicUsize,
    written: AtomicUsize,
}

/// Standard output. Sending never waits.
#[derive(Clone)]
pub(super) struct Output {
    lines: mpsc::Sender<String>,
    counts: Arc<ByteCounts>,
    /// Cancelled when the client has died or has stopped reading.
    pub gone: CancellationToken,
}

impl Output {
    pub(super) fn open() -> Self {
        let (lines, queue) = mpsc::channel::<String>();
        let output = Self { lines, counts: Arc::default(), gone: CancellationToken::new() };
        let counts = Arc::clone(&output.counts);
        let gone = output.gone.clone();
        std::thread::spawn(move || {
            let write = |piece: &[u8]| {
                let mut stdout = io::stdout().lock();
                stdout
                    .write_all(piece)
                    .and_then(|()| stdout.flush())
                    .map(|()| _ = counts.written.fetch_add(piece.len(), Ordering::Relaxed))
            };
            if queue.iter().try_for_each(|line| line.as_bytes().chunks(PIECE_BYTES).try_for_each(write)).is_err() {
                gone.cancel();
            }
        });
        // A turn can be silent for long, and no write would then show that the other end is closed.
        let gone = output.gone.clone();
        std::thread::spawn(move || {
            let stdout = io::stdout();
            let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
            while poll(&mut watched, None) == Err(rustix::io::Errno::INTR) {}
            if watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
                gone.cancel();
            }
        });
        let watched = output.clone();
        tokio::spawn(async move {
            while !watched.is_stuck_beyond(MAX_UNREAD_BYTES).await {}
            watched.gone.cancel();
        });
        output
    }

    pub(super) fn send(&self, message: &impl Serialize) {
        if let Some(line) = terminal::json_line(message).ok().filter(|_| !self.gone.is_cancelled()) {
            self.counts.sent.fetch_add(line.len(), Ordering::Relaxed);
            // If the thread has ended, the client is gone.
            let _ = self.lines.send(line);
        }
    }

    fn written(&self) -> usize {
        self.counts.written.load(Ordering::Relaxed)
    }

    fn unread(&self) -> usize {
        self.counts.sent.load(Ordering::Relaxed).saturating_sub(self.written())
    }

    /// Waits a while, and tells whether more than `limit` was unread all that time, with nothing written.
    async fn is_stuck_beyond(&self, limit: usize) -> bool {
        let was_beyond = self.unread() > limit;
        let written = self.written();
        tokio::time::sleep(TIMEOUT).await;
        was_beyond && self.written() == written
    }

    /// Lets other tasks run, and waits if the client is far behind.
    #[cfg(feature = "acp")]
    pub(super) async fn make_room(&self) {
        tokio::task::yield_now().await;
        self.drain_to(MAX_UNREAD_BYTES / 16).await;
    }

    /// Waits until all is written, or the client does not take it.
    pub(super) async fn drain(&self) {
        self.drain_to(0).await;
    }

    async fn drain_to(&self, limit: usize) {
        let drained = async {
            while self.unread() > limit {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        tokio::select! {
            () = drained => {}
            () = self.gone.cancelled() => {}
            () = async { while !self.is_stuck_beyond(limit).await {} } => self.gone.cancel(),
        }
    }
}
