//! A hook that the embedding program answers in code.

use std::time::Duration;

use serde_json::{Value, json};

use super::event::HookEvent;
use crate::system::callback::Callback;

/// A hook for [`Config::host_hooks`](crate::Config::host_hooks). It runs after those of the settings.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HostHook {
    /// When it runs.
    pub event: HookEvent,
    /// Which tools it is for, as names with `|` between them or a regular expression. Empty means all.
    pub matcher: String,
    /// `None` is ten minutes, and 30 seconds for a prompt.
    pub timeout: Option<Duration>,
    /// Whether an error or a timeout refuses the call or the prompt. It does unless this is turned off.
    pub blocks_on_failure: bool,
    pub(super) callback: Callback<HookRequest, HookAnswer>,
}

impl HostHook {
    /// A hook for every occasion of `event`.
    pub fn new<F>(event: HookEvent, answer: impl Fn(HookRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<HookAnswer, String>> + Send + 'static,
    {
        Self { event, matcher: String::new(), timeout: None, blocks_on_failure: true, callback: Callback::new(answer) }
    }
}

/// What a [`HostHook`] is asked about.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct HookRequest {
    /// The tool, if the event is about one call.
    pub tool_name: Option<String>,
    /// That call's input, and otherwise `null`.
    pub tool_input: Value,
    /// All that a command hook would read, in Claude Code's format.
    pub json: Value,
}

impl HookRequest {
    pub(super) fn of(json: &Value) -> Self {
        Self {
            tool_name: json["tool_name"].as_str().map(str::to_owned),
            tool_input: json["tool_input"].clone(),
            json: json.clone(),
        }
    }
}

/// What a [`HostHook`] says.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum HookAnswer {
    /// Nothing: the rules and the mode decide.
    Pass,
    /// The call needs no allow rule. A rule that forbids it still holds.
    Allow,
    /// The user must approve the call.
    Ask,
    /// The call or the prompt is refused for this reason. At `Stop`, the model is told it and goes on.
    Deny(String),
    /// The model is told this too.
    Context(String),
    /// Anything that a command hook could print, in Claude Code's format.
    Json(Value),
}

impl HookAnswer {
    pub(super) fn into_json(self) -> Value {
        match self {
            Self::Pass => json!({}),
            Self::Allow => json!({"decision": "allow"}),
            Self::Ask => json!({"decision": "ask"}),
            Self::Deny(reason) => json!({"decision": "deny", "reason": reason}),
            Self::Context(text) => json!({"hookSpecificOutput": {"additionalContext": text}}),
            Self::Json(json) => json,
        }
    }
}
