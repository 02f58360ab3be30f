//! Writes an exported session, for its owner alone to read.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

const OWNER_ONLY: u32 = 0o600;

pub(super) fn save(path: &Path, text: &str, replaces: bool) -> io::Result<()> {
    // A pipe or a device, such as `/dev/stdout`, is only written to.
    let is_file = path.metadata().map_or(true, |found| found.is_file());
    let mut options = File::options();
    options.write(true).create(true).truncate(true).create_new(is_file && !replaces).mode(OWNER_ONLY);
    let mut file = options.open(path).map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => io::Error::other("it exists; name another file, or pass --force"),
        _ => error,
    })?;
    if is_file && replaces {
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    file.write_all(text.as_bytes())
}
