//! Takes a session's files and conversation back to an earlier turn.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::left::LeftFile;
use super::other_trees::OtherTrees;
use super::overlap::join_overlapping;
use super::recorded::{Recorded, checkpoints, own_checkpoints};
use super::turns::{end_of_turn, settings_after, start_of_turn};
use super::unfinished;
use crate::error::Input;
use crate::record::snapshot::{self, Activity, ChangeSet, Claim, Entry, Record, Restoration, carry_out};
use crate::record::store::{Change, Scope, Store, Writer};
use crate::session::{Checkpoint, CheckpointState, FileMark, Kind, Message, SessionId, TurnStatus};
use crate::workspace::{Workspace, digest_of_file};
use crate::{Error, Result};

/// What to rewind, and how far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewind {
    /// Where to go.
    pub target: RewindTarget,
    /// Whether the files go back.
    pub files: bool,
    /// Whether the conversation goes back.
    pub conversation: bool,
    /// Whether changes go back that happened during the session's calls, but may be someone else's.
    pub uncertain: bool,
}

/// The point that a [`Rewind`] goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum RewindTarget {
    /// The end of this turn. Turn 0 is the start of the session.
    Turn(usize),
    /// The moment before this turn's prompt. That is after any rewind that followed the turn before.
    BeforeTurn(usize),
    /// The moment before the last rewind.
    BeforeLastRewind,
}

impl Rewind {
    /// Files and conversation, as they were after `turn`.
    pub fn to(turn: usize) -> Self {
        Self { target: RewindTarget::Turn(turn), ..Self::undo() }
    }

    /// Files and conversation, as they were just before the prompt of `turn`.
    pub fn before(turn: usize) -> Self {
        Self { target: RewindTarget::BeforeTurn(turn), ..Self::undo() }
    }

    /// Files and conversation, as they were before the last rewind.
    pub fn undo() -> Self {
        Self { target: RewindTarget::BeforeLastRewind, files: true, conversation: true, uncertain: false }
    }
}

/// What a rewind would do. It holds the session's lock until it is applied or dropped.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RewindPlan {
    /// The session.
    pub session_id: SessionId,
    /// The files that get an earlier content.
    pub restored: Vec<String>,
    /// The files that are removed, because they did not exist then.
    pub removed: Vec<String>,
    /// The files in which someone else has changed the same lines since. Any stops the rewind.
    pub conflicts: Vec<String>,
    /// The changes that stay, and why.
    pub left: Vec<LeftFile>,
    /// The turns that leave the conversation. They stay in the transcript.
    pub dropped_turns: Vec<usize>,
    #[serde(skip)]
    writer: Writer,
    #[serde(skip)]
    workspace: Workspace,
    #[serde(skip)]
    store: Store,
    #[serde(skip)]
    request: Rewind,
    #[serde(skip)]
    to_message: usize,
}

/// What a rewind does to the files.
struct FileWork {
    recorded: Recorded,
    changes: Vec<snapshot::Change>,
    left: Vec<LeftFile>,
    conflicts: Vec<String>,
}

pub(crate) fn plan_rewind(workspace: &Workspace, store: &Store, writer: Writer, request: Rewind) -> Result<RewindPlan> {
    let session = writer.session();
    let id = writer.session().id().clone();
    let last_rewind = || session.messages.iter().rposition(|message| matches!(message.kind, Kind::Rewind { .. }));
    let to_message = match request.target {
        RewindTarget::Turn(turn) => end_of_turn(session, turn)?,
        RewindTarget::BeforeTurn(turn) => start_of_turn(session, turn)? - 1,
        RewindTarget::BeforeLastRewind => last_rewind()
            .ok_or_else(|| Error::invalid(Input::Rewind, format!("{id} has no rewind to undo; name a turn")))?,
    };
    let now = session.thread(session.messages.len());
    let then = session.thread(to_message);
    let is_dropped =
        |message| request.conversation && now.binary_search(&message).is_ok() && then.binary_search(&message).is_err();
    let dropped_turns = session.turns().filter(|(_, message)| is_dropped(*message)).map(|(turn, _)| turn).collect();

    let mut plan = RewindPlan {
        session_id: id,
        restored: Vec::new(),
        removed: Vec::new(),
        conflicts: Vec::new(),
        left: Vec::new(),
        dropped_turns,
        writer,
        workspace: workspace.clone(),
        store: store.clone(),
        request,
        to_message,
    };
    // The checkpoint of a call that was cut off comes after the last message, and is part of its turn.
    let session = plan.writer.session();
    if to_message == session.messages.len() && !session.unanswered_calls().is_empty() {
        return Ok(plan);
    }
    if let Some(work) = plan.file_work()? {
        plan.describe(work);
    }
    Ok(plan)
}

fn rewound_files_name(id: &SessionId) -> String {
    format!("rewound-{id}.json")
}

