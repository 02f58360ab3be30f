//! Passes a reply's text to the store and then to the user, each part once.

use super::Event;
use crate::Result;
use crate::model::{Progress, ProgressSink};
use crate::session::{Kind, Message, Usage};
use crate::store::{Change, Writer};

pub(super) struct Relay<'a> {
    writer: &'a mut Writer,
    emit: &'a mut (dyn FnMut(Event) + Send),
    /// How much of the text that was shown the running attempt has produced.
    pub position: usize,
    /// What the running attempt is billed for so far.
    pub usage: Usage,
}

impl<'a> Relay<'a> {
    pub(super) fn new(writer: &'a mut Writer, emit: &'a mut (dyn FnMut(Event) + Send)) -> Self {
        Self { writer, emit, position: 0, usage: Usage::default() }
    }

    /// Stays silent while a retry repeats what was shown, and starts over if it departs from it.
    fn text(&mut self, text: &str) -> Result<()> {
        let shown = self.writer.partial_text();
        let (agreed, ahead) = shown.split_at(self.position);
        self.position += text.len();
        if ahead.starts_with(text) {
            return Ok(());
        }
        match text.strip_prefix(ahead) {
            Some(new) => self.show(new.to_owned()),
            None => self.start_over(format!("{agreed}{text}")),
        }
    }

    /// Makes sure that what stands as shown is the reply's final text.
    pub(super) fn conclude(&mut self, text: &str) -> Result<()> {
        match text.strip_prefix(self.writer.partial_text()) {
            Some(rest) => self.show(rest.to_owned()),
            None => self.start_over(text.to_owned()),
        }
    }

    fn start_over(&mut self, text: String) -> Result<()> {
        self.writer.append(Message::of_text(Kind::Abandoned, self.writer.partial_text()))?;
        (self.emit)(Event::TextWithdrawn);
        self.show(text)
    }

    fn show(&mut self, text: String) -> Result<()> {
        if !text.is_empty() {
            self.writer.record(Change::Text(text.clone()))?;
            (self.emit)(Event::Text(text));
        }
        Ok(())
    }
}

impl ProgressSink for Relay<'_> {
    fn progress(&mut self, progress: Progress<'_>) -> Result<()> {
        match progress {
            Progress::Started(usage) => self.usage = usage,
            Progress::Text(text) => self.text(text)?,
            Progress::Thinking(text) => (self.emit)(Event::Thinking(text.to_owned())),
            Progress::Restarted => self.position = 0,
            Progress::Retrying { attempt, delay, cause } => {
                self.position = 0;
                (self.emit)(Event::Retrying { attempt, delay, cause: cause.to_owned() });
            }
        }
        Ok(())
    }
}
