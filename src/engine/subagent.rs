//! Runs a `Task` call as a child session.

use std::sync::Arc;

use async_trait::async_trait;

use super::budget::Budget;
use super::driver::Driver;
use super::event::Event;
use super::inbox::SharedSteering;
use super::question::Subagent;
use super::state::{OpenSession, Setup, SubagentRole};
use super::turn::{self, TaskCall, Turn};
use crate::policy::hooks::Hook;
use crate::policy::permission::Access;
use crate::record::store::Change;
use crate::session::context::{WindowPlan, decisions_in};
use crate::session::{SessionId, TurnStatus};
use crate::system::blocking::unblock;
use crate::system::text::{cap, one_line};
use crate::tools::route::{AgentDefinition, agents};
use crate::tools::{CallError, Outcome, Subagents, TaskRequest, Touch};

const ROLE: &str =
    "You are a subagent. Only your last message reaches the one who asked, so make it a complete, short report.";

/// What a subagent inherits from the turn that starts it.
struct Runner {
    call: TaskCall,
    setup: Setup,
    parent: SessionId,
    model: String,
    plan: WindowPlan,
    pins: Vec<String>,
    /// The task may quote a placeholder that the parent has seen.
    has_redacted: bool,
    budget: Budget,
}

pub(super) fn runner(turn: &Turn<'_>, call: TaskCall) -> Arc<dyn Subagents> {
    let session = turn.recorder.session();
    Arc::new(Runner {
        call,
        setup: turn.setup.clone(),
        parent: session.id().clone(),
        model: turn.model.id.clone(),
        plan: turn.compactor.plan(),
        pins: session.pins(),
        has_redacted: turn.recorder.settings.has_redacted,
        budget: turn.budget.clone(),
    })
}

impl Runner {
    /// The definition that a task names, or `None` for a general subagent.
    async fn definition(&self, task: &TaskRequest) -> Result<Option<AgentDefinition>, CallError> {
        let name = task.subagent_type.as_deref().filter(|name| !name.is_empty()).unwrap_or(Access::GENERAL_AGENT);
        let workspace = self.setup.workspace.clone();
        let mut known = unblock(move || agents(&workspace)).await.map_err(|error| error.to_string())?;
        match known.iter().rposition(|agent| agent.name == name) {
            Some(place) => self.with_its_hooks(known.swap_remove(place)).map(Some),
            None if name == Access::GENERAL_AGENT => Ok(None),
            None => {
                let names: Vec<_> =
                    known.iter().map(|agent| agent.name.as_str()).chain([Access::GENERAL_AGENT]).collect();
                Err(format!("There is no agent {name:?}. The agents are {}.", names.join(", ")).into())
            }
        }
    }

    /// An agent's hooks may be its guards, so it does not run without them.
    fn with_its_hooks(&self, agent: AgentDefinition) -> Result<AgentDefinition, CallError> {
        let config = &self.setup.config;
        let is_in_effect = |hook: &Hook| {
            config.hooks.iter().any(|known| known.source == hook.source && known.definition == hook.definition)
        };
        if config.guards.ignores_own_hooks || agent.hooks.iter().all(is_in_effect) {
            return Ok(agent);
        }
        Err(format!("The agent {} has hooks that are not in effect. The user has to trust them first.", agent.name)
            .into())
    }

    fn child_setup(&self, task: &TaskRequest, agent: Option<&AgentDefinition>) -> Setup {
        let mut config = (*self.setup.config).clone();
        config.effort = self.setup.steering.get().effort.or(config.effort);
        config.system_prompt = None;
        config.json_schema = None;
        config.model = task.model.clone().or_else(|| agent?.model.clone()).filter(|model| model != "inherit");
        if config.model.is_none() {
            // What the parent has learned of the window holds only for the parent's model.
            config.model = Some(self.model.clone());
            config.context_window = Some(self.plan.window);
        }
        let instructions =
            config.append_system_prompt.iter().chain(&self.pins).chain(agent.map(|agent| &agent.instructions));
        config.append_system_prompt =
            Some(instructions.map(String::as_str).chain([ROLE]).collect::<Vec<_>>().join("\n\n"));
        let limits = agent.map(|agent| agent.limits.clone()).unwrap_or_default();
        Setup {
            config: Arc::new(config),
            tools: self.setup.tools.for_subagent(limits.tools.clone(), limits.disallowed.clone()),
            permissions: self.setup.permissions.for_subagent(limits),
            shell: self.setup.shell.for_subagent(),
            write_order: self.setup.write_order.for_subagent(task.run_in_background),
            remote_sync: self.setup.remote_sync.for_subagent(),
            steering: SharedSteering::default(),
            subagent: Some(SubagentRole {
                parent: self.parent.clone(),
                name: agent.map_or(Access::GENERAL_AGENT, |agent| &agent.name).to_owned(),
            }),
            ..self.setup.clone()
        }
    }
}

#[async_trait]
impl Subagents for Runner {
    async fn run(&self, task: TaskRequest) -> Result<Outcome, CallError> {
        let agent = self.definition(&task).await?;
        let setup = self.child_setup(&task, agent.as_ref());
        let budget = self.budget.part(agent.and_then(|agent| agent.max_turns));
        let title = format!("Subagent: {}", task.description.as_deref().unwrap_or(&task.prompt));
        let title = one_line(&setup.config.redaction().apply(&title), 70);
        let mut child = OpenSession::new(
            setup,
            self.setup.store.create_subagent_writer(self.call.session_id.clone(), self.parent.clone()),
        );
        let origin = Subagent { session_id: child.writer.id().clone(), tool_use_id: self.call.tool_use_id.clone() };

        let mut finished = None;
        let mut emit = |event: Event| {
            if let Event::Finished(result) = &event {
                finished = Some(result.clone());
            }
            // The receiver lives for as long as the parent's turn does.
            let _ = self.call.events.send(event.attributed_to(&origin));
        };
        let mut driver = Driver::Model(Arc::clone(&self.call.model));
        let turn = Turn::start(&mut child, &driver, budget, self.call.stop.clone(), &mut emit).await;
        let mut turn = turn.map_err(|error| error.to_string())?;
        turn.recorder.settings.has_redacted |= self.has_redacted;
        let failure = Box::pin(turn::run(turn, &mut driver, task.prompt.into())).await.err();
        let Some(result) = finished else {
            return Err(failure.map(|error| error.to_string()).unwrap_or_default().into());
        };
        child.writer.run(|writer| writer.record(Change::Title(title)).and_then(|()| writer.save_copy())).await?;

        let ending = match failure {
            None if result.status == TurnStatus::Success => String::new(),
            None => format!(" stopped early: {}", result.status),
            Some(error) => format!(" failed: {error}"),
        };
        let text = format!("{}\n[Subagent {}{ending}]", cap(&result.text, self.plan.output_bytes), result.session_id);
        let session = child.writer.session();
        let written = session.head.workspace_context.files.iter().filter(|(_, mark)| mark.written);
        let root = self.setup.workspace.root();
        Ok(Outcome {
            is_error: !ending.is_empty(),
            touched: written.map(|(name, mark)| Touch::WrittenUnseen(root.join(name), mark.left.clone())).collect(),
            spent: (result.usage, result.cost),
            decisions: decisions_in(&session),
            ..Outcome::text(text)
        })
    }
}
