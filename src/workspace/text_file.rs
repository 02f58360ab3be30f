//! Reads the texts that customise a session.

use std::io;
use std::path::Path;

use crate::disk::read_regular;
use crate::text::decode;

const MAX_TEXT_BYTES: u64 = 1024 * 1024;

/// Reads a text that will be sent unasked. A checkout's file must really lie within `boundary`,
/// or a link in it could send any file of the user's.
pub(crate) fn read_text(path: &Path, boundary: Option<&Path>) -> io::Result<String> {
    let real = path.canonicalize()?;
    if boundary.is_some_and(|boundary| !real.starts_with(boundary)) {
        return Err(io::Error::other("it links to a file outside the workspace"));
    }
    Ok(decode(&read_regular(&real, MAX_TEXT_BYTES)?).replace("\r\n", "\n").replace('\r', "\n").trim().to_owned())
}
