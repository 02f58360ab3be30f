//! What qport skipped, cut or worked around, as data. The next step to suggest is the caller's business.

use serde::{Serialize, Serializer};

use crate::session::SessionId;

/// Something that did not stop the work, and that the user should hear of. It displays and serialises as its message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    kind: WarningKind,
    message: String,
}

/// What a [`Warning`] is about.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum WarningKind {
    /// A setting was skipped, or a restriction has overridden it.
    Settings,
    /// Something from the checkout has no effect until the user [trusts](crate::Config::trust) it.
    Untrusted,
    /// A file with instructions, a command or a skill was skipped or cut.
    Instructions,
    /// A part of a prompt, or a queued message, was not sent.
    Prompt,
    /// A hook failed, ended the turn, or has a message for the user.
    Hook,
    /// A tool or an MCP server did not work as it should.
    Tool,
    /// The MCP server of this name wants the user to [sign in](crate::Config::log_in_to_mcp).
    NeedsLogin(String),
    /// The model or the backend did something unexpected, or another model took over.
    Model,
    /// The context was compacted in a worse way than usual, or the window is smaller than was assumed.
    Compaction,
    /// A rewind may miss some changes to files.
    Checkpoint,
    /// A file of the store was damaged, changed by someone else, or could not be written.
    Store,
    /// A session's file had vanished, and was written again. Only [`Store::delete`](crate::Store::delete) deletes.
    CopyRestored,
    /// A part of an imported session was left out or changed.
    Import,
    /// The remote could not be used, or the session has gone on there too.
    Remote,
    /// The remote lacks this session, or its last turn. [`Remote::push`](crate::remote::Remote::push) sends it.
    NotPushed(SessionId),
    /// This session has changed files on another machine. [`History::plan_files`](crate::History::plan_files) brings them.
    FilesElsewhere(SessionId),
}

impl Warning {
    /// A warning of the host's own, to show among qport's.
    pub fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What it is about.
    pub fn kind(&self) -> &WarningKind {
        &self.kind
    }

    /// What happened. It may quote files, commands and models, so escape it before it reaches a terminal or a page.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Gives messages about one matter their kind.
    pub(crate) fn all(kind: WarningKind, messages: impl IntoIterator<Item = String>) -> Vec<Self> {
        messages.into_iter().map(|message| Self::new(kind.clone(), message)).collect()
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.message)
    }
}
