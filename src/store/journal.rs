//! The changes to a session since its file was written, one JSON record to a line.
//!
//! Records are numbered, and the file's head names the last one it includes. So replaying a journal
//! that was already folded changes nothing, and a crash between the two steps is harmless.

use std::fs::File;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::document::{Document, line_at};
use crate::Result;
use crate::disk;
use crate::session::{
    Checkout, Checkpoint, CheckpointState, Cost, FileMark, Head, Message, Settings, TurnStatus, Usage,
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

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Record {
    pub seq: u64,
    pub at: Timestamp,
    pub change: Change,
}

impl Record {
    /// The record as it is stored. It is an error if it could not be read again.
    pub(super) fn line(&self) -> Result<String> {
        let line = format!("{}\n", json!(self));
        // Only the input of a call can be nested as deeply as a server likes.
        let has_calls = matches!(&self.change, Change::Message(message) if message.calls().next().is_some());
        match has_calls.then(|| serde_json::from_str::<Self>(&line)) {
            Some(Err(error)) => {
                Err(crate::Error::backend_because("a call's input is nested too deeply to be stored", error))
            }
            _ => Ok(line),
        }
    }

    pub(super) fn apply(self, document: &mut Document) {
        let head = &mut document.session.head;
        head.metadata.journal_seq = self.seq;
        head.updated_at = self.at;
        match self.change {
            Change::Message(message) => document.push(message),
            Change::Text(text) => document.partial_text.push_str(&text),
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
                    let (at, has_changes) = (checkpoint.at, before != after);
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
    let (checkpoints, count) = (&mut head.workspace_context.checkpoints, head.metadata.message_count);
    let open = replaced.and_then(|at| checkpoints.iter().rposition(|open| open.is_open() && open.at == at));
    let of_subagent =
        open.map(|open| &checkpoints[open]).filter(|open| matches!(open.state, CheckpointState::Subagent { .. }));
    let shared_message = of_subagent.map(|open| open.message);
    let place = open.map_or(checkpoints.len()..checkpoints.len(), |open| open..open + 1);
    // If a damaged journal has lost a message, the call came that much earlier.
    checkpoints.splice(place, new.into_iter().map(|new| Checkpoint { message: new.message.min(count), ..new }));
    // The calls of subagents that ran together are interleaved, and a rewind needs them in their real order.
    let runs = checkpoints.chunk_by_mut(|a, b| a.message == b.message);
    for run in runs.filter(|run| Some(run[0].message) == shared_message) {
        run.sort_by_key(|checkpoint| checkpoint.at);
    }
}

/// Applies every intact record that the document lacks, and reports the rest.
pub(super) fn replay(journal: &[u8], path: &Path, document: &mut Document) {
    let mut damaged_lines = Vec::new();
    let mut note_damage = |piece: &[u8]| {
        const REPORTED: usize = 10;
        if damaged_lines.len() < REPORTED {
            damaged_lines.push(line_at(journal, piece.as_ptr().addr() - journal.as_ptr().addr()).to_string());
            damaged_lines.dedup();
        }
    };
    for line in journal.split(|byte| *byte == b'\n') {
        // After a power cut, lost pages read as NULs, and a whole record may follow them on its line.
        if line.contains(&0) {
            note_damage(line);
        }
        for piece in line.split(|byte| *byte == 0).filter(|piece| !piece.trim_ascii().is_empty()) {
            match serde_json::from_slice::<Record>(piece) {
                Ok(record) if record.seq > document.session.head.metadata.journal_seq => record.apply(document),
                Ok(_) => {}
                Err(_) => note_damage(piece),
            }
        }
    }
    if !damaged_lines.is_empty() {
        document.has_damaged_journal = true;
        // A lost record may be a message that later thinking was signed over.
        document.session.head.metadata.settings.needs_preamble = true;
        let lines = damaged_lines.join(", ");
        document
            .warnings
            .push(format!("{} is damaged at line {lines}; every intact record was loaded", path.display()));
    }
}

/// A journal that is open for appending.
#[derive(Debug)]
pub(super) struct Journal {
    file: File,
    path: PathBuf,
    len: u64,
    synced_len: u64,
    is_named_durably: bool,
}

impl Journal {
    pub(super) fn create(path: PathBuf) -> Result<Self> {
        Ok(Self { file: disk::create(&path)?, path, len: 0, synced_len: 0, is_named_durably: false })
    }

    /// Hands a record to the kernel, where it outlives this process.
    pub(super) fn append(&mut self, line: &str) -> Result<()> {
        use std::io::{Seek, SeekFrom};

        let written = disk::write(&mut self.file, line.as_bytes(), &self.path);
        match written {
            Ok(()) => self.len += line.len() as u64,
            // Take back half a line, or it would spoil the next one too.
            Err(_) => drop(self.file.seek(SeekFrom::Start(self.len)).and_then(|len| self.file.set_len(len))),
        }
        written
    }

    /// Makes the records so far outlive the machine.
    pub(super) fn sync(&mut self) -> Result<()> {
        disk::sync(&self.file, &self.path)?;
        if !self.is_named_durably {
            disk::sync_folder_of(&self.path)?;
            self.is_named_durably = true;
        }
        self.synced_len = self.len;
        Ok(())
    }

    /// Whether it still lies where the next writer would look for it.
    pub(super) fn is_in_place(&self) -> bool {
        disk::is_at(&self.file, &self.path)
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(super) fn is_synced(&self) -> bool {
        self.synced_len == self.len
    }
}
