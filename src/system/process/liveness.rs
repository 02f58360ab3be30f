//! Tells whether another program's process still runs.

use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

/// A process. On Linux its start time tells it from a later one with the same number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ProcessId {
    pub number: i32,
    started: Option<u64>,
}

impl ProcessId {
    pub(crate) fn of(number: i32) -> Self {
        Self { number, started: start_time(number) }
    }

    /// The process that started this one.
    pub(crate) fn parent() -> Self {
        Self::of(Pid::as_raw(rustix::process::getppid()))
    }

    pub(crate) fn is_alive(self) -> bool {
        if cfg!(target_os = "linux") {
            return self.started.is_some() && start_time(self.number) == self.started;
        }
        Pid::from_raw(self.number.max(0)).is_some_and(|pid| test_kill_process(pid) != Err(rustix::io::Errno::SRCH))
    }
}

/// `None` for a process that has ended, also if its parent has not collected it yet.
fn start_time(number: i32) -> Option<u64> {
    /// Counted from the state, which follows the program's name.
    const START_TIME_FIELD: usize = 19;
    let stat = std::fs::read_to_string(format!("/proc/{number}/stat")).ok()?;
    let (_, fields) = stat.rsplit_once(") ")?;
    fields.split(' ').nth(START_TIME_FIELD).filter(|_| !fields.starts_with(['Z', 'X']))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_is_alive_until_it_ends() {
        let mut child = std::process::Command::new("/bin/sleep").env_clear().arg("60").spawn().unwrap();
        let id = ProcessId::of(child.id().cast_signed());
        assert!(id.is_alive());
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(!id.is_alive());
        assert!(!ProcessId::of(-1).is_alive());
    }
}
