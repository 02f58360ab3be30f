//! Puts the parts of a turn together, and takes them apart into its result.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::aside::Aside;
use super::background::{self, Background};
use super::model_choice::ModelChoice;
use super::reports::Reporter;
use crate::backend::model::ModelClient;
use crate::config::Search;
use crate::engine::assembly::Assembly;
use crate::engine::briefing::Briefing;
use crate::engine::budget::Budget;
use crate::engine::call_context::CallContexts;
use crate::engine::compact::Compactor;
use crate::engine::driver::Driver;
use crate::engine::event::{Event, EventSink, TurnResult};
use crate::engine::gate::Gate;
use crate::engine::hook_runner::HookRunner;
use crate::engine::recorder::Recorder;
use crate::engine::state::{OpenSession, Setup};
use crate::record::store::{Change, Writer};
use crate::session::context::deferred::TOOL_SEARCH;
use crate::session::context::tokens::TokenEstimate;
use crate::session::{BackendKind, SessionId, TurnStatus};
use crate::system::text::Redaction;
use crate::tools::Subagents;
use crate::tools::route::{Catalogue, RouteMatch};
use crate::{Result, WarningKind};

/// A `Task` call that is about to run.
pub(in crate::engine) struct TaskCall {
    pub tool_use_id: String,
    /// The ID for the subagent's session.
    pub session_id: SessionId,
    pub model: Arc<dyn ModelClient>,
    /// Leads to the events of the parent's turn.
    pub events: UnboundedSender<Event>,
    /// Ends the subagent.
    pub stop: CancellationToken,
}

/// Makes what runs a `Task` call. A subagent is itself a turn, so the turn is handed this and does not import it.
pub(in crate::engine) type SubagentFactory = fn(&Turn<'_>, TaskCall) -> Arc<dyn Subagents>;

/// The parts of one turn. It has little logic of its own: the prompt's handling and the two loops drive the parts.
pub(in crate::engine) struct Turn<'a> {
    pub setup: &'a Setup,
    pub backend: BackendKind,
    pub model: ModelChoice,
    pub cancel: CancellationToken,
    pub redaction: Redaction,
    pub recorder: Recorder<'a>,
    pub gate: Gate,
    pub(super) contexts: CallContexts,
    pub budget: Budget,
    pub compactor: Compactor,
    pub briefing: Briefing,
    pub hooks: HookRunner,
    /// `None` in a subagent, which starts no further ones.
    pub subagents: Option<SubagentFactory>,
    pub(super) background: Background,
    /// The title that the host has chosen, until the session has it.
    pub(super) title: &'a mut Option<String>,
    /// Whether a prompt has been sent since the session was opened.
    pub has_prompted: &'a mut bool,
    pub matches: Vec<RouteMatch>,
    /// False for a command that qport answers itself, which says nothing about how the last turn ended.
    pub has_prompt: bool,
    started: Instant,
}

impl<'a> Turn<'a> {
    /// Sets a turn up. If an earlier one was dropped half-way, that is closed first.
    pub(in crate::engine) async fn start(
        session: &'a mut OpenSession,
        driver: &Driver,
        budget: Budget,
        cancel: CancellationToken,
        emit: EventSink<'a>,
    ) -> Result<Self> {
        let started = Instant::now();
        let OpenSession { setup, writer, has_prompted, warnings, title } = session;
        let config = Arc::clone(&setup.config);
        let workspace = setup.workspace.clone();
        let store = setup.store.clone();
        let catch_up = move |writer: &mut Writer| {
            config.learn_secrets(&workspace, Search::Near);
            // The writer comes first, since it knows if the workspace has moved.
            writer.catch_up().map(|()| store.mend())
        };
        warnings.extend(writer.run(catch_up).await?);
        warnings.extend(setup.remote_sync.pull(writer, &cancel).await);
        writer.run(Writer::close_open_turn).await?;

        let assembly = Assembly::new(setup, driver.capabilities(), cancel.clone());
        let mut recorder = Recorder::new(writer, emit, assembly.redaction.clone(), budget.clone());
        recorder.report_warnings();
        recorder.report(std::mem::take(warnings));
        let model = ModelChoice::new(setup, driver, &mut recorder.settings)?;
        let window = model.window(&recorder.settings);
        let hooks = assembly.hook_runner();
        let can_defer_tools = setup.config.host_model.is_none()
            && setup.models.loads_tools(&model.id)
            && !setup.config.disallowed_tools.iter().any(|rule| rule.may_be_for(TOOL_SEARCH));
        let briefing = Briefing { can_defer_tools, ..assembly.briefing() };
        Ok(Self {
            gate: assembly.gate(&hooks),
            contexts: assembly.call_contexts(),
            compactor: Compactor::new(window, driver.model(), &setup.models, &budget, &briefing, &hooks, &cancel),
            setup,
            backend: driver.kind(),
            model,
            cancel,
            redaction: assembly.redaction,
            recorder,
            budget,
            briefing,
            hooks,
            subagents: None,
            background: Background::default(),
            title,
            has_prompted,
            matches: Vec::new(),
            has_prompt: false,
            started,
        })
    }

