//! Every way in which qport keeps its own data on disk: private, never through a link, and in an order
//! that a crash cannot spoil.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The largest session file that is read. The unit tests fill a smaller one.
pub(crate) const MAX_FILE_BYTES: u64 = if cfg!(test) { 4 << 20 } else { 2 << 30 };

/// Tells whether a file is still the one that was read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, u64, i64, i64);

impl Stamp {
    pub(crate) fn of(metadata: &fs::Metadata) -> Self {
        Self(metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
    }

    #[allow(clippy::unnecessary_cast, reason = "the types of these fields differ between systems")]
    pub(crate) fn of_stat(stat: &rustix::fs::Stat) -> Self {
        Self(stat.st_ino as u64, stat.st_size as u64, stat.st_ctime as i64, stat.st_ctime_nsec as i64)
    }

    /// `None` if nothing has this name.
    pub(crate) fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }

    pub(crate) fn inode(self) -> u64 {
        self.0
    }

    pub(crate) fn size(self) -> u64 {
        self.1
    }

    /// When the file last changed in any way, by its file system's clock, in seconds and nanoseconds.
    pub(crate) fn changed_at(self) -> (i64, i64) {
        (self.2, self.3)
    }
}

/// A store can arrive with a checkout, so a link in it could lead to any file of the user's.
fn options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    options
}

fn open_with(options: &OpenOptions, action: &'static str, path: &Path) -> Result<File> {
    open_unless_link(options, path).and_then(regular).map_err(Error::io(action, path))
}

fn open_unless_link(options: &OpenOptions, path: &Path) -> io::Result<File> {
    let explain = |error: io::Error| match error.raw_os_error() {
        Some(libc::ELOOP) => io::Error::other("it is a symbolic link; put the file itself there"),
        _ => error,
    };
    options.open(path).map_err(explain)
}

fn regular(file: File) -> io::Result<File> {
    if file.metadata()?.is_file() { Ok(file) } else { Err(not_regular()) }
}

fn not_regular() -> io::Error {
    io::Error::other("it is not a plain file")
}

/// Reads a file of the user's, through links. A pipe or a device is not opened, since that may wait for ever.
pub fn read_regular(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let limit = ByteSize(max_bytes);
    let too_large = || io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {limit:.0}"));
    let len = Some(path.metadata()?).filter(fs::Metadata::is_file).ok_or_else(not_regular)?.len();
    if len > max_bytes {
        return Err(too_large());
    }
    // Both checks are made again, because the file may have been replaced or grown since.
    let file = regular(OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?)?;
    let mut bytes = Vec::with_capacity(len as usize + 1);
    file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes { Err(too_large()) } else { Ok(bytes) }
}

pub(crate) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether `path` still names the open `file`.
pub(crate) fn is_at(file: &File, path: &Path) -> bool {
    let identity = |metadata: io::Result<fs::Metadata>| metadata.ok().map(|metadata| (metadata.dev(), metadata.ino()));
    identity(file.metadata()) == identity(path.symlink_metadata())
}

/// The entries of a folder. A missing folder is an empty one, and a link to a folder is refused.
pub(crate) fn entries(folder: &Path) -> Result<impl Iterator<Item = fs::DirEntry> + use<>> {
    let entries = if has_folder(folder)? { fs::read_dir(folder).map(Some) } else { Ok(None) };
    Ok(entries.map_err(Error::io("read", folder))?.into_iter().flatten().flatten())
}

pub(crate) fn open(path: &Path) -> Result<File> {
    open_with(options().read(true), "read", path)
}

/// Opens a file empty.
pub(crate) fn create(path: &Path) -> Result<File> {
    step().map_err(Error::io("create", path))?;
    open_with(options().read(true).write(true).create(true).truncate(true), "create", path)
        .inspect(|_| give_to_folders_owner(path))
}

/// Opens a file as it is, or a new one.
pub(crate) fn open_or_create(path: &Path) -> Result<File> {
    step().map_err(Error::io("create", path))?;
    let file = open_with(options().read(true).write(true).create(true), "create", path)?;
    // One that was there may be a hard link to any file.
    if file.metadata().is_ok_and(|metadata| metadata.len() == 0) {
        give_to_folders_owner(path);
    }
    Ok(file)
}

pub(crate) fn open_if_present(path: &Path) -> Result<Option<File>> {
    match open(path) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    read_rest(&open(path)?, path)
}

pub(crate) fn read_rest(mut file: &File, path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    checked_len(file).and_then(|_| file.read_to_end(&mut bytes)).map_err(Error::io("read", path))?;
    Ok(bytes)
}

/// Reads one of many files that do not grow, with the fewest calls to the system.
pub(crate) fn read_into(path: &Path, bytes: &mut Vec<u8>) -> Result<()> {
    let mut file = open_unless_link(options().read(true), path).map_err(Error::io("read", path))?;
    bytes.resize(checked_len(&file).map_err(Error::io("read", path))?, 0);
    file.read_exact(bytes).map_err(Error::io("read", path))
}

fn checked_len(file: &File) -> io::Result<usize> {
    match Some(file.metadata()?).filter(fs::Metadata::is_file).ok_or_else(not_regular)?.len() {
        len @ ..=MAX_FILE_BYTES => Ok(len as usize),
        _ => Err(io::Error::other(format!("it is larger than the limit of {:.0}", ByteSize(MAX_FILE_BYTES)))),
    }
}

/// The value in a JSON file. `None` if the file is missing, cannot be read or does not parse.
pub(crate) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&read(path).ok()?).ok()
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    open_if_present(path)?.map(|file| read_rest(&file, path)).transpose()
}

