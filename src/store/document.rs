//! A session's file in memory: how it is read, and how it is saved.
//!
//! Messages are kept as the lines they were stored as, so a save cannot lose a field. Lines before
//! the live context, the archive, are not even parsed by a writer: it checks their hash and copies them.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3Default;

use super::foreign;
use super::layout::{CLOSING, SEPARATOR, has_opening, head_text, read_head};
use crate::disk::{self, Stamp};
use crate::session::{ArchiveMark, Digest, Extra, FORMAT_VERSION, Head, Kind, Message, ReplyInfo, Session, SessionId};
use crate::text::decode_piece;
use crate::{Error, Result};

const COPY_BUFFER_BYTES: usize = 128 * 1024;

/// How much of a transcript to parse.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Whole,
    /// At least the live context.
    Live,
}

#[derive(Debug)]
pub(super) struct Document {
    pub session: Session,
    /// The stored form of each of the session's messages.
    lines: Vec<String>,
    /// The size of `lines` in a file.
    line_bytes: u64,
    archive: Option<Archive>,
    /// The text of a reply that is still arriving, or never finished.
    pub partial_text: String,
    /// The file as it was read or last written.
    pub stamp: Option<Stamp>,
    /// Whether the file is in another layout, which a save would replace.
    pub is_foreign: bool,
    pub has_damaged_journal: bool,
    pub warnings: Vec<String>,
}

/// The unparsed start of the transcript, where it lies in an open file.
struct Archive {
    file: File,
    offset: u64,
    mark: ArchiveMark,
    /// The state after the archive's bytes, so that it can grow without being read again.
    hasher: Xxh3Default,
}

impl std::fmt::Debug for Archive {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.mark.fmt(f)
    }
}

impl Document {
    pub(super) fn new(mut head: Head) -> Self {
        head.metadata.archive = None;
        Self {
            session: Session { head, messages: Vec::new() },
            lines: Vec::new(),
            line_bytes: 0,
            archive: None,
            partial_text: String::new(),
            stamp: None,
            is_foreign: false,
            has_damaged_journal: false,
            warnings: Vec::new(),
        }
    }

    /// A document with `head`'s totals and these messages, whatever the head's counts say.
    pub(super) fn assemble(mut head: Head, entries: Vec<(Message, String)>) -> Self {
        let (messages, lines): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
        let mut prompts = messages.iter().filter(|message| matches!(message.kind, Kind::Prompt(_))).peekable();
        if let Some(first) = prompts.peek().filter(|_| head.title.is_empty()) {
            head.title = crate::session::title_from(&first.typed());
        }
        head.metadata.turn_count = prompts.count();
        head.metadata.message_count = messages.len();
        let mut document = Self { line_bytes: stored_len(&lines), lines, ..Self::new(head) };
        document.session.messages = messages;
        document
    }

    /// The first `count` messages, under another head.
    pub(super) fn truncated(self, head: Head, count: usize) -> Self {
        Self::assemble(head, self.session.messages.into_iter().zip(self.lines).take(count).collect())
    }

    /// The messages from index `start` on, each with its line.
    pub(super) fn entries_from(&mut self, start: usize) -> impl Iterator<Item = (&Message, &String)> {
        if start < self.archived() {
            self.read_archive(None);
        }
        let skipped = start - self.archived();
        self.session.messages.iter().zip(&self.lines).skip(skipped)
    }

    fn archived(&self) -> usize {
        self.archive.as_ref().map_or(0, |archive| archive.mark.messages)
    }

