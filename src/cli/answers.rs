//! Reads the user's answer to a question from the terminal.

use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::terminal::{can_ask, inert_line};

/// How often the open question has been withdrawn. A reader stops when this changes.
static WITHDRAWALS: AtomicUsize = AtomicUsize::new(0);
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };

pub(super) fn withdraw_question() {
    WITHDRAWALS.fetch_add(1, Ordering::SeqCst);
}

/// Reads a line, unless the question is withdrawn first: a read that was left waiting would take a chat's next prompt.
pub(super) fn read_answer(prompt: &str) -> Option<String> {
    let withdrawals = WITHDRAWALS.load(Ordering::SeqCst);
    // What was typed before the question was shown cannot be meant as its answer.
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    let _ = write!(io::stderr(), "{}", inert_line(prompt));
    loop {
        let is_ready = has_line_soon();
        if WITHDRAWALS.load(Ordering::SeqCst) != withdrawals {
            return None;
        } else if is_ready {
            break;
        }
    }
    Some(io::stdin().lines().next().and_then(Result::ok).unwrap_or_default().trim().to_owned())
}

fn has_line_soon() -> bool {
    let stdin = io::stdin();
    let mut watched = [PollFd::new(&stdin, PollFlags::IN)];
    let is_ready = poll(&mut watched, Some(&POLL_INTERVAL)).is_ok_and(|ready| ready > 0);
    // macOS cannot poll `/dev/tty`, but it can count what has been typed.
    if watched[0].revents().contains(PollFlags::NVAL) {
        std::thread::sleep(POLL_INTERVAL.try_into().unwrap_or_default());
        return rustix::io::ioctl_fionread(&stdin) != Ok(0);
    }
    is_ready
}

/// Asks a question whose default is no. Without a terminal that is the answer.
pub(super) fn confirm(question: &str) -> bool {
    can_ask()
        && read_answer(&format!("{question} [y/N] "))
            .is_some_and(|answer| ["y", "yes"].contains(&answer.to_lowercase().as_str()))
}
