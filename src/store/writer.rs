//! The one handle through which a session changes.

use std::path::PathBuf;

use jiff::Timestamp;

use super::document::{self, Document, Scope, Version};
use super::folders::{Area, Folders};
use super::journal::{Change, Journal, Record};
use super::log::{self, Log};
use super::{directory, lock, reader, twins};
use crate::disk::{self, Stamp};
use crate::session::{Head, Kind, Message, Session, SessionId, ToolResult};
use crate::text::cap;
use crate::{Error, Result};

/// How much of a dead command's output goes into its result. The log keeps the rest.
const RECOVERED_OUTPUT_BYTES: usize = 4000;
/// No turn starts in a session of this size, so that a turn has room to finish.
const MAX_BYTES_FOR_PROMPT: u64 = disk::MAX_FILE_BYTES / 16 * 15;
/// A turn ends here. The rest is room for the head, and for closing the turn.
const MAX_BYTES_IN_TURN: u64 = disk::MAX_FILE_BYTES / 64 * 63;

/// A session with its lock and its journal. A change reaches memory only after it is on disk.
///
/// To *fold* is to write the session's file anew with all that the journal holds, and remove the journal.
#[derive(Debug)]
pub(crate) struct Writer {
    pub(super) folders: Folders,
    pub(super) document: Document,
    journal: Option<Journal>,
    /// Whether a journal holds changes that the file lacks.
    is_unfolded: bool,
    /// The version that the file had when it was last written.
    saved: Option<Version>,
    /// `None` until a new session is first written. Last, so that it is dropped last.
    lock: Option<lock::Lock>,
}

impl Writer {
    /// A new session. Nothing is stored until it changes or is folded.
    pub(super) fn create(folders: Folders, head: Head) -> Self {
        Self { folders, document: Document::new(head), journal: None, is_unfolded: false, saved: None, lock: None }
    }

    /// Stores a whole session at once, with the times in its head. It must not exist yet.
    pub(super) fn store_new(folders: Folders, head: Head, messages: Vec<Message>) -> Result<()> {
        let lock = Some(lock::lock(&folders, &head.session_id, false)?);
        let mut document = Document::new(head);
        messages.into_iter().for_each(|message| document.push(message));
        document.session.head.metadata.last_status = None;
        Self { folders, document, journal: None, is_unfolded: false, saved: None, lock }.fold().map(drop)
    }

    /// Takes over a stored session, and finishes what a crash left undone.
    pub(super) fn open(folders: Folders, id: &SessionId, wait: bool, scope: Scope) -> Result<Self> {
        let mut writer = Self::open_as_it_is(folders, id, wait, scope)?;
        writer.close_open_turn().map(|()| writer)
    }

    /// Like [`Self::open`], but an open turn stays open. It may still be running on another machine.
    pub(super) fn open_as_it_is(folders: Folders, id: &SessionId, wait: bool, scope: Scope) -> Result<Self> {
        if folders.path(id).symlink_metadata().is_err() {
            return Err(Error::NoSuchSession { query: id.to_string(), directory: folders.directory().to_owned() });
        }
        let lock = lock::lock(&folders, id, wait)?;
        twins::rejoin(&folders, id)?;
        let mut writer = Self::adopt(folders.clone(), reader::read_document(&folders, id, scope)?, lock)?;
        // Writing a crashed turn into the file freed the older messages from memory, and this caller needs them all.
        if scope == Scope::Whole && writer.session().messages.len() < writer.session().head.metadata.message_count {
            writer.document = reader::read_document(&folders, id, scope)?;
        }
        Ok(writer)
    }

    pub(super) fn adopt(folders: Folders, document: Document, lock: lock::Lock) -> Result<Self> {
        let is_unfolded = folders.journal_path(document.session.id()).metadata().is_ok_and(|journal| journal.len() > 0);
        let saved = Some(document.version());
        let mut writer = Self { folders, document, journal: None, is_unfolded, saved, lock: Some(lock) };
        writer.fold_changes()?;
        Ok(writer)
    }

