//! The small fields of a session: everything but the transcript.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{BackendKind, Checkpoint, Cost, Extra, SessionId, Usage};
use crate::system::process::Environment;

/// The version of the session format that this release writes.
pub(crate) const FORMAT_VERSION: u64 = 2;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    pub format_version: u64,
    pub session_id: SessionId,
    pub title: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    #[serde(default)]
    pub metadata: Metadata,
    #[serde(default)]
    pub workspace_context: WorkspaceContext,
    #[serde(flatten)]
    pub extra: Extra,
}

impl Head {
    pub(crate) fn is_subagent(&self) -> bool {
        self.metadata.settings.parent.as_ref().is_some_and(Parent::is_of_subagent)
    }

    pub(crate) fn new(session_id: SessionId, created_at: Timestamp) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            session_id,
            title: String::new(),
            created_at,
            updated_at: created_at,
            metadata: Metadata::default(),
            workspace_context: WorkspaceContext::default(),
            extra: Extra::new(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Metadata {
    pub message_count: usize,
    pub turn_count: usize,
    pub usage: Usage,
    pub total_cost_usd: Cost,
    pub last_status: Option<TurnStatus>,
    #[serde(flatten)]
    pub settings: Settings,
    /// What the user has said during a turn, and the model has not been sent yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queued: Vec<String>,
    /// Set for a session that was recorded from Claude Code, until qport itself saves it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_no_copy: bool,
    /// The number of the last record that this head includes.
    pub journal_seq: u64,
    #[serde(flatten)]
    pub extra: Extra,
}

/// What a session remembers from turn to turn. None of it can choose an endpoint or a permission.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub model: Option<String>,
    pub backend: Option<BackendKind>,
    /// The cloud that served the last turn, if one did. `model` may be a name that only this cloud knows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider: Option<Provider>,
    /// What servers or the user have said of the limits, by model and endpoint.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub learned_limits: BTreeMap<String, Limits>,
    #[serde(rename = "told", skip_serializing_if = "Option::is_none")]
    pub model_knowledge: Option<ModelKnowledge>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native_session: Option<NativeSession>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<Import>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shell_folder: Option<ShellFolder>,
    /// The instructions for parts of the project that the model has been given: the digest of each, and a file that it is for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub scoped_instructions: BTreeMap<Digest, String>,
    /// The background jobs of whose end the model has not been told.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobMark>,
    /// Whether the model has seen a placeholder, which it must then never write.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_redacted: bool,
    /// The transcript is no longer the one that its thinking was signed over.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_preamble: bool,
}

/// Where a `cd` has taken the session. Both names are relative to the root where they lie below it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShellFolder {
    /// The folder in which qport was started. A run that starts in another begins there.
    pub from: String,
    pub to: String,
}

/// A command that was started in the background.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct JobMark {
    pub id: String,
    pub command: String,
}

/// Claude Code's own copy of a session. It only spares rebuilding the copy, and losing the cache.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct NativeSession {
    pub id: Uuid,
    /// Claude Code's name for the last reply in the copy, and that reply's number here.
    pub last_line: Option<Uuid>,
    pub last_message: usize,
    /// Claude Code reports the cost of all the copy's turns together.
    pub cost_usd: f64,
}

/// The session that this one came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub session_id: SessionId,
    /// The last turn that a fork took over. A subagent has none.
    pub turn: Option<usize>,
    /// The messages that it took over, whose usage is the parent's.
    #[serde(default)]
    pub messages: usize,
}

impl Parent {
    pub(crate) fn is_of_subagent(&self) -> bool {
        self.turn.is_none()
    }
}

/// Where an imported session came from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Import {
    pub source_id: String,
    pub messages: usize,
    /// Of the last title that Claude Code gave it. A title from qport holds until that changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<Digest>,
}

/// What the model was last told of the things that change. A difference becomes a note.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ModelKnowledge {
    pub date: Date,
    /// The working folder, relative to the root.
    pub folder: String,
    pub instructions: Digest,
    #[serde(flatten)]
    pub mode: ToldMode,
}

/// What the model was last told that it may do. The default is what it assumes without a note.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ToldMode {
    pub is_planning: bool,
    /// Of the text about what runs unasked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowances: Option<Digest>,
}

/// How many tokens a model takes in all, and writes in one reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub window: u64,
    pub max_output: u64,
}

/// The workspace as the session last saw it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct WorkspaceContext {
    #[serde(flatten)]
    pub checkout: Checkout,
    /// The number of files, and of changed ones, when the context was opened.
    pub file_count: Option<usize>,
    pub changed_count: Option<usize>,
    /// The files that the session read or wrote, relative to the root where they lie below it.
    pub files: BTreeMap<String, FileMark>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checkpoints: Vec<Checkpoint>,
    #[serde(flatten)]
    pub extra: Extra,
}

/// Where the work tree is, and what is checked out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checkout {
    /// Empty if the session's file does not say.
    pub root: String,
    pub branch: Option<String>,
    pub head: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct FileMark {
    /// The content that the model last saw. An edit needs the file to match it.
    pub seen: Digest,
    /// The content as the session left it, `None` if gone. Any other is drift.
    pub left: Option<Digest>,
    pub written: bool,
    /// The number of the message that last touched the file.
    pub message: usize,
}

/// A hash that tells whether content changed. It is no defence against forgery.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Digest(String);

impl Digest {
    pub(crate) fn of(bytes: &[u8]) -> Self {
        Self::from_hash(xxhash_rust::xxh3::xxh3_64(bytes))
    }

    pub(crate) fn from_hash(hash: u64) -> Self {
        Self(format!("{hash:016x}"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

/// Who serves the Messages API.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Provider {
    Bedrock,
    #[strum(serialize = "Bedrock Mantle")]
    Mantle,
    Vertex,
    Foundry,
    /// Or a gateway that looks like it, or a provider that only a later release knows.
    #[serde(other)]
    Anthropic,
}

impl Provider {
    /// The cloud that Claude Code's variables switch on.
    pub(crate) fn cloud_in(env: &Environment) -> Option<Self> {
        let switches = [
            ("BEDROCK", Self::Bedrock),
            ("MANTLE", Self::Mantle),
            ("FOUNDRY", Self::Foundry),
            ("VERTEX", Self::Vertex),
        ];
        switches.into_iter().find(|(name, _)| env.is_on(&format!("CLAUDE_CODE_USE_{name}"))).map(|(_, cloud)| cloud)
    }
}

/// How a turn ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum TurnStatus {
    /// The model finished, or qport answered a command.
    Success,
    /// The prompt was stored and no model was called.
    Offline,
    /// The limit on requests was reached.
    MaxTurns,
    /// The limit on tokens or dollars was reached.
    MaxBudget,
    /// The reply was cut at the model's output limit, or by the server.
    OutputLimit,
    /// The model declined.
    Refusal,
    /// A hook ended the turn.
    StoppedByHook,
    /// The turn was interrupted, or its process died.
    Interrupted,
    /// The backend or the machine failed.
    Error,
}
