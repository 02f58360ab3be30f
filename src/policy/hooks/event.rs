//! The points in a turn at which hooks run, and what they are told there.

use serde::{Deserialize, Serialize};

use crate::session::{Extra, ToolUse};

/// A point in a turn at which hooks run. The names are Claude Code's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[strum(ascii_case_insensitive)]
#[non_exhaustive]
pub enum HookEvent {
    /// Before a call is judged.
    PreToolUse,
    /// Before the user is asked to approve a call.
    PermissionRequest,
    /// After a call that succeeded.
    PostToolUse,
    /// After a call that failed.
    PostToolUseFailure,
    /// After all the calls of a reply.
    PostToolBatch,
    /// Before a prompt is stored.
    UserPromptSubmit,
    /// Before a command's template is filled in.
    UserPromptExpansion,
    /// Before an engine's first prompt, and after `/clear` or a compaction.
    SessionStart,
    /// Before a compaction.
    PreCompact,
    /// When the model has finished.
    Stop,
    /// When a subagent has finished.
    SubagentStop,
}

/// An event with the fields of a hook's input that are its own.
#[derive(Debug, Serialize)]
#[serde(tag = "hook_event_name")]
pub(crate) enum HookInput<'a> {
    PreToolUse(CallFields<'a>),
    PermissionRequest(CallFields<'a>),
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
    PostToolBatch {
        tool_calls: Vec<CallFields<'a>>,
    },
    UserPromptSubmit {
        prompt: &'a str,
    },
    UserPromptExpansion {
        expansion_type: &'static str,
        command_name: &'a str,
        command_args: &'a str,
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
    SubagentStop {
        stop_hook_active: bool,
        last_assistant_message: &'a str,
        #[serde(skip)]
        agent: &'a str,
    },
}

#[derive(Debug, Serialize)]
pub(crate) struct CallFields<'a> {
    tool_name: &'a str,
    tool_input: &'a Extra,
    tool_use_id: &'a str,
    #[serde(skip)]
    call: &'a ToolUse,
}

impl<'a> From<&'a ToolUse> for CallFields<'a> {
    fn from(call: &'a ToolUse) -> Self {
        // Hooks are written for Claude Code, which has renamed this tool.
        let tool_name = if call.name == "Task" { "Agent" } else { &call.name };
        Self { tool_name, tool_input: &call.input, tool_use_id: &call.id, call }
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
    pub(crate) fn event_and_subjects(&self) -> (HookEvent, Vec<&str>) {
        let (event, subject) = match self {
            Self::PreToolUse(call) => (HookEvent::PreToolUse, Some(call.tool_name)),
            Self::PermissionRequest(call) => (HookEvent::PermissionRequest, Some(call.tool_name)),
            Self::PostToolUse { call, .. } => (HookEvent::PostToolUse, Some(call.tool_name)),
            Self::PostToolUseFailure { call, .. } => (HookEvent::PostToolUseFailure, Some(call.tool_name)),
            Self::PostToolBatch { .. } => (HookEvent::PostToolBatch, None),
            Self::UserPromptSubmit { .. } => (HookEvent::UserPromptSubmit, None),
            Self::UserPromptExpansion { command_name, .. } => (HookEvent::UserPromptExpansion, Some(*command_name)),
            Self::SessionStart { source } => (HookEvent::SessionStart, Some(source.into())),
            Self::PreCompact { trigger, .. } => (HookEvent::PreCompact, Some(trigger.into())),
            Self::Stop { .. } => (HookEvent::Stop, None),
            Self::SubagentStop { agent, .. } => (HookEvent::SubagentStop, Some(*agent)),
        };
        (event, subject.into_iter().chain((subject == Some("Agent")).then_some("Task")).collect())
    }

    /// The one call that the event is about, if any.
    pub(crate) fn call(&self) -> Option<&ToolUse> {
        match self {
            Self::PreToolUse(fields) | Self::PermissionRequest(fields) => Some(fields.call),
            Self::PostToolUse { call, .. } | Self::PostToolUseFailure { call, .. } => Some(call.call),
            _ => None,
        }
    }
}

impl HookEvent {
    /// Whether it also happens in a subagent, whose prompt is not the user's.
    pub(crate) fn concerns_subagents(self) -> bool {
        use HookEvent::{PreCompact, SessionStart, Stop, UserPromptExpansion, UserPromptSubmit};
        !matches!(self, UserPromptSubmit | UserPromptExpansion | SessionStart | PreCompact | Stop)
    }

    pub(crate) fn is_about_calls(self) -> bool {
        use HookEvent::{PermissionRequest, PostToolBatch, PostToolUse, PostToolUseFailure, PreToolUse};
        matches!(self, PreToolUse | PermissionRequest | PostToolUse | PostToolUseFailure | PostToolBatch)
    }

    /// Whether a refusal keeps something from happening.
    pub(super) fn guards_an_action(self) -> bool {
        use HookEvent::{PermissionRequest, PostToolBatch, PreToolUse, UserPromptExpansion, UserPromptSubmit};
        matches!(self, PreToolUse | PermissionRequest | PostToolBatch | UserPromptSubmit | UserPromptExpansion)
    }

    pub(super) fn can_block(self) -> bool {
        !matches!(self, Self::SessionStart | Self::PreCompact)
    }
}
