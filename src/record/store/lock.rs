//! One writer per session, by a lock that the kernel drops with its process.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;

use super::folders::{Area, Folders};
use crate::session::SessionId;
use crate::system::disk;
use crate::{Error, Result};

/// How long to keep trying while a reader tests the lock, or its new holder has not written its name yet.
const RETRY_TIMEOUT: Duration = Duration::from_millis(200);
const BRIEF_HOLDER_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(1);
const UNNAMED_HOLDER: &str = "another process";
const MAX_HOLDER_BYTES: u64 = 200;

/// The name of a holder that only brings the copy up to date. A writer waits for it.
const BRIEF_HOLDER: &str = "a reader";

/// What to do about a lock that a writer holds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Waiting {
    Yes,
    No,
    /// Like `No`, for one who will hold it so briefly that no writer should fail for it.
    Briefly,
}

#[derive(Debug)]
pub(super) struct Lock {
    file: File,
    path: PathBuf,
}

/// Takes a session's lock. If it is held, waits or fails with [`Error::Busy`].
#[tracing::instrument(level = "debug", skip_all, fields(session = %id))]
pub(super) fn lock(folders: &Folders, id: &SessionId, waiting: Waiting) -> Result<Lock> {
    folders.prepare(Area::Locks)?;
    let path = folders.part(Area::Locks, id);
    let mut waited = Duration::ZERO;
    loop {
        let mut file = disk::open_or_create(&path)?;
        match if waiting == Waiting::Yes { file.lock().map_err(TryLockError::Error) } else { file.try_lock() } {
            // The last holder removes the file, and a lock on a removed file guards nothing.
            Ok(()) if !disk::is_at(&file, &path) => {}
            Ok(()) => {
                let holder = match waiting {
                    Waiting::Briefly => BRIEF_HOLDER.to_owned(),
                    _ => format!("process {} since {:.0}", std::process::id(), Timestamp::now()),
                };
                // The name only informs, and a purge must get the lock on a full disk.
                let _ = file.set_len(0).map(|()| disk::write(&mut file, holder.as_bytes(), &path));
                return Ok(Lock { file, path });
            }
            Err(TryLockError::WouldBlock) => {
                let holder = holder(&file).filter(|holder| holder != UNNAMED_HOLDER);
                let is_brief = holder.as_deref() == Some(BRIEF_HOLDER);
                let timeout = if is_brief { BRIEF_HOLDER_TIMEOUT } else { RETRY_TIMEOUT };
                if (holder.is_some() && !is_brief) || waited >= timeout {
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
    disk::open(&folders.part(Area::Locks, id))
        .is_ok_and(|file| holder(&file).is_some_and(|holder| holder != BRIEF_HOLDER))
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
