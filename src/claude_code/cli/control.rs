//! Answers Claude Code's control requests, so that its calls go through qport's policy.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::protocol::{Hook, HookInput};
use crate::Result;
use crate::claude_code::agent::{AgentHost, Permit};
use crate::claude_code::wire::{FromCli, Permission};
use crate::session::{Extra, ToolUse, TurnStatus};
use crate::text::Redaction;

/// These ask the user themselves, through a permission request that a hook must not pre-empt.
const INTERACTIVE_TOOLS: [&str; 2] = ["AskUserQuestion", "ExitPlanMode"];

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

    /// The answer, or `None` for a request that qport does not know.
    pub(super) async fn answer(
        &mut self,
        request: FromCli<HookInput>,
        host: &mut dyn AgentHost,
    ) -> Result<Option<Value>> {
        let call =
            |id: Option<String>, name, input| ToolUse { id: id.unwrap_or_default(), name, input, extra: Extra::new() };
        Ok(Some(match request {
            FromCli::CanUseTool { tool_name, input, tool_use_id, decision_reason_type, .. } => {
                let call = call(tool_use_id, tool_name, input);
                let verdict = match self.permitted.remove(&call.id) {
                    Some(_) if decision_reason_type.as_deref() == Some("hook") => {
                        host.confirm(&call, "a hook says to ask".to_owned()).await
                    }
                    Some(judged) if judged == call.input => Permit::Granted(call.input),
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
                self.before(&call(tool_use_id, tool_name, tool_input), host).await?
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

    fn after(
        &mut self,
        HookInput { hook_event_name, tool_response, error, .. }: HookInput,
        host: &mut dyn AgentHost,
    ) -> Value {
        if self.redaction.stream().preview(&error) != error {
            host.warn("a call that failed printed a secret. Claude Code lets no hook change such output, so it is sent as it is".to_owned());
        }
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
