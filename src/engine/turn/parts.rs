//! Puts the parts of a turn together, and takes them apart into its result.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use crate::Result;
use crate::backend::model::Model;
use crate::config::Search;
use crate::engine::briefing::Briefing;
use crate::engine::budget::Budget;
use crate::engine::compact::{Compactor, Window};
use crate::engine::driver::{Driver, provider};
use crate::engine::event::{Event, EventSink, TurnResult};
use crate::engine::gate::Gate;
use crate::engine::hook_runner::HookRunner;
use crate::engine::question::ToolCall;
use crate::engine::recorder::Recorder;
use crate::engine::shell::working_folder;
use crate::engine::state::{OpenSession, Setup};
use crate::policy::permission::leaves_sandbox;
use crate::record::store::{Change, Writer};
use crate::session::context::tokens::TokenEstimate;
use crate::session::{BackendKind, Provider, SessionId, ToolUse, TurnStatus};
use crate::system::text::Redaction;
use crate::tools::route::RouteMatch;
use crate::tools::{Context, Subagents};

/// A `Task` call that is about to run.
pub(in crate::engine) struct TaskCall {
    pub tool_use_id: String,
    /// The ID for the subagent's session.
    pub session_id: SessionId,
    pub model: Arc<dyn Model>,
    /// Leads to the events of the parent's turn.
    pub events: UnboundedSender<Event>,
}

/// Makes what runs a `Task` call. A subagent is itself a turn, so the turn is handed this and does not import it.
pub(in crate::engine) type SubagentFactory = fn(&Turn<'_>, TaskCall) -> Arc<dyn Subagents>;

/// The parts of one turn. It has little logic of its own: the prompt's handling and the two loops drive the parts.
pub(in crate::engine) struct Turn<'a> {
    pub setup: Setup,
    pub backend: BackendKind,
    /// The model's ID.
    pub model: String,
    /// The model that the session remembers. A command or a fallback changes the model for one turn only.
    pub session_model: String,
    /// Tells this server from others that use the same model names.
    pub(super) endpoint: String,
    pub cancel: CancellationToken,
    pub redaction: Redaction,
    pub recorder: Recorder<'a>,
    pub gate: Gate,
    pub budget: Budget,
    pub compactor: Compactor,
    pub briefing: Briefing,
    pub hooks: HookRunner,
    /// `None` in a subagent, which starts no further ones.
    pub subagents: Option<SubagentFactory>,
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
        let OpenSession { setup, writer, has_prompted, warnings, .. } = session;
        let Setup { config, workspace, store, .. } = setup.clone();
        let catch_up = move |writer: &mut Writer| {
            config.learn_secrets(&workspace, Search::Near);
            // The writer comes first, since it knows if the workspace has moved.
            writer.catch_up().map(|()| store.mend())
        };
        warnings.extend(writer.run(catch_up).await?);
        warnings.extend(setup.remote_sync.pull(writer, &cancel).await);
        writer.run(Writer::close_open_turn).await?;
        let (config, backend, redaction) = (&setup.config, driver.kind(), setup.config.redaction());

        let mut recorder = Recorder::new(writer, emit, redaction.clone(), budget.clone());
        recorder.report_warnings();
        warnings.drain(..).for_each(|warning| recorder.warn(warning));
        let chosen = setup.steering.get().model.clone();
        let cloud = provider(config, &setup.workspace).filter(|provider| *provider != Provider::Anthropic);
        if backend != BackendKind::Offline && std::mem::replace(&mut recorder.settings.provider, cloud) != cloud {
            recorder.settings.model =
                recorder.settings.model.as_ref().and_then(|model| setup.models.carried_over(model));
        }
        let model = chosen
            .as_ref()
            .or(config.model.as_ref())
            .or(recorder.settings.model.as_ref())
            .unwrap_or(&config.default_model);
        let model = setup.models.resolve(model);
        config.guards.ensure_enforceable(backend, &model)?;
        let window = Window::new(&model, &setup.models, driver.endpoint(), config.context_window, &recorder.settings);
        let hooks = HookRunner::new(setup, backend, &redaction, &cancel);
        let briefing = Briefing { setup: setup.clone(), backend, redaction: redaction.clone() };
        Ok(Self {
            gate: Gate::new(setup, backend, &hooks, &redaction, &cancel),
            compactor: Compactor::new(window, driver.model(), &budget, &briefing, &hooks, &cancel),
            setup: setup.clone(),
            backend,
            session_model: model.clone(),
            model,
            endpoint: driver.endpoint().to_owned(),
            cancel,
            redaction,
            recorder,
            budget,
            briefing,
            hooks,
            subagents: None,
            has_prompted,
            matches: Vec::new(),
            has_prompt: false,
            started,
        })
    }

    /// What a call is given to run with. Its output, as it comes, goes to `events`.
    pub(super) fn context_for(&self, call: &ToolUse, events: Option<&UnboundedSender<Event>>) -> Context {
        let policy = self.setup.permissions.policy();
        let report = |events: &UnboundedSender<Event>| {
            let (events, call) = (events.clone(), ToolCall::of(call));
            // The receiver lives for as long as the call does.
            Box::new(move |last_lines| drop(events.send(Event::ToolOutput { call: call.clone(), last_lines })))
                as Box<_>
        };
        Context {
            workspace: self.setup.workspace.clone(),
            folder: working_folder(&self.recorder.settings, &policy),
            shell_setup: self.setup.shell.setup(),
            jobs: self.setup.shell.jobs.clone(),
            on_output: events.filter(|_| self.setup.config.reports_details).map(report),
            policy,
            redaction: self.redaction.clone(),
            store: self.setup.store.clone(),
            session: self.recorder.session().id().clone(),
            output_bytes: self.compactor.plan().output_bytes,
            window: self.compactor.plan().window,
            answers: call.input.get("answers").cloned(),
            cancel: self.cancel.clone(),
            seen: None,
            log: self.recorder.log_for(&call.id),
            subagents: None,
            sandbox: self.setup.sandbox.clone().filter(|_| !leaves_sandbox(call)),
        }
    }

    /// Learns the tools of the MCP servers. A new preamble needs them, or its context would lack them to the end.
    pub(in crate::engine) async fn prepare_servers(&mut self) {
        if self.backend == BackendKind::Api && self.setup.parent.is_none() {
            let warnings = self.cancel.run_until_cancelled(self.setup.tools.servers().prepare()).await;
            warnings.into_iter().flatten().for_each(|warning| self.recorder.warn(warning));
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
            self.recorder.warn(format!("the turn is stored, but the session's file is not up to date: {error}"));
        }
        self.recorder.report_warnings();
        self.recorder.report_redactions();

        let spent = self.budget.spent();
        let (text, permission_denials) = (self.recorder.answer.clone(), self.recorder.denials.clone());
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
