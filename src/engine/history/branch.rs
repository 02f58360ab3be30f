//! Going back: a fork is a new session from an earlier point, a rewind the same session.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::Serialize;

use super::{History, start_of_turn};
use crate::engine::QueryEnginePort;
use crate::session::{
    Cost, FileMark, Head, Kind, Message, Parent, Session, SessionId, Settings, Topic, TurnStatus, Usage,
};
use crate::store::{Change, Scope, SessionSummary};
use crate::text::one_line;
use crate::workspace::{Restoration, Snapshots, digest_of_file};
use crate::{Error, Result};

/// What to rewind, and how far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewind {
    /// The turn to go back to the end of; 0 is the start. `None` undoes the last rewind.
    pub to_turn: Option<usize>,
    /// Whether the files go back.
    pub files: bool,
    /// Whether the conversation goes back.
    pub conversation: bool,
}

impl Rewind {
    /// Files and conversation, as they were after `turn`.
    pub fn to(turn: usize) -> Self {
        Self { to_turn: Some(turn), ..Self::undo() }
    }

    /// Files and conversation, as they were before the last rewind.
    pub fn undo() -> Self {
        Self { to_turn: None, files: true, conversation: true }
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
    /// The turns that leave the conversation. They stay in the transcript.
    pub dropped_turns: Vec<usize>,
    #[serde(skip)]
    engine: QueryEnginePort,
    #[serde(skip)]
    request: Rewind,
    #[serde(skip)]
    to_message: usize,
}

/// The number of the last message of `turn`, without the commands that followed it.
fn end_of_turn(session: &Session, turn: usize) -> Result<usize> {
    if turn == 0 {
        return Ok(0);
    }
    let start = start_of_turn(session, turn)?;
    let is_part = |message: &&Message| !matches!(message.kind, Kind::Prompt(_) | Kind::Command | Kind::Rewind { .. });
    Ok(start + session.messages[start..].iter().take_while(is_part).count())
}

/// The settings for going on from message `kept`, without what was said after it.
fn settings_after(session: &Session, kept: usize) -> Settings {
    let told_news = |message: &Message| {
        let is_news = |topic| matches!(topic, Topic::Instructions | Topic::Mode | Topic::Date);
        message.preamble.is_some()
            || matches!(&message.kind, Kind::Prompt(prompt) if prompt.notes.iter().any(|note| is_news(note.topic)))
    };
    let settings = session.head.metadata.settings.clone();
    let told = settings.told.clone().filter(|_| !session.messages[kept..].iter().any(told_news));
    Settings { native_session: None, told, ..settings }
}

impl History {
    /// Copies a session, whole or up to the end of a turn, into a new one that records its parent.
    /// The parent is only read, and the files stay as they are.
    pub fn fork(&self, id: &SessionId, at_turn: Option<usize>, title: Option<&str>) -> Result<SessionSummary> {
        let make_head = |parent: &Session| {
            let kept = at_turn.map_or(Ok(parent.messages.len()), |turn| end_of_turn(parent, turn))?;
            let title = title
                .map_or_else(|| format!("{} (fork)", parent.head.title), |title| self.config.redaction().apply(title));
            let now = Timestamp::now();
            let mut head = Head {
                session_id: SessionId::random(),
                title: one_line(&title, 500),
                created_at: now,
                updated_at: now,
                ..parent.head.clone()
            };
            let metadata = &mut head.metadata;
            let lineage =
                Parent { session_id: id.clone(), turn: Some(at_turn.unwrap_or(metadata.turn_count)), messages: kept };
            metadata.settings = Settings { parent: Some(lineage), import: None, ..settings_after(parent, kept) };
            (metadata.usage, metadata.total_cost_usd) = (Usage::default(), Cost::default());
            metadata.last_status = metadata.last_status.filter(|_| kept == parent.messages.len());
            head.workspace_context
                .checkpoints
                .retain(|checkpoint| checkpoint.is_within(kept) && checkpoint.after.is_some());
            Ok((head, kept))
        };
        self.store.fork(id, make_head).map(|head| SessionSummary::of(&head, false))
    }

