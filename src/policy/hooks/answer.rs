//! What hooks answer, and what several answers add up to.

use std::process::ExitStatus;

use serde::Deserialize;
use serde_json::Value;

use super::event::HookEvent;
use crate::session::Extra;
use crate::system::text::one_line;

const BLOCKING_EXIT_CODE: i32 = 2;

/// A hook's decision on a call. The strictest wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Decision {
    #[serde(alias = "approve")]
    Allow,
    Ask,
    /// The call is left for later, and the turn ends.
    Defer,
    #[serde(alias = "block")]
    Deny,
}

#[derive(Debug, Default)]
pub(crate) struct HookOutcome {
    pub decision: Option<Decision>,
    /// Why hooks blocked.
    pub reasons: Vec<String>,
    /// Why the user has to be asked, if it is not that a hook said so.
    pub reason_to_ask: Option<String>,
    pub context: Vec<String>,
    pub updated_input: Option<Extra>,
    pub updated_output: Option<String>,
    /// A hook wants the whole turn to end.
    pub stop_reason: Option<String>,
    /// What a `SessionStart` hook wants to have run before each command.
    pub shell_setup: Vec<String>,
    pub warnings: Vec<String>,
    /// Whether an interrupt has kept a hook from answering.
    pub was_interrupted: bool,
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
    hook_specific_output: Option<Specific>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Specific {
    hook_event_name: Option<HookEvent>,
    permission_decision: Option<Decision>,
    permission_decision_reason: Option<String>,
    decision: Option<PermissionAnswer>,
    updated_input: Option<Extra>,
    #[serde(alias = "updatedMCPToolOutput")]
    updated_tool_output: Option<ToolOutput>,
    additional_context: Option<String>,
}

/// What a `PermissionRequest` hook says in the user's place.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PermissionAnswer {
    behavior: Decision,
    message: Option<String>,
    interrupt: Option<bool>,
    updated_input: Option<Value>,
    updated_permissions: Option<Vec<Value>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "updatedToolOutput is neither text, an object nor a list")]
enum ToolOutput {
    Text(String),
    Streams {
        #[serde(alias = "content")]
        stdout: String,
        #[serde(default)]
        stderr: String,
    },
    Object(Extra),
    Blocks(Vec<Value>),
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

impl BadAnswer {
    /// Whether the hook has not done its job. One that only chatters has.
    pub(super) fn is_failure(&self) -> bool {
        !matches!(self, Self::NotJson(_))
    }
}

impl HookOutcome {
    /// Why hooks blocked, if one did.
    pub(crate) fn block_reason(&self) -> Option<String> {
        (self.decision >= Some(Decision::Defer)).then(|| self.reasons.join("\n"))
    }

    /// Adds what a later hook has said.
    pub(crate) fn add(&mut self, later: Self) {
        self.decision = self.decision.max(later.decision);
        self.reasons.extend(later.reasons);
        self.reason_to_ask = later.reason_to_ask.or(self.reason_to_ask.take());
        self.context.extend(later.context);
        self.warnings.extend(later.warnings);
        self.shell_setup.extend(later.shell_setup);
        self.updated_input = later.updated_input.or(self.updated_input.take());
        self.updated_output = later.updated_output.or(self.updated_output.take());
        self.stop_reason = later.stop_reason.or(self.stop_reason.take());
    }

    /// Keeps every decision but an approval.
    pub(crate) fn withdraw_approval(&mut self) {
        self.decision.take_if(|decision| *decision == Decision::Allow);
    }

    pub(super) fn refuse(&mut self, reason: String) {
        self.decide(Some(Decision::Deny), Some(reason));
    }

    fn decide(&mut self, decision: Option<Decision>, reason: Option<String>) {
        self.decision = self.decision.max(decision);
        let reason = || reason.filter(|reason| !reason.is_empty()).unwrap_or_else(|| "no reason was given".to_owned());
        match decision {
            Some(Decision::Deny) => self.reasons.push(reason()),
            Some(Decision::Defer) => {
                self.reasons.push("the call was deferred".to_owned());
                self.stop_reason = Some("it deferred the call".to_owned());
            }
            _ => {}
        }
    }

