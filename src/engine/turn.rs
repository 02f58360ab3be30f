//! One turn: its state, what it records, and how it ends.

use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::driver::Driver;
use super::failure_tracker::FailureTracker;
use super::{Event, ModelMessage, QueryEnginePort, TurnResult};
use crate::Result;
use crate::context::tokens::TokenEstimate;
use crate::model::{Reply, table};
use crate::session::{Cost, Digest, Kind, Message, Note, Session, Settings, ToolUse, Topic, TurnStatus, Usage};
use crate::store::Change;
use crate::text::Redaction;

const OFFLINE_NOTICE: &str = "No model was called: this is the offline backend. The prompt is stored, and Claude will see it \
    in the next turn that has a model. To get one, set ANTHROPIC_API_KEY, or install Claude Code and sign in.";

pub(super) struct Turn<'a> {
    pub engine: &'a mut QueryEnginePort,
    pub emit: &'a mut (dyn FnMut(Event) + Send),
    pub cancel: CancellationToken,
    pub redaction: Redaction,
    pub model: String,
    pub endpoint: Digest,
    /// The window for this turn, if a setting or a refusal has named one.
    pub window: Option<u64>,
    pub result: TurnResult,
    /// Changes to the session's settings, stored with the prompt or when they are learned.
    pub settings: Settings,
    pub failures: FailureTracker,
    pub is_stopped_by_hook: bool,
    pub has_checkpoint: bool,
    pub has_prompt: bool,
    started: Instant,
}

impl<'a> Turn<'a> {
    pub(super) async fn new(engine: &'a mut QueryEnginePort, emit: &'a mut (dyn FnMut(Event) + Send)) -> Result<Self> {
        let started = Instant::now();
        if matches!(engine.driver, Driver::Offline) {
            let has_run_there = engine.writer.session().head.metadata.settings.native_session.is_some();
            engine.driver = Driver::connect(&engine.config, &engine.workspace, has_run_there).await?;
        }
        // The future of an earlier turn may have been dropped.
        engine.writer.close_open_turn()?;
        let session = engine.writer.session();
        let mut settings = session.head.metadata.settings.clone();
        settings.parent = engine.parent().or(settings.parent);
        let model = engine.config.model.as_deref().or(settings.model.as_deref());
        let model = model.unwrap_or(&engine.config.default_model);
        let result = TurnResult {
            session_id: session.id().clone(),
            status: TurnStatus::Interrupted,
            text: String::new(),
            backend: engine.driver.kind(),
            matches: Vec::new(),
            permission_denials: Vec::new(),
            requests: 0,
            usage: Usage::default(),
            cost: Cost::default(),
            session_cost: Cost::default(),
            context_tokens: 0,
            context_window: 0,
            duration: started.elapsed(),
        };
        let endpoint = Digest::of(engine.driver.endpoint().as_bytes());
        let (cancel, redaction) = (engine.interrupter.token(), engine.config.redaction());
        Ok(Self {
            model: table::resolve(model).to_owned(),
            endpoint,
            window: engine.config.context_window,
            failures: FailureTracker::new(
                engine.config.repeated_failure_limit,
                engine.config.stop_on_missing_environment,
            ),
            engine,
            emit,
            cancel,
            redaction,
            result,
            settings,
            is_stopped_by_hook: false,
            has_checkpoint: false,
            has_prompt: false,
            started,
        })
    }

    pub(super) fn session(&self) -> &Session {
        self.engine.writer.session()
    }

    pub(super) fn warn(&mut self, warning: impl Into<String>) {
        (self.emit)(Event::Warning(warning.into()));
    }

    pub(super) fn store_settings(&mut self) -> Result<()> {
        self.settings.has_redacted |= self.redaction.has_found();
        if self.settings == self.session().head.metadata.settings {
            return Ok(());
        }
        self.engine.writer.record(Change::Settings(self.settings.clone()))
    }

    pub(super) fn report_redactions(&mut self) {
        if let count @ 1.. = self.redaction.take_count() {
            (self.emit)(Event::Redacted(count));
        }
    }

