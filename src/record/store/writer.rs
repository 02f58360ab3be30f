//! The one handle through which a session changes.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::change::{Change, State};
use super::continuation::{Continuation, StoredMessage};
use super::folders::{Area, Folders};
use super::lock::{self, Lock, Waiting};
use super::log::{self, Log};
use super::master::{Master, Scope};
use super::receipt::Receipt;
use super::{directory, legacy, packers, reader};
use crate::error::Input;
use crate::session::{Head, Message, Session, SessionId, ToolResult};
use crate::system::disk;
use crate::system::text::cap;
use crate::{Error, Result, Warning, WarningKind};

/// How much of a dead command's output goes into its result. The log keeps the rest.
const RECOVERED_OUTPUT_BYTES: usize = 4000;
/// No turn starts in a session of this size, so that a turn has room to finish.
const MAX_BYTES_FOR_PROMPT: u64 = disk::MAX_FILE_BYTES / 16 * 15;
/// A turn ends here. The rest is room for closing the turn.
const MAX_BYTES_IN_TURN: u64 = disk::MAX_FILE_BYTES / 64 * 63;

/// A session with its lock and its master. A change reaches memory only after it is on disk.
#[derive(Debug)]
pub(crate) struct Writer {
    pub(super) folders: Folders,
    /// `None` until a new session is first written.
    pub(super) master: Option<Master>,
    /// What the session is until then.
    blank: State,
    scope: Scope,
    /// For the copy, if qport has written or read the one that is there.
    pub(super) receipt: Option<Receipt>,
    pub(super) warnings: Vec<String>,
    /// Last, so that it is dropped last.
    lock: Option<Lock>,
}

impl Writer {
    /// A new session. Nothing is stored until it changes or is saved.
    pub(super) fn create(folders: &Folders, head: Head) -> Self {
        let folders = folders.clone();
        let blank = State::new(head);
        Self { folders, master: None, blank, scope: Scope::Live, receipt: None, warnings: Vec::new(), lock: None }
    }

    /// Takes a session's lock, and reads its master if it has one. Its other files are not looked at.
    pub(super) fn claim(folders: &Folders, id: &SessionId) -> Result<Self> {
        let waiting = if folders.is_in_background() { Waiting::Briefly } else { Waiting::No };
        Self::locked(folders, id, waiting, Scope::Live)
    }

    pub(super) fn locked(folders: &Folders, id: &SessionId, waiting: Waiting, scope: Scope) -> Result<Self> {
        let mut writer = Self::create(folders, Head::new(id.clone(), Timestamp::now()));
        writer.lock = Some(lock::lock(folders, id, waiting)?);
        writer.scope = scope;
        writer.load().map(|()| writer)
    }

    /// Takes over a stored session, with all that its other files add to it. A turn that is open stays open.
    pub(super) fn open(folders: &Folders, id: &SessionId, waiting: Waiting, scope: Scope) -> Result<Self> {
        let missing = || Error::NoSuchSession { query: id.to_string(), directory: folders.directory().to_owned() };
        if !folders.has(id) && legacy::old_files(folders, id).is_empty() {
            return Err(missing());
        }
        let mut writer = Self::locked(folders, id, waiting, scope)?;
        writer.take_in_old_files()?;
        writer.take_in_copy()?;
        if writer.is_stored() { Ok(writer) } else { Err(missing()) }
    }

    /// Like [`Self::open`], for a session that need not exist yet.
    pub(super) fn open_or_claim(folders: &Folders, id: &SessionId) -> Result<Self> {
        match Self::open(folders, id, Waiting::No, Scope::Live) {
            Err(Error::NoSuchSession { .. }) => Self::claim(folders, id),
            opened => opened,
        }
    }

    /// Reads the master. A damaged one is set aside, and written anew from what is intact.
    pub(super) fn load(&mut self) -> Result<()> {
        let id = self.id().clone();
        let path = self.folders.master_path(self.id());
        self.receipt = Receipt::read(&self.folders, &id);
        if !disk::exists(&path) {
            return Ok(());
        }
        self.master = Master::read(&id, disk::open_or_create(&path)?, &path, self.scope)?;
        if let Some(master) = &mut self.master {
            return master.drop_torn_end();
        }
        let (recovered, warnings) = reader::of_master(&self.folders, &id, &path)?;
        let original = self.folders.keep_original(&id, &path)?;
        self.warnings.extend(warnings.into_iter().map(|warning| format!("{warning}; see {}", original.display())));
        self.replace(recovered)
    }

