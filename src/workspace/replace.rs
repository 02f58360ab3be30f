//! Writes a file of the user's so that a crash leaves the old content or the new.

use std::fs::{self, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

/// Puts `bytes` at `path`, and creates the folders above it.
///
/// A file that was there keeps its owner and permissions. A new one gets `mode_if_new`, less the umask.
pub fn replace_file(path: &Path, bytes: &[u8], mode_if_new: u32) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new()
        .prefix(".qport")
        .permissions(Permissions::from_mode(mode_if_new))
        .tempfile_in(folder)?;
    if let Some(old) = path.symlink_metadata().ok().filter(Metadata::is_file) {
        // Only root can give a file away, and only root needs to.
        let _ = std::os::unix::fs::fchown(draft.as_file(), Some(old.uid()), Some(old.gid()));
        draft.as_file().set_permissions(old.permissions())?;
    }
    draft.write_all(bytes)?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    Ok(())
}
