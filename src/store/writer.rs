//! The one handle through which a session changes.

use std::path::PathBuf;

use jiff::Timestamp;

use super::current::{self, Pointer};
use super::disk::{self, Stamp};
use super::document::{Document, Scope};
use super::folders::{Area, Folders};
use super::journal::{Change, Journal, Record};
use super::log::{self, Log};
use super::{lock, reader};
use crate::Result;
use crate::session::{Head, Message, Session, SessionId, ToolResult};
use crate::text::cap;

/// How much of a dead command's output goes into its result. The log keeps the rest.
const RECOVERED_OUTPUT_BYTES: usize = 4000;

/// A session with its lock and its journal. A change reaches memory only after it is on disk.
///
/// To *fold* is to write the session's file anew with all that the journal holds, and remove the journal.
#[derive(Debug)]
pub(crate) struct Writer {
    folders: Folders,
    document: Document,
    journal: Option<Journal>,
    /// Whether a journal holds changes that the file lacks.
    is_unfolded: bool,
    /// `None` until a new session is first written. Last, so that it is dropped last.
    lock: Option<lock::Lock>,
}

impl Writer {
    /// A new session. Nothing is stored until it changes or is folded.
    pub(super) fn create(folders: Folders) -> Self {
        let document = Document::new(Head::new(SessionId::random(), Timestamp::now()));
        Self { folders, document, journal: None, is_unfolded: false, lock: None }
    }

    /// Stores a whole session at once, with the times in its head. It must not exist yet.
    pub(super) fn store_new(folders: Folders, head: Head, messages: Vec<Message>) -> Result<()> {
        let lock = Some(lock::lock(&folders, &head.session_id, false)?);
        let mut document = Document::new(head);
        messages.into_iter().for_each(|message| document.push(message));
        document.session.head.metadata.last_status = None;
        Self { folders, document, journal: None, is_unfolded: false, lock }.fold().map(drop)
    }

    /// Takes over a stored session, and finishes what a crash left undone.
    pub(super) fn open(folders: Folders, id: &SessionId, wait: bool, scope: Scope) -> Result<Self> {
        if folders.path(id).symlink_metadata().is_err() {
            return Err(crate::Error::NoSuchSession {
                query: id.to_string(),
                directory: folders.directory().to_owned(),
            });
        }
        let lock = lock::lock(&folders, id, wait)?;
        let mut writer = Self::adopt(folders.clone(), reader::read_document(&folders, id, scope)?, lock)?;
        // Writing a crashed turn into the file freed the older messages from memory, and this caller needs them all.
        if scope == Scope::Whole && writer.session().messages.len() < writer.session().head.metadata.message_count {
            writer.document = reader::read_document(&folders, id, scope)?;
        }
        Ok(writer)
    }

    pub(super) fn adopt(folders: Folders, document: Document, lock: lock::Lock) -> Result<Self> {
        let is_unfolded = folders.journal_path(document.session.id()).exists();
        let mut writer = Self { folders, document, journal: None, is_unfolded, lock: Some(lock) };
        writer.fold_changes()?;
        writer.close_open_turn()?;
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
        std::mem::take(&mut self.document.warnings)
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
                self.is_unfolded = true;
                Ok(unopened.insert(journal))
            }
        }
    }

    /// Records a change so that it survives `kill -9`.
    pub(crate) fn record(&mut self, change: Change) -> Result<()> {
        self.open_journal()?;
        let seq = self.document.session.head.metadata.journal_seq.saturating_add(1);
        let record = Record { seq, at: Timestamp::now(), change };
        self.journal()?.append(&record)?;
        record.apply(&mut self.document);
        Ok(())
    }

    pub(crate) fn append(&mut self, message: Message) -> Result<()> {
        self.record(Change::Message(message))
    }

    /// Makes everything recorded so far survive a power cut.
    pub(crate) fn sync(&mut self) -> Result<()> {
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
            self.append(Message::of_result(ToolResult::error(call.id, text), output.map(|_| log.name().to_owned())))?;
        }
        Ok(())
    }

    fn keep_partial_reply(&mut self) -> Result<()> {
        self.document.partial_reply().map_or(Ok(()), |reply| self.append(reply))
    }

    /// Writes the session again if a command has deleted the store, as `git clean -fdx` does.
    pub(crate) fn restore_if_deleted(&mut self) -> Result<()> {
        if self.folders.path(self.session().id()).exists() {
            return Ok(());
        }
        self.fold()?;
        self.open_journal()?;
        match current::pointer(&self.folders) {
            Some(_) => Ok(()),
            None => current::point_to(
                &self.folders,
                &Pointer { session_id: self.session().id().clone(), is_handed_over: false },
            ),
        }
    }

    /// Folds the journal into the file, if there is one.
    pub(crate) fn fold_changes(&mut self) -> Result<()> {
        if self.is_unfolded { self.fold().map(drop) } else { Ok(()) }
    }

    /// Writes the whole session as one file, and returns its path.
    pub(crate) fn fold(&mut self) -> Result<PathBuf> {
        let id = self.session().id().clone();
        let (path, journal_path) = (self.folders.path(&id), self.folders.journal_path(&id));
        if !self.lock.as_ref().is_some_and(lock::Lock::is_in_place) {
            self.lock = Some(lock::lock(&self.folders, &id, false)?);
        }
        let on_disk = path.symlink_metadata().ok().as_ref().map(Stamp::of);
        if on_disk.is_some() && on_disk != self.document.stamp {
            // Someone edited the file meanwhile, or an earlier fold failed half-way.
            self.document = reader::read_document(&self.folders, &id, Scope::Live)?;
        }
        if self.document.is_foreign && on_disk.is_some() {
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
        self.folders.prepare(Area::Journals)?;
        self.document.save(&path, &self.folders.draft_path(&id))?;
        if self.is_unfolded {
            self.journal = None;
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
