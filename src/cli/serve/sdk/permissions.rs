//! Puts a turn's questions to the client's `can_use_tool`.

use qport::claude_code::wire::{FromCli, Permission, PermissionUpdate, RuleBehavior, RuleParts};
use qport::turn::{QuestionRequest, ToolCall};
use qport::{Controls, PermissionMode, PermissionRequest, Rule};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::setup::ask;
use crate::cli::serve::peer::Peer;
use crate::cli::terminal;

const FOR_THIS_RUN: &str = "session";

/// What a client may change in the engine.
#[derive(Clone)]
pub(super) struct Steering {
    pub controls: Controls,
    pub may_bypass: bool,
}

impl Steering {
    pub(super) fn set_mode(&self, mode: PermissionMode) -> Result<(), String> {
        if mode == PermissionMode::BypassPermissions && !self.may_bypass {
            return Err("bypassPermissions needs --allow-dangerously-skip-permissions at the start".to_owned());
        }
        self.controls.set_mode(mode).map_err(|error| error.to_string())
    }

    fn apply(&self, update: PermissionUpdate) -> Result<(), String> {
        let (parts, behavior, destination) = match update {
            PermissionUpdate::SetMode { mode } => return self.set_mode(mode),
            PermissionUpdate::AddRules { rules, behavior, destination } => (rules, behavior, destination),
        };
        if let Some(file) = destination.filter(|destination| destination != FOR_THIS_RUN) {
            terminal::warn(&format!("the client's rules hold for this run, and are not saved in {file}"));
        }
        let parse = |RuleParts { tool_name, rule_content }| {
            rule_content.map_or(tool_name.clone(), |content| format!("{tool_name}({content})")).parse()
        };
        let rules = parts.into_iter().map(parse).collect::<qport::Result<Vec<Rule>>>();
        let applied = rules.and_then(|rules| match behavior {
            RuleBehavior::Allow => self.controls.allow(rules),
            RuleBehavior::Deny => {
                self.controls.forbid(rules);
                Ok(())
            }
        });
        applied.map_err(|error| error.to_string())
    }
}

/// Asks for one turn.
#[derive(Clone)]
pub(super) struct Asker {
    pub peer: Peer,
    pub steering: Steering,
    /// Interrupts the turn.
    pub stop: CancellationToken,
}

impl Asker {
    /// The input that the client allows, if it names one, or else why the call is refused.
    async fn verdict(
        &self,
        call: &ToolCall,
        rules: &[Rule],
        reason: Option<String>,
    ) -> Result<Option<Map<String, Value>>, String> {
        let parts = |rule: &Rule| {
            let text = rule.to_string();
            let split = text.strip_suffix(')').and_then(|text| text.split_once('('));
            let (tool, content) =
                split.map_or((text.as_str(), None), |(tool, content)| (tool, Some(content.to_owned())));
            RuleParts { tool_name: tool.to_owned(), rule_content: content }
        };
        let suggestion = || PermissionUpdate::AddRules {
            rules: rules.iter().map(parts).collect(),
            behavior: RuleBehavior::Allow,
            destination: Some(FOR_THIS_RUN.to_owned()),
        };
        let request = FromCli::CanUseTool {
            tool_name: call.tool_name.clone(),
            input: call.tool_input.as_object().cloned().unwrap_or_default(),
            tool_use_id: Some(call.tool_use_id.clone()),
            decision_reason_type: None,
            decision_reason: reason,
            requires_user_interaction: false,
            permission_suggestions: (!rules.is_empty()).then(suggestion).into_iter().collect(),
        };
        let unusable = |cause: String| {
            terminal::warn(&format!("the client's answer for {} cannot be used: {cause}", call.summary));
            format!("its answer cannot be used: {cause}")
        };
        let answer = ask(&self.peer, request).await.map_err(unusable)?;
        match serde_json::from_value(answer).map_err(|error| unusable(error.to_string()))? {
            Permission::Allow { updated_input, updated_permissions } => {
                updated_permissions
                    .into_iter()
                    .flatten()
                    .try_for_each(|update| self.steering.apply(update))
                    .map_err(unusable)?;
                Ok(updated_input)
            }
            Permission::Deny { message, interrupt } => {
                if interrupt == Some(true) {
                    self.stop.cancel();
                }
                Err(message.unwrap_or_default())
            }
        }
    }

    pub(super) async fn permit(self, request: PermissionRequest) {
        match self.verdict(&request.call, &request.rules, request.reason.clone()).await {
            // As in Claude Code, an empty input stands for the call's own.
            Ok(Some(input)) if !input.is_empty() => request.allow_with(input),
            Ok(_) => request.allow(),
            Err(reason) if reason.is_empty() => request.deny(),
            Err(reason) => request.deny_because(reason),
        }
    }

    /// The client answers by adding `answers` to the call's input, and `annotations` with the user's notes on them.
    pub(super) async fn answer(self, request: QuestionRequest) {
        let Ok(Some(input)) = self.verdict(&request.call, &[], None).await else { return };
        let chosen = |question: &qport::turn::Question| {
            let mut chosen: Vec<String> = match input.get("answers")?.get(&question.text)? {
                Value::String(answer) => vec![answer.clone()],
                several => serde_json::from_value(several.clone()).ok()?,
            };
            let notes = input.get("annotations").and_then(|all| all[&question.text]["notes"].as_str());
            chosen.extend(notes.filter(|notes| !notes.trim().is_empty()).map(str::to_owned));
            Some(chosen)
        };
        if let Some(answers) = request.questions.iter().map(chosen).collect() {
            request.answer(answers);
        }
    }
}