    /// What runs the calls of a prompt or a skill.
    pub(super) fn aside(&mut self) -> Aside<'_, 'a> {
        Aside {
            gate: self.gate.aside(!self.has_prompt),
            contexts: &self.contexts,
            recorder: &mut self.recorder,
            plan: self.compactor.plan(),
            skips_attachments: self.setup.config.guards.skips_attachments,
        }
    }

    /// What writes the built-in reports.
    pub(super) fn reporter<'t>(&'t self, catalogue: &'t Catalogue) -> Reporter<'t> {
        Reporter {
            workspace: &self.setup.workspace,
            permissions: &self.setup.permissions,
            hooks: &self.setup.config.hooks,
            writer: self.recorder.shared_writer(),
            catalogue,
            redaction: &self.redaction,
            plan: self.compactor.plan(),
        }
    }

    /// Learns the tools of the MCP servers. A new preamble needs them, or its context would lack them to the end.
    pub(in crate::engine) async fn prepare_servers(&mut self) {
        if self.backend.capabilities().needs_tools() && self.setup.subagent.is_none() {
            let warnings = self.cancel.run_until_cancelled(self.setup.tools.servers().prepare()).await;
            self.recorder.report(warnings.unwrap_or_default());
        }
    }

    /// Why no further request may be sent, if so.
    pub(super) fn reason_to_stop(&self) -> Option<TurnStatus> {
        if self.cancel.is_cancelled() {
            Some(TurnStatus::Interrupted)
        } else if self.hooks.has_ended_turn() {
            Some(TurnStatus::StoppedByHook)
        } else {
            self.budget.limit_reached()
        }
    }

    /// Compacts if the next request needs it. Returns why that request may not be sent, if so.
    pub(super) async fn make_room(&mut self, overflows: u32) -> Result<Option<TurnStatus>> {
        if self.reason_to_stop().is_none() {
            self.compactor.compact_if_needed(&mut self.recorder, overflows).await?;
        }
        Ok(self.reason_to_stop())
    }

    /// Stores how the turn ended, and reports its result. That is done after an error too.
    pub(super) async fn finish(mut self, outcome: Result<TurnStatus>) -> Result<TurnResult> {
        let stopped = background::stop_all(&mut self).await;
        let outcome = outcome.and_then(|status| stopped.map(|()| status));
        let status = *outcome.as_ref().unwrap_or(&TurnStatus::Error);
        self.gate.checkpointer.finish(&mut self.recorder).await;
        self.hooks.wait_for_background().await;
        let stored_status = self.has_prompt.then_some(Change::Status(status));
        let store_ending = |writer: &mut Writer| {
            writer.close_open_turn()?;
            stored_status.map_or(Ok(()), |status| writer.record(status))?;
            writer.sync()
        };
        let outcome = outcome.and(self.recorder.with_writer(store_ending).await);
        self.setup.remote_sync.push_turn(&mut self.recorder, &self.cancel).await;
        if let Err(error) = self.recorder.save_copy().await {
            self.recorder.warn(
                WarningKind::Store,
                format!("the turn is stored, but the session's file is not up to date: {error}"),
            );
        }
        self.recorder.report_warnings();
        self.recorder.report_redactions();

        let spent = self.budget.spent();
        let text = self.recorder.answer.clone();
        let permission_denials = self.recorder.denials.clone();
        let session = self.recorder.session();
        let result = TurnResult {
            session_id: session.id().clone(),
            status: if outcome.is_ok() { status } else { TurnStatus::Error },
            text,
            structured_output: self.gate.structured_output,
            backend: self.backend,
            matches: self.matches,
            permission_denials,
            requests: spent.requests,
            usage: spent.usage,
            cost: spent.cost,
            session_cost: session.head.metadata.total_cost_usd,
            context_tokens: TokenEstimate::of_context(&session).rough_tokens(),
            context_window: self.compactor.plan().window,
            duration: self.started.elapsed(),
            api_duration: spent.waited,
        };
        drop(session);
        self.recorder.emit(Event::Finished(result.clone()));
        outcome.map(|()| result)
    }
}