    pub(super) fn answer_locally(&mut self, text: String) -> Result<()> {
        self.engine.writer.append(Message::of_text(Kind::Local, &text))?;
        self.result.text.clone_from(&text);
        (self.emit)(Event::Text(text));
        Ok(())
    }

    pub(super) async fn answer(&mut self) -> Result<TurnStatus> {
        match self.engine.driver {
            Driver::Agent(_) => return self.delegate().await,
            Driver::Model(_) => return self.converse().await,
            Driver::Offline => {}
        }
        let notes = match self.session().messages.last().map(|message| &message.kind) {
            Some(Kind::Prompt(prompt)) => prompt.notes.as_slice(),
            _ => &[],
        };
        let reports = notes.iter().filter(|note| note.topic == Topic::Report).map(|Note { text, .. }| text.as_str());
        let text = reports.chain([OFFLINE_NOTICE]).collect::<Vec<_>>().join("\n\n");
        self.answer_locally(text).map(|()| TurnStatus::Offline)
    }

    /// Why no further request may be sent, if so.
    pub(super) fn reason_to_stop(&self) -> Option<TurnStatus> {
        let config = &self.engine.config;
        let is_out_of_tokens = config.max_budget_tokens.is_some_and(|limit| self.result.usage.total_tokens() >= limit);
        // A cost that has become unknown may be any amount.
        let is_out_of_money =
            config.max_budget_usd.is_some_and(|limit| self.result.cost.usd().is_none_or(|usd| usd >= limit));
        if self.cancel.is_cancelled() {
            Some(TurnStatus::Interrupted)
        } else if self.is_stopped_by_hook {
            Some(TurnStatus::StoppedByHook)
        } else if is_out_of_tokens || is_out_of_money {
            Some(TurnStatus::MaxBudget)
        } else {
            (self.result.requests >= config.max_turns).then_some(TurnStatus::MaxTurns)
        }
    }

    /// Counts a request that leaves no reply in the transcript.
    pub(super) fn spend(&mut self, usage: Usage, cost_usd: Cost) -> Result<()> {
        self.result.usage += usage;
        self.result.cost += cost_usd;
        if (usage, cost_usd) == Default::default() {
            Ok(())
        } else {
            self.engine.writer.record(Change::Spent { usage, cost_usd })
        }
    }

    pub(super) fn store_reply(&mut self, reply: Reply) -> Result<Vec<ToolUse>> {
        self.result.usage += reply.info.usage;
        self.result.cost += reply.info.cost_usd;
        let text = reply.text();
        if !text.trim().is_empty() {
            self.result.text = text;
        }
        let message = Message::new(Kind::Reply(reply.info), reply.content);
        let calls = message.calls().cloned().collect();
        self.store_message(message)?;
        reply.remarks.into_iter().for_each(|remark| self.warn(remark));
        Ok(calls)
    }

    pub(super) fn store_message(&mut self, message: Message) -> Result<()> {
        self.store_settings()?;
        self.engine.writer.append(message.clone())?;
        (self.emit)(Event::Message(ModelMessage::of(message)));
        Ok(())
    }

    pub(super) fn finish(mut self, outcome: Result<TurnStatus>) -> Result<TurnResult> {
        let status = *outcome.as_ref().unwrap_or(&TurnStatus::Error);
        self.close_checkpoint();
        // A command says nothing about how the last turn ended.
        let (writer, is_turn) = (&mut self.engine.writer, self.has_prompt);
        let stored = writer
            .close_open_turn()
            .and_then(|()| if is_turn { writer.record(Change::Status(status)) } else { Ok(()) })
            .and_then(|()| writer.sync());
        let outcome = outcome.and(stored);

        self.report_redactions();
        self.result.status = if outcome.is_ok() { status } else { TurnStatus::Error };
        self.result.session_cost = self.session().head.metadata.total_cost_usd;
        (self.result.context_tokens, self.result.context_window) =
            (TokenEstimate::of_context(self.session()).rough_tokens(), self.budget().window);
        self.result.duration = self.started.elapsed();
        (self.emit)(Event::Finished(self.result.clone()));
        outcome.map(|()| self.result)
    }
}
