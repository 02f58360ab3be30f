//! Joins a session with another copy of it, from the directory, an export or a remote. Two histories are never interleaved.

use std::collections::HashSet;

use super::continuation::{Continuation, StoredMessage};
use super::redacted_copies::{Adoption, is_redacted_title, share_redactions};
use super::writer::Writer;
use super::{current, log};
use crate::Result;
use crate::session::{Cost, Head, Kind, Parent, SessionId, Usage, title_from};

/// Where the other copy comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// The session's file, which a user may have edited on purpose.
    Directory,
    /// Another file that qport has stored itself.
    Store,
    Import,
    /// Its history keeps the ID. `is_ahead` says that this machine has changed nothing since the last exchange.
    Remote {
        is_ahead: bool,
    },
}

/// What the other copy is to this one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Relation {
    Older,
    Same,
    Longer,
    /// Both have gone on.
    Departs,
    /// It has no message of its own, but has changed or left out some of these.
    Rewritten,
}

pub(crate) struct Joined {
    pub relation: Relation,
    /// How many messages the store has gained.
    pub added: usize,
    /// The session that holds the history which lost the ID.
    pub fork: Option<Writer>,
}

impl Writer {
    /// Takes up a longer history, and makes a fork of one that departs. An older or a rewritten one changes nothing.
    pub(crate) fn join(&mut self, other: Continuation, origin: Origin) -> Result<Joined> {
        let adoption = match origin {
            Origin::Directory | Origin::Import => Adoption::Never,
            Origin::Store => Adoption::Silent,
            Origin::Remote { .. } => Adoption::KeepingOriginal,
        };
        let mut other = share_redactions(self, other, adoption)?;
        let own = self.stored_messages(other.after..self.session().head.metadata.message_count)?;
        let alike = own.iter().zip(&other.messages).take_while(|(own, other)| own.message == other.message).count();
        let relation = self.relation(&own[alike..], &other, alike, origin);
        let shared = other.after + alike;
        let added = other.messages.len() - alike;
        drop(own);
        let mut joined = Joined { relation, added, fork: None };
        match (relation, origin) {
            (Relation::Older | Relation::Rewritten, _) => joined.added = 0,
            (Relation::Same | Relation::Longer, _) => {
                self.keep_own_fields(&mut other, origin)?;
                self.take_up(other, alike)?;
            }
            (Relation::Departs, Origin::Remote { .. }) => {
                joined.fork = Some(self.branch_off(shared)?);
                self.keep_own_fields(&mut other, origin)?;
                other.messages.splice(..0, self.stored_messages(0..other.after)?);
                self.replace(other)?;
            }
            (Relation::Departs, _) => {
                // Named for the place where it departs, so that the next copy of that history finds the same fork.
                let first_new = serde_json::json!(other.messages[alike].message);
                let fork_id = SessionId::derived_from(&format!("{} {shared} {first_new}", self.id()));
                let label = if origin == Origin::Import { "fork" } else { "other copy" };
                let mut fork = Self::open_or_claim(&self.folders, &fork_id)?;
                other.head = fork_head(&other, self.id(), shared, label);
                other.logs.extend(log::of_messages(&self.folders, self.id(), &other.messages));
                let inner = fork.join(other, Origin::Import)?;
                fork.sync()?;
                joined = Joined { relation, added: inner.added, fork: inner.fork.or(Some(fork)) };
            }
        }
        Ok(joined)
    }

    /// `own` are this session's messages after the `alike` ones.
    fn relation(&self, own: &[StoredMessage], other: &Continuation, alike: usize, origin: Origin) -> Relation {
        let head = &self.session().head;
        let theirs = &other.messages[alike..];
        // A message keeps its time when it is edited.
        let times: HashSet<_> = own.iter().filter_map(|stored| stored.message.at).collect();
        let is_known = |stored: &StoredMessage| stored.message.at.is_some_and(|at| times.contains(&at));
        let is_as_new = match origin {
            Origin::Remote { is_ahead: true } => true,
            Origin::Directory => {
                other.head.metadata.journal_seq == head.metadata.journal_seq || other.head.updated_at >= head.updated_at
            }
            _ => other.head.updated_at > head.updated_at,
        };
        match (own.is_empty(), theirs.is_empty()) {
            (true, true) if is_as_new || !self.is_stored() => Relation::Same,
            (_, true) => Relation::Older,
            (true, false) => Relation::Longer,
            _ if theirs.iter().all(is_known) && matches!(origin, Origin::Directory | Origin::Import) => {
                Relation::Rewritten
            }
            _ => Relation::Departs,
        }
    }