    /// Puts `entries` after the first `kept` messages, under `head`. The counts are made to fit.
    pub(super) fn splice(&mut self, mut head: Head, kept: usize, entries: Vec<(Message, String)>) {
        let is_prompt = |message: &&Message| matches!(message.kind, Kind::Prompt(_));
        let own = self.session.head.metadata.clone();
        if kept < own.message_count {
            self.read_archive(None);
        }
        let dropped = self.session.messages.split_off(kept - self.archived());
        self.lines.truncate(self.session.messages.len());
        let added = entries.iter().map(|(message, _)| message).filter(is_prompt).count();
        head.metadata.turn_count = own.turn_count.saturating_sub(dropped.iter().filter(is_prompt).count()) + added;
        head.metadata.message_count = kept + entries.len();
        head.metadata.journal_seq = own.journal_seq.saturating_add(1).max(head.metadata.journal_seq);
        head.metadata.archive = own.archive;
        self.session.head = head;
        for (message, line) in entries {
            self.session.messages.push(message);
            self.lines.push(line);
        }
        self.line_bytes = stored_len(&self.lines);
    }

    /// The file's text, for a document that was read whole.
    pub(super) fn text(&self) -> String {
        [&head_text(&self.session.head), &self.lines.join(SEPARATOR), CLOSING].concat()
    }

    pub(super) fn read(id: &SessionId, path: &Path, scope: Scope) -> Result<Self> {
        let mut file = disk::open(path)?;
        let metadata = file.metadata().map_err(Error::io("read", path))?;
        let shortcut = (scope == Scope::Live).then(|| Self::read_past_archive(id, &file)).flatten();
        let mut document = match shortcut {
            Some(document) => document,
            None => {
                file.rewind().map_err(Error::io("read", path))?;
                Self::parse(id, path, disk::read_rest(&file, path)?, modified(&metadata))?
            }
        };
        document.stamp = Some(Stamp::of(&metadata));
        Ok(document)
    }

    fn parse(id: &SessionId, path: &Path, bytes: Vec<u8>, modified: Timestamp) -> Result<Self> {
        let damaged = |cause: String| Error::Damaged { id: id.clone(), path: path.to_owned(), cause };
        let is_in_layout = has_opening(&bytes) && bytes.ends_with(CLOSING.as_bytes());
        let mut warnings = Vec::new();
        let text = foreign::text_of(bytes, &mut warnings).map_err(|error| damaged(error.to_string()))?;
        crate::text::check_json_file(text.as_bytes()).map_err(|error| damaged(error.to_string()))?;
        let outline = serde_json::from_str::<Outline>(&text);
        let version = match &outline {
            Ok(outline) => {
                outline.fields.get("format_version").and_then(Value::as_f64).map(|version| version.ceil() as u64)
            }
            // A later format may have another outline altogether.
            Err(_) => serde_json::from_str::<Versioned>(&text).ok().map(|file| file.format_version),
        };
        if let Some(version) = version.filter(|version| *version > FORMAT_VERSION) {
            return Err(Error::NewerFormat { path: path.to_owned(), version });
        }
        let Outline { fields, messages } = outline.map_err(|error| damaged(error.to_string()))?;
        let Some(messages) = messages else {
            // A folder that the user chose may hold a `package.json`.
            let is_session = id.as_str().starts_with("sess_") || fields.contains_key("session_id");
            let directory = path.parent().unwrap_or(path).to_owned();
            return Err(if is_session {
                damaged("it has no `messages`".to_owned())
            } else {
                Error::NoSuchSession { query: id.to_string(), directory }
            });
        };
        let is_ours = version.is_some_and(|version| version >= 1);
        let mut is_foreign = !is_in_layout || !warnings.is_empty();

        let mut entries = Vec::with_capacity(messages.len());
        for (index, raw) in messages.iter().map(|raw| raw.get()).enumerate() {
            let entry = as_stored(raw).map_or_else(
                || {
                    is_foreign = true;
                    foreign::message(serde_json::from_str(raw)?, is_ours)
                },
                Ok,
            );
            entries.push(entry.map_err(|error| {
                let line = line_at(text.as_bytes(), raw.as_ptr().addr() - text.as_ptr().addr());
                damaged(format!("message {} at line {line}: {error}", index + 1))
            })?);
        }
        let head = foreign::head(id, fields, modified, &mut warnings);
        is_foreign |= !warnings.is_empty();
        let warnings = warnings.into_iter().map(|warning| format!("{}: {warning}", path.display())).collect();
        Ok(Self { is_foreign, warnings, ..Self::assemble(head, entries) })
    }

