//! Everything that can go wrong, as data. Hints and exit codes are the caller's business.

use std::io;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;

use crate::policy::hooks::HookEvent;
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

    /// Something that was given cannot be used. The message names the cause and the remedy.
    #[error("{message}")]
    #[non_exhaustive]
    Invalid { input: Input, message: String },

    /// A restriction in the settings forbids it, or could not be enforced. The message names the restriction.
    #[error("{message}")]
    #[non_exhaustive]
    Forbidden { message: String },

    /// A checkout's settings would send prompts elsewhere, and the user has not [trusted](crate::Config::trust) them.
    #[error("{file} sets {variable}, which decides where prompts go, and is not trusted")]
    #[non_exhaustive]
    Untrusted { file: String, variable: String },

    /// A hook has refused the prompt, which was not stored.
    #[error("a {event} hook refused the prompt: {reason}")]
    #[non_exhaustive]
    RefusedByHook { event: HookEvent, reason: String },

    /// The session has fewer turns.
    #[error("there is no turn {turn}: the session has {count}")]
    #[non_exhaustive]
    NoSuchTurn { turn: usize, count: usize },

    /// The session has reached the limit on its size. What it holds is whole.
    #[error("{id} is near the limit of {:.0} for a session; fork it at an earlier turn, or start a new one", ByteSize(*limit))]
    #[non_exhaustive]
    SessionFull { id: SessionId, limit: u64 },

    /// A prompt starts with a `/name` that is not in the catalogue.
    #[error("there is no command /{name}")]
    #[non_exhaustive]
    UnknownCommand { name: String, nearest: Option<String> },

    /// A model is needed, and there is no way to reach one.
    #[error("{missing}")]
    #[non_exhaustive]
    NoCredentials { missing: String },

    /// The prompt cannot fit, however much is compacted.
    #[error("{what} takes about {tokens} tokens, and a window of {window} leaves room for {limit}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, tokens: u64, limit: u64, window: u64 },

    /// A snapshot of the work tree could not be taken or read.
    #[error("checkpoints failed: {}{fault}", turn.map(|turn| format!("in turn {turn}, ")).unwrap_or_default())]
    #[non_exhaustive]
    Checkpoint { turn: Option<usize>, fault: SnapshotFault },

    /// Someone else has changed the same lines that a rewind would. Nothing was changed.
    #[error("these files were changed since, in the same places: {}", files.join(", "))]
    #[non_exhaustive]
    Conflict { files: Vec<String> },

    /// A rewind failed after it had begun to change things. [`Rewind::undo`](crate::changes::Rewind::undo) takes back what it did.
    #[error("the rewind of {id} stopped half-way: {cause}")]
    #[non_exhaustive]
    RewindStopped { id: SessionId, cause: Box<Error> },

    /// A remote could not be reached, refused, or has a damaged session. Nothing here is harmed.
    #[error("{address}: {cause}")]
    #[non_exhaustive]
    Remote { address: String, cause: String },

    /// A remote no longer has a session that was pushed to it. A turn does not put it back, since it may have been purged.
    #[error("{address}: {id} has been removed there")]
    #[non_exhaustive]
    RemovedFromRemote { address: String, id: SessionId },

    /// The service refused the credentials.
    #[error("the credentials were refused: {cause}")]
    #[non_exhaustive]
    Unauthorized { cause: String },

    /// The service failed or could not be reached, after any retries.
    #[error("{message}")]
    #[non_exhaustive]
    Backend { message: String, cause: Option<Box<dyn std::error::Error + Send + Sync>> },
}

/// What an [`Error::Invalid`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Input {
    /// A field of the `Config`, a settings file or a variable.
    Setting,
    /// A permission rule.
    Rule,
    /// A tool or a JSON schema of the host's.
    Tool,
    /// The folder to work in.
    Folder,
    /// A prompt, a message or an image.
    Prompt,
    /// A `/command` or a skill, with its arguments.
    Command,
    /// A session's ID, which is malformed or in use.
    SessionId,
    /// A session's title.
    Title,
    /// The text to search for, or to redact.
    Query,
    /// A file to import, to export to or to blame.
    File,
    /// The request for a rewind.
    Rewind,
}

/// Why a snapshot could not be taken or read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SnapshotFault {
    /// An interrupt left no time for it.
    #[error("the turn was interrupted")]
    Interrupted,
    /// The store lacks it, or has it damaged.
    #[error("a snapshot is damaged or not in this store; snapshots stay where they were taken")]
    Missing,
    /// The work tree or the snapshot is beyond this limit.
    #[error("{0}")]
    BeyondLimit(&'static str),
    /// A library has failed, with this message.
    #[error("{0}")]
    Other(String),
}

impl From<SnapshotFault> for Error {
    fn from(fault: SnapshotFault) -> Self {
        Self::Checkpoint { turn: None, fault }
    }
}

impl Error {
    pub(crate) fn invalid(input: Input, message: impl Into<String>) -> Self {
        Self::Invalid { input, message: message.into() }
    }

    pub(crate) fn forbidden(message: impl Into<String>) -> Self {
        Self::Forbidden { message: message.into() }
    }

    pub(crate) fn no_credentials(missing: impl Into<String>) -> Self {
        Self::NoCredentials { missing: missing.into() }
    }

    pub(crate) fn unauthorized(cause: impl Into<String>) -> Self {
        Self::Unauthorized { cause: cause.into() }
    }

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
