//! Takes a session's journal and its transcript into the master.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;

use super::effects;
use super::entry::{Entry, Event};
use super::horizon::{Horizon, LAG_PAUSES, Stage};
use super::merge::Merge;
use super::open_call::OpenCall;
use super::target::{Target, start_as_fork};
use crate::record::interop::claude_transcript::places::{outputs_folder, subagents_of, transcripts_of};
use crate::record::interop::claude_transcript::{ClaudeTranscript, Thread, read_transcript};
use crate::record::interop::place_in;
use crate::record::store::{Journal, Mark, Progress, Scope, Source, Store, Survives};
use crate::session::{ClaudeId, Head, Kind, Message, Parent, Session, SessionId};
use crate::system::disk::Stamp;
use crate::system::text::Redaction;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// A session in Claude Code, and where it is recorded.
pub(crate) struct Recording<'a> {
    pub workspace: &'a Workspace,
    /// One that works [in the background](Store::in_background).
    pub store: &'a Store,
    pub journal: &'a Journal,
    pub redaction: &'a Redaction,
    /// False once the user has opted out. What the journal holds from before is still taken in.
    pub reads_transcript: bool,
}

/// What became of a fold.
#[derive(PartialEq)]
enum Folded {
    AllThatIsFinal,
    /// A turn has ended, and its last lines are still awaited.
    Lagging,
}

/// The journal at one moment.
struct Reading {
    entries: Vec<Entry>,
    source: Source,
    stage: Stage,
}

/// Whether a fold could add anything. It reads no entry and no transcript.
pub(crate) fn needs_fold(journal: &Journal) -> bool {
    let names = journal.entry_names().unwrap_or_default();
    let Some(progress) = journal.mark::<Progress>(Mark::Progress) else { return !names.is_empty() };
    names != progress.pending
        || progress.is_lagging
        || progress.transcript != Stamp::at(&progress.source.transcript)
        || !progress.source.process.is_alive()
}

/// The sessions that the remote may lack a part of, each with the time of its last change.
pub(crate) type Unpushed = BTreeMap<SessionId, Timestamp>;

pub(crate) fn note_unpushed(journal: &Journal, sessions: impl IntoIterator<Item = SessionId>) -> Result<()> {
    let mut unpushed: Unpushed = journal.mark(Mark::Unpushed).unwrap_or_default();
    unpushed.extend(sessions.into_iter().map(|id| (id, Timestamp::now())));
    journal.set_mark(Mark::Unpushed, &unpushed)
}

/// Says that Claude Code is standing still at this moment, so that a fold need hold nothing back.
pub(crate) fn rest(journal: &Journal, at: Timestamp) -> Result<()> {
    let Some(reading) = Reading::of(journal)? else { return Ok(()) };
    let event = Event::Rest { prompt: None, answer: None, status: None };
    journal.add(&Entry::new(at, reading.source, event), at, Survives::Kill)
}

impl Reading {
    /// `None` if the journal does not say whose it is.
    fn of(journal: &Journal) -> Result<Option<Self>> {
        let now = Timestamp::now();
        let mut entries = Vec::new();
        for name in journal.entry_names()? {
            match journal.entry(&name)? {
                Some(entry) => entries.push(Entry { name, ..entry }),
                None => journal.remove_entry(&name)?,
            }
        }
        let progress = journal.mark::<Progress>(Mark::Progress);
        let was_in_turn = progress.as_ref().is_some_and(|progress| progress.is_in_turn);
        let last_source = entries.last().map(|entry| entry.source.clone());
        let Some(mut source) = last_source.or(progress.map(|progress| progress.source)) else { return Ok(None) };
        if !source.transcript.exists()
            && let Some(projects) = source.transcript.ancestors().nth(2)
            && let Some(moved) = transcripts_of(projects, journal.claude_id.as_str()).next()
        {
            source.transcript = moved;
        }
        let mut reading = Self { entries, source, stage: Stage::Over };
        let own = reading.entries_of(None);
        let last = own.iter().rfind(|entry| entry.event.is_in_turn().is_some());
        if reading.source.process.is_alive() && !last.is_some_and(|last| matches!(last.event, Event::Closed)) {
            let is_in_turn = last.and_then(|last| last.event.is_in_turn()).unwrap_or(was_in_turn);
            reading.stage = Stage::Running { now, is_in_turn };
        }
        Ok(Some(reading))
    }

    fn entries_of(&self, agent: Option<&ClaudeId>) -> Vec<&Entry> {
        self.entries.iter().filter(|entry| entry.agent.as_ref() == agent).collect()
    }