    /// Reads a file that is exactly as it was written. On any doubt the caller parses it all.
    fn read_past_archive(id: &SessionId, file: &File) -> Option<Self> {
        let mut reader = BufReader::with_capacity(COPY_BUFFER_BYTES, file.take(disk::MAX_FILE_BYTES));
        let (head, offset) = read_head(&mut reader).filter(|(head, _)| head.session_id == *id)?;
        let mark = head.metadata.archive.clone()?;
        let mut hasher = Xxh3Default::new();
        io::copy(&mut reader.by_ref().take(mark.bytes), &mut hasher).ok()?;
        (Digest::from_hash(hasher.digest()) == mark.digest).then_some(())?;

        let rest = io::read_to_string(reader).ok()?;
        let mut document = Self::new(head);
        for line in rest.strip_suffix(CLOSING)?.split(SEPARATOR) {
            let (message, line) = as_stored(line)?;
            document.session.messages.push(message);
            document.lines.push(line);
        }
        document.line_bytes = stored_len(&document.lines);
        let Session { head, messages } = &document.session;
        (messages.first()?.opens_context()
            && mark.messages.checked_add(messages.len())? == head.metadata.message_count)
            .then_some(())?;
        document.archive = Some(Archive { file: file.try_clone().ok()?, offset, mark, hasher });
        Some(document)
    }

    pub(super) fn push(&mut self, message: Message) {
        self.partial_text.clear();
        let line = json!(message).to_string();
        self.line_bytes += stored_len(std::slice::from_ref(&line));
        self.lines.push(line);
        self.session.push(message);
    }

    /// About the size that the messages will have in the file.
    pub(super) fn size(&self) -> u64 {
        self.archive.as_ref().map_or(0, |archive| archive.mark.bytes) + self.line_bytes + self.partial_text.len() as u64
    }

    pub(super) fn version(&self) -> Version {
        Version(self.session.head.metadata.journal_seq, self.session.head.updated_at)
    }

    /// Reads the archive into memory. If its file was overwritten, the messages come from `overwritten_by`.
    pub(super) fn read_archive(&mut self, overwritten_by: Option<&Self>) {
        let Some(archive) = self.archive.take() else { return };
        let mut bytes = vec![0; archive.mark.bytes as usize];
        let is_intact =
            archive.file.read_exact_at(&mut bytes, archive.offset).is_ok() && Digest::of(&bytes) == archive.mark.digest;
        let stored = decode_piece(&bytes);
        let lines: Vec<_> = match overwritten_by {
            Some(other) if !is_intact => other.lines.iter().map(String::as_str).collect(),
            _ => stored.split_terminator(SEPARATOR).collect(),
        };
        let lost = || as_stored(&json!(Message::lost(Kind::Local)).to_string());
        let found = lines.into_iter().map(as_stored).chain(std::iter::repeat(None)).take(archive.mark.messages);
        let (messages, lines): (Vec<_>, Vec<_>) = found.filter_map(|entry| entry.or_else(lost)).unzip();
        if !is_intact {
            let id = self.session.id();
            self.warnings.push(format!("the file of {id} was overwritten; its older messages are as it has them now"));
        }
        self.line_bytes += stored_len(&lines);
        self.session.messages.splice(..0, messages);
        self.lines.splice(..0, lines);
    }

    /// The text that was shown of an unfinished reply, as a message.
    pub(super) fn partial_reply(&self) -> Option<Message> {
        let reply = || Message::of_text(Kind::Reply(ReplyInfo::default()), &self.partial_text);
        (!self.partial_text.is_empty()).then(reply)
    }

    pub(super) fn keep_partial_reply(&mut self) {
        if let Some(reply) = self.partial_reply() {
            self.push(reply);
        }
    }

