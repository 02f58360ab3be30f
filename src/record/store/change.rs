//! The changes that a session is made of, and what each does to it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::session::{
    Checkout, Checkpoint, CheckpointState, Cost, FileMark, Head, Kind, Message, ReplyInfo, Session, Settings,
    TurnStatus, Usage,
};

/// One change to a session.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    Message(Message),
    /// More text of the reply that is arriving.
    Text(String),
    /// What was spent on a request that left no reply in the transcript.
    Spent {
        usage: Usage,
        cost_usd: Cost,
    },
    /// All the messages that are queued now.
    Queue(Vec<String>),
    /// The head of another copy, which takes the place of this one.
    Head(Box<Head>),
    Title(String),
    Status(TurnStatus),
    Settings(Settings),
    Checkout(Checkout),
    Checkpoint(Checkpoint),
    /// Replaces the open checkpoint that began at this time. A call that changed nothing leaves none.
    Closed {
        at: Timestamp,
        checkpoints: Vec<Checkpoint>,
    },
    Counts {
        files: usize,
        changed: Option<usize>,
    },
    File {
        name: String,
        mark: FileMark,
    },
}

/// A change, with its number and its time.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub seq: u64,
    pub at: Timestamp,
    pub change: Change,
}

/// A session as its records so far have left it.
#[derive(Debug)]
pub(super) struct State {
    pub session: Session,
    /// The text of a reply that is still arriving, or never finished.
    pub partial_text: String,
}

impl State {
    pub(super) fn new(head: Head) -> Self {
        Self { session: Session { head, messages: Vec::new() }, partial_text: String::new() }
    }

    /// The text that was shown of an unfinished reply, as a message. It is the same whoever asks.
    pub(super) fn partial_reply(&self) -> Option<Message> {
        let reply = || Message::of_text(Kind::Reply(ReplyInfo::default()), &self.partial_text);
        (!self.partial_text.is_empty()).then(|| Message { at: Some(self.session.head.updated_at), ..reply() })
    }

    /// The session for a reader, with the reply that is arriving.
    pub(super) fn into_session(mut self) -> Session {
        if let Some(reply) = self.partial_reply() {
            self.session.push(reply);
        }
        self.session
    }

    pub(super) fn apply(&mut self, record: Record) {
        let head = &mut self.session.head;
        head.metadata.journal_seq = record.seq;
        head.updated_at = record.at;
        match record.change {
            Change::Message(message) => {
                self.partial_text.clear();
                self.session.push(message);
            }
            Change::Text(text) => self.partial_text.push_str(&text),
            Change::Head(mut other) => {
                other.session_id = head.session_id.clone();
                other.updated_at = record.at;
                other.metadata.journal_seq = record.seq;
                other.metadata.message_count = head.metadata.message_count;
                other.metadata.turn_count = head.metadata.turn_count;
                *head = *other;
            }
            Change::Spent { usage, cost_usd } => {
                head.metadata.usage += usage;
                head.metadata.total_cost_usd += cost_usd;
            }
            Change::Queue(texts) => head.metadata.queued = texts,
            Change::Title(title) => head.title = title,
            Change::Status(status) => head.metadata.last_status = Some(status),
            Change::Settings(settings) => head.metadata.settings = settings,
            Change::Checkout(checkout) => head.workspace_context.checkout = checkout,
            Change::Checkpoint(checkpoint) => match &checkpoint.state {
                // Format 1 closed a checkpoint by writing it again.
                CheckpointState::Format1 { before, after: Some(after), .. } => {
                    let at = checkpoint.at;
                    let has_changes = before != after;
                    put_checkpoints(head, Some(at), Some(checkpoint).filter(|_| has_changes));
                }
                _ => put_checkpoints(head, None, [checkpoint]),
            },
            Change::Closed { at, checkpoints } => put_checkpoints(head, Some(at), checkpoints),
            Change::Counts { files, changed } => {
                head.workspace_context.file_count = Some(files);
                head.workspace_context.changed_count = changed;
            }
            Change::File { name, mark } => drop(head.workspace_context.files.insert(name, mark)),
        }
    }
}

/// Adds checkpoints, in place of the open one that began at `replaced`.
fn put_checkpoints(head: &mut Head, replaced: Option<Timestamp>, new: impl IntoIterator<Item = Checkpoint>) {
    let checkpoints = &mut head.workspace_context.checkpoints;
    let count = head.metadata.message_count;
    let open = replaced.and_then(|at| checkpoints.iter().rposition(|open| open.is_open() && open.at == at));
    let of_subagent =
        open.map(|open| &checkpoints[open]).filter(|open| matches!(open.state, CheckpointState::Subagent { .. }));
    let shared_message = of_subagent.map(|open| open.message);
    let place = open.map_or(checkpoints.len()..checkpoints.len(), |open| open..open + 1);
    // If a damaged master has lost a message, the call came that much earlier.
    checkpoints.splice(place, new.into_iter().map(|new| Checkpoint { message: new.message.min(count), ..new }));
    // The calls of subagents that ran together are interleaved, and a rewind needs them in their real order.
    let Some(first) = shared_message.and_then(|message| checkpoints.iter().position(|one| one.message == message))
    else {
        return;
    };
    // A rewind's own checkpoint keeps its place.
    let len = checkpoints[first..].iter().take_while(|checkpoint| checkpoint.turn.is_some()).count();
    let later = &mut checkpoints[first..first + len];
    later.sort_by_key(|checkpoint| checkpoint.at);
    // A subagent in the background also ran after later calls of its parent's, and its changes then count with theirs.
    for place in 1..later.len() {
        if later[place].message < later[place - 1].message && !later[place].is_open() {
            later[place].message = later[place - 1].message;
            later[place].turn = later[place - 1].turn;
        }
    }
}