/// The files that rewinds have changed since the last call, in a session that runs in Claude Code.
pub(crate) fn take_rewound_files(store: &Store, id: &SessionId) -> Vec<String> {
    store.take_cached(&rewound_files_name(id)).unwrap_or_default()
}

impl RewindPlan {
    /// Undoes every later checkpoint, newest first. Those of rewinds count too, so going forward again works.
    fn file_work(&self) -> Result<Option<FileWork>> {
        let head = &self.writer.session().head;
        let mut later = checkpoints(&self.store, head);
        later.retain(|checkpoint| self.request.files && !checkpoint.is_within(self.to_message));
        if later.is_empty() {
            return Ok(None);
        }
        let recorded = Recorded::open(&self.workspace, &self.store)?;
        let mut restoration = Restoration::new(&recorded.site, &recorded.objects);
        let mut other_trees = OtherTrees::new(&recorded.site, &self.session_id);
        let mut changes_of = |checkpoint: &Checkpoint| {
            let set = recorded.changes(head, checkpoint).map_err(|error| match (error, checkpoint.turn) {
                (Error::Checkpoint { fault, .. }, turn) => Error::Checkpoint { turn, fault },
                (error, _) => error,
            })?;
            other_trees.sift(set)
        };
        let mut newest_first = Vec::new();
        for calls in later.chunk_by(|a, b| a.message == b.message).rev() {
            let mut sets = calls.iter().map(&mut changes_of).collect::<Result<Vec<_>>>()?;
            join_overlapping(calls, &mut sets);
            newest_first.extend(sets.into_iter().rev().map(|set| set.changes));
        }
        restoration.drop_undone(&mut newest_first)?;
        newest_first.iter().try_for_each(|changes| restoration.undo(changes, self.request.uncertain))?;
        let mut spared = other_trees.finish()?;
        let changes = restoration.finish()?;
        spared.append(&mut restoration.spared);
        let left = spared.into_iter().map(|(path, reason)| LeftFile::of(&path, reason)).collect();
        let conflicts = restoration.conflicts.iter().map(|path| path.display().to_string()).collect();
        Ok(Some(FileWork { recorded, changes, left, conflicts }))
    }

    fn describe(&mut self, work: FileWork) {
        let holds_change: HashSet<_> = work.changes.iter().filter_map(|change| change.path().parent()).collect();
        for change in &work.changes {
            let name = change.path().display();
            match [change.before, change.after].map(|side| side.map(Entry::is_folder)) {
                [_, Some(false)] => self.restored.push(name.to_string()),
                [Some(false), _] => self.removed.push(name.to_string()),
                // A folder that only comes or goes with its files needs no line of its own.
                [None, _] | [_, None] if holds_change.contains(change.path()) => {}
                [_, Some(true)] => self.restored.push(format!("{name}/")),
                _ => self.removed.push(format!("{name}/")),
            }
        }
        let changed: HashSet<_> = work.changes.iter().map(snapshot::Change::path).collect();
        let mut others = self.changes_of_other_sessions(&work.recorded);
        others.retain(|left| !changed.contains(Path::new(&left.file)) && !work.conflicts.contains(&left.file));
        let by_name: BTreeMap<_, _> =
            others.into_iter().chain(work.left).map(|left| (left.file.clone(), left)).collect();
        self.left = by_name.into_values().collect();
        self.conflicts = work.conflicts;
    }

    /// What other sessions have changed in this work tree since the point that the rewind goes back to. It only informs.
    fn changes_of_other_sessions(&self, recorded: &Recorded) -> Vec<LeftFile> {
        let session = self.writer.session();
        let Some(since) = session.messages.get(self.to_message).and_then(|message| message.at) else {
            return Vec::new();
        };
        let others = self.store.list().unwrap_or_default().into_iter();
        let mut left = Vec::new();
        for other in others.filter(|other| other.updated_at >= since && other.session_id != self.session_id) {
            let Ok((other, _)) = self.store.read(&other.session_id, Scope::Live) else { continue };
            let is_new = |checkpoint: &Checkpoint| {
                checkpoint.at >= since && !session.head.workspace_context.checkpoints.contains(checkpoint)
            };
            let checkpoints = own_checkpoints(&self.store, &other.head).into_iter().filter(is_new);
            let sets = checkpoints.filter_map(|checkpoint| recorded.changes(&other.head, &checkpoint).ok());
            let changes = sets.filter(|set| set.origin.root == self.workspace.root()).flat_map(|set| set.changes);
            let own = changes.filter(snapshot::Change::is_own_edit);
            left.extend(own.map(|change| LeftFile::changed_by(change.path(), other.id())));
        }
        left
    }

    /// Whether the session's last turn ran in Claude Code itself, whose own transcript a rewind does not change.
    pub fn is_of_claude_code(&self) -> bool {
        let last_prompt = self.writer.session().messages.iter().rfind(|message| message.is_prompt());
        last_prompt.is_some_and(|prompt| prompt.claude_ids.is_some())
    }

