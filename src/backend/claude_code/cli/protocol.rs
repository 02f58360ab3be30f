//! The lines that Claude Code prints and takes, as far as qport uses them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::backend::claude_code::program::not_signed_in;
use crate::backend::claude_code::project_agents::ProjectAgents;
use crate::backend::claude_code::wire::{FromCli, HookMatcher, Initialize, ToCli};
use crate::record::interop::claude_transcript::NativeMessage;
use crate::session::{Cost, Extra, StopReason, TurnStatus, Usage, UsageUpdate};
use crate::{Error, Result};

/// A question to the user may stay open for as long as they like.
const HOOK_TIMEOUT_SECONDS: u32 = 7 * 24 * 3600;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum Line {
    System(System),
    StreamEvent {
        event: StreamEvent,
        parent_tool_use_id: Option<String>,
    },
    /// One block of a reply, repeating what its deltas said.
    Assistant {
        message: NativeMessage,
        uuid: Option<String>,
        parent_tool_use_id: Option<String>,
    },
    User {
        message: NativeMessage,
        parent_tool_use_id: Option<String>,
        #[serde(default, rename = "isSynthetic")]
        is_synthetic: bool,
    },
    Result(Box<TurnEnd>),
    ControlRequest {
        request_id: String,
        request: FromCli<HookInput>,
    },
    #[serde(
        alias = "control_response",
        alias = "control_cancel_request",
        alias = "keep_alive",
        alias = "rate_limit_event",
        alias = "tool_progress"
    )]
    Ignored,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub(super) enum System {
    Init,
    ApiRetry {
        attempt: u32,
        retry_delay_ms: f64,
        error_status: Option<u16>,
    },
    CompactBoundary,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum StreamEvent {
    MessageStart {
        message: NativeMessage,
    },
    ContentBlockDelta {
        delta: Delta,
    },
    MessageDelta {
        delta: NativeMessage,
        usage: Option<UsageUpdate>,
    },
    MessageStop,
    #[serde(other)]
    Other,
}

#[derive(Debug, Deserialize)]
pub(super) struct Delta {
    pub text: Option<String>,
    pub thinking: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct HookInput {
    pub hook_event_name: Hook,
    #[serde(default)]
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Extra,
    #[serde(default)]
    pub tool_response: Value,
    /// It is there for a subagent's calls.
    pub agent_id: Option<String>,
    /// It follows a `cd` in an earlier command.
    pub cwd: Option<std::path::PathBuf>,
    /// The output of a call that failed.
    #[serde(default)]
    pub error: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Hook {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
}

/// Hooks see every call, also those that Claude Code would run without asking.
pub(super) fn initialize(instructions: &str, agents: &ProjectAgents) -> ToCli {
    let callback = |hook: Hook| {
        let name = format!("{hook:?}");
        let timeout = Some(HOOK_TIMEOUT_SECONDS.into());
        (name.clone(), vec![HookMatcher { hook_callback_ids: vec![name], timeout, ..HookMatcher::default() }])
    };
    ToCli::Initialize(Box::new(Initialize {
        hooks: Some([Hook::PreToolUse, Hook::PostToolUse, Hook::PostToolUseFailure].map(callback).into()),
        append_system_prompt: Some(instructions.to_owned()),
        other: (!agents.is_empty()).then(|| ("agents".to_owned(), json!(agents))).into_iter().collect(),
        ..Initialize::default()
    }))
}

/// The `result` line.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct TurnEnd {
    pub session_id: Option<String>,
    pub result: Option<String>,
    pub total_cost_usd: Option<f64>,
    subtype: String,
    is_error: bool,
    errors: Vec<String>,
    api_error: Option<String>,
    api_error_status: Option<u16>,
    stop_reason: Option<StopReason>,
    usage: UsageUpdate,
    model_usage_since_last_result: Option<HashMap<String, ModelUsage>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ModelUsage {
    input_tokens: u64,
    output_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    #[serde(rename = "costUSD")]
    cost_usd: f64,
}

impl TurnEnd {
    pub(super) fn native_id(&self) -> Option<Uuid> {
        self.session_id.as_deref()?.parse().ok()
    }

    /// A failure of the API has the subtype `success`, so `is_error` decides.
    pub(super) fn status(&self) -> Result<TurnStatus> {
        let cause =
            || self.result.iter().chain(&self.errors).chain([&self.subtype]).next().cloned().unwrap_or_default();
        match (self.subtype.as_str(), &self.stop_reason) {
            ("error_max_turns", _) => Ok(TurnStatus::MaxTurns),
            ("error_max_budget_usd", _) => Ok(TurnStatus::MaxBudget),
            (_, Some(StopReason::Refusal)) => Ok(TurnStatus::Refusal),
            (_, Some(StopReason::MaxTokens)) => Ok(TurnStatus::OutputLimit),
            _ if self.api_error.as_deref() == Some("max_output_tokens") => Ok(TurnStatus::OutputLimit),
            _ if !self.is_error => Ok(TurnStatus::Success),
            _ if self.api_error.as_deref() == Some("no_credential") => Err(not_signed_in()),
            _ if self.api_error_status == Some(401) => Err(Error::unauthorized(cause())),
            _ => Err(Error::backend(format!("Claude Code failed: {}", cause()))),
        }
    }

    /// What this turn used. `usage` leaves out compactions and subagents, and `total_cost_usd`
    /// includes the `earlier_cost` of the session, so the figures by model are better.
    pub(super) fn spent(&self, earlier_cost: f64) -> (Usage, Cost) {
        let Some(models) = &self.model_usage_since_last_result else {
            let cost =
                self.total_cost_usd.map(|total| if total >= earlier_cost { total - earlier_cost } else { total });
            return (self.usage.over(Usage::default()), cost.map_or(Cost::UNKNOWN, Cost::from_usd));
        };
        let mut usage = Usage::default();
        let mut cost = Cost::default();
        for &ModelUsage {
            input_tokens,
            output_tokens,
            cache_creation_input_tokens,
            cache_read_input_tokens,
            cost_usd,
        } in models.values()
        {
            usage += Usage {
                input_tokens,
                output_tokens,
                cache_creation_input_tokens,
                cache_read_input_tokens,
                ..Usage::default()
            };
            cost += Cost::from_usd(cost_usd);
        }
        (usage, cost)
    }
}
