//! The one way in which a turn changes its session and reports to its host.

#[cfg(test)]
mod tests;

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::message::ModelMessage;
use crate::backend::model::{Progress, ProgressSink, Reply};
use crate::engine::budget::Budget;
use crate::engine::event::{Denial, Event, EventSink};
use crate::record::store::{Change, Log, SessionView, SharedWriter, Writer};
use crate::session::context::note_block;
use crate::session::{Block, Cost, Kind, Message, Settings, ToolResult, ToolUse, Topic, Usage, redact_blocks};
use crate::system::text::Redaction;
use crate::{Result, Warning, WarningKind};

/// Owns a turn's writer, its events and its partial reply. A thing is stored first, and then announced.
///
/// Its plain methods only append to the open master, which does not wait for the disk. All that does is `async`.
pub(in crate::engine) struct Recorder<'a> {
    writer: &'a mut SharedWriter,
    emit: EventSink<'a>,
    redaction: Redaction,
    budget: Budget,
    /// The session's settings as this turn has changed them. They are stored with the next reply or result, or by `store_settings`.
    pub settings: Settings,
    attempt: Attempt,
    /// The text of the last reply that had any, after that of the replies which it continues.
    pub answer: String,
    /// Whether the next reply continues the last one, which was cut off.
    pub is_answer_open: bool,
    pub denials: Vec<Denial>,
    /// The events of the turn's commands and subagents, on their way to the host.
    relay: (UnboundedSender<Event>, UnboundedReceiver<Event>),
}

/// How far the current attempt at a reply has come. A retry starts again from zero.
#[derive(Default)]
struct Attempt {
    /// How many bytes of the shown text this attempt has produced.
    position: usize,
    /// What it is billed for so far.
    billed: (Usage, Cost),
}

impl<'a> Recorder<'a> {
    pub(in crate::engine) fn new(
        writer: &'a mut SharedWriter,
        emit: EventSink<'a>,
        redaction: Redaction,
        budget: Budget,
    ) -> Self {
        let settings = writer.session().head.metadata.settings.clone();
        let (attempt, answer, denials) = Default::default();
        Self {
            writer,
            emit,
            redaction,
            budget,
            settings,
            attempt,
            answer,
            is_answer_open: false,
            denials,
            relay: unbounded_channel(),
        }
    }