    pub(crate) fn session(&self) -> &Session {
        &self.document.session
    }

    /// The text so far of the reply that is arriving.
    pub(crate) fn partial_text(&self) -> &str {
        &self.document.partial_text
    }

    /// What was wrong with the files, once.
    pub(crate) fn take_warnings(&mut self) -> Vec<String> {
        [self.folders.take_notices(), std::mem::take(&mut self.document.warnings)].concat()
    }

    /// False for a new session of which nothing has been written yet.
    pub(crate) fn is_stored(&self) -> bool {
        self.document.stamp.is_some()
    }

    pub(crate) fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    /// Creates the journal, and before it the file of a new session. The first record does this if nobody has.
    pub(crate) fn open_journal(&mut self) -> Result<()> {
        self.journal().map(drop)
    }

    fn journal(&mut self) -> Result<&mut Journal> {
        if self.journal.is_none() && self.document.stamp.is_none() {
            self.fold()?;
        }
        match &mut self.journal {
            Some(journal) => Ok(journal),
            unopened => {
                self.folders.prepare(Area::Journals)?;
                let journal = Journal::create(self.folders.journal_path(self.document.session.id()))?;
                // Where no hard link can be made, a copy of the directory only lacks the running turn.
                let id = self.document.session.id();
                let _ = std::fs::hard_link(self.folders.journal_path(id), self.folders.travelling_journal_path(id));
                self.is_unfolded = true;
                Ok(unopened.insert(journal))
            }
        }
    }

    /// Records a change so that it survives `kill -9`.
    pub(crate) fn record(&mut self, change: Change) -> Result<()> {
        let limit = match &change {
            Change::Message(Message { kind: Kind::Prompt(_), .. }) => MAX_BYTES_FOR_PROMPT,
            Change::Message(_) | Change::Text(_) => MAX_BYTES_IN_TURN,
            _ => u64::MAX,
        };
        self.record_within(limit, change)
    }

    /// Records a change, unless the file or the journal would grow past `limit`.
    fn record_within(&mut self, limit: u64, change: Change) -> Result<()> {
        let journal_len = self.journal()?.len();
        let seq = self.document.session.head.metadata.journal_seq.saturating_add(1);
        let record = Record { seq, at: Timestamp::now(), change };
        let line = record.line()?;
        if self.document.size().max(journal_len) + line.len() as u64 > limit {
            return Err(document::too_large(self.session().id()));
        }
        self.journal()?.append(&line)?;
        record.apply(&mut self.document);
        Ok(())
    }

    pub(crate) fn append(&mut self, message: Message) -> Result<()> {
        self.record(Change::Message(message))
    }

