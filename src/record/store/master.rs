//! A session's master: the one file that says what the session is. Records are only ever appended to it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::json;

use super::change::{Change, Record, State};
use super::continuation::{Continuation, Rebuilt, StoredMessage};
use super::frame::{self, Envelope, Sort, Totals};
use crate::session::{FORMAT_VERSION, Head, Kind, Message, PromptInfo, SessionId};
use crate::system::disk;
use crate::{Error, Result};

const BUFFER_BYTES: usize = 128 * 1024;

/// How much of a transcript to parse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Whole,
    /// At least the live context.
    Live,
}

/// An open master, and the session that it holds.
#[derive(Debug)]
pub(super) struct Master {
    pub state: State,
    file: File,
    path: PathBuf,
    len: u64,
    /// Where the record of each message starts.
    offsets: Vec<u64>,
    is_synced: bool,
    is_named_durably: bool,
}

impl Master {
    /// Puts a new master in place of `path`, whole or not at all. If one was there, the new one is durable first.
    pub(super) fn create(path: PathBuf, copy: Continuation) -> Result<Self> {
        let draft = path.with_extension("draft");
        let mut blank = Head::new(copy.head.session_id.clone(), copy.head.created_at);
        blank.metadata.journal_seq = copy.head.metadata.journal_seq;
        let mut master = Self::on(disk::create(&draft)?, path, State::new(blank));
        // On a full disk, the draft holds the space that other sessions need.
        master.fill(&draft, copy).inspect_err(|_| drop(std::fs::remove_file(&draft)))?;
        Ok(master)
    }

    fn fill(&mut self, draft: &Path, copy: Continuation) -> Result<()> {
        self.write(&frame::encode(Sort::Version, &FORMAT_VERSION.to_string()))?;
        self.extend(copy.messages, copy.head)?;
        if disk::exists(&self.path) {
            disk::sync(&self.file, &self.path)?;
        }
        disk::change("write", &self.path, || std::fs::rename(draft, &self.path))
    }

    fn on(file: File, path: PathBuf, state: State) -> Self {
        Self { state, file, path, len: 0, offsets: Vec::new(), is_synced: true, is_named_durably: false }
    }

    /// Reads the master in `file`. `None` if it is damaged; see [`recover`].
    pub(super) fn read(id: &SessionId, file: File, path: &Path, scope: Scope) -> Result<Option<Self>> {
        let mut master = Self::on(file, path.to_owned(), State::new(Head::new(id.clone(), Timestamp::MIN)));
        let is_whole = master.replay(scope)?;
        let session = &master.state.session;
        let has_live_context = session.messages.len() == master.offsets.len()
            || session.live().next().is_some_and(|(_, first)| first.opens_context());
        match is_whole {
            // A rewind has leapt back over the last opening, or a crash has cut that short.
            true if !has_live_context => Self::read(id, master.file, path, Scope::Whole),
            _ => Ok(is_whole.then_some(master)),
        }
    }

    /// Tells whether every record is intact.
    fn replay(&mut self, scope: Scope) -> Result<bool> {
        let lines = lines_of(&self.file, &self.path)?;
        let first_needed = match scope {
            Scope::Live => self.last_opening().map_err(Error::io("read", &self.path))?,
            Scope::Whole => 0,
        };
        let state = &mut self.state;
        let offsets = &mut self.offsets;
        let mut version = None;
        let mut is_whole = true;
        let scanned = frame::scan(lines, |offset, record| {
            let Some((sort, body)) = record else {
                is_whole = false;
                return Ok(());
            };
            match sort {
                Sort::Version => version = serde_json::from_slice::<u64>(body).ok(),
                Sort::Message | Sort::Opening => offsets.push(offset),
                Sort::Text | Sort::Change => {}
            }
            is_whole &=
                if offset < first_needed { skip(state, sort, body) } else { apply(state, sort, body) }.is_some();
            Ok(())
        });
        self.len = scanned.map_err(Error::io("read", &self.path))?;
        if let Some(version) = version.filter(|version| *version > FORMAT_VERSION) {
            return Err(Error::NewerFormat { path: self.path.clone(), version });
        }
        // Even a new master has a head, unless a power cut has taken it.
        Ok(is_whole && version.is_some() && state.session.head.created_at != Timestamp::MIN)
    }

    /// Where the live context starts. The messages before it need not be parsed.
    fn last_opening(&self) -> io::Result<u64> {
        /// The blocks overlap, so that the start of each line is whole in one of them.
        const BLOCK_STEP_BYTES: u64 = BUFFER_BYTES as u64 - 16;
        let mut block = vec![0; BUFFER_BYTES];
        let mut end = self.file.metadata()?.len();
        while end > 0 {
            let start = end.saturating_sub(BLOCK_STEP_BYTES);
            let len = self.file.read_at(&mut block, start)?;
            if let Some(place) = frame::find_last(&block[..len], Sort::Opening) {
                return Ok(start + place as u64);
            }
            end = start;
        }
        Ok(0)
    }