    /// Takes in one hook's answer. What it forbids holds even if the rest is wrong, and what it allows only if nothing is.
    pub(super) fn take(
        &mut self,
        event: HookEvent,
        status: ExitStatus,
        stdout: &str,
        stderr: &str,
    ) -> Result<(), BadAnswer> {
        let read = match stdout {
            "" => Ok(()),
            _ if stdout.starts_with('{') => self.take_json(event, stdout),
            _ if !status.success() => Ok(()),
            _ if matches!(event, HookEvent::UserPromptSubmit | HookEvent::SessionStart) => {
                self.context.push(stdout.to_owned());
                Ok(())
            }
            _ => Err(BadAnswer::NotJson(one_line(stdout, 200))),
        };
        let checked = match status.code() {
            Some(0) => read,
            Some(BLOCKING_EXIT_CODE) if event.can_block() => {
                if self.decision != Some(Decision::Deny) {
                    self.refuse(stderr.to_owned());
                }
                Ok(())
            }
            _ => Err(BadAnswer::Failed { status, stderr: one_line(stderr, 400) }),
        };
        checked.inspect_err(|_| self.withdraw_approval())
    }

    fn take_json(&mut self, event: HookEvent, text: &str) -> Result<(), BadAnswer> {
        let json: Value = crate::system::text::parse_json(text)?;
        let answer = Answer::deserialize(&json).map_err(BadAnswer::from).and_then(|answer| {
            match answer.hook_specific_output.as_ref().and_then(|specific| specific.hook_event_name) {
                Some(named) if named != event => Err(BadAnswer::OtherEvent(named)),
                _ => Ok(answer),
            }
        });
        let answer = answer.inspect_err(|_| self.take_restrictions_in(&json))?;
        let specific = answer.hook_specific_output.unwrap_or_default();
        self.decide(answer.decision, answer.reason);
        self.decide(specific.permission_decision, specific.permission_decision_reason);
        // An approval that depends on a changed input or on new rules does not cover the call as it stands.
        let is_plain = |answer: &PermissionAnswer| {
            answer.updated_input.is_none() && answer.updated_permissions.as_ref().is_none_or(Vec::is_empty)
        };
        if specific.decision.as_ref().is_some_and(|answer| answer.behavior == Decision::Allow && !is_plain(answer)) {
            self.warnings.push(
                "a PermissionRequest hook's approval does not count if it changes the input or the rules".to_owned(),
            );
        } else if let Some(answer) = specific.decision {
            self.stop_reason =
                answer.message.clone().or(Some(String::new())).filter(|_| answer.interrupt == Some(true));
            self.decide(Some(answer.behavior), answer.message);
        }
        self.context.extend(specific.additional_context);
        self.warnings.extend(answer.system_message);
        self.updated_input = specific.updated_input;
        if answer.continues == Some(false) {
            self.stop_reason = Some(answer.stop_reason.unwrap_or_default());
        }
        self.updated_output = match specific.updated_tool_output {
            Some(_) if event != HookEvent::PostToolUse => return Err(BadAnswer::MisplacedOutput),
            Some(ToolOutput::Text(text)) => Some(text),
            Some(ToolOutput::Streams { stdout, stderr }) => Some(format!("{stdout}\n{stderr}").trim().to_owned()),
            Some(ToolOutput::Object(fields)) => Some(Value::from(fields).to_string()),
            Some(ToolOutput::Blocks(blocks)) => Some(Value::from(blocks).to_string()),
            None => None,
        };
        Ok(())
    }

    /// Finds what restricts in an answer that is otherwise of no use.
    fn take_restrictions_in(&mut self, json: &Value) {
        let places = ["/decision", "/hookSpecificOutput/permissionDecision", "/hookSpecificOutput/decision/behavior"];
        let decision_at =
            |place: &&str| Decision::deserialize(Value::from(json.pointer(place)?.as_str()?.to_lowercase())).ok();
        self.decide(places.iter().filter_map(decision_at).max().filter(|decision| *decision > Decision::Allow), None);
        if json["continue"] == false {
            self.stop_reason = Some(json["stopReason"].as_str().unwrap_or_default().to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn decision(code: i32, stdout: &str) -> Option<Decision> {
        let mut outcome = HookOutcome::default();
        let _ = outcome.take(HookEvent::PreToolUse, ExitStatus::from_raw(code << 8), stdout, "");
        outcome.decision
    }

    #[test]
    fn a_refusal_survives_a_bad_answer_and_an_approval_does_not() {
        for (word, sound, spoilt) in [
            ("allow", Some(Decision::Allow), None),
            ("ask", Some(Decision::Ask), Some(Decision::Ask)),
            ("deny", Some(Decision::Deny), Some(Decision::Deny)),
        ] {
            let answer = |more| format!(r#"{{"hookSpecificOutput": {{"permissionDecision": "{word}"{more}}}}}"#);
            assert_eq!(decision(0, &answer("")), sound);
            assert_eq!(decision(1, &answer("")), spoilt);
            assert_eq!(decision(0, &answer(r#", "additionalContext": 1"#)), spoilt);
            assert_eq!(decision(0, &answer(r#", "hookEventName": "Stop""#)), spoilt);
            assert_eq!(decision(2, &answer("")), Some(Decision::Deny));
        }
    }
}
