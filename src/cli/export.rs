//! Writes an exported session, for its owner alone to read.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub(super) fn save(path: &Path, text: &str, replaces: bool) -> io::Result<()> {
    if path.is_file() && !replaces {
        return Err(io::Error::other("it exists; name another file, or pass --force"));
    }
    std::fs::OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)?
        .write_all(text.as_bytes())
}