    /// Removes the start of a record that a crash has left. It would spoil the next one.
    pub(super) fn drop_torn_end(&mut self) -> Result<()> {
        if self.is_as_written() { Ok(()) } else { disk::change("write", &self.path, || self.file.set_len(self.len)) }
    }

    /// Hands a line to the kernel, where it outlives this process.
    fn write(&mut self, line: &[u8]) -> Result<()> {
        self.file.seek(SeekFrom::Start(self.len)).map_err(Error::io("write", &self.path))?;
        // Half a line is taken back.
        disk::write(&mut self.file, line, &self.path).inspect_err(|_| drop(self.file.set_len(self.len)))?;
        self.len += line.len() as u64;
        self.is_synced = false;
        Ok(())
    }

    /// Writes a change, and only then makes it in memory.
    pub(super) fn append(&mut self, change: Change, at: Timestamp) -> Result<()> {
        let head = &self.state.session.head;
        match change {
            Change::Message(message) => self.append_message(StoredMessage::of(message), at),
            // Text is stored without a sequence number and a time, which would often be longer than the text.
            Change::Text(text) => {
                self.write(&frame::encode(Sort::Text, &json!(text).to_string()))?;
                self.state.partial_text += &text;
                Ok(())
            }
            change => {
                let record = Record { seq: head.metadata.journal_seq.saturating_add(1), at, change };
                self.write(&frame::encode(Sort::Change, &json!(record).to_string()))?;
                self.state.apply(record);
                Ok(())
            }
        }
    }

    pub(super) fn append_message(&mut self, stored: StoredMessage, at: Timestamp) -> Result<()> {
        let head = &self.state.session.head;
        let offset = self.len;
        let seq = head.metadata.journal_seq.saturating_add(1);
        let totals = stored.message.opens_context().then(|| Totals::of(head));
        let sort = if totals.is_some() { Sort::Opening } else { Sort::Message };
        let envelope =
            Envelope { seq, at, messages: head.metadata.message_count, turns: head.metadata.turn_count, totals };
        self.write(&frame::encode(sort, &format!("{}\t{}", json!(envelope), stored.line)))?;
        self.offsets.push(offset);
        self.state.apply(Record { seq, at, change: Change::Message(stored.message) });
        Ok(())
    }

    /// Appends another copy's further messages, and then its head.
    /// Until that, the session keeps its time, so a second attempt still finds the other copy newer.
    pub(super) fn extend(&mut self, messages: Vec<StoredMessage>, head: Head) -> Result<()> {
        for stored in messages {
            self.append_message(stored, self.state.session.head.updated_at)?;
        }
        let at = head.updated_at;
        self.append(Change::Head(Box::new(head)), at)
    }

    /// Makes the records so far outlive the machine.
    pub(super) fn sync(&mut self) -> Result<()> {
        if !self.is_synced {
            disk::sync(&self.file, &self.path)?;
            if !self.is_named_durably {
                disk::sync_folder_of(&self.path)?;
            }
            self.is_named_durably = true;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Like [`Self::sync`], also for what another process has written.
    pub(super) fn sync_anyway(&mut self) -> Result<()> {
        self.is_synced = false;
        self.sync()
    }

    pub(super) fn is_synced(&self) -> bool {
        self.is_synced
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// Whether it still lies where the next writer would look for it.
    pub(super) fn is_at(&self, path: &Path) -> bool {
        disk::is_at(&self.file, path)
    }

    /// False if another program has written into the file, as `cp` onto it does.
    pub(super) fn is_as_written(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.len() == self.len)
    }

    /// Shows `take` the line of each message in this range of indices.
    pub(super) fn each_line(
        &self,
        range: std::ops::Range<usize>,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let [start, end] = [range.start, range.end].map(|index| self.offsets.get(index).copied().unwrap_or(self.len));
        let mut file = &self.file;
        file.seek(SeekFrom::Start(start))?;
        let lines = BufReader::with_capacity(BUFFER_BYTES.min((end - start) as usize), file.take(end - start));
        let scanned = frame::scan(lines, |_, record| match record {
            Some((Sort::Message | Sort::Opening, body)) => take(frame::split_message(body).1),
            Some(_) => Ok(()),
            None => Err(changed_meanwhile()),
        });
        if scanned? == end - start { Ok(()) } else { Err(changed_meanwhile()) }
    }

    pub(super) fn messages(&self, range: std::ops::Range<usize>) -> Result<Vec<StoredMessage>> {
        let mut messages = Vec::new();
        let taken = self.each_line(range, |line| {
            messages.push(str::from_utf8(line).ok().and_then(StoredMessage::parse).ok_or_else(changed_meanwhile)?);
            Ok(())
        });
        taken.map(|()| messages).map_err(Error::io("read", &self.path))
    }

    /// All of the session, without the reply that is arriving.
    pub(super) fn to_copy(&self) -> Result<Continuation> {
        Ok(Continuation::whole(self.state.session.head.clone(), self.messages(0..self.offsets.len())?))
    }
}

fn changed_meanwhile() -> io::Error {
    io::Error::other("it has changed while it was open; try again")
}

fn lines_of<'f>(mut file: &'f File, path: &Path) -> Result<impl BufRead + use<'f>> {
    // A master has its bookkeeping beside the messages, so it may be larger than the largest copy.
    let len =
        file.seek(SeekFrom::End(0)).and_then(|len| file.rewind().map(|()| len)).map_err(Error::io("read", path))?;
    if len > 2 * disk::MAX_FILE_BYTES {
        return Err(Error::io("read", path)(io::Error::other("it is far larger than a session can be")));
    }
    Ok(BufReader::with_capacity(BUFFER_BYTES.min(len as usize + 1), file))
}