pub(crate) fn write(file: &mut File, bytes: &[u8], path: &Path) -> Result<()> {
    let written = match step() {
        Ok(()) => file.write_all(bytes),
        // A disk that fills up takes part of the bytes.
        Err(injected) => file.write_all(&bytes[..bytes.len() / 2]).and(Err(injected)),
    };
    written.map_err(Error::io("write", path))
}

#[tracing::instrument(level = "debug", skip(file))]
pub(crate) fn sync(file: &File, path: &Path) -> Result<()> {
    step().and_then(|()| file.sync_data()).map_err(Error::io("sync", path))
}

/// Makes a file's name durable.
pub(crate) fn sync_folder_of(path: &Path) -> Result<()> {
    sync_folder(path.parent().unwrap_or(path))
}

#[tracing::instrument(name = "sync", level = "debug")]
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    let open = || OpenOptions::new().read(true).custom_flags(libc::O_DIRECTORY).open(folder);
    change("sync", folder, || open()?.sync_all())
}

/// Makes one change to the disk, at which the tests can inject a fault.
pub(crate) fn change<T>(action: &'static str, path: &Path, change: impl FnOnce() -> io::Result<T>) -> Result<T> {
    step().and_then(|()| change()).map_err(Error::io(action, path))
}

pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    step().and_then(|()| fs::rename(from, to)).map_err(Error::io("write", to))?;
    sync_folder_of(to)
}

/// Puts a new file in place of `path`, whole or not at all, and returns it.
pub(crate) fn replace(path: &Path, draft: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<File> {
    let mut file = create(draft)?;
    let filled = step().and_then(|()| fill(&mut file)).map_err(Error::io("write", path));
    let outcome = filled.and_then(|()| sync(&file, path)).and_then(|()| rename(draft, path));
    if outcome.is_err() {
        // On a full disk, the draft holds the space that the masters need.
        let _ = fs::remove_file(draft);
    }
    outcome.map(|()| file)
}

/// Replaces a small file that any process may write.
pub(crate) fn replace_shared(path: &Path, bytes: &[u8]) -> Result<()> {
    replace(path, &unique_draft(path), |file| file.write_all(bytes)).map(drop)
}

/// A name beside `path` that no other process uses.
pub(crate) fn unique_draft(path: &Path) -> std::path::PathBuf {
    path.with_extension(format!("{:x}.draft", rand::random::<u32>()))
}

/// Like [`replace`], for a file that can be written again. After a power cut it may be the old one, or empty.
pub(crate) fn replace_unsynced(
    path: &Path,
    draft: &Path,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<File> {
    let mut file = create(draft)?;
    let written = change("write", path, || fill(&mut file).and_then(|()| fs::rename(draft, path)));
    written.inspect_err(|_| drop(fs::remove_file(draft))).map(|()| file)
}

/// Copies a file, durably and whole or not at all.
pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    let mut source = open(from)?;
    replace(to, &unique_draft(to), |file| io::copy(&mut source, file).map(drop)).map(drop)
}

/// Like [`rename`], also to another file system.
pub(crate) fn move_file(from: &Path, to: &Path) -> Result<()> {
    match rename(from, to) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::CrossesDevices => {
            copy(from, to).and_then(|()| remove(from))
        }
        moved => moved,
    }
}

pub(crate) fn have_same_content(a: &Path, b: &Path) -> bool {
    matches!((read(a), read(b)), (Ok(a), Ok(b)) if a == b)
}

/// Removes a file or a folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    let is_folder = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
    match step().and_then(|()| if is_folder { fs::remove_dir_all(path) } else { fs::remove_file(path) }) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(Error::io("remove", path)(error)),
        _ => Ok(()),
    }
}

/// Whether a folder exists. It is an error if something else has its name.
pub(crate) fn has_folder(path: &Path) -> Result<bool> {
    const IN_THE_WAY: &str = "a file or a symbolic link has this name; move it away, or choose another store";
    match path.symlink_metadata() {
        Ok(metadata) if !metadata.is_dir() => Err(Error::io("use", path)(io::Error::other(IN_THE_WAY))),
        found => Ok(found.is_ok()),
    }
}

/// Creates a folder unless it exists.
pub(crate) fn ensure_folder(path: &Path) -> Result<()> {
    if has_folder(path)? { Ok(()) } else { ensure_folder_unsynced(path).and_then(|()| sync_folder_of(path)) }
}

/// The same for a folder that a power cut may take.
pub(crate) fn ensure_folder_unsynced(path: &Path) -> Result<()> {
    if has_folder(path)? {
        return Ok(());
    }
    match change("create", path, || DirBuilder::new().mode(0o700).create(path)) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        created => created.map(|()| give_to_folders_owner(path)),
    }
}

/// What root creates in a user's folder becomes that user's, or one run under `sudo` would lock them out.
pub(crate) fn give_to_folders_owner(path: &Path) {
    if rustix::process::geteuid().is_root()
        && let Some(folder) = path.parent().and_then(|folder| folder.metadata().ok()).filter(|folder| folder.uid() != 0)
    {
        // Some file systems have no owners.
        let _ = std::os::unix::fs::lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
}

/// Whether something is mounted at this folder, also another folder of the same file system.
pub(crate) fn is_mount_point(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
        let found = statx(CWD, folder, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
        if let Some(found) = found.ok().filter(|found| found.stx_attributes_mask.contains(StatxAttributes::MOUNT_ROOT))
        {
            return found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        }
    }
    let device = |path: &Path| path.symlink_metadata().ok().map(|metadata| metadata.dev());
    device(folder).is_some_and(|own| folder.parent().and_then(device) != Some(own))
}

/// Precedes each change to the disk. The tests make it fail.
#[cfg(not(test))]
fn step() -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
use test_faults::step;

#[cfg(test)]
pub(crate) mod test_faults;

#[cfg(test)]
mod tests;