    /// Puts into the other copy's head what must stay of this one's.
    fn keep_own_fields(&self, other: &mut Continuation, origin: Origin) -> Result<()> {
        /// The first prompt is among the first messages, if the title comes from it.
        const SEARCHED_MESSAGES: usize = 50;
        let own = &self.session().head;
        let head = &mut other.head;
        head.metadata.settings.has_redacted |= own.metadata.settings.has_redacted;
        if own.metadata.settings.has_redacted && is_redacted_title(&own.title, &head.title) {
            head.title.clone_from(&own.title);
        }
        // Thinking was signed over the messages as they were.
        head.metadata.settings.needs_preamble |=
            own.metadata.settings.has_redacted && own.metadata.settings.needs_preamble;
        if matches!(origin, Origin::Import | Origin::Remote { .. }) {
            // Claude Code's copy of the session stays on the machine that made it.
            head.metadata.settings.native_session = None;
        }
        if own.title != head.title && !own.title.is_empty() && !matches!(origin, Origin::Remote { .. }) {
            let first = self.stored_messages(0..SEARCHED_MESSAGES)?;
            let prompt = first.iter().find(|stored| stored.message.is_prompt());
            let is_given = |title: &str| prompt.is_none_or(|prompt| title != title_from(&prompt.message.typed()));
            if is_given(&own.title) && (origin == Origin::Import || !is_given(&head.title)) {
                head.title.clone_from(&own.title);
            }
        }
        Ok(())
    }

    fn take_up(&mut self, mut other: Continuation, alike: usize) -> Result<()> {
        if !self.is_stored() {
            return self.replace(other);
        }
        let new = other.messages.split_off(alike);
        other.head.metadata.journal_seq = self.session().head.metadata.journal_seq;
        if new.is_empty() && other.head == self.session().head {
            return Ok(());
        }
        log::store_all(&self.folders, self.id(), &other.logs)?;
        let may_leap_back = new.iter().any(|stored| matches!(stored.message.kind, Kind::Rewind { .. }));
        self.master()?.extend(new, other.head)?;
        if may_leap_back {
            self.load()?;
        }
        self.forget_retired();
        Ok(())
    }

    /// Copies the session into a new one that departs from it after `shared` messages. The work tree follows the fork.
    fn branch_off(&mut self, shared: usize) -> Result<Self> {
        let (mut copy, _) = super::reader::whole(&self.folders, self.id())?;
        copy.head = fork_head(&copy, self.id(), shared, "fork");
        copy.logs = log::of_messages(&self.folders, self.id(), &copy.messages);
        let mut fork = Self::claim(&self.folders, &SessionId::random())?;
        fork.replace(copy)?;
        fork.save_copy()?;
        current::replace(&self.folders, self.id(), fork.id()).map(|()| fork)
    }
}

/// The head for a whole copy that has left its `parent` after `shared` messages. What those cost is the parent's.
fn fork_head(copy: &Continuation, parent: &SessionId, shared: usize, label: &str) -> Head {
    let mut head = Head { title: format!("{} ({label})", copy.head.title), ..copy.head.clone() };
    let (inherited, own) = copy.messages.split_at(shared);
    let turn = inherited.iter().filter(|stored| stored.message.is_prompt()).count();
    let metadata = &mut head.metadata;
    metadata.usage = Usage::default();
    metadata.total_cost_usd = Cost::default();
    for requests in own.iter().filter_map(|stored| stored.message.requests()) {
        metadata.usage += requests.usage;
        metadata.total_cost_usd += requests.cost_usd;
    }
    metadata.settings.import = None;
    metadata.settings.parent = Some(Parent { session_id: parent.clone(), turn: Some(turn), messages: shared });
    head
}