    pub(in crate::engine) fn session(&self) -> SessionView<'_> {
        self.writer.session()
    }

    /// For reading the session from a future that other threads may poll.
    pub(in crate::engine) fn shared_writer(&self) -> &SharedWriter {
        self.writer
    }

    /// Whether the host has sent messages that have not become prompts yet.
    pub(in crate::engine) fn has_queued(&self) -> bool {
        !self.session().head.metadata.queued.is_empty()
    }

    /// For an exchange with the remote, which may move it to a fork.
    pub(in crate::engine) fn writer(&mut self) -> &mut SharedWriter {
        self.writer
    }

    /// Runs slow work on the writer, beside the runtime.
    pub(in crate::engine) async fn with_writer<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Writer) -> T + Send + 'static,
    ) -> T {
        self.writer.run(work).await
    }

    /// Creates the session's master if need be, so that later records do not wait for the disk.
    pub(in crate::engine) async fn ensure_stored(&mut self) -> Result<()> {
        let is_stored = self.writer.get().is_stored();
        if is_stored { Ok(()) } else { self.with_writer(Writer::ensure_stored).await }
    }

    /// Makes everything so far survive a power cut.
    pub(in crate::engine) async fn sync(&mut self) -> Result<()> {
        let is_synced = self.writer.get().is_synced();
        if is_synced { Ok(()) } else { self.with_writer(Writer::sync).await }
    }

    /// The log for a call whose result will be the next message.
    pub(in crate::engine) fn log_for(&self, call_id: &str) -> Log {
        self.writer.get().log_for(call_id)
    }

    /// Tells the host of an event, which may be a subagent's. The turn's result lists the denials among them.
    pub(in crate::engine) fn emit(&mut self, event: Event) {
        match &event {
            Event::Denied(denial) => self.denials.push(denial.clone()),
            Event::Redacted(_) => self.settings.has_redacted = true,
            _ => {}
        }
        (self.emit)(event);
    }

    /// The way to the host for work that runs beside the turn.
    pub(in crate::engine) fn relay(&self) -> &UnboundedSender<Event> {
        &self.relay.0
    }

    /// Awaits `work`, and meanwhile passes on what is relayed.
    pub(in crate::engine) async fn relaying<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        let output = loop {
            tokio::select! {
                biased;
                Some(event) = self.relay.1.recv() => self.emit(event),
                output = &mut work => break output,
            }
        };
        self.relay_pending();
        output
    }

    pub(in crate::engine) fn relay_pending(&mut self) {
        while let Ok(event) = self.relay.1.try_recv() {
            self.emit(event);
        }
    }

    pub(in crate::engine) fn warn(&mut self, kind: WarningKind, message: impl Into<String>) {
        self.emit(Event::Warning(Warning::new(kind, message)));
    }

    pub(in crate::engine) fn warn_all(&mut self, kind: WarningKind, messages: impl IntoIterator<Item = String>) {
        self.report(Warning::all(kind, messages));
    }

    pub(in crate::engine) fn report(&mut self, warnings: Vec<Warning>) {
        for warning in warnings {
            self.emit(Event::Warning(warning));
        }
    }

    /// Reports what the store has found wrong with its files, and mended.
    pub(in crate::engine) fn report_warnings(&mut self) {
        let warnings = self.writer.get_mut().take_warnings();
        self.report(warnings);
    }

    /// Brings the session's copy up to date, for another program to read.
    pub(in crate::engine) async fn save_copy(&mut self) -> Result<()> {
        let is_stored = self.writer.get().is_stored();
        if is_stored { self.with_writer(Writer::save_copy).await.map(drop) } else { Ok(()) }
    }

    pub(in crate::engine) fn report_redactions(&mut self) {
        if let count @ 1.. = self.redaction.take_count() {
            self.emit(Event::Redacted(count));
        }
    }

    pub(in crate::engine) fn record(&mut self, change: Change) -> Result<()> {
        self.writer.get_mut().record(change)
    }

    pub(in crate::engine) fn store_settings(&mut self) -> Result<()> {
        self.settings.has_redacted |= self.redaction.has_found();
        let is_stored = self.settings == self.session().head.metadata.settings;
        if is_stored { Ok(()) } else { self.record(Change::Settings(self.settings.clone())) }
    }

    /// Appends a message without announcing it. Any message ends the partial reply.
    pub(in crate::engine) fn append(&mut self, message: Message) -> Result<()> {
        if !matches!(message.kind, Kind::Reply(_)) {
            self.withdraw_text()?;
        }
        self.attempt = Attempt::default();
        self.record(Change::Message(message))
    }

    /// Appends a message that holds one note for the model.
    pub(in crate::engine) fn append_note(&mut self, topic: Topic, text: &str) -> Result<()> {
        self.append(Message::new(Kind::Note, vec![note_block(topic, text)]))
    }

    fn announce(&mut self, message: Message) -> Result<()> {
        self.store_settings()?;
        self.append(message.clone())?;
        self.emit(Event::Message(ModelMessage::of(message)));
        Ok(())
    }

    /// Stores a reply, charges the budget for it, and returns its calls.
    pub(in crate::engine) fn store_reply(&mut self, mut reply: Reply) -> Result<Vec<ToolUse>> {
        self.budget.charge(reply.info.usage, reply.info.cost_usd);
        // A call runs as the model made it. Only the record of it loses a secret that the model has come to know.
        let as_call = |block: &Block| if let Block::ToolUse(call) = block { Some(call.clone()) } else { None };
        let calls = reply.content.iter().filter_map(as_call).collect();
        for block in reply.content.iter_mut().filter(|block| matches!(block, Block::Text { .. } | Block::ToolUse(_))) {
            redact_blocks(std::slice::from_mut(block), &self.redaction.of_known_only());
        }
        let text = reply.text();
        self.complete_text(&text)?;
        if std::mem::take(&mut self.is_answer_open) {
            self.answer += &text;
        } else if !text.trim().is_empty() {
            self.answer = text;
        }
        self.announce(Message::new(Kind::Reply(reply.info), reply.content))?;
        self.warn_all(WarningKind::Model, reply.remarks);
        Ok(calls)
    }

    pub(in crate::engine) fn store_result(&mut self, result: ToolResult, log: Option<String>) -> Result<()> {
        self.announce(Message::of_result(result, log))
    }

    /// Stores and shows an answer that comes from qport, not from a model.
    pub(in crate::engine) fn answer_locally(&mut self, text: String) -> Result<()> {
        self.append(Message::of_text(Kind::Local, &text))?;
        self.answer.clone_from(&text);
        self.emit(Event::Text(text));
        Ok(())
    }

    /// Charges for a request that leaves no reply in the transcript.
    pub(in crate::engine) fn spend(&mut self, usage: Usage, cost: Cost) -> Result<()> {
        self.budget.charge(usage, cost);
        self.add_to_totals(usage, cost)
    }

    /// Adds to the session's totals what the budget has been charged for already.
    pub(in crate::engine) fn add_to_totals(&mut self, usage: Usage, cost_usd: Cost) -> Result<()> {
        if (usage, cost_usd) == Default::default() { Ok(()) } else { self.record(Change::Spent { usage, cost_usd }) }
    }

    /// Ends an attempt that brought no reply. Returns the text that was shown of it, and what it is billed for.
    pub(in crate::engine) fn end_attempt(&mut self) -> (String, (Usage, Cost)) {
        (self.shown_text(), std::mem::take(&mut self.attempt).billed)
    }

    fn charge_attempt(&mut self) -> Result<()> {
        let (usage, cost) = std::mem::take(&mut self.attempt).billed;
        self.spend(usage, cost)
    }

    fn shown_text(&self) -> String {
        self.writer.get().partial_text().to_owned()
    }

    /// Takes more text of the current attempt. While a retry repeats what was shown, nothing is shown again.
    fn take_text(&mut self, text: &str) -> Result<()> {
        let writer = self.writer.get();
        let (agreed, ahead) = writer.partial_text().split_at_checked(self.attempt.position).unwrap_or_default();
        self.attempt.position = agreed.len() + text.len();
        if ahead.starts_with(text) {
            return Ok(());
        }
        let (new, is_departure) = match text.strip_prefix(ahead) {
            Some(new) => (new.to_owned(), false),
            None => (format!("{agreed}{text}"), true),
        };
        drop(writer);
        if is_departure {
            self.withdraw_text()?;
        }
        self.show(new)
    }

    /// Makes sure that what stands as shown is the reply's final text.
    fn complete_text(&mut self, text: &str) -> Result<()> {
        let shown = self.shown_text();
        match text.strip_prefix(&shown) {
            Some(rest) => self.show(rest.to_owned()),
            // A reply is redacted only once it is whole, so it may differ from its stream in just that.
            None if self.redaction.stream().preview(&shown) == self.redaction.stream().preview(text) => Ok(()),
            None => self.withdraw_text().and_then(|()| self.show(text.to_owned())),
        }
    }

    /// Declares the shown text void. The transcript keeps it, marked as abandoned.
    fn withdraw_text(&mut self) -> Result<()> {
        let shown = self.shown_text();
        if !shown.is_empty() {
            let kept = self.redaction.of_known_only().apply(&shown);
            self.record(Change::Message(Message::of_text(Kind::Abandoned, kept)))?;
            self.emit(Event::TextWithdrawn);
        }
        Ok(())
    }

    fn show(&mut self, text: String) -> Result<()> {
        if !text.is_empty() {
            self.record(Change::Text(text.clone()))?;
            self.emit(Event::Text(text));
        }
        Ok(())
    }
}

impl ProgressSink for Recorder<'_> {
    fn progress(&mut self, progress: Progress<'_>) -> Result<()> {
        match progress {
            Progress::Started(usage, cost) => self.attempt.billed = (usage, cost),
            Progress::Text(text) => self.take_text(text)?,
            Progress::Thinking(text) => self.emit(Event::Thinking(text.to_owned())),
            Progress::Restarted => self.attempt.position = 0,
            Progress::Retrying { attempt, delay, cause } => {
                self.charge_attempt()?;
                self.emit(Event::Retrying { attempt, delay, cause: cause.to_owned(), subagent: None });
            }
        }
        Ok(())
    }

    fn can_afford_retry(&mut self) -> Result<bool> {
        self.charge_attempt().map(|()| !self.budget.is_spent())
    }
}
