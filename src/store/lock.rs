//! One writer per session, by a lock that the kernel drops with its process.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::folders::{Area, Folders};
use crate::disk;
use crate::session::SessionId;
use crate::{Error, Result};

/// How long to keep trying while a reader tests the lock, or its new holder has not written its name yet.
const RETRY_TIMEOUT: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(1);
const UNNAMED_HOLDER: &str = "another process";
const MAX_HOLDER_BYTES: u64 = 200;

#[derive(Debug)]
pub(super) struct Lock {
    file: File,
    path: PathBuf,
}

fn lock_path(folders: &Folders, id: &SessionId) -> PathBuf {
    folders.area(Area::Locks).join(id.as_str())
}

/// Takes a session's lock. If it is held, waits or fails with [`Error::Busy`].
pub(super) fn lock(folders: &Folders, id: &SessionId, wait: bool) -> Result<Lock> {
    folders.prepare(Area::Locks)?;
    let path = lock_path(folders, id);
    let mut waited = Duration::ZERO;
    loop {
        let mut file = disk::open_or_create(&path)?;
        match if wait { file.lock().map_err(TryLockError::Error) } else { file.try_lock() } {
            // The last holder removes the file, and a lock on a removed file guards nothing.
            Ok(()) if !disk::is_at(&file, &path) => {}
            Ok(()) => {
                let holder = format!("process {} since {:.0}", std::process::id(), Timestamp::now());
                // The name only informs, and a purge must get the lock on a full disk.
                let _ = file.set_len(0).map(|()| disk::write(&mut file, holder.as_bytes(), &path));
                return Ok(Lock { file, path });
            }
            Err(TryLockError::WouldBlock) => {
                let holder = holder(&file).filter(|holder| holder != UNNAMED_HOLDER);
                if holder.is_some() || waited >= RETRY_TIMEOUT {
                    return Err(Error::Busy { id: id.clone(), holder: holder.unwrap_or(UNNAMED_HOLDER.to_owned()) });
                }
                std::thread::sleep(PAUSE);
                waited += PAUSE;
            }
            Err(TryLockError::Error(error)) => return Err(Error::io("lock", &path)(error)),
        }
    }
}

pub(super) fn is_running(folders: &Folders, id: &SessionId) -> bool {
    disk::open(&lock_path(folders, id)).is_ok_and(|file| has_writer(&file))
}

/// The writer that holds a lock file, if one does.
pub(super) fn holder(file: &File) -> Option<String> {
    let name = || io::read_to_string(file.take(MAX_HOLDER_BYTES)).ok().filter(|name| !name.is_empty());
    has_writer(file).then(|| name().unwrap_or(UNNAMED_HOLDER.to_owned()))
}

/// Only a writer's lock keeps out a shared one.
fn has_writer(file: &File) -> bool {
    let has_writer = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = file.unlock();
    has_writer
}

impl Lock {
    pub(super) fn is_in_place(&self) -> bool {
        disk::is_at(&self.file, &self.path)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.is_in_place() {
            let _ = fs::remove_file(&self.path);
        }
        // Closing is not enough while a child that another thread forked still shares the file.
        let _ = self.file.unlock();
    }
}