/// Applies one record. `None` if it does not parse, or does not follow the one before.
fn apply(state: &mut State, sort: Sort, body: &[u8]) -> Option<()> {
    match sort {
        Sort::Version => {}
        Sort::Text => state.partial_text += &serde_json::from_slice::<String>(body).ok()?,
        Sort::Change => state.apply(serde_json::from_slice(body).ok()?),
        Sort::Message | Sort::Opening => {
            let (envelope, line) = frame::split_message(body);
            let Envelope { seq, at, messages, turns, totals } = serde_json::from_slice(envelope).ok()?;
            let head = &mut state.session.head;
            (messages == head.metadata.message_count).then_some(())?;
            head.metadata.turn_count = turns;
            if let Some(totals) = totals {
                totals.put_into(head);
            }
            state.apply(Record { seq, at, change: Change::Message(serde_json::from_slice(line).ok()?) });
        }
    }
    Some(())
}

/// Like [`apply`] for a record before an opening, whose envelope will make up for the messages.
fn skip(state: &mut State, sort: Sort, body: &[u8]) -> Option<()> {
    match sort {
        Sort::Change => apply(state, sort, body)?,
        Sort::Message | Sort::Opening => state.session.head.metadata.message_count += 1,
        Sort::Version | Sort::Text => {}
    }
    Some(())
}

/// What is intact in a damaged master, added to `base`, which is an earlier state of it or empty.
/// Also returns the number of messages that are lost. Each has a stand-in.
pub(super) fn recover(file: &File, path: &Path, base: Continuation) -> Result<(Continuation, usize)> {
    let mut rebuilt = Rebuilt::on(base);
    let mut lost = 0;
    // How many messages the master had at the line that is being read.
    let mut position = 0;
    let mut take = |sort: Sort, body: &[u8]| {
        let known = rebuilt.state.session.head.metadata.clone();
        match sort {
            Sort::Text if position == known.message_count => apply(&mut rebuilt.state, sort, body)?,
            Sort::Version | Sort::Text => {}
            Sort::Change => {
                let record = serde_json::from_slice::<Record>(body).ok()?;
                (record.seq > known.journal_seq).then(|| rebuilt.apply(record, None))?;
            }
            Sort::Message | Sort::Opening => {
                let (envelope, line) = frame::split_message(body);
                let Envelope { seq, at, messages, turns, .. } = serde_json::from_slice(envelope).ok()?;
                position = messages + 1;
                let missing = messages.checked_sub(known.message_count).filter(|missing| *missing < 1 << 20)?;
                let stored = StoredMessage::parse(str::from_utf8(line).ok()?)?;
                for place in 0..missing {
                    let is_prompt = known.turn_count + place < turns;
                    rebuilt.push(Message::lost(if is_prompt {
                        Kind::Prompt(PromptInfo::default())
                    } else {
                        Kind::Local
                    }));
                }
                lost += missing;
                rebuilt.apply(Record { seq, at, change: Change::Message(stored.message) }, Some(&stored.line));
            }
        }
        Some(())
    };
    let scanned = frame::scan(lines_of(file, path)?, |_, record| {
        record.and_then(|(sort, body)| take(sort, body));
        Ok(())
    });
    scanned.map_err(Error::io("read", path))?;
    let mut copy = rebuilt.finish();
    // A lost record may be a message that later thinking was signed over.
    copy.head.metadata.settings.needs_preamble = true;
    Ok((copy, lost))
}