    /// Works out a rewind, and changes nothing yet.
    pub fn plan_rewind(&self, id: &SessionId, request: Rewind) -> Result<RewindPlan> {
        let writer = self.store.open_writer(id, self.config.wait, Scope::Whole)?;
        let mut engine = QueryEnginePort::new(self.config.clone(), self.workspace.clone(), writer, self.store.clone());
        engine.end_checkpoint(&[])?;
        let session = engine.writer.session();
        let last_rewind = || session.messages.iter().rposition(|message| matches!(message.kind, Kind::Rewind { .. }));
        let to_message = match request.to_turn {
            Some(turn) => end_of_turn(session, turn)?,
            None => last_rewind().ok_or_else(|| Error::Invalid(format!("{id} has no rewind to undo; name a turn")))?,
        };
        let (now, then) = (session.thread(session.messages.len()), session.thread(to_message));
        let is_dropped = |message| {
            request.conversation && now.binary_search(&message).is_ok() && then.binary_search(&message).is_err()
        };
        let dropped_turns = session.turns().filter(|(_, message)| is_dropped(*message)).map(|(turn, _)| turn).collect();

        let (restored, removed, conflicts) = Default::default();
        let mut plan = RewindPlan {
            session_id: id.clone(),
            restored,
            removed,
            conflicts,
            dropped_turns,
            engine,
            request,
            to_message,
        };
        let restoration = plan.restoration()?;
        for (path, _, planned) in restoration.changes() {
            if planned.is_some() { &mut plan.restored } else { &mut plan.removed }.push(path.display().to_string());
        }
        plan.conflicts = restoration.conflicts;
        Ok(plan)
    }
}

impl RewindPlan {
    /// Undoes every later checkpoint, newest first. Those of rewinds count too, so going forward again works.
    fn restoration(&self) -> Result<Restoration> {
        let QueryEnginePort { writer, workspace, store, .. } = &self.engine;
        let mut restoration = Restoration::default();
        let checkpoints = writer.session().head.workspace_context.checkpoints.iter().rev();
        for checkpoint in checkpoints.filter(|checkpoint| self.request.files && !checkpoint.is_within(self.to_message))
        {
            let snapshots = Snapshots::open(&store.snapshot_folder()?)?;
            let deltas =
                snapshots.deltas(&checkpoint.before, checkpoint.after.as_ref().unwrap_or(&checkpoint.before))?;
            deltas.into_iter().for_each(|delta| restoration.undo(delta, workspace));
            restoration.private.extend(checkpoint.private.iter().map(PathBuf::from));
        }
        restoration.find_obstacles(workspace);
        Ok(restoration)
    }

    /// Carries the plan out, unless there is a conflict. [`Rewind::undo`] takes it back.
    pub fn apply(mut self) -> Result<()> {
        // The files may have changed while the user was reading the plan.
        let restoration = self.restoration()?;
        if !restoration.conflicts.is_empty() {
            return Err(Error::Conflict { files: restoration.conflicts });
        }
        let (engine, paths): (_, Vec<_>) =
            (&mut self.engine, restoration.changes().map(|(path, ..)| path.clone()).collect());
        if !paths.is_empty() {
            engine.begin_checkpoint(None, &paths)?;
        }
        let Rewind { to_turn, conversation, .. } = self.request;
        if conversation {
            engine.writer.record(Change::Settings(settings_after(engine.writer.session(), self.to_message)))?;
            engine.writer.record(Change::Status(TurnStatus::Success))?;
        }
        let what = if !conversation {
            "The files were"
        } else if self.request.files {
            "The files and the conversation were"
        } else {
            "The conversation was"
        };
        let text = to_turn
            .map_or_else(|| "The last rewind was undone.".to_owned(), |turn| format!("{what} rewound to turn {turn}."));
        engine
            .writer
            .append(Message::of_text(Kind::Rewind { to_message: conversation.then_some(self.to_message) }, text))?;
        engine.writer.sync()?;

        let restored = restoration.carry_out(&engine.workspace);
        engine.end_checkpoint(&paths)?;
        // If the conversation went back too, the files are as it remembers them, which is no drift.
        for (path, ..) in restoration.changes().filter(|_| conversation) {
            let name = path.display().to_string();
            if let Some(mark) = engine.writer.session().head.workspace_context.files.get(&name) {
                let mark = FileMark { left: digest_of_file(&engine.workspace.root().join(path)), ..mark.clone() };
                engine.writer.record(Change::File { name, mark })?;
            }
        }
        engine.writer.fold().and(restored)
    }
}
