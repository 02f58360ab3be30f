//! What a hook prints, and what it leaves to the background.

use std::path::PathBuf;

use serde::Serialize;

use crate::record::history::RewindPlan;
use crate::session::Extra;

/// The outcome of a hook. It serialises as the JSON for Claude Code.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HookReply {
    /// For the user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) system_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hook_specific_output: Option<Specific>,
    /// For the mod: the text that takes the place of the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) compacted: Option<String>,
    /// For the mod to show. It holds the session's lock.
    #[serde(skip)]
    pub rewind: Option<RewindPlan>,
    /// What the host is to run in a process that outlives the hook.
    #[serde(skip)]
    pub sync: Option<SyncRequest>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "hookEventName", rename_all_fields = "camelCase")]
pub(super) enum Specific {
    SessionStart {
        additional_context: String,
    },
    UserPromptSubmit {
        additional_context: String,
    },
    PreToolUse {
        #[serde(skip_serializing_if = "Option::is_none")]
        permission_decision: Option<Decision>,
        updated_input: Extra,
    },
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Decision {
    Allow,
}

/// The arguments for [`sync`](super::sync).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SyncRequest {
    /// The project's folder.
    pub folder: PathBuf,
    /// Claude Code's ID for the session.
    pub session: String,
    /// Whether to catch up with other sessions too.
    pub sweeps: bool,
    /// Whether the hook should wait a moment for it, because a script may be about to end with its machine.
    pub is_urgent: bool,
}
