//! Runs a `Task` call as a child session.

use futures_util::future::BoxFuture;

use super::turn::Turn;
use super::{Config, Event, Interrupter, QueryEnginePort, TurnResult};
use crate::Result;
use crate::route::agents;
use crate::session::{Content, Parent, SessionId, TurnStatus};
use crate::text::{cap, one_line};
use crate::tools::{Outcome, TaskRequest, Touch};

const BRIEF: &str =
    "You are a subagent. Only your last message reaches the one who asked, so make it a complete, short report.";

/// What sets a child session apart.
#[derive(Debug, Clone)]
pub(crate) struct Subagent {
    parent: SessionId,
}

impl QueryEnginePort {
    pub(super) fn parent(&self) -> Option<Parent> {
        self.subagent.as_ref().map(|subagent| Parent { session_id: subagent.parent.clone(), turn: None, messages: 0 })
    }
}

impl Turn<'_> {
    pub(super) async fn run_task(&mut self, task: TaskRequest) -> Result<Outcome> {
        let (config, tools) = match self.child_config(&task) {
            Ok(child) => child,
            Err(fault) => return Ok(Outcome::error(fault)),
        };
        let mut child = QueryEnginePort::new(
            config,
            self.engine.workspace.clone(),
            self.engine.store.create_writer(),
            self.engine.store.clone(),
        );
        child.interrupter = Interrupter::following(&self.cancel);
        child.subagent = Some(Subagent { parent: self.result.session_id.clone() });
        child.tools = self.engine.tools.for_subagent(tools);
        let title = format!("Subagent: {}", one_line(task.description.as_deref().unwrap_or(&task.prompt), 60));

        let (emit, mut finished) = (&mut *self.emit, None);
        let outcome = run_child(&mut child, task.prompt, &mut |event| match event {
            Event::Finished(result) => finished = Some(result),
            Event::Started(_) | Event::Text(_) | Event::TextWithdrawn | Event::Thinking(_) | Event::Message(_) => {}
            other => emit(other),
        })
        .await;
        let Some(result) = finished else {
            return Ok(Outcome::error(outcome.err().map(|error| error.to_string()).unwrap_or_default()));
        };
        child.flush_transcript(Some(&title))?;

        self.result.requests += result.requests;
        self.result.permission_denials.extend(result.permission_denials);
        self.settings.has_redacted |= child.writer.session().head.metadata.settings.has_redacted;
        self.engine.config.allowed_tools = std::mem::take(&mut child.config.allowed_tools);
        let written = child.writer.session().head.workspace_context.files.iter().filter(|(_, mark)| mark.written);
        let touched = written
            .map(|(name, mark)| Touch::WrittenUnseen(child.workspace.root().join(name), mark.left.clone()))
            .collect();
        let ending = match outcome {
            Ok(_) if result.status == TurnStatus::Success => String::new(),
            Ok(_) => format!(" stopped early: {}", result.status),
            Err(error) => format!(" failed: {error}"),
        };
        let text =
            format!("{}\n[Subagent {}{ending}]", cap(&result.text, self.budget().output_bytes), result.session_id);
        Ok(Outcome {
            content: Content::Text(text),
            is_error: !ending.is_empty(),
            touched,
            spent: (result.usage, result.cost),
            ..Outcome::default()
        })
    }

    /// The parent's settings, with what is left of its limits.
    fn child_config(&self, task: &TaskRequest) -> Result<(Config, Option<Vec<String>>), String> {
        let known = agents(&self.engine.workspace);
        let named = task.subagent_type.as_deref().filter(|name| !["", "general-purpose"].contains(name));
        let agent = named.map(|name| {
            known.iter().rfind(|agent| agent.name == name).ok_or_else(|| {
                let names: Vec<_> = known.iter().map(|agent| agent.name.as_str()).chain(["general-purpose"]).collect();
                format!("There is no agent {name:?}. The agents are {}.", names.join(", "))
            })
        });
        let agent = agent.transpose()?;

        let mut config = self.engine.config.clone();
        let model = task.model.clone().or_else(|| agent?.model.clone()).filter(|model| model != "inherit");
        // A window that was learned holds for the parent's model only.
        config.context_window = if model.is_none() { Some(self.budget().window) } else { config.context_window };
        config.model = model.or_else(|| Some(self.model.clone()));
        config.backend = Some(self.result.backend);
        config.max_turns = config.max_turns.saturating_sub(self.result.requests);
        config.max_budget_tokens =
            config.max_budget_tokens.map(|limit| limit.saturating_sub(self.result.usage.total_tokens()));
        config.max_budget_usd = config.max_budget_usd.map(|limit| limit - self.result.cost.usd().unwrap_or(limit));
        let pins = self.session().pins();
        let instructions =
            config.append_system_prompt.iter().chain(&pins).chain(agent.map(|agent| &agent.instructions));
        config.append_system_prompt =
            Some(instructions.map(String::as_str).chain([BRIEF]).collect::<Vec<_>>().join("\n\n"));

        Ok((config, agent.and_then(|agent| agent.tools.clone())))
    }
}

/// Boxed, because a turn that runs a turn would otherwise contain itself.
fn run_child<'a>(
    child: &'a mut QueryEnginePort,
    prompt: String,
    emit: &'a mut (dyn FnMut(Event) + Send),
) -> BoxFuture<'a, Result<TurnResult>> {
    Box::pin(async move { Turn::new(child, emit).await?.run(prompt.into()).await })
}