    /// Has `replace` put a new file at `path`, and forgets the messages that have become archive.
    pub(super) fn save(
        &mut self,
        path: &Path,
        replace: impl FnOnce(&dyn Fn(&mut File) -> io::Result<()>) -> Result<File>,
    ) -> Result<()> {
        let retired = self.session.retired();
        let (mut hasher, mut messages, mut bytes) = match &self.archive {
            Some(archive) => (archive.hasher.clone(), archive.mark.messages, archive.mark.bytes),
            None => (Xxh3Default::new(), 0, 0),
        };
        for line in &self.lines[..retired] {
            hasher.update(line.as_bytes());
            hasher.update(SEPARATOR.as_bytes());
            messages += 1;
            bytes += (line.len() + SEPARATOR.len()) as u64;
        }
        let mark = (messages > 0).then(|| ArchiveMark { messages, bytes, digest: Digest::from_hash(hasher.digest()) });
        self.session.head.metadata.archive.clone_from(&mark);

        let head = head_text(&self.session.head);
        if self.size() + (head.len() + CLOSING.len()) as u64 > disk::MAX_FILE_BYTES {
            return Err(too_large(self.session.id()));
        }
        let file = replace(&|file| self.write(&head, file))?;
        self.stamp = Stamp::at(path);
        self.archive = mark.map(|mark| Archive { file, offset: head.len() as u64, mark, hasher });
        self.session.messages.drain(..retired);
        self.lines.drain(..retired);
        self.line_bytes = stored_len(&self.lines);
        self.is_foreign = false;
        Ok(())
    }

    fn write(&self, head: &str, file: &mut File) -> io::Result<()> {
        file.write_all(head.as_bytes())?;
        if let Some(archive) = &self.archive {
            (&archive.file).seek(SeekFrom::Start(archive.offset))?;
            if io::copy(&mut (&archive.file).take(archive.mark.bytes), file)? != archive.mark.bytes {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        let mut file = BufWriter::with_capacity(COPY_BUFFER_BYTES, file);
        for (index, line) in self.lines.iter().enumerate() {
            write!(file, "{}{line}", if index == 0 { "" } else { SEPARATOR })?;
        }
        file.write_all(CLOSING.as_bytes())?;
        file.flush()
    }
}

/// Tells one state of a session from another. An edit by hand leaves it as it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Version(u64, Timestamp);

pub(super) fn too_large(id: &SessionId) -> Error {
    let limit = disk::size(disk::MAX_FILE_BYTES);
    Error::Invalid(format!(
        "{id} is near the limit of {limit} for a session; fork it at an earlier turn, or start a new one"
    ))
}

fn stored_len(lines: &[String]) -> u64 {
    lines.iter().map(|line| (line.len() + SEPARATOR.len()) as u64).sum()
}

/// A message that needs no conversion.
pub(super) fn as_stored(raw: &str) -> Option<(Message, String)> {
    let message = serde_json::from_str(raw).ok().filter(|_| !raw.contains('\n'))?;
    Some((message, raw.to_owned()))
}

pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text[..offset]).count()
}

pub(super) fn modified(metadata: &std::fs::Metadata) -> Timestamp {
    metadata.modified().ok().and_then(|time| time.try_into().ok()).unwrap_or_default()
}

#[derive(Deserialize)]
struct Versioned {
    format_version: u64,
}

/// A file's top level in any key order, with the messages left as text.
struct Outline<'a> {
    fields: Extra,
    messages: Option<Vec<&'a RawValue>>,
}

impl<'de> Deserialize<'de> for Outline<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Outline<'de>;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a session object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let (mut fields, mut messages) = (Extra::new(), None);
                while let Some(key) = map.next_key::<String>()? {
                    if key != "messages" {
                        fields.insert(key, map.next_value()?);
                    } else if messages.replace(map.next_value()?).is_some() {
                        return Err(de::Error::duplicate_field("messages"));
                    }
                }
                Ok(Outline { fields, messages })
            }
        }

        deserializer.deserialize_map(Visitor)
    }
}
