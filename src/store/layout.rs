//! The one layout in which session files are written: a field to a line, and then a message to a line.
//!
//! A file in this layout can be read in parts. Each function here gives `None` on any doubt, and
//! the caller then parses the whole file as JSON.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use serde_json::{Value, json};

use crate::disk;
use crate::session::{FORMAT_VERSION, Head, Message};

/// How a file of each format version starts.
const OPENINGS: [&str; FORMAT_VERSION as usize] = ["{\"format_version\":1,\n", "{\"format_version\":2,\n"];
const MESSAGES: &str = "\"messages\":[\n";
pub(super) const SEPARATOR: &str = ",\n";
pub(super) const CLOSING: &str = "\n]}\n";

pub(super) fn has_opening(bytes: &[u8]) -> bool {
    OPENINGS.iter().any(|opening| bytes.starts_with(opening.as_bytes()))
}

/// Everything up to the first message.
pub(super) fn head_text(head: &Head) -> String {
    let Value::Object(fields) = json!(head) else { return String::new() };
    let lines: String = fields.iter().map(|(key, value)| format!("{}:{value}{SEPARATOR}", json!(key))).collect();
    format!("{{{lines}{MESSAGES}")
}

/// The inverse of [`head_text`], with the number of bytes that it took.
pub(super) fn read_head(reader: &mut impl BufRead) -> Option<(Head, u64)> {
    has_opening(reader.fill_buf().ok()?).then_some(())?;
    let mut text = String::new();
    while !text.ends_with(MESSAGES) {
        reader.read_line(&mut text).ok().filter(|read| *read > 0)?;
    }
    let fields = text.strip_suffix(MESSAGES)?.strip_suffix(SEPARATOR)?;
    let head = serde_json::from_str(&format!("{fields}}}")).ok()?;
    Some((Head { format_version: FORMAT_VERSION, ..head }, text.len() as u64))
}

/// A file's head, and the line of each message that the head counts.
pub(super) fn split(mut bytes: &[u8]) -> Option<(Head, Vec<&str>)> {
    let (head, _) = read_head(&mut bytes)?;
    let mut rest = str::from_utf8(bytes).ok()?.strip_suffix(CLOSING)?;
    let mut lines = Vec::new();
    while let Some(end) = memchr::memchr(b'\n', rest.as_bytes()) {
        lines.push(rest[..=end].strip_suffix(SEPARATOR)?);
        rest = &rest[end + 1..];
    }
    lines.extend(Some(rest).filter(|last| !last.is_empty()));
    (lines.len() == head.metadata.message_count).then_some((head, lines))
}

/// The head of a file in which every message parses.
pub(super) fn checked_head(path: &Path) -> Option<Head> {
    let bytes = disk::read(path).ok()?;
    let (head, head_len) = read_head(&mut bytes.as_slice())?;
    // As one array, the messages share the parser's buffer. Threads that each grow one for every line wait for the allocator.
    let array = bytes.get(head_len as usize - "[\n".len()..)?.strip_suffix(b"}\n")?;
    let messages: Vec<Message> = serde_json::from_str(str::from_utf8(array).ok()?).ok()?;
    (messages.len() == head.metadata.message_count).then_some(head)
}

/// The head of a file that is not cut short. Its messages are not read.
pub(super) fn unchecked_head(path: &Path) -> Option<Head> {
    let mut file = disk::open(path).ok()?;
    let len = file.seek(SeekFrom::End(-(CLOSING.len() as i64))).ok()?;
    (len < disk::MAX_FILE_BYTES && io::read_to_string((&file).take(CLOSING.len() as u64)).ok()? == CLOSING)
        .then_some(())?;
    file.rewind().ok()?;
    read_head(&mut BufReader::new(file)).map(|(head, _)| head)
}