    /// A subagent whose process has gone is over, also if the session has been resumed since.
    fn stage_of(&self, entries: &[&Entry]) -> Stage {
        match (self.stage, entries.last()) {
            (Stage::Running { now, .. }, Some(last)) if last.source.process == self.source.process => {
                let is_in_turn = entries.iter().rev().find_map(|entry| entry.event.is_in_turn()).unwrap_or(true);
                Stage::Running { now, is_in_turn }
            }
            _ => Stage::Over,
        }
    }
}

impl Recording<'_> {
    fn transcript_path(&self, reading: &Reading) -> PathBuf {
        if self.reads_transcript { reading.source.transcript.clone() } else { PathBuf::new() }
    }

    /// The session with all that is known of it now, final or not. It needs no lock, and is not stored.
    pub(crate) fn preview(&self) -> Result<Session> {
        let id = self.journal.session_id();
        let reading = Reading::of(self.journal)?;
        let path = reading.as_ref().map(|reading| self.transcript_path(reading)).unwrap_or_default();
        let mut transcript = read_transcript(&path, Thread::Main);
        start_as_fork(self.store, &id, &transcript)?;
        let entries = reading.as_ref().map(|reading| reading.entries_of(None)).unwrap_or_default();
        let mut session = match self.store.read(&id, Scope::Whole) {
            Err(Error::NoSuchSession { .. }) => {
                let mut session = Session { head: Head::new(id, Timestamp::now()), messages: Vec::new() };
                self.follow_clear(&mut session, &entries);
                session
            }
            read => read?.0,
        };
        let outputs = &outputs_folder(&path);
        Merge { session: &mut session, redaction: self.redaction, outputs, logs: Default::default() }.run(
            &mut transcript,
            &entries,
            Stage::Over,
        );
        Ok(session)
    }

    /// Takes in all that is final. Just after a turn, it waits for the transcript's last lines, for under two seconds.
    #[tracing::instrument(level = "debug", skip_all, fields(session = %self.journal.claude_id))]
    pub(crate) fn fold(&self) -> Result<()> {
        for pause in LAG_PAUSES {
            if self.fold_once()? != Folded::Lagging {
                return Ok(());
            }
            std::thread::sleep(pause);
        }
        self.fold_once().map(drop)
    }

    fn fold_once(&self) -> Result<Folded> {
        let id = self.journal.session_id();
        if !self.store.has(&id) {
            let Some(reading) = Reading::of(self.journal)? else { return Ok(Folded::AllThatIsFinal) };
            // A session that was deleted does not come back unless it goes on.
            if !reading.entries.iter().any(|entry| entry.event.is_work()) {
                return self.discard(&reading).map(|()| Folded::AllThatIsFinal);
            }
            start_as_fork(self.store, &id, &read_transcript(&self.transcript_path(&reading), Thread::Main))?;
        }
        let mut target = Target::open(self.store, &id, self.journal.claude_id.to_string(), self.redaction)?;
        let open_since = self.abandon_calls()?;
        let Some(reading) = Reading::of(self.journal)? else { return Ok(Folded::AllThatIsFinal) };
        let path = self.transcript_path(&reading);
        let stamp = Stamp::at(&reading.source.transcript);
        let was_stored = target.writer.is_stored();
        let seq = target.session.head.metadata.journal_seq;
        let horizon = self.take_messages(&mut target, &reading, read_transcript(&path, Thread::Main))?;

        let mut is_lagging = horizon.is_lagging;
        let mut taken = Vec::new();
        let mut changed = vec![id];
        if target.writer.is_stored() {
            taken = reading.entries_of(None);
            taken.retain(|entry| horizon.covers(entry));
            let mut agents: BTreeSet<_> = reading.entries.iter().filter_map(|entry| entry.agent.clone()).collect();
            // It has run before it was recorded. A fork's copies of subagents are its parent's.
            agents.extend((!was_stored).then(|| subagents_of(&path)).into_iter().flatten());
            for agent in &agents {
                let entries = reading.entries_of(Some(agent));
                let (id, horizon) = target.take_subagent(agent, &path, &entries, reading.stage_of(&entries))?;
                is_lagging |= horizon.is_lagging;
                taken.extend(entries.into_iter().filter(|entry| horizon.covers(entry)));
                changed.push(id);
            }
            taken.retain(|entry| !matches!(entry.event, Event::Effects(_)));
            taken.extend(take_effects(&mut target, &reading, horizon.written.min(open_since))?);
            if !was_stored || target.writer.session().head.metadata.journal_seq != seq || changed.len() > 1 {
                note_unpushed(self.journal, changed)?;
            }
            target.writer.sync()?;
        } else if matches!(reading.stage, Stage::Over) {
            return self.discard(&reading).map(|()| Folded::AllThatIsFinal);
        }

        let taken: BTreeSet<_> = taken.into_iter().map(|entry| &entry.name).collect();
        if let Stage::Running { is_in_turn, .. } = reading.stage {
            let pending =
                reading.entries.iter().map(|entry| entry.name.clone()).filter(|name| !taken.contains(name)).collect();
            let is_in_turn = is_in_turn || open_since < Timestamp::MAX;
            let progress =
                Progress { source: reading.source.clone(), transcript: stamp, pending, is_lagging, is_in_turn };
            self.journal.set_mark(Mark::Progress, &progress)?;
        }
        taken.into_iter().try_for_each(|name| self.journal.remove_entry(name))?;
        if matches!(reading.stage, Stage::Over) {
            self.journal.close()?;
        }
        Ok(if is_lagging { Folded::Lagging } else { Folded::AllThatIsFinal })
    }

    /// Forgets a session that has ended without a message.
    fn discard(&self, reading: &Reading) -> Result<()> {
        if let Stage::Running { .. } = reading.stage {
            return Ok(());
        }
        reading.entries.iter().try_for_each(|entry| self.journal.remove_entry(&entry.name))?;
        self.journal.close()
    }

    /// Closes the calls whose process has gone, and returns when the first of the others began.
    fn abandon_calls(&self) -> Result<Timestamp> {
        let mut open_since = Timestamp::MAX;
        for call in self.journal.open_calls::<OpenCall>()? {
            if call.source.process.is_alive() {
                open_since = open_since.min(call.watch.at);
            } else {
                call.abandon(self.workspace, self.store, self.journal)?;
            }
        }
        Ok(open_since)
    }

    fn take_messages(
        &self,
        target: &mut Target<'_>,
        reading: &Reading,
        mut transcript: ClaudeTranscript,
    ) -> Result<Horizon> {
        let entries = reading.entries_of(None);
        let is_new = !target.writer.is_stored();
        if is_new {
            target.session.head.workspace_context.checkout = place_in(self.workspace, transcript.draft.folder.clone());
            self.follow_clear(&mut target.session, &entries);
        }
        let horizon = target.merge(&mut transcript, &self.transcript_path(reading), &entries, reading.stage);
        target.end_turn_if_answered();
        let Session { head, messages } = &mut target.session;
        let last_prompt = messages.iter().rfind(|message| message.is_prompt()).and_then(|prompt| prompt.at);
        for entry in entries {
            if let Some(checkout) = &entry.checkout {
                head.workspace_context.checkout.clone_from(checkout);
            }
            if let Event::Rest { status: Some(status), .. } = entry.event
                && horizon.covers(entry)
                && last_prompt <= Some(entry.at)
            {
                head.metadata.last_status = Some(status);
            }
        }
        target.store().map(|()| horizon)
    }

    /// A session that `/clear` has begun names the one before it, and keeps its pins.
    fn follow_clear(&self, session: &mut Session, entries: &[&Entry]) {
        for entry in entries {
            if let Event::Opened { cleared: Some(id) } = &entry.event
                && let Ok((before, _)) = self.store.read(id, Scope::Live)
            {
                let turn = Some(before.head.metadata.turn_count);
                session.head.metadata.settings.parent = Some(Parent { session_id: id.clone(), turn, messages: 0 });
                let clear = Message::of_text(Kind::Clear { pins: before.pins() }, "The context was cleared.");
                session.push(Message { at: Some(entry.at), ..clear });
            }
        }
    }
}

/// Records the effects of all agents' calls that ended before `unsettled`, and returns their entries.
fn take_effects<'a>(target: &mut Target<'_>, reading: &'a Reading, unsettled: Timestamp) -> Result<Vec<&'a Entry>> {
    let of_entry = |entry: &'a Entry| match &entry.event {
        Event::Effects(effects) => Some((entry, effects)),
        _ => None,
    };
    let mut all: Vec<_> = reading.entries.iter().filter_map(of_entry).collect();
    if let Stage::Running { .. } = reading.stage {
        let unsettled = effects::start_of_overlap(all.iter().map(|(_, effects)| *effects), unsettled);
        all.retain(|(entry, effects)| effects.watched.as_ref().map_or(entry.at, |watched| watched.until) < unsettled);
    }
    let timed: Vec<_> = all.iter().map(|(entry, effects)| (entry.at, *effects)).collect();
    effects::record(&mut target.writer, &target.session, &timed)?;
    Ok(all.into_iter().map(|(entry, _)| entry).collect())
}
