//! Reads the texts that customise a session.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::system::disk::read_regular;
use crate::system::text::decode;

const MAX_TEXT_BYTES: u64 = 1024 * 1024;

type Test = dyn Fn(&Path) -> bool + Send + Sync;

/// The files that rules guard against reading. No link or import brings one into a request.
#[derive(Clone, Default)]
pub(crate) struct GuardedFiles(Option<Arc<Test>>);

impl GuardedFiles {
    pub(crate) fn new(test: impl Fn(&Path) -> bool + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(test)))
    }

    pub(super) fn contains(&self, path: &Path) -> bool {
        self.0.as_ref().is_some_and(|test| test(path))
    }

    /// It is an error if `path` is a link to one of them.
    pub(crate) fn check_link(&self, path: &Path) -> io::Result<()> {
        let real = path.canonicalize()?;
        if real != path && self.contains(&real) {
            Err(io::Error::other("it links to a file that a rule guards"))
        } else {
            Ok(())
        }
    }
}

impl std::fmt::Debug for GuardedFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("GuardedFiles")
    }
}

/// Reads a text that will be sent unasked. A checkout's file must really lie within `boundary`,
/// or a link in it could send any file of the user's.
pub(crate) fn read_text(path: &Path, boundary: Option<&Path>) -> io::Result<String> {
    let real = path.canonicalize()?;
    if boundary.is_some_and(|boundary| !real.starts_with(boundary)) {
        return Err(io::Error::other("it links to a file outside the workspace"));
    }
    Ok(decode(&read_regular(&real, MAX_TEXT_BYTES)?).replace("\r\n", "\n").replace('\r', "\n").trim().to_owned())
}
