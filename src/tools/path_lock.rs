//! Lets one call at a time change a file. Calls for other files do not wait.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};

static LOCKED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
static RELEASED: Condvar = Condvar::new();

/// A claim on one path within this process. Dropping it lets the next call go on.
pub(super) struct PathLock(PathBuf);

impl PathLock {
    /// Blocks until nobody else holds `path`, which must have no links in it.
    pub(super) fn acquire(path: &Path) -> Self {
        let locked = LOCKED.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = RELEASED.wait_while(locked, |locked| locked.contains(path));
        waited.unwrap_or_else(PoisonError::into_inner).insert(path.to_owned());
        Self(path.to_owned())
    }
}

impl Drop for PathLock {
    fn drop(&mut self) {
        LOCKED.lock().unwrap_or_else(PoisonError::into_inner).remove(&self.0);
        RELEASED.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changes_of_one_file_take_turns_while_another_file_is_held() {
        let folder = tempfile::tempdir().unwrap();
        let counter = folder.path().join("counter");
        std::fs::write(&counter, "0").unwrap();
        let _other = PathLock::acquire(&folder.path().join("other"));
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..25 {
                        let _lock = PathLock::acquire(&counter);
                        let count: u32 = std::fs::read_to_string(&counter).unwrap().parse().unwrap();
                        std::fs::write(&counter, (count + 1).to_string()).unwrap();
                    }
                });
            }
        });
        assert_eq!(std::fs::read_to_string(&counter).unwrap(), "200");
    }
}
