//! Everything that can go wrong, as data. Hints and exit codes are the caller's business.

use std::io;
use std::path::{Path, PathBuf};

use crate::session::{FORMAT_VERSION, SessionId};

/// The result of a qport operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Its message includes the cause, so it has no `source` that would print that again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum Error {
    /// Nothing in the store has this ID, prefix or title.
    #[error("no session matches {query:?} in {}", directory.display())]
    #[non_exhaustive]
    NoSuchSession { query: String, directory: PathBuf },

    /// A prefix or title fits more than one session.
    #[error("{query:?} matches several sessions: {}", list(candidates))]
    #[non_exhaustive]
    AmbiguousSession { query: String, candidates: Vec<SessionId> },

    /// Another writer has the session open.
    #[error("{id} is being written by {holder}")]
    #[non_exhaustive]
    Busy { id: SessionId, holder: String },

    /// A session file cannot be understood. It is left as it is.
    #[error("{} is damaged: {cause}", path.display())]
    #[non_exhaustive]
    Damaged { id: SessionId, path: PathBuf, cause: String },

    /// A file to import has changed or left out messages of the session that is stored under its ID.
    #[error("{} is a rewritten copy of {id}, so nothing was imported", path.display())]
    #[non_exhaustive]
    Rewritten { id: SessionId, path: PathBuf },

    /// A session file was written by a later release. It is left as it is.
    #[error("{} has format version {version}, and this qport reads up to {FORMAT_VERSION}", path.display())]
    #[non_exhaustive]
    NewerFormat { path: PathBuf, version: u64 },

    /// The file system refused.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    /// A setting, prompt or attachment cannot be used. The text names the cause and the remedy.
    #[error("{0}")]
    Invalid(String),

    /// A prompt starts with a `/name` that is not in the catalogue.
    #[error("there is no command /{name}")]
    #[non_exhaustive]
    UnknownCommand { name: String, nearest: Option<String> },

    /// A model is needed, and there is no way to reach one. The text says what is missing.
    #[error("{0}")]
    NoCredentials(String),

    /// The prompt cannot fit, however much is compacted.
    #[error("{what} takes about {tokens} tokens, and a window of {window} leaves room for {limit}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, tokens: u64, limit: u64, window: u64 },

    /// A snapshot of the work tree could not be taken or read.
    #[error("checkpoints failed: {0}")]
    Checkpoint(String),

    /// Someone else has changed the same lines that a rewind would. Nothing was changed.
    #[error("these files were changed since, in the same places: {}", files.join(", "))]
    #[non_exhaustive]
    Conflict { files: Vec<String> },

    /// A rewind failed after it had begun to change things. [`Rewind::undo`](crate::Rewind::undo) takes back what it did.
    #[error("the rewind of {id} stopped half-way: {cause}")]
    #[non_exhaustive]
    RewindStopped { id: SessionId, cause: Box<Error> },

    /// A remote could not be reached, refused, or has a damaged session. The text names it. Nothing here is harmed.
    #[error("{0}")]
    Remote(String),

    /// The service refused the credentials.
    #[error("the credentials were refused: {0}")]
    Unauthorized(String),

    /// The service failed or could not be reached, after any retries.
    #[error("{message}")]
    #[non_exhaustive]
    Backend { message: String, cause: Option<Box<dyn std::error::Error + Send + Sync>> },
}

impl Error {
    pub(crate) fn backend(message: String) -> Self {
        Self::Backend { message, cause: None }
    }

    /// A failure of the backend with its cause. The message names the innermost cause, since that of an HTTP client is vague.
    pub(crate) fn backend_because(what: &str, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        let chain = std::iter::successors(Some(&source as &dyn std::error::Error), |error| error.source());
        let message = format!("{what}: {}", chain.last().unwrap_or(&source));
        Self::Backend { message, cause: Some(Box::new(source)) }
    }

    /// For `map_err`: says what was being done to which path.
    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }
}

fn list(ids: &[SessionId]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<_> = ids.iter().take(SHOWN).map(SessionId::as_str).collect();
    match ids.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
