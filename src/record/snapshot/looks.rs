//! Gives the looks at a work tree one order, among parallel subagents and whatever the clock does.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use crate::system::disk;

/// Lets one subagent look at a time. Clones share it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Looks(Arc<Mutex<()>>);

impl Looks {
    pub(super) fn begin(&self) -> MutexGuard<'_, ()> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The time now, or just after the last one that this gave for `folder` if the clock has been set back since.
pub(super) fn next_instant(folder: &Path) -> Timestamp {
    let now = Timestamp::now();
    let Ok(file) = disk::open_or_create(&folder.join("last-instant")) else { return now };
    let mut last = [0; 8];
    let earliest = file.read_exact_at(&mut last, 0).map(|()| i128::from(i64::from_le_bytes(last)) + 1);
    let next =
        earliest.ok().and_then(|earliest| Timestamp::from_nanosecond(earliest).ok()).map_or(now, |at| at.max(now));
    // If this is lost, the order is the clock's.
    let _ = file.write_all_at(&(next.as_nanosecond() as i64).to_le_bytes(), 0);
    next
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instants_go_on_rising_when_the_clock_is_behind() {
        let folder = tempfile::tempdir().unwrap();
        let in_an_hour = Timestamp::now() + jiff::SignedDuration::from_hours(1);
        std::fs::write(folder.path().join("last-instant"), (in_an_hour.as_nanosecond() as i64).to_le_bytes()).unwrap();
        let [first, second] = [(); 2].map(|()| next_instant(folder.path()));
        assert!(in_an_hour < first && first < second);
    }
}