    fn state(&self) -> &State {
        self.master.as_ref().map_or(&self.blank, |master| &master.state)
    }

    pub(crate) fn session(&self) -> &Session {
        &self.state().session
    }

    pub(super) fn id(&self) -> &SessionId {
        self.session().id()
    }

    /// The text so far of the reply that is arriving.
    pub(crate) fn partial_text(&self) -> &str {
        &self.state().partial_text
    }

    /// What was wrong with the files, once.
    pub(crate) fn take_warnings(&mut self) -> Vec<Warning> {
        [self.folders.notices.take(), Warning::all(WarningKind::Store, self.warnings.drain(..))].concat()
    }

    /// False for a new session of which nothing has been written yet.
    pub(crate) fn is_stored(&self) -> bool {
        self.master.is_some()
    }

    /// Creates the master of a new session. Its first record does this if nobody has.
    pub(crate) fn ensure_stored(&mut self) -> Result<()> {
        self.master().map(drop)
    }

    pub(super) fn master(&mut self) -> Result<&mut Master> {
        if self.master.is_none() {
            let head = self.blank.session.head.clone();
            directory::ensure(&self.folders)?;
            self.lock_again()?;
            if self.folders.has(self.id()) {
                return Err(Error::invalid(
                    Input::SessionId,
                    format!("the ID {} has been taken meanwhile; choose another", self.id()),
                ));
            }
            self.replace(Continuation::whole(head, Vec::new()))?;
            self.exclude_from_packages();
        }
        Ok(self.master.as_mut().expect("it was just created"))
    }

    pub(super) fn exclude_from_packages(&mut self) {
        if let Err(error) = packers::exclude_store(&self.folders) {
            self.warnings.push(format!("a package of this project may hold its sessions: {error}"));
        }
    }

    /// Stores what `session` has gained since it was read under this lock, with the logs of those messages.
    pub(crate) fn extend_to(&mut self, session: &Session, logs: BTreeMap<String, String>) -> Result<()> {
        if !self.is_stored() {
            directory::ensure(&self.folders)?;
            let messages = session.messages.iter().cloned().map(StoredMessage::of).collect();
            return self.replace(Continuation { logs, ..Continuation::whole(session.head.clone(), messages) });
        }
        log::store_all(&self.folders, self.id(), &logs)?;
        let known = self.session().head.metadata.message_count;
        session.messages.iter().skip(known).try_for_each(|message| self.append(message.clone()))
    }

    fn lock_again(&mut self) -> Result<()> {
        if !self.lock.as_ref().is_some_and(Lock::is_in_place) {
            self.lock = Some(lock::lock(&self.folders, self.id(), Waiting::No)?);
        }
        Ok(())
    }

    /// Makes a whole copy the session, in a new master. Whatever only the old one has must be safe, or meant to go.
    pub(super) fn replace(&mut self, mut copy: Continuation) -> Result<()> {
        self.lock_again()?;
        log::store_all(&self.folders, self.id(), &copy.logs)?;
        copy.head.session_id = self.id().clone();
        // The new records end at the copy's own number, unless this session is past that.
        let seq = &mut copy.head.metadata.journal_seq;
        *seq = self.session().head.metadata.journal_seq.max(seq.saturating_sub(copy.messages.len() as u64 + 1));
        self.folders.prepare(Area::Masters)?;
        self.master = Some(Master::create(self.folders.master_path(self.id()), copy)?);
        self.forget_retired();
        Ok(())
    }

    /// Frees the messages that no request needs any more.
    pub(super) fn forget_retired(&mut self) {
        if let Some(Master { state: State { session, .. }, .. }) = &mut self.master
            && self.scope == Scope::Live
        {
            session.messages.drain(..session.retired());
        }
    }

    /// Records a change so that it survives `kill -9`.
    pub(crate) fn record(&mut self, change: Change) -> Result<()> {
        match change {
            Change::Message(message) => self.append(message),
            Change::Text(ref text) => {
                self.ensure_room(text.len(), MAX_BYTES_IN_TURN)?;
                self.master()?.append(change, Timestamp::now())
            }
            change => self.master()?.append(change, Timestamp::now()),
        }
    }

