//! The full output of commands, written as it arrives so that a crash keeps it.
//!
//! A log is plain text, for the model to search. Once it is complete, qport reads a *sealed* copy with inverted bytes,
//! which a search and replace through the project cannot change.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::continuation::StoredMessage;
use super::folders::{Area, Folders};
use super::{directory, frame};
use crate::Result;
use crate::session::{Block, Digest, Kind, Message, SessionId};
use crate::system::disk;

pub(crate) const MAX_LOG_BYTES: u64 = 64 << 20;
const SEALED: &str = "sealed";
/// The number of a log that belongs to no message.
const STANDALONE: usize = 0;
const FULL_NOTICE: &str = "\n[The log ends here, at its limit of 64 MiB.]\n";

/// The log of one call. Its file is created with the first output.
#[derive(Debug)]
pub(crate) struct Log {
    folders: Folders,
    session: SessionId,
    number: usize,
    name: String,
    file: Option<File>,
    /// The bytes of whole lines. What follows them in the file is provisional.
    len: u64,
}

impl Log {
    /// The log for the call whose result will be message `number`.
    pub(super) fn new(folders: &Folders, session: &SessionId, number: usize, call_id: &str) -> Self {
        let name = Self::name_for(number, call_id);
        Self { folders: folders.clone(), session: session.clone(), number, name, file: None, len: 0 }
    }

    pub(crate) fn name_for(number: usize, call_id: &str) -> String {
        format!("m{number}-{:.8}.log", Digest::of(call_id.as_bytes()).as_str())
    }

    /// Another handle for the same log, of which nothing is written yet.
    pub(crate) fn unopened(&self) -> Self {
        Self {
            folders: self.folders.clone(),
            session: self.session.clone(),
            name: self.name.clone(),
            file: None,
            len: 0,
            ..*self
        }
    }

    /// The number of the message that will hold the result.
    pub(crate) fn number(&self) -> usize {
        self.number
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.folders.part(Area::Logs, &self.session).join(&self.name)
    }

    /// The log for a command outside any session.
    pub(super) fn standalone(folders: &Folders) -> Result<Self> {
        let name = format!("{}-{:08x}.log", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), rand::random::<u32>());
        Ok(Self { name, ..Self::new(folders, &"trim".parse()?, STANDALONE, "") })
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len >= MAX_LOG_BYTES
    }

    /// Appends `lines`. The `unfinished` line after them stands until the next call replaces it.
    pub(crate) fn write(&mut self, lines: &str, unfinished: &str) -> Result<()> {
        if self.is_full() {
            return Ok(());
        }
        let path = self.path();
        let file = match &mut self.file {
            Some(file) => file,
            unopened => {
                if self.number == STANDALONE {
                    directory::ensure(&self.folders)?;
                }
                self.folders.prepare_for(Area::Logs, &self.session)?;
                unopened.insert(disk::create(&path)?)
            }
        };
        let ending = if self.len + lines.len() as u64 >= MAX_LOG_BYTES { FULL_NOTICE } else { unfinished };
        file.seek(SeekFrom::Start(self.len)).map_err(crate::Error::io("write", &path))?;
        disk::write(file, [lines, ending].concat().as_bytes(), &path)?;
        self.len += lines.len() as u64;
        file.set_len(self.len + ending.len() as u64).map_err(crate::Error::io("write", &path))
    }

    /// It comes once nothing more is written.
    pub(crate) fn seal(&self) -> Result<()> {
        seal(&self.path(), disk::read(&self.path())?)
    }

    /// Removes a log that holds nothing beyond its result, once that is stored.
    pub(crate) fn discard(self) {
        // A leftover costs only its space.
        let _ = disk::remove(&self.path());
    }
}

fn seal(path: &Path, mut bytes: Vec<u8>) -> Result<()> {
    frame::invert(&mut bytes);
    let sealed = path.with_extension(SEALED);
    disk::replace_unsynced(&sealed, &disk::unique_draft(path), |file| file.write_all(&bytes)).map(drop)
}

pub(super) fn is_sealed_copy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == SEALED)
}

/// For the logs of an earlier release, none of which is still being written.
pub(super) fn seal_all(folders: &Folders, id: &SessionId) -> Result<()> {
    let logs: Vec<_> = disk::entries(&folders.part(Area::Logs, id))?.map(|entry| entry.path()).collect();
    for path in logs.iter().filter(|path| !disk::exists(&path.with_extension(SEALED))) {
        // What cannot be read is no log of qport's.
        disk::read(path).map_or(Ok(()), |bytes| seal(path, bytes))?;
    }
    Ok(())
}

/// A message's text, calls and results, with its log in place of a result that was cut.
pub(super) fn full_text(folders: &Folders, id: &SessionId, message: &Message) -> String {
    if let Kind::ToolResult { log: Some(log) } = &message.kind
        && let Some(text) = read_log(folders, id, log)
    {
        return text;
    }
    message.content.iter().filter_map(searched_text).collect::<Vec<_>>().join("\n")
}

/// What a search sees of a block.
pub(super) fn searched_text(block: &Block) -> Option<String> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match block {
        Block::Text { text, .. } => Some(text.clone()),
        Block::ToolResult(result) => Some(result.content.text()),
        Block::ToolUse(call) => Some(call.input.values().map(plain).collect::<Vec<_>>().join("\n")),
        _ => None,
    }
}

/// The text of a log. The name comes from a session file, so it may be anything.
pub(super) fn read_log(folders: &Folders, id: &SessionId, name: &str) -> Option<String> {
    let path = folders.part(Area::Logs, id).join(Path::new(name).file_name()?);
    let read = |path: &Path| {
        path.canonicalize().ok().filter(|real| real == path)?;
        let mut bytes = Vec::new();
        disk::open(path).ok()?.take(2 * MAX_LOG_BYTES).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    };
    // A power cut may have left the sealed copy empty.
    let mut sealed = read(&path.with_extension(SEALED)).unwrap_or_default();
    frame::invert(&mut sealed);
    let bytes = if sealed.is_empty() { read(&path)? } else { sealed };
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The name and the text of the log that a message points to.
pub(super) fn of_message(folders: &Folders, id: &SessionId, message: &Message) -> Option<(String, String)> {
    let Kind::ToolResult { log: Some(name) } = &message.kind else { return None };
    Some((name.clone(), read_log(folders, id, name)?))
}

/// The logs that these messages of a session point to, by name.
pub(super) fn of_messages(folders: &Folders, id: &SessionId, messages: &[StoredMessage]) -> BTreeMap<String, String> {
    messages.iter().filter_map(|stored| of_message(folders, id, &stored.message)).collect()
}

/// Stores the logs of a copy of a session. Their names may be anything.
pub(super) fn store_all(folders: &Folders, id: &SessionId, logs: &BTreeMap<String, String>) -> Result<()> {
    logs.iter().try_for_each(|(name, text)| {
        let path = folders.prepare_for(Area::Logs, id)?.join(Path::new(name).file_name().unwrap_or("log".as_ref()));
        disk::replace_shared(&path, text.as_bytes())?;
        seal(&path, text.clone().into_bytes())
    })
}
