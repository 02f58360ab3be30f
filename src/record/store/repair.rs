//! Salvages what is intact in a damaged session file.

use std::ops::Range;
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use super::continuation::{Continuation, StoredMessage};
use super::file::{self, line_at};
use super::folders::Folders;
use super::lock::Waiting;
use super::master::Scope;
use super::writer::Writer;
use super::{foreign, legacy, stand_ins};
use crate::session::{Extra, SessionId};
use crate::system::disk;
use crate::{Error, Result};

const HEAD_FIELDS: [&str; 7] =
    ["title", "created_at", "updated_at", "metadata", "workspace_context", "input_tokens", "output_tokens"];

/// What a repair did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// The session that was checked.
    pub session_id: SessionId,
    /// Where the damaged file is kept; `None` if it was not damaged.
    pub original: Option<PathBuf>,
    /// The number of messages that the session has now.
    pub message_count: usize,
    /// What could not be salvaged, with its place in the original.
    pub losses: Vec<String>,
}

/// Makes a session of what is intact in a damaged file, and keeps the original.
///
/// A session that has a master needs no more than to be opened.
pub(super) fn repair(folders: &Folders, id: &SessionId) -> Result<Repair> {
    let mut original = None;
    let mut losses = Vec::new();
    let mut writer = match Writer::open(folders, id, Waiting::No, Scope::Live) {
        Err(Error::Damaged { path, .. }) => {
            let mut writer = Writer::claim(folders, id)?;
            original = Some(folders.keep_original(id, &path)?);
            let metadata = path.metadata().map_err(Error::io("read", &path))?;
            let salvaged = salvage(id, &disk::read(&path)?, file::modified(&metadata), &mut losses);
            let mut salvaged = legacy::with_journal(salvaged, &folders.old_journal_path(id), &mut losses)?;
            // Thinking was signed over the messages that are lost.
            salvaged.head.metadata.settings.needs_preamble = true;
            writer.replace(salvaged)?;
            writer.overwrite_copy()?;
            writer
        }
        opened => opened?,
    };
    writer.close_open_turn()?;
    losses.extend(writer.take_warnings().iter().map(ToString::to_string));
    let message_count = writer.session().head.metadata.message_count;
    Ok(Repair { session_id: id.clone(), original, message_count, losses })
}

/// Builds a session from the pieces that still parse.
fn salvage(id: &SessionId, bytes: &[u8], modified: jiff::Timestamp, losses: &mut Vec<String>) -> Continuation {
    let bytes = foreign::without_lone_surrogates(crate::system::text::as_utf8(bytes), losses);
    let list = value_of(&bytes, "messages").filter(|at| bytes.get(*at) == Some(&b'[')).map(|at| at + 1);
    let found = intact_messages(&bytes, list.unwrap_or(0));

    // Sorted keys put some fields before the messages and some after.
    let before = &bytes[..found.first().map_or(bytes.len(), |(span, _)| span.start)];
    let after = &bytes[found.last().map_or(bytes.len(), |(span, _)| span.end)..];
    let mut fields = Extra::new();
    for key in HEAD_FIELDS.into_iter().filter(|key| !key.ends_with("_tokens") || value_of(&bytes, "metadata").is_none())
    {
        let Some((part, at)) = [before, after].into_iter().find_map(|part| Some((part, value_of(part, key)?))) else {
            continue;
        };
        match value_at(part, at) {
            Some((value, _)) => drop(fields.insert(key.to_owned(), value)),
            None => losses.push(format!("the field `{key}` is unreadable")),
        }
    }
    let head = foreign::head(id, fields, modified, losses);

    let mut end = list.unwrap_or(before.len());
    let mut note_gap = |gap: Range<usize>, previous: usize| {
        let is_filler = |byte: &u8| byte.is_ascii_whitespace() || *byte == b',';
        if let Some(start) = bytes[gap.clone()].iter().position(|byte| !is_filler(byte)).map(|skip| gap.start + skip) {
            let line = line_at(&bytes, start);
            losses
                .push(format!("{} bytes from line {line}, after message {previous}, are unreadable", gap.end - start));
        }
    };
    let mut gaps = Vec::new();
    for (index, (span, _)) in found.iter().enumerate() {
        gaps.push(&bytes[end..span.start]);
        note_gap(end..span.start, index);
        end = span.end;
    }
    let is_closed = bytes[end..].trim_ascii_start().starts_with(b"]");
    gaps.push(if is_closed { &[] } else { &bytes[end..] });
    if !is_closed {
        note_gap(end..bytes.len(), found.len());
    }
    if let missing @ 1.. = head.metadata.message_count.saturating_sub(found.len()) {
        losses.push(format!("{missing} of {} messages are lost", head.metadata.message_count));
    }
    if list.is_none() && found.is_empty() {
        losses.push("no message was found".to_owned());
    }
    let entries = stand_ins::fill(&head, found.into_iter().map(|(_, entry)| entry).collect(), &gaps);
    Continuation::whole(head, entries)
}

/// Every message from `start` on that parses, with its place.
fn intact_messages(bytes: &[u8], start: usize) -> Vec<(Range<usize>, StoredMessage)> {
    // A bare string is a message only in the Python port's files, where each starts a line.
    let has_bare_prompts = start > 0 && bytes[start..].trim_ascii_start().starts_with(b"\"");
    let mut found = Vec::new();
    let mut at = start;
    while let Some(skip) = memchr::memchr(if has_bare_prompts { b'"' } else { b'{' }, &bytes[at..]) {
        at += skip;
        let is_element = |end: usize| matches!(bytes[end..].trim_ascii_start().first(), None | Some(b',' | b']'));
        let parsed = value_at(bytes, at).filter(|(_, end)| !has_bare_prompts || is_element(*end));
        match parsed.and_then(|(value, end)| Some((foreign::message(value, false).ok()?, end))) {
            Some((entry, end)) => {
                found.push((at..end, entry));
                at = end;
            }
            None if has_bare_prompts => at += memchr::memchr(b'\n', &bytes[at..]).unwrap_or(bytes.len() - at),
            None => at += 1,
        }
    }
    found
}

/// Where the value of the first `"key":` starts.
fn value_of(bytes: &[u8], key: &str) -> Option<usize> {
    let quoted = format!("\"{key}\"");
    memchr::memmem::find_iter(bytes, &quoted).find_map(|at| {
        let value = bytes[at + quoted.len()..].trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        Some(bytes.len() - value.len())
    })
}

/// The JSON value that starts at `at`, and where it ends.
fn value_at(bytes: &[u8], at: usize) -> Option<(Value, usize)> {
    let mut values = serde_json::Deserializer::from_slice(&bytes[at..]).into_iter();
    Some((values.next()?.ok()?, at + values.byte_offset()))
}