    pub(crate) fn append(&mut self, message: Message) -> Result<()> {
        let limit = if message.is_prompt() { MAX_BYTES_FOR_PROMPT } else { MAX_BYTES_IN_TURN };
        let opens_context = message.opens_context();
        let stored = StoredMessage::of(message);
        self.ensure_room(stored.line.len(), limit)?;
        // Only the input of a call can be nested as deeply as a server likes. In a copy, a message lies two levels down.
        if stored.message.calls().next().is_some()
            && let Err(error) = serde_json::from_str::<[[Message; 1]; 1]>(&format!("[[{}]]", stored.line))
        {
            return Err(Error::backend_because("a call's input is nested too deeply to be stored", error));
        }
        self.master()?.append_message(stored, Timestamp::now())?;
        if opens_context {
            self.forget_retired();
        }
        Ok(())
    }

    fn ensure_room(&self, bytes: usize, limit: u64) -> Result<()> {
        if self.master.as_ref().map_or(0, Master::len) + bytes as u64 <= limit {
            return Ok(());
        }
        Err(Error::SessionFull { id: self.id().clone(), limit: disk::MAX_FILE_BYTES })
    }

    /// The messages with these indices, each with its line.
    pub(crate) fn stored_messages(&self, range: std::ops::Range<usize>) -> Result<Vec<StoredMessage>> {
        self.master.as_ref().map_or(Ok(Vec::new()), |master| master.messages(range))
    }

    /// Makes everything recorded so far survive a power cut.
    pub(crate) fn sync(&mut self) -> Result<()> {
        self.keep_in_place()?;
        self.master.as_mut().map_or(Ok(()), Master::sync)
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.master.as_ref().is_none_or(Master::is_synced)
    }

    /// Writes the master again if it has been deleted or replaced, as happens when the whole vault is.
    pub(crate) fn keep_in_place(&mut self) -> Result<()> {
        let path = self.folders.master_path(self.id());
        let Some(master) = self.master.as_ref().filter(|master| !master.is_at(&path) || !master.is_as_written()) else {
            return Ok(());
        };
        self.folders.ensure_unmoved()?;
        let count = self.session().head.metadata.message_count;
        let partial_text = self.partial_text().to_owned();
        if !master.is_as_written() {
            self.load()?;
            self.take_in_copy()?;
            let is_whole = self.session().head.metadata.message_count >= count;
            let cause = std::io::Error::other("another program has overwritten it, so this turn is lost");
            return if is_whole { Ok(()) } else { Err(Error::io("go on with", &path)(cause)) };
        }
        let own = master.to_copy()?;
        directory::ensure(&self.folders)?;
        self.lock_again()?;
        let rival = disk::exists(&path).then(|| reader::of_master(&self.folders, self.id(), &path)).transpose()?;
        self.replace(own)?;
        self.record(Change::Text(partial_text))?;
        rival.map_or(Ok(()), |(rival, _)| self.take_in(rival))?;
        self.master()?.sync()
    }

    /// The log for a call whose result will be the next message.
    pub(crate) fn log_for(&self, call_id: &str) -> Log {
        Log::new(&self.folders, self.id(), self.session().head.metadata.message_count + 1, call_id)
    }

    /// Closes a turn that was cut off: keeps the text that was shown, and answers every open call
    /// with what it had printed. No call is ever run again.
    pub(crate) fn close_open_turn(&mut self) -> Result<()> {
        if let Some(reply) = self.state().partial_reply() {
            self.master()?.append(Change::Message(reply), Timestamp::now())?;
        }
        for call in self.session().unanswered_calls() {
            let log = self.log_for(&call.id);
            let output = log::read_log(&self.folders, self.id(), log.name());
            let mut text =
                "Interrupted: this call did not finish and was not run again. It may have had effects.".to_owned();
            if let Some(output) = &output {
                text = format!("{text} Its output until then:\n{}", cap(output, RECOVERED_OUTPUT_BYTES));
            }
            let result = Message::of_result(ToolResult::error(call.id, text), output.map(|_| log.name().to_owned()));
            self.master()?.append(Change::Message(result), Timestamp::now())?;
        }
        Ok(())
    }

    /// Closes the session without writing its copy, and keeps its lock.
    pub(super) fn into_lock(mut self) -> Option<Lock> {
        self.master = None;
        self.lock.take()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // If this fails, the master still has everything, and the next command writes the copy.
        if self.is_stored() {
            let _ = self.refresh_copy();
        }
    }
}