    /// Carries the plan out, unless there is a conflict. [`Rewind::undo`] takes it back.
    ///
    /// After any error but [`Error::RewindStopped`], no file and no message has changed.
    pub fn apply(mut self) -> Result<()> {
        self.close_open_turn()?;
        // The files may have changed while the user was reading the plan.
        let mut work = self.file_work()?;
        if let Some(work) = work.take_if(|work| !work.conflicts.is_empty()) {
            return Err(Error::Conflict { files: work.conflicts });
        }
        let stored = work.filter(|work| !work.changes.is_empty()).map(|work| self.store_undo(work)).transpose()?;
        self.record_in_transcript()?;
        let finished = match &stored {
            Some((work, checkpoint)) => self.change_files(work, checkpoint.clone()),
            None => self.writer.sync(),
        };
        finished.map_err(|cause| Error::RewindStopped { id: self.session_id.clone(), cause: Box::new(cause) })?;
        // The plugin's own rewind is one of Claude Code's too.
        if self.is_of_claude_code() && !self.store.is_in_background() {
            let mut files = take_rewound_files(&self.store, &self.session_id);
            files.extend(self.restored.iter().chain(&self.removed).cloned());
            self.store.write_cached(&rewound_files_name(&self.session_id), &files);
        }
        // The rewind is done and on disk. Without these marks, the next turn only reports it as drift.
        let _ = stored.map(|(work, _)| self.update_marks(&work.changes));
        Ok(())
    }

    /// A plan leaves a turn that was cut off as it is, since that may be running on another machine.
    fn close_open_turn(&mut self) -> Result<()> {
        let checkout = self.writer.session().head.workspace_context.checkout.clone();
        for open in self.writer.session().open_checkpoints().iter().filter(|_| self.request.files) {
            if let Some((closing, _objects)) =
                unfinished::close_unfinished(&self.workspace, &self.store, open, &checkout, &CancellationToken::new())?
            {
                self.writer.record(closing)?;
            }
        }
        self.writer.close_open_turn()?;
        // The turn to go back to may be the one that has only now ended.
        if let RewindTarget::Turn(turn) = self.request.target {
            self.to_message = end_of_turn(self.writer.session(), turn)?;
        }
        Ok(())
    }

    /// Stores the files as they are, and as they will be. An undo then works however far the rewind gets.
    fn store_undo(&self, mut work: FileWork) -> Result<(FileWork, Checkpoint)> {
        let Recorded { site, objects, .. } = &mut work.recorded;
        let record = Record::Changes(ChangeSet { origin: site.origin(), changes: work.changes.clone() });
        let state = CheckpointState::Closed { changes: objects.put_record(&record)?.into() };
        objects.commit()?;
        let message = self.writer.session().head.metadata.message_count;
        let at = site.next_instant();
        Ok((work, Checkpoint { turn: None, message, at, until: None, state }))
    }

    fn record_in_transcript(&mut self) -> Result<()> {
        let writer = &mut self.writer;
        let Rewind { target, conversation, files, .. } = self.request;
        if conversation {
            writer.record(Change::Settings(settings_after(writer.session(), self.to_message)))?;
            writer.record(Change::Status(TurnStatus::Success))?;
        }
        let what = match (files, conversation) {
            (_, false) => "The files were",
            (true, true) => "The files and the conversation were",
            (false, true) => "The conversation was",
        };
        let text = match target {
            RewindTarget::Turn(turn) => format!("{what} rewound to turn {turn}."),
            RewindTarget::BeforeTurn(turn) => format!("{what} rewound to before turn {turn}."),
            RewindTarget::BeforeLastRewind => "The last rewind was undone.".to_owned(),
        };
        writer.append(Message::of_text(Kind::Rewind { to_message: conversation.then_some(self.to_message) }, text))
    }

    fn change_files(&mut self, work: &FileWork, checkpoint: Checkpoint) -> Result<()> {
        let Recorded { site, objects, .. } = &work.recorded;
        let names: Vec<_> = work.changes.iter().map(|change| change.path().display().to_string()).collect();
        let activity = Activity::begin(site, &self.session_id)?;
        activity.announce(Claim::Paths(names.clone()))?;
        self.writer.record(Change::Checkpoint(checkpoint))?;
        self.writer.sync()?;
        carry_out(site, objects, &work.changes)?;
        // If this fails, other sessions take the rewind for a call that crashed, and learn the same.
        let _ = activity.end(names);
        Ok(())
    }

    /// If the conversation went back too, the files are as it remembers them, which is no drift.
    fn update_marks(&mut self, changes: &[snapshot::Change]) -> Result<()> {
        for change in changes.iter().filter(|_| self.request.conversation) {
            let name = change.path().display().to_string();
            if let Some(mark) = self.writer.session().head.workspace_context.files.get(&name) {
                let mark =
                    FileMark { left: digest_of_file(&self.workspace.root().join(change.path())), ..mark.clone() };
                self.writer.record(Change::File { name, mark })?;
            }
        }
        Ok(())
    }
}
