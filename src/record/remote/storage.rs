//! What a remote has to offer.

use std::io;
use std::time::Duration;

use async_trait::async_trait;

use crate::session::SessionId;

/// An upload shows no progress, so one that is slower than this counts as stalled.
const MIN_BYTES_PER_SECOND: u64 = 50_000;

/// How a remote's files are stored. Its text, `v1` or `v2`, is the first part of each file's name.
#[derive(Debug, Clone, Copy, strum::Display, strum::IntoStaticStr)]
pub(super) enum Layout {
    #[strum(serialize = "v1")]
    Plain,
    /// The same files, each encrypted.
    #[strum(serialize = "v2")]
    Private,
}

/// A file on a remote.
#[derive(Debug, Clone)]
pub(super) struct RemoteFile {
    /// Its whole name, for [`Storage::read`] and for messages.
    pub key: String,
    pub size: u64,
    /// It changes when the content does.
    pub tag: String,
}

impl RemoteFile {
    pub(super) fn name(&self) -> &str {
        self.key.rsplit('/').next().unwrap_or_default()
    }
}

/// A name within a session's folder, and the bytes for it.
#[derive(Debug, Clone)]
pub(super) struct NewFile {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// What one push sends.
#[derive(Debug)]
pub(super) struct Upload {
    pub parts: Vec<NewFile>,
    pub segment: NewFile,
    /// `None` in the middle of a turn. Some servers take only one write a second to a name.
    pub summary: Option<Vec<u8>>,
}

impl Upload {
    pub(super) fn size(&self) -> u64 {
        self.parts.iter().chain([&self.segment]).map(|file| file.bytes.len() as u64).sum::<u64>()
            + self.summary.as_ref().map_or(0, Vec::len) as u64
    }
}

#[async_trait]
pub(super) trait Storage: Send + Sync {
    /// Whether the server has to prove that it refuses to create a file twice.
    fn needs_check(&self) -> bool {
        false
    }

    /// It is an error of the kind `Unsupported` if it does not.
    async fn check(&self) -> io::Result<()> {
        Ok(())
    }

    /// A session's segments and their parts, at least from the number `first` on.
    async fn files(&self, id: &SessionId, first: u64) -> io::Result<Vec<RemoteFile>>;

    /// The summary of every session. Each is named by its ID.
    async fn summaries(&self) -> io::Result<Vec<RemoteFile>>;

    async fn read(&self, file: &RemoteFile) -> io::Result<Vec<u8>>;

    /// Stores the parts, then the segment unless its name is taken, and then the summary. Returns the segment's tag.
    ///
    /// After an error, the segment may be there all the same.
    async fn publish(&self, id: &SessionId, upload: Upload) -> io::Result<String>;

    async fn remove(&self, id: &SessionId) -> io::Result<()>;
}

/// How long to wait for a remote to answer.
#[derive(Debug, Clone, Copy)]
pub(super) struct Timeout(pub Duration);

impl Timeout {
    /// The time for a request that carries this many bytes.
    pub(super) fn for_bytes(self, bytes: u64) -> Duration {
        self.0 + Duration::from_secs(bytes / MIN_BYTES_PER_SECOND)
    }
}

pub(super) fn timed_out(limit: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} s", limit.as_secs()))
}
