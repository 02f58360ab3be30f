//! Answers Claude Code's control requests, so that its calls go through qport's policy.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::protocol::{Hook, HookInput};
use crate::Result;
use crate::backend::claude_code::wire::{FromCli, Permission};
use crate::backend::{AgentHost, Objection, Permit};
use crate::session::{Extra, ToolResult, ToolUse, TurnStatus};
use crate::system::text::Redaction;

/// These ask the user themselves, through a permission request that a hook must not pre-empt.
const INTERACTIVE_TOOLS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

/// A call that failed with a secret in its output. Claude Code lets no hook change such output.
pub(super) struct SecretFailure {
    /// It is redacted.
    pub result: ToolResult,
    pub is_of_subagent: bool,
}

pub(super) struct Controller {
    redaction: Redaction,
    /// The inputs of the calls that a hook has let through, in case Claude Code asks about them again.
    permitted: HashMap<String, Extra>,
    /// What the model must be told with the next result.
    pub reminder: Option<String>,
    /// Why a hook ended the turn.
    pub stopped_for: Option<TurnStatus>,
    pub has_approved_plan: bool,
}

impl Controller {
    pub(super) fn new(redaction: Redaction) -> Self {
        Self { redaction, permitted: HashMap::new(), reminder: None, stopped_for: None, has_approved_plan: false }
    }

    /// What a request reports, if it must stay unanswered so that Claude Code cannot send a secret.
    pub(super) fn secret_failure(&self, request: &FromCli<HookInput>) -> Option<SecretFailure> {
        let FromCli::HookCallback { input, tool_use_id, .. } = request else { return None };
        let redacted = self.redaction.apply(&input.error);
        (redacted != input.error).then(|| SecretFailure {
            result: ToolResult::error(tool_use_id.as_deref().unwrap_or_default(), redacted),
            is_of_subagent: input.agent_id.is_some(),
        })
    }

    /// The answer, or `None` for a request that qport does not know.
    pub(super) async fn answer(
        &mut self,
        request: FromCli<HookInput>,
        host: &mut dyn AgentHost,
    ) -> Result<Option<Value>> {
        Ok(Some(match request {
            FromCli::CanUseTool {
                tool_name,
                input,
                tool_use_id,
                decision_reason_type,
                decision_reason,
                requires_user_interaction,
                ..
            } => {
                let call = ToolUse::new(tool_use_id.unwrap_or_default(), tool_name, input);
                let is_for_hook = decision_reason_type.as_deref() == Some("hook");
                let reason = match decision_reason {
                    _ if is_for_hook => "a hook says to ask".to_owned(),
                    _ if requires_user_interaction => "its server says to ask".to_owned(),
                    Some(reason) => format!("Claude Code says to ask ({reason})"),
                    None => "Claude Code says to ask".to_owned(),
                };
                let objection = Objection { reason, holds_in_every_mode: is_for_hook || requires_user_interaction };
                let verdict = match self.permitted.remove(&call.id) {
                    Some(judged) if judged == call.input || is_for_hook => host.confirm(&call, objection).await,
                    _ => host.permit(&call).await?,
                };
                self.has_approved_plan |= call.name == "ExitPlanMode" && matches!(verdict, Permit::Granted(_));
                match verdict {
                    Permit::Granted(input) => {
                        json!(Permission::Allow { updated_input: Some(input), updated_permissions: None })
                    }
                    Permit::Refused(reason) => json!(Permission::Deny { message: Some(reason), interrupt: None }),
                }
            }
            FromCli::HookCallback {
                input: HookInput { hook_event_name: Hook::PreToolUse, tool_name, tool_input, cwd, .. },
                tool_use_id,
                ..
            } => {
                if let Some(folder) = cwd {
                    host.shell_is_in(folder);
                }
                self.before(&ToolUse::new(tool_use_id.unwrap_or_default(), tool_name, tool_input), host).await?
            }
            FromCli::HookCallback { input, tool_use_id, .. } => {
                if let Some(id) = tool_use_id.filter(|_| input.agent_id.is_some()) {
                    host.subagent_call_ended(&id).await;
                }
                self.after(input, host)
            }
            FromCli::McpMessage { .. } | FromCli::Other => return Ok(None),
        }))
    }

    async fn before(&mut self, call: &ToolUse, host: &mut dyn AgentHost) -> Result<Value> {
        if INTERACTIVE_TOOLS.contains(&call.name.as_str()) {
            return Ok(json!({}));
        }
        let output = |decision, reason| json!({"hookEventName": Hook::PreToolUse, "permissionDecision": decision, "permissionDecisionReason": reason});
        Ok(match host.permit(call).await? {
            Permit::Granted(input) => {
                let mut output = output("allow", String::new());
                if input != call.input {
                    output["updatedInput"] = json!(input);
                }
                self.permitted.extend((!call.id.is_empty()).then(|| (call.id.clone(), input)));
                json!({"hookSpecificOutput": output})
            }
            Permit::Refused(reason) => {
                json!({"continue": self.may_continue(host), "hookSpecificOutput": output("deny", reason)})
            }
        })
    }

    fn after(&mut self, input: HookInput, host: &dyn AgentHost) -> Value {
        let HookInput { hook_event_name, tool_response, .. } = input;
        let mut output = json!({"hookEventName": hook_event_name});
        let mut redacted = tool_response.clone();
        self.redaction.apply_within(&mut redacted);
        if redacted != tool_response {
            output["updatedToolOutput"] = redacted;
        }
        if let Some(reminder) = self.reminder.take() {
            output["additionalContext"] = reminder.into();
        }
        json!({"continue": self.may_continue(host), "hookSpecificOutput": output})
    }

    fn may_continue(&mut self, host: &dyn AgentHost) -> bool {
        self.stopped_for = host.reason_to_stop();
        self.stopped_for.is_none()
    }
}
