//! A command or a skill with `context: fork`, which runs as a subagent.

use std::sync::Arc;

use serde_json::json;

use super::calls::context_for;
use super::parts::Turn;
use crate::backend::model::ModelClient;
use crate::engine::gate::Admission;
use crate::session::context::{decisions, subagent_report};
use crate::session::{ToolUse, Topic, TurnStatus};
use crate::tools::route::Template;
use crate::tools::{CallError, Outcome, ToolSet};
use crate::{Error, Result};

/// What its subagent is to do.
pub(super) struct Fork {
    name: String,
    agent: String,
    model: Option<String>,
    prompt: String,
}

impl Fork {
    /// The agent that runs a template in this turn. `None` if its text goes into the turn's own context.
    pub(super) fn agent_for<'t>(template: &'t Template, turn: &Turn<'_>) -> Option<&'t String> {
        template.agent.as_ref().filter(|_| turn.subagents.is_some() && turn.backend.capabilities().needs_requests())
    }

    /// `prompt` is the template's text, filled in.
    pub(super) fn of(name: &str, template: &Template, prompt: &str, turn: &Turn<'_>) -> Option<Self> {
        let agent = Self::agent_for(template, turn)?.clone();
        let model = template.model.clone().filter(|_| template.is_trusted);
        Some(Self { name: name.to_owned(), agent, model, prompt: prompt.to_owned() })
    }

    /// Runs it as a `Task` call would, through the gate. Its events name the call `id`.
    pub(super) async fn run(self, turn: &mut Turn<'_>, model: &Arc<dyn ModelClient>, id: &str) -> Result<Outcome> {
        let input = [
            ("description", json!(format!("/{}", self.name))),
            ("prompt", json!(self.prompt)),
            ("subagent_type", json!(self.agent)),
            ("model", json!(self.model)),
        ];
        let input = input.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let call = ToolUse::new(id, "Task", input);
        let inspect = |call: &ToolUse| ToolSet::built_in().prepare(call).map(|prepared| (prepared.access(), prepared));
        let mut gate = turn.gate.aside(false);
        let (admitted, prepared) = match gate.admit(&mut turn.recorder, &call, inspect).await? {
            Admission::Granted(admitted, prepared) => (admitted, prepared),
            Admission::Refused(refusal) => return Ok(Outcome::error(refusal.to_string())),
        };
        let running = prepared.run(context_for(turn, model, &admitted, &turn.cancel));
        let mut outcome = turn.recorder.relaying(running).await.or_else(CallError::into_outcome)?;
        let decisions = std::mem::take(&mut outcome.decisions);
        let result = gate.complete(&mut turn.recorder, *admitted, outcome, turn.compactor.plan().output_bytes).await?;
        Ok(Outcome { content: result.content, is_error: result.is_error, decisions, ..Outcome::default() })
    }

    /// For one that the user has typed: its report is the turn's answer, and the model sees it with the next prompt.
    pub(super) async fn answer(self, turn: &mut Turn<'_>, model: &Arc<dyn ModelClient>) -> Result<TurnStatus> {
        let name = format!("/{}", self.name);
        let id = format!("toolu_prompt_{:08x}", rand::random::<u32>());
        let mut outcome = self.run(turn, model, &id).await?;
        let report = outcome.content.text();
        decisions::relay(&outcome.decisions, &mut outcome.content);
        turn.recorder.append_note(Topic::Job, &subagent_report(&name, &outcome.content.text()))?;
        if !outcome.is_error {
            // Its last line is for the model.
            let answer = report.rsplit_once("\n[Subagent ").map_or(report.as_str(), |(answer, _)| answer);
            return turn.recorder.answer_locally(answer.to_owned()).map(|()| TurnStatus::Success);
        }
        turn.reason_to_stop().ok_or_else(|| Error::backend(format!("{name} did not finish: {report}")))
    }
}
