//! What comes of a call.

use std::path::PathBuf;

use crate::session::{Content, Cost, Digest, JobMark, Usage};

/// The result of a call. Its text is redacted and capped.
#[derive(Debug, Default)]
pub(crate) struct Outcome {
    pub content: Content,
    pub is_error: bool,
    /// The name of the log, if that holds more than `content`.
    pub log: Option<String>,
    pub touched: Vec<Touch>,
    pub effect: Option<Effect>,
    /// For the user.
    pub warnings: Vec<String>,
    /// What a subagent or a search has used.
    pub spent: (Usage, Cost),
    /// What the user has decided while a subagent ran.
    pub decisions: Vec<String>,
}

impl Outcome {
    pub(crate) fn text(text: String) -> Self {
        Self { content: Content::Text(text), ..Self::default() }
    }

    pub(crate) fn error(text: String) -> Self {
        Self { is_error: true, ..Self::text(text) }
    }
}

/// What a call changes in the session, beside leaving its result.
#[derive(Debug)]
pub(crate) enum Effect {
    /// Later calls start in this folder.
    MovedTo(PathBuf),
    StartedJob(JobMark),
    /// The result is to be the text of this skill.
    Skill {
        name: String,
        arguments: String,
    },
}

/// A file that a call read or wrote, with its content afterwards.
#[derive(Debug)]
pub(crate) enum Touch {
    Read(PathBuf, Digest),
    Written(PathBuf, Digest),
    /// The session wrote it, but the model has not seen all of the content, as after a subagent's edit. `None` if it is gone.
    WrittenUnseen(PathBuf, Option<Digest>),
}

/// Why a call has no outcome.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CallError {
    /// The model is told this, and the turn goes on.
    #[error("{0}")]
    Failed(String),
    /// The session could not be stored, which ends the turn.
    #[error(transparent)]
    Store(#[from] crate::Error),
}

impl CallError {
    /// The failure as the model is told of it. It is an error if the turn has to end.
    pub(crate) fn into_outcome(self) -> crate::Result<Outcome> {
        match self {
            Self::Failed(text) => Ok(Outcome::error(text)),
            Self::Store(error) => Err(error),
        }
    }
}

impl From<String> for CallError {
    fn from(text: String) -> Self {
        Self::Failed(text)
    }
}

pub(super) type CallResult = Result<Outcome, CallError>;
