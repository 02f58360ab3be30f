//! The session that a transcript goes into, while its lock is held.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;

use super::entry::Entry;
use super::horizon::{Horizon, Stage};
use super::known::numbers_in;
use super::merge::Merge;
use crate::error::Input;
use crate::record::history::fork_head;
use crate::record::interop::claude_transcript::places::{outputs_folder, subagent_transcript};
use crate::record::interop::claude_transcript::{ClaudeTranscript, Thread, read_transcript};
use crate::record::store::{Change, Store, Writer};
use crate::session::{ClaudeId, Digest, Import, Parent, Session, SessionId, TurnStatus, title_from};
use crate::system::text::Redaction;
use crate::{Error, Result};

pub(super) struct Target<'a> {
    pub writer: Writer,
    /// What the session is about to become.
    pub session: Session,
    store: &'a Store,
    redaction: &'a Redaction,
    source_id: String,
    logs: BTreeMap<String, String>,
}

/// If the transcript begins with another stored session's messages, starts the session `id` as a fork of that one.
/// It then has the checkpoints too, and what came before the last compaction.
pub(super) fn start_as_fork(store: &Store, id: &SessionId, transcript: &ClaudeTranscript) -> Result<()> {
    let parent = transcript.fork_of.as_ref().map(|parent| store.session_of_source(parent));
    let Some(parent) = parent.filter(|parent| store.has(parent) && !store.has(id)) else { return Ok(()) };
    let forked = store.fork(&parent, |parent| {
        let kept = numbers_in(parent, &transcript.draft.messages).into_iter().flatten().max().unwrap_or(0);
        let mut head = fork_head(parent, id.clone(), kept);
        head.metadata.has_no_copy = store.is_in_background();
        // Another process may have been quicker.
        if store.has(id) { Err(Error::invalid(Input::SessionId, format!("{id} is in use"))) } else { Ok((head, kept)) }
    });
    if store.has(id) { Ok(()) } else { forked.map(drop) }
}

impl<'a> Target<'a> {
    pub(super) fn open(store: &'a Store, id: &SessionId, source_id: String, redaction: &'a Redaction) -> Result<Self> {
        let writer = store.open_briefly(id)?;
        let mut session = writer.session().clone();
        session.head.metadata.has_no_copy |= !writer.is_stored() && store.is_in_background();
        Ok(Self { writer, session, store, redaction, source_id, logs: BTreeMap::new() })
    }

    /// `main` is the path of the session's own transcript, also for a subagent.
    pub(super) fn merge(
        &mut self,
        transcript: &mut ClaudeTranscript,
        main: &Path,
        entries: &[&Entry],
        stage: Stage,
    ) -> Horizon {
        let outputs = &outputs_folder(main);
        let mut merge = Merge { session: &mut self.session, redaction: self.redaction, outputs, logs: BTreeMap::new() };
        let horizon = merge.run(transcript, entries, stage);
        self.logs.append(&mut merge.logs);
        let of_hook = entries.iter().rev().find_map(|entry| entry.title.as_deref());
        match of_hook.filter(|_| !transcript.has_custom_title) {
            Some(title) => self.take_title(title, true),
            None => self.take_title(&transcript.draft.title, transcript.has_custom_title),
        }
        horizon
    }

    /// A title that the user has given in qport holds against Claude Code's own, and until the user gives another there.
    fn take_title(&mut self, title: &str, is_custom: bool) {
        let first_prompt = self.session.messages.iter().find(|message| message.is_prompt());
        let automatic = first_prompt.map(|prompt| title_from(&prompt.typed()));
        let head = &mut self.session.head;
        let source_id = &self.source_id;
        let import = head
            .metadata
            .settings
            .import
            .get_or_insert_with(|| Import { source_id: source_id.clone(), ..Import::default() });
        let digest = Digest::of(title.as_bytes());
        if title.is_empty() || import.title.as_ref() == Some(&digest) {
            return;
        }
        let is_claude_codes = import.title == Some(Digest::of(head.title.as_bytes()));
        if is_custom || is_claude_codes || automatic.is_none_or(|automatic| automatic == head.title) {
            head.title = title_from(&self.redaction.apply(title));
        }
        import.title = Some(digest);
    }

    /// How many messages the session is about to gain.
    pub(super) fn added(&self) -> usize {
        self.session.messages.len() - self.writer.session().head.metadata.message_count
    }

    /// Writes what has changed. A session without a message is not stored.
    pub(super) fn store(&mut self) -> Result<()> {
        let is_new = !self.writer.is_stored();
        let has_grown = self.added() > 0;
        if is_new && !has_grown {
            return Ok(());
        }
        let has_preamble = self.session.preamble().is_some();
        let Session { head, messages } = &mut self.session;
        if is_new {
            let times = || messages.iter().filter_map(|message| message.at);
            head.created_at = times().min().unwrap_or_else(Timestamp::now);
            head.updated_at = times().max().unwrap_or(head.created_at);
        }
        let settings = &mut head.metadata.settings;
        settings.has_redacted |= has_grown && self.redaction.has_found();
        // Claude Code's thinking was signed over its own system prompt.
        settings.needs_preamble |= has_grown && has_preamble;
        self.writer.extend_to(&self.session, std::mem::take(&mut self.logs))?;

        let wanted = &self.session.head;
        let stored = &self.writer.session().head;
        let checkout = &wanted.workspace_context.checkout;
        let status = wanted.metadata.last_status.filter(|status| Some(*status) != stored.metadata.last_status);
        let changes = [
            (wanted.title != stored.title).then(|| Change::Title(wanted.title.clone())),
            (wanted.metadata.settings != stored.metadata.settings)
                .then(|| Change::Settings(wanted.metadata.settings.clone())),
            (*checkout != stored.workspace_context.checkout).then(|| Change::Checkout(checkout.clone())),
            status.map(Change::Status),
        ];
        changes.into_iter().flatten().try_for_each(|change| self.writer.record(change))
    }

    /// Takes in a subagent as a session of its own, and adds what it has spent to this one's totals.
    pub(super) fn take_subagent(
        &mut self,
        agent: &ClaudeId,
        main: &Path,
        entries: &[&Entry],
        stage: Stage,
    ) -> Result<(SessionId, Horizon)> {
        let source_id = format!("{} {agent}", self.source_id);
        let id = SessionId::derived_from(&source_id);
        let mut subagent = Self::open(self.store, &id, source_id, self.redaction)?;
        let before = subagent.session.head.metadata.clone();
        let head = &mut subagent.session.head;
        head.metadata.settings.parent = Some(Parent { session_id: self.session.id().clone(), turn: None, messages: 0 });
        head.workspace_context.checkout.clone_from(&self.session.head.workspace_context.checkout);
        let mut transcript = read_transcript(&subagent_transcript(main, agent), Thread::Subagent);
        let horizon = subagent.merge(&mut transcript, main, entries, stage);
        subagent.end_turn_if_answered();
        subagent.store()?;
        subagent.writer.sync()?;

        let after = &subagent.session.head.metadata;
        if after.usage != before.usage {
            let usage = after.usage.less(before.usage);
            self.writer.record(Change::Spent { usage, cost_usd: after.total_cost_usd.less(before.total_cost_usd) })?;
        }
        Ok((id, horizon))
    }

    /// For when no hook has said how the last turn ended.
    pub(super) fn end_turn_if_answered(&mut self) {
        let last = self.session.messages.iter().rfind(|message| message.is_prompt() || message.is_reply());
        if self.added() > 0 && last.is_some_and(|last| last.is_answer()) {
            self.session.head.metadata.last_status = Some(TurnStatus::Success);
        }
    }
}