    /// Makes everything recorded so far survive a power cut.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.restore_if_deleted()?;
        self.journal.as_mut().map_or(Ok(()), Journal::sync)
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.journal.as_ref().is_none_or(Journal::is_synced)
    }

    /// The log for a call whose result will be the next message.
    pub(crate) fn log_for(&self, call_id: &str) -> Log {
        let session = self.session();
        Log::new(&self.folders, session.id(), session.head.metadata.message_count + 1, call_id)
    }

    /// Closes a turn that was cut off: keeps the text that was shown, and answers every open call
    /// with what it had printed. No call is ever run again.
    pub(crate) fn close_open_turn(&mut self) -> Result<()> {
        self.keep_partial_reply()?;
        for call in self.session().unanswered_calls() {
            let log = self.log_for(&call.id);
            let output = log::read_log(&self.folders, self.session().id(), log.name());
            let mut text =
                "Interrupted: this call did not finish and was not run again. It may have had effects.".to_owned();
            if let Some(output) = &output {
                text = format!("{text} Its output until then:\n{}", cap(output, RECOVERED_OUTPUT_BYTES));
            }
            let result = Message::of_result(ToolResult::error(call.id, text), output.map(|_| log.name().to_owned()));
            self.record_within(u64::MAX, Change::Message(result))?;
        }
        Ok(())
    }

    fn keep_partial_reply(&mut self) -> Result<()> {
        self.document.partial_reply().map_or(Ok(()), |reply| self.record_within(u64::MAX, Change::Message(reply)))
    }

    /// Writes the session again from memory if its journal has been moved or deleted, with the whole vault.
    pub(crate) fn restore_if_deleted(&mut self) -> Result<()> {
        if self.journal.as_ref().is_none_or(Journal::is_in_place) {
            return Ok(());
        }
        self.fold()?;
        self.open_journal()
    }

    /// Folds, unless the file is the whole session already.
    pub(crate) fn fold_changes(&mut self) -> Result<()> {
        if self.is_unfolded || self.was_file_changed() { self.fold().map(drop) } else { Ok(()) }
    }

    /// Catches up with a file that was removed, edited or replaced while this writer was idle.
    pub(crate) fn check_file(&mut self) -> Result<()> {
        if self.was_file_changed() { self.fold().map(drop) } else { Ok(()) }
    }

    fn was_file_changed(&self) -> bool {
        self.document.stamp.is_some() && self.document.stamp != Stamp::at(&self.folders.path(self.session().id()))
    }

    /// Decides between the session in memory and a file that someone else has put in its place.
    fn take_in_changed_file(&mut self) -> Result<()> {
        let (folders, id) = (&self.folders, self.document.session.id().clone());
        let path = folders.path(&id);
        let found = match Document::read(&id, &path, Scope::Whole) {
            Err(Error::Damaged { .. } | Error::NoSuchSession { .. }) => {
                let copy = folders.keep_original(&id, &path)?;
                folders.notify(format!("{} was damaged, and is written anew; see {}", path.display(), copy.display()));
                self.document.read_archive(None);
                return Ok(());
            }
            found => found?,
        };
        let is_edit = Some(found.version()) == self.saved;
        if is_edit && self.journal.as_ref().is_none_or(Journal::is_in_place) {
            self.document = reader::read_document(folders, &id, Scope::Live)?;
            return Ok(());
        }
        self.document.read_archive(Some(&found));
        // A running turn goes on in the history that it began in.
        if !self.is_unfolded && twins::wins(&found, &self.document) {
            let known = std::mem::replace(&mut self.document, found);
            return twins::keep_if_diverged(folders, known, &self.document);
        }
        if !is_edit && found.version() != self.document.version() {
            folders.notify(twins::stale_notice(&path));
        }
        twins::keep_if_diverged(folders, found, &self.document)
    }

    /// Writes the whole session as one file, and returns its path.
    pub(crate) fn fold(&mut self) -> Result<PathBuf> {
        let id = self.session().id().clone();
        let (path, journal_path) = (self.folders.path(&id), self.folders.journal_path(&id));
        directory::ensure(&self.folders)?;
        if !self.lock.as_ref().is_some_and(lock::Lock::is_in_place) {
            self.lock = Some(lock::lock(&self.folders, &id, false)?);
        }
        let on_disk = Stamp::at(&path);
        if on_disk.is_some() && on_disk != self.document.stamp {
            self.take_in_changed_file()?;
        }
        if self.document.is_foreign && on_disk.is_some() && on_disk == self.document.stamp {
            self.folders.keep_original(&id, &path)?;
        }
        if self.document.has_damaged_journal {
            self.folders.keep_original(&id, &journal_path)?;
            self.document.has_damaged_journal = false;
        }
        // The file has no place for half a reply, and the journal is about to go.
        if self.journal.is_some() {
            self.keep_partial_reply()?;
        } else {
            self.document.keep_partial_reply();
        }
        twins::save(&self.folders, &mut self.document)?;
        self.saved = Some(self.document.version());
        if self.is_unfolded {
            self.journal = None;
            disk::remove(&self.folders.travelling_journal_path(&id))?;
            disk::remove(&journal_path)?;
            self.is_unfolded = false;
        }
        Ok(path)
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // If this fails, the journal still has everything, and the next writer folds it.
        let _ = self.fold_changes();
    }
}
