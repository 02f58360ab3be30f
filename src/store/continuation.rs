//! Joins a session with another copy of it, from a remote or an export. Two histories are never interleaved.

use std::collections::BTreeMap;

use super::document::{Document, Scope, as_stored};
use super::folders::Folders;
use super::writer::Writer;
use super::{current, lock, log, reader};
use crate::Result;
use crate::session::{Cost, Head, Kind, Message, Parent, SessionId, Usage};

/// A message with the line that it is stored as.
#[derive(Debug)]
pub(crate) struct StoredMessage {
    pub message: Message,
    pub line: String,
}

impl StoredMessage {
    pub(crate) fn parse(line: &str) -> Option<Self> {
        as_stored(line).map(|(message, line)| Self { message, line })
    }
}

/// The end of another copy of a session.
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
    pub(super) fn of(mut document: Document, logs: BTreeMap<String, String>) -> Self {
        let stored =
            |(message, line): (&Message, &String)| StoredMessage { message: message.clone(), line: line.clone() };
        Self { messages: document.entries_from(0).map(stored).collect(), head: document.session.head, after: 0, logs }
    }

    /// The length of that copy's transcript.
    pub(crate) fn len(&self) -> usize {
        self.after + self.messages.len()
    }
}

impl Writer {
    /// The messages from index `start` on, each with its line.
    pub(crate) fn entries_from(&mut self, start: usize) -> impl Iterator<Item = (&Message, &String)> {
        self.document.entries_from(start)
    }

    /// How many messages this session and the other copy start with alike.
    pub(crate) fn shared_with(&mut self, other: &Continuation) -> usize {
        let pairs = self.entries_from(other.after).zip(&other.messages);
        other.after + pairs.take_while(|((own, _), theirs)| **own == theirs.message).count()
    }

    /// Makes this session the other copy. Its own messages after the `shared` ones must be safe in a fork.
    pub(crate) fn take_over(&mut self, other: Continuation, shared: usize) -> Result<()> {
        let Continuation { mut head, after, messages, logs } = other;
        self.fold_changes()?;
        let own = &self.session().head;
        let mut next = match self.document.stamp {
            Some(_) => reader::read_document(&self.folders, &own.session_id, Scope::Live)?,
            None => Document::new(own.clone()),
        };
        log::store_all(&self.folders, &own.session_id, &logs)?;
        head.session_id = own.session_id.clone();
        // Claude Code's copy of the session stays on the machine that made it.
        head.metadata.settings.native_session = None;
        head.metadata.settings.has_redacted |= own.metadata.settings.has_redacted;
        let new = messages.into_iter().skip(shared - after).map(|stored| (stored.message, stored.line));
        next.splice(head, shared, new.collect());
        // If the file cannot be written, memory must not be ahead of it.
        let before = std::mem::replace(&mut self.document, next);
        self.fold().map(drop).inspect_err(|_| self.document = before)
    }

    /// Copies the session into a new one that departs from it after `shared` messages, and returns that one's writer.
    /// The work tree follows the fork.
    pub(crate) fn branch_off(&mut self, shared: usize) -> Result<Self> {
        self.fold_changes()?;
        let (folders, id, fork_id) = (&self.folders, self.session().id(), SessionId::random());
        let mut copy = reader::read_document(folders, id, Scope::Whole)?;
        let logs = log::of_session(folders, id, &copy.session);
        copy.session.head = fork_head(&copy.session.head, fork_id.clone(), copy.session.messages.iter(), shared);
        let fork = Self::store_copy(folders, copy, &logs)?;
        current::replace(folders, id, &fork_id).map(|()| fork)
    }

    /// Stores a document under the ID in its head, which no session has yet.
    pub(super) fn store_copy(
        folders: &Folders,
        mut document: Document,
        logs: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let lock = lock::lock(folders, document.session.id(), false)?;
        log::store_all(folders, document.session.id(), logs)?;
        document.stamp = None;
        document.is_foreign = false;
        let mut writer = Self::adopt(folders.clone(), document, lock)?;
        writer.fold().map(|_| writer)
    }
}

/// The head for a whole transcript that has left its session after `shared` messages. What those cost is the parent's.
pub(super) fn fork_head<'a>(
    original: &Head,
    fork_id: SessionId,
    messages: impl Iterator<Item = &'a Message>,
    shared: usize,
) -> Head {
    let mut head = Head { session_id: fork_id, title: format!("{} (fork)", original.title), ..original.clone() };
    let (mut turn, mut usage, mut cost) = (0, Usage::default(), Cost::default());
    for (index, message) in messages.enumerate() {
        match &message.kind {
            Kind::Prompt(_) if index < shared => turn += 1,
            Kind::Reply(reply) if index >= shared => {
                usage += reply.usage;
                cost += reply.cost_usd;
            }
            _ => {}
        }
    }
    head.metadata.usage = usage;
    head.metadata.total_cost_usd = cost;
    head.metadata.settings.import = None;
    head.metadata.settings.parent =
        Some(Parent { session_id: original.session_id.clone(), turn: Some(turn), messages: shared });
    head
}
