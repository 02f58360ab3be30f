//! Every way in which the store touches the disk: private, never through a link, and in an order
//! that a crash cannot spoil.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The largest session file or journal that is read.
pub(super) const MAX_FILE_BYTES: u64 = 2 << 30;

/// Tells whether a file is still the one that was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub(super) fn of(metadata: &fs::Metadata) -> Self {
        Self(metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
    }
}

/// A store can arrive with a checkout, so a link in it could lead to any file of the user's.
fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

fn open_with(options: &OpenOptions, action: &'static str, path: &Path) -> Result<File> {
    let explain = |error: io::Error| match error.raw_os_error() {
        Some(libc::ELOOP) => io::Error::other("it is a symbolic link; put the file itself there"),
        _ => error,
    };
    options.open(path).map_err(explain).map_err(Error::io(action, path))
}

pub(super) fn open(path: &Path) -> Result<File> {
    open_with(options().read(true), "read", path)
}

/// Opens a file empty.
pub(super) fn create(path: &Path) -> Result<File> {
    step().map_err(Error::io("create", path))?;
    open_with(options().read(true).write(true).create(true).truncate(true), "create", path)
}

/// Opens a file as it is, or a new one.
pub(super) fn open_or_create(path: &Path) -> Result<File> {
    step().map_err(Error::io("create", path))?;
    open_with(options().read(true).write(true).create(true), "create", path)
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>> {
    read_rest(&open(path)?, path)
}

pub(super) fn read_rest(mut file: &File, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    checked_len(file).and_then(|_| file.read_to_end(&mut bytes)).map_err(Error::io("read", path))?;
    Ok(bytes)
}

/// Reads one of many files that do not grow, with the fewest calls to the system.
pub(super) fn read_into(path: &Path, bytes: &mut Vec<u8>) -> Result<()> {
    let mut file = open(path)?;
    bytes.resize(checked_len(&file).map_err(Error::io("read", path))?, 0);
    file.read_exact(bytes).map_err(Error::io("read", path))
}

fn checked_len(file: &File) -> io::Result<usize> {
    match file.metadata()?.len() {
        len @ ..=MAX_FILE_BYTES => Ok(len as usize),
        _ => Err(io::Error::other("it is larger than the limit of 2 GiB")),
    }
}

pub(super) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match read(path) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn write(file: &mut File, bytes: &[u8], path: &Path) -> Result<()> {
    let written = match step() {
        Ok(()) => file.write_all(bytes),
        // A disk that fills up takes part of the bytes.
        Err(injected) => file.write_all(&bytes[..bytes.len() / 2]).and(Err(injected)),
    };
    written.map_err(Error::io("write", path))
}

pub(super) fn sync(file: &File, path: &Path) -> Result<()> {
    step().and_then(|()| file.sync_data()).map_err(Error::io("sync", path))
}

/// Makes a file's name durable.
pub(super) fn sync_folder_of(path: &Path) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    step().and_then(|()| File::open(folder)?.sync_all()).map_err(Error::io("sync", folder))
}

pub(super) fn rename(from: &Path, to: &Path) -> Result<()> {
    step().and_then(|()| fs::rename(from, to)).map_err(Error::io("write", to))?;
    sync_folder_of(to)
}

/// Puts a new file in place of `path`, whole or not at all, and returns it.
pub(super) fn replace(path: &Path, draft: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<File> {
    let mut file = create(draft)?;
    let filled = step().and_then(|()| fill(&mut file)).map_err(Error::io("write", path));
    let outcome = filled.and_then(|()| sync(&file, path)).and_then(|()| rename(draft, path));
    if outcome.is_err() {
        // On a full disk, the draft holds the space that the journal needs.
        let _ = fs::remove_file(draft);
    }
    outcome.map(|()| file)
}

/// Replaces a small file that any process may write.
pub(super) fn replace_shared(path: &Path, value: &impl Serialize) -> Result<()> {
    let draft = path.with_extension(format!("{:x}.draft", rand::random::<u32>()));
    replace(path, &draft, |file| file.write_all(&serde_json::to_vec(value)?)).map(drop)
}

/// Removes a file or a folder, if it is there.
pub(super) fn remove(path: &Path) -> Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    match step().and_then(|()| if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) }) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io("remove", path)(error)),
        _ => Ok(()),
    }
}

/// Creates a folder unless it exists, and tells whether it is new.
pub(super) fn ensure_folder(path: &Path) -> Result<bool> {
    let created = match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => return Ok(false),
        Ok(_) => {
            Err(io::Error::other("a file or a symbolic link has this name; move it away, or choose another store"))
        }
        Err(_) => step().and_then(|()| DirBuilder::new().mode(0o700).create(path)),
    };
    match created {
        Ok(()) => sync_folder_of(path).map(|()| true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(Error::io("create", path)(error)),
    }
}

/// Precedes each change to the disk. The tests make it fail.
#[cfg(not(test))]
fn step() -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
use super::fault_tests::step;
