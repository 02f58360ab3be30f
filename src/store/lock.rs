//! One writer per session, by a lock that the kernel drops with its process.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::disk;
use super::folders::{Area, Folders};
use crate::session::SessionId;
use crate::{Error, Result};

/// How long to keep trying while a reader tests the lock, or its new holder has not written its name yet.
const RETRY_TIMEOUT: Duration = Duration::from_millis(200);
const PAUSE: Duration = Duration::from_millis(1);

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
            Ok(()) if !is_at(&file, &path) => {}
            Ok(()) => {
                let holder = format!("process {} since {:.0}", std::process::id(), Timestamp::now());
                file.set_len(0).map_err(Error::io("write", &path))?;
                disk::write(&mut file, holder.as_bytes(), &path)?;
                return Ok(Lock { file, path });
            }
            Err(TryLockError::WouldBlock) => {
                let holder = io::read_to_string(&file).unwrap_or_default();
                if waited >= RETRY_TIMEOUT || (has_writer(&file) && !holder.is_empty()) {
                    let holder = if holder.is_empty() { "another process".to_owned() } else { holder };
                    return Err(Error::Busy { id: id.clone(), holder });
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

/// Only a writer's lock keeps out a shared one.
fn has_writer(file: &File) -> bool {
    let has_writer = matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
    let _ = file.unlock();
    has_writer
}

fn is_at(file: &File, path: &Path) -> bool {
    let inode = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|metadata| metadata.ino());
    inode(file.metadata()) == inode(path.symlink_metadata())
}

impl Lock {
    pub(super) fn is_in_place(&self) -> bool {
        is_at(&self.file, &self.path)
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
