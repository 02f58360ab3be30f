//! One turn: its state, how its prompt is stored, and how it ends.

use std::time::Instant;

use tokio_util::sync::CancellationToken;

use super::{Event, ModelMessage, Prompt, QueryEnginePort, TurnResult, TurnStart};
use crate::backend::{Reply, models};
use crate::context::compaction;
use crate::context::tokens::Load;
use crate::output::Redaction;
use crate::route::{Action, Catalogue, Entry, expand};
use crate::session::{
    BackendKind, Block, Cost, Digest, Kind, Message, Note, PromptInfo, Session, Settings, ToolUse, Topic, TurnStatus,
    Usage,
};
use crate::store::Change;
use crate::tools::Spiral;
use crate::{Error, Result};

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
    pub spiral: Spiral,
    pub is_stopped_by_hook: bool,
    pub has_checkpoint: bool,
    has_prompt: bool,
    started: Instant,
}

impl<'a> Turn<'a> {
    pub(super) async fn new(engine: &'a mut QueryEnginePort, emit: &'a mut (dyn FnMut(Event) + Send)) -> Result<Self> {
        let started = Instant::now();
        engine.connect().await?;
        // The future of an earlier turn may have been dropped.
        engine.writer.settle()?;
        let session = engine.writer.session();
        let mut settings = session.head.metadata.settings.clone();
        settings.parent = engine.config.parent().or(settings.parent);
        let model = engine.config.model.as_deref().or(settings.model.as_deref());
        let model = model.or(engine.config.extensions.default_model.as_deref()).unwrap_or(models::DEFAULT);
        let result = TurnResult {
            session_id: session.id().clone(),
            status: TurnStatus::Interrupted,
            text: String::new(),
            backend: engine.backend.as_ref().map_or(BackendKind::Offline, |backend| backend.kind()),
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
        let endpoint = Digest::of(engine.backend.as_ref().map_or("", |backend| backend.endpoint()).as_bytes());
        let (cancel, redaction) = (engine.interrupter.token(), Redaction::new(engine.config.redact));
        Ok(Self {
            model: models::resolve(model).to_owned(),
            endpoint,
            window: engine.config.context_window,
            engine,
            emit,
            cancel,
            redaction,
            result,
            settings,
            spiral: Spiral::default(),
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

    pub(super) async fn run(mut self, prompt: Prompt) -> Result<TurnResult> {
        self.check(&prompt)?;
        // A crashed turn may have left one open.
        self.close_checkpoint();
        let mut warnings = self.engine.writer.take_warnings();
        warnings.append(&mut self.engine.config.extensions.warnings);
        let catalogue = Catalogue::load(&self.engine.workspace, &self.engine.servers, &mut warnings);
        warnings.into_iter().for_each(|warning| self.warn(warning));

        let text = self.redaction.apply(&prompt.text);
        if self.engine.config.subagent.is_some() {
            // A model's prompt names no command.
            self.store_prompt(text.into(), None, &[], &catalogue).await?;
            let outcome = self.answer().await;
            return self.finish(outcome);
        }
        let (routed, matches): (Vec<_>, _) = catalogue.rank(&text, self.engine.config.route_limit)?.into_iter().unzip();
        self.result.matches = matches;
        let named = catalogue.invocation(&text)?;
        let outcome = match named {
            Some((Entry { action: Action::Report(_) | Action::Control(_), name, .. }, _))
                if !prompt.images.is_empty() =>
            {
                return Err(Error::Invalid(format!("/{name} takes no image; send the image with a prompt")));
            }
            Some((Entry { action: Action::Report(report), .. }, "")) => {
                self.store_command(&text, &catalogue)?;
                let output = self.report(*report, &catalogue);
                self.answer_locally(output).map(|()| TurnStatus::Success)
            }
            Some((Entry { action: Action::Control(control), .. }, arguments)) => {
                let change = self.prepare_control(*control, arguments)?;
                self.store_command(&text, &catalogue)?;
                self.control(change).await
            }
            Some((Entry { action: Action::Template { body, path }, .. }, arguments)) => {
                let mut expanded = expand(&self.redaction.apply(body), arguments);
                if let Some(folder) =
                    path.as_ref().filter(|path| path.ends_with("SKILL.md")).and_then(|path| path.parent())
                {
                    expanded += &format!("\n\nThis skill's files are in {}.", folder.display());
                }
                let prompt = Prompt { text: expanded, ..prompt };
                self.store_prompt(prompt, Some(text.clone()), routed.get(1..).unwrap_or_default(), &catalogue).await?;
                self.answer().await
            }
            // A report with a question after it goes to the model, as the first match.
            Some((Entry { action: Action::Tool | Action::Report(_), .. }, _)) | None => {
                self.store_prompt(Prompt { text: text.clone(), ..prompt }, None, &routed, &catalogue).await?;
                self.answer().await
            }
        };
        self.finish(outcome)
    }

    /// Refuses what cannot work, before anything is stored.
    fn check(&self, prompt: &Prompt) -> Result<()> {
        let fault = if prompt.text.trim().is_empty() && prompt.images.is_empty() {
            "the prompt is empty; say what to do".to_owned()
        } else if prompt.text.len() > Prompt::MAX_BYTES {
            "the prompt is longer than 32 MiB; put it in a file and name that".to_owned()
        } else if self.engine.config.max_budget_usd.is_some()
            && self.result.backend == BackendKind::Api
            && !models::is_priced(&self.model)
        {
            format!("the price of {} is unknown, so a budget in dollars cannot be kept; give one in tokens", self.model)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }

    fn store_command(&mut self, text: &str, catalogue: &Catalogue) -> Result<()> {
        self.engine.writer.append(Message::of_text(Kind::Command, text))?;
        if self.engine.config.model.is_some() {
            self.settings.model = Some(self.model.clone());
        }
        self.store_settings()?;
        if self.session().head.workspace_context.checkout.root.is_empty() {
            self.engine.record_checkout()?;
        }
        self.announce(catalogue);
        Ok(())
    }

    async fn store_prompt(
        &mut self,
        prompt: Prompt,
        typed: Option<String>,
        routed: &[&Entry],
        catalogue: &Catalogue,
    ) -> Result<()> {
        self.learn_limits().await;
        if self.result.backend == BackendKind::Api && !self.engine.has_started && self.engine.config.subagent.is_none()
        {
            self.engine.servers.refresh_lazily().await.into_iter().for_each(|trouble| self.warn(trouble));
        }
        let hook_notes = self.prompt_hooks(typed.as_ref().unwrap_or(&prompt.text)).await?;
        let caption = Some(prompt.text).filter(|text| !text.trim().is_empty()).map(Block::text);
        let content: Vec<_> = prompt.images.into_iter().map(Block::Image).chain(caption).collect();
        let mut briefing = self.brief();
        briefing.notes.extend(self.route_notes(routed, catalogue).into_iter().chain(hook_notes));
        if let Some(preamble) =
            briefing.preamble.as_ref().or(self.session().preamble()).filter(|_| self.engine.backend.is_some())
        {
            compaction::ensure_fits(preamble, &self.session().pins(), &content, self.budget())?;
        }

        let last_status = self.session().head.metadata.last_status;
        let continues =
            !matches!(last_status, None | Some(TurnStatus::Success | TurnStatus::Offline | TurnStatus::Refusal));
        let kind = Kind::Prompt(PromptInfo { typed, continues, notes: briefing.notes });
        self.engine.writer.append(Message::new(kind, content).with_preamble(briefing.preamble))?;
        self.has_prompt = true;
        // Only now that the note is stored may the drift be forgotten.
        briefing.changes.into_iter().try_for_each(|change| self.engine.writer.record(change))?;
        self.engine.record_checkout()?;
        (self.settings.model, self.settings.backend) = (Some(self.model.clone()), Some(self.result.backend));
        self.store_settings()?;
        self.engine.writer.sync()?;

        self.announce(catalogue);
        if let Some(drift) = briefing.drift {
            (self.emit)(Event::Drift(drift));
        }
        Ok(())
    }

    pub(super) fn store_settings(&mut self) -> Result<()> {
        self.settings.has_redacted |= self.redaction.has_found();
        if self.settings == self.session().head.metadata.settings {
            return Ok(());
        }
        self.engine.writer.record(Change::Settings(self.settings.clone()))
    }

    fn announce(&mut self, catalogue: &Catalogue) {
        let start = TurnStart {
            session_id: self.result.session_id.clone(),
            backend: self.result.backend,
            model: self.model.clone(),
            tools: self.tool_definitions().into_iter().map(|tool| tool.name).collect(),
            commands: catalogue.commands().map(|entry| entry.name.clone()).collect(),
        };
        (self.emit)(Event::Started(start));
        self.report_redactions();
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

    async fn answer(&mut self) -> Result<TurnStatus> {
        match self.engine.backend.as_mut().map(|backend| backend.as_agent().is_some()) {
            Some(true) => return self.delegate().await,
            Some(false) => return self.converse().await,
            None => {}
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
        (self.emit)(Event::Message(ModelMessage(message)));
        Ok(())
    }

    fn finish(mut self, outcome: Result<TurnStatus>) -> Result<TurnResult> {
        let status = *outcome.as_ref().unwrap_or(&TurnStatus::Error);
        self.close_checkpoint();
        // A command says nothing about how the last turn ended.
        let (writer, is_turn) = (&mut self.engine.writer, self.has_prompt);
        let stored = writer
            .settle()
            .and_then(|()| if is_turn { writer.record(Change::Status(status)) } else { Ok(()) })
            .and_then(|()| writer.sync());
        let outcome = outcome.and(stored);

        self.report_redactions();
        self.result.status = if outcome.is_ok() { status } else { TurnStatus::Error };
        self.result.session_cost = self.session().head.metadata.total_cost_usd;
        (self.result.context_tokens, self.result.context_window) =
            (Load::of_context(self.session()).rough_tokens(), self.budget().window);
        self.result.duration = self.started.elapsed();
        (self.emit)(Event::Finished(self.result.clone()));
        outcome.map(|()| self.result)
    }
}
