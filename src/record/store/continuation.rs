//! Another copy of a session, in memory: from a file, an export, a remote or a damaged master.

use std::collections::BTreeMap;

use serde_json::json;

use super::change::{Change, Record, State};
use crate::session::{Head, Message, Session, title_from};

/// A message with the line that it is stored as. The line keeps the fields that this release does not know.
#[derive(Debug, Clone)]
pub(crate) struct StoredMessage {
    pub message: Message,
    pub line: String,
}

impl StoredMessage {
    pub(super) fn of(message: Message) -> Self {
        Self { line: json!(message).to_string(), message }
    }

    /// `None` unless the line needs no conversion.
    pub(crate) fn parse(line: &str) -> Option<Self> {
        let message = serde_json::from_str(line).ok().filter(|_| !line.contains('\n'))?;
        Some(Self { message, line: line.to_owned() })
    }
}

/// The end of a copy of a session, or all of it.
#[derive(Debug)]
pub(crate) struct Continuation {
    pub head: Head,
    /// How many messages come before these. Both copies are known to have them.
    pub after: usize,
    pub messages: Vec<StoredMessage>,
    /// The logs of these messages, by name.
    pub logs: BTreeMap<String, String>,
}

impl Continuation {
    /// A copy with `head`'s totals and these messages, whatever the head's counts say.
    pub(super) fn whole(mut head: Head, messages: Vec<StoredMessage>) -> Self {
        let mut prompts = messages.iter().filter(|stored| stored.message.is_prompt()).peekable();
        if let Some(first) = prompts.peek().filter(|_| head.title.is_empty()) {
            head.title = title_from(&first.message.typed());
        }
        head.metadata.turn_count = prompts.count();
        head.metadata.message_count = messages.len();
        Self { head, after: 0, messages, logs: BTreeMap::new() }
    }

    /// The length of that copy's transcript.
    pub(crate) fn len(&self) -> usize {
        self.after + self.messages.len()
    }

    pub(super) fn into_session(self) -> Session {
        Session { head: self.head, messages: self.messages.into_iter().map(|stored| stored.message).collect() }
    }
}

/// A whole copy to which further records are added.
pub(super) struct Rebuilt {
    pub state: State,
    messages: Vec<StoredMessage>,
}

impl Rebuilt {
    pub(super) fn on(base: Continuation) -> Self {
        Self { state: State::new(base.head), messages: base.messages }
    }

    /// `line` is how the record's message is stored, if that is known.
    pub(super) fn apply(&mut self, record: Record, line: Option<&str>) {
        self.state.apply(record);
        if let Some(message) = self.state.session.messages.pop() {
            let line = line.map_or_else(|| json!(message).to_string(), str::to_owned);
            self.messages.push(StoredMessage { message, line });
        }
    }

    pub(super) fn push(&mut self, message: Message) {
        let head = &self.state.session.head;
        let seq = head.metadata.journal_seq;
        let at = head.updated_at;
        self.apply(Record { seq, at, change: Change::Message(message) }, None);
    }

    pub(super) fn finish(mut self) -> Continuation {
        if let Some(reply) = self.state.partial_reply() {
            self.push(reply);
        }
        Continuation::whole(self.state.session.head, self.messages)
    }
}
