//! The one place that starts programs. Each gets the caller's environment alone, and a watchdog ends those that run in the background.

mod bubblewrap;
mod child;
mod environment;
mod job;
mod launch;
mod liveness;
mod pty;
mod seccomp;
mod watchdog;

pub(crate) use bubblewrap::{Bubblewrap, Exposure, Mounts};
pub(crate) use child::Child;
pub(crate) use environment::{CREDENTIALS, Environment, SCRUB};
pub(crate) use job::{Job, Script};
pub(crate) use launch::Launch;
pub(crate) use liveness::ProcessId;
pub(crate) use pty::Pty;
