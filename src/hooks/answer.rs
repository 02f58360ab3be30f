//! What hooks answer, and what several answers add up to.

use std::process::ExitStatus;

use serde::Deserialize;

use super::event::HookEvent;
use crate::session::Extra;
use crate::text::one_line;

const BLOCKING_EXIT_CODE: i32 = 2;

/// A hook's decision on a call. The strictest wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decision {
    #[serde(alias = "approve")]
    Allow,
    Ask,
    #[serde(alias = "block")]
    Deny,
}

#[derive(Debug, Default)]
pub(crate) struct HookOutcome {
    pub decision: Option<Decision>,
    /// Why hooks blocked.
    pub reasons: Vec<String>,
    pub context: Vec<String>,
    pub updated_input: Option<Extra>,
    pub updated_output: Option<String>,
    /// A hook wants the whole turn to end.
    pub stop_reason: Option<String>,
    pub warnings: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Answer {
    #[serde(rename = "continue")]
    continues: Option<bool>,
    stop_reason: Option<String>,
    system_message: Option<String>,
    decision: Option<Decision>,
    reason: Option<String>,
    hook_specific_output: Specific,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    hook_event_name: Option<HookEvent>,
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    updated_input: Option<Extra>,
    #[serde(alias = "updatedMCPToolOutput")]
    updated_tool_output: Option<ToolOutput>,
    additional_context: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "updatedToolOutput is neither text nor an object with stdout")]
enum ToolOutput {
    Text(String),
    Streams {
        #[serde(alias = "content")]
        stdout: String,
        #[serde(default)]
        stderr: String,
    },
}

/// What was wrong with a hook's answer. Each message follows the hook's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum BadAnswer {
    #[error("printed malformed output, which has no effect: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("printed text that is not JSON, which has no effect: {0}")]
    NotJson(String),
    #[error("failed ({status}): {stderr}")]
    Failed { status: ExitStatus, stderr: String },
    #[error("answered for {0}, which has no effect")]
    OtherEvent(HookEvent),
    #[error("gave updatedToolOutput, which only PostToolUse can")]
    MisplacedOutput,
}

impl HookOutcome {
    /// Why hooks blocked, if one did.
    pub(crate) fn block_reason(&self) -> Option<String> {
        (self.decision == Some(Decision::Deny)).then(|| self.reasons.join("\n"))
    }

    fn decide(&mut self, decision: Option<Decision>, reason: Option<String>) {
        self.decision = self.decision.max(decision);
        if decision == Some(Decision::Deny) {
            self.reasons
                .push(reason.filter(|reason| !reason.is_empty()).unwrap_or_else(|| "no reason was given".to_owned()));
        }
    }

    /// Takes in one hook's answer.
    pub(super) fn take(
        &mut self,
        event: HookEvent,
        status: ExitStatus,
        stdout: &str,
        stderr: &str,
    ) -> Result<(), BadAnswer> {
        match status.code() {
            Some(0) if stdout.starts_with('{') => return self.take_json(event, serde_json::from_str(stdout)?),
            Some(0) if stdout.is_empty() => {}
            Some(0) if matches!(event, HookEvent::UserPromptSubmit | HookEvent::SessionStart) => {
                self.context.push(stdout.to_owned())
            }
            Some(0) => {
                return Err(BadAnswer::NotJson(one_line(stdout, 200)));
            }
            Some(BLOCKING_EXIT_CODE) if !matches!(event, HookEvent::SessionStart | HookEvent::PreCompact) => {
                self.decide(Some(Decision::Deny), Some(stderr.to_owned()));
            }
            _ => return Err(BadAnswer::Failed { status, stderr: one_line(stderr, 400) }),
        }
        Ok(())
    }

    fn take_json(&mut self, event: HookEvent, answer: Answer) -> Result<(), BadAnswer> {
        let specific = answer.hook_specific_output;
        if let Some(named) = specific.hook_event_name.filter(|named| *named != event) {
            return Err(BadAnswer::OtherEvent(named));
        }
        self.decide(answer.decision, answer.reason);
        self.decide(specific.permission_decision, specific.permission_decision_reason);
        self.context.extend(specific.additional_context);
        self.warnings.extend(answer.system_message);
        self.updated_input = specific.updated_input.or(self.updated_input.take());
        match specific.updated_tool_output {
            Some(_) if event != HookEvent::PostToolUse => {
                return Err(BadAnswer::MisplacedOutput);
            }
            Some(ToolOutput::Text(text)) => self.updated_output = Some(text),
            Some(ToolOutput::Streams { stdout, stderr }) => {
                self.updated_output = Some(format!("{stdout}\n{stderr}").trim().to_owned())
            }
            None => {}
        }
        if answer.continues == Some(false) {
            self.stop_reason = Some(answer.stop_reason.unwrap_or_default());
        }
        Ok(())
    }
}
