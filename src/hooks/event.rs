//! The points in a turn at which hooks run, and what they are told there.

use serde::{Deserialize, Serialize};

use crate::session::{Extra, ToolUse};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
pub(crate) enum HookEvent {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    SessionStart,
    PreCompact,
    Stop,
}

/// An event with the fields of a hook's input that are its own.
#[derive(Debug, Serialize)]
#[serde(tag = "hook_event_name")]
pub(crate) enum HookInput<'a> {
    PreToolUse(CallFields<'a>),
    PostToolUse {
        #[serde(flatten)]
        call: CallFields<'a>,
        tool_response: ToolResponse,
    },
    PostToolUseFailure {
        #[serde(flatten)]
        call: CallFields<'a>,
        error: String,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    SessionStart {
        source: StartSource,
    },
    PreCompact {
        trigger: CompactTrigger,
        custom_instructions: &'a str,
    },
    Stop {
        stop_hook_active: bool,
        last_assistant_message: &'a str,
    },
}

#[derive(Debug, Serialize)]
pub(crate) struct CallFields<'a> {
    tool_name: &'a str,
    tool_input: &'a Extra,
    tool_use_id: &'a str,
}

impl<'a> From<&'a ToolUse> for CallFields<'a> {
    fn from(call: &'a ToolUse) -> Self {
        Self { tool_name: &call.name, tool_input: &call.input, tool_use_id: &call.id }
    }
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum ToolResponse {
    Command { stdout: String, stderr: String, interrupted: bool },
    Other { content: String },
}

#[derive(Debug, Clone, Copy, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum StartSource {
    Startup,
    Resume,
    Clear,
    Compact,
}

#[derive(Debug, Clone, Copy, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum CompactTrigger {
    Manual,
    Auto,
}

impl HookInput<'_> {
    /// The event, and what a hook's matcher is compared with.
    pub(crate) fn event_and_subject(&self) -> (HookEvent, Option<&str>) {
        match self {
            Self::PreToolUse(call) => (HookEvent::PreToolUse, Some(call.tool_name)),
            Self::PostToolUse { call, .. } => (HookEvent::PostToolUse, Some(call.tool_name)),
            Self::PostToolUseFailure { call, .. } => (HookEvent::PostToolUseFailure, Some(call.tool_name)),
            Self::UserPromptSubmit { .. } => (HookEvent::UserPromptSubmit, None),
            Self::SessionStart { source } => (HookEvent::SessionStart, Some(source.into())),
            Self::PreCompact { trigger, .. } => (HookEvent::PreCompact, Some(trigger.into())),
            Self::Stop { .. } => (HookEvent::Stop, None),
        }
    }
}

impl HookEvent {
    pub(crate) fn is_about_a_call(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure)
    }
}
