//! The IDs of the lines that qport writes for Claude Code. Each names the message that it stands for, so that
//! reading the transcript back does not add that message again.

use uuid::Uuid;

use crate::session::{Message, Session};

const MARK: [u8; 2] = *b"ql";
/// A text that Claude Code puts into a line of its own making ends with this, and the ID.
const TAG: &str = "\n<!-- qport ";
const TAG_END: &str = " -->";

/// A new ID for a line that stands for message `number`.
pub(crate) fn line_id(number: usize, message: &Message) -> Uuid {
    let mut bytes = Uuid::new_v4().into_bytes();
    bytes[..2].copy_from_slice(&MARK);
    bytes[2..6].copy_from_slice(&check_of(message));
    bytes[12..].copy_from_slice(&(number as u32).to_le_bytes());
    Uuid::from_bytes(bytes)
}

/// The number of the message in a whole `session` that a line stands for, if qport wrote the line.
pub(crate) fn message_of_line(line: &str, session: &Session) -> Option<usize> {
    let bytes = Uuid::try_parse(line).ok()?.into_bytes();
    let number = u32::from_le_bytes(*bytes.last_chunk()?) as usize;
    let message = session.messages.get(number.checked_sub(1)?).filter(|_| bytes.starts_with(&MARK))?;
    (bytes[2..6] == check_of(message)).then_some(number)
}

/// Tells a message from the one with the same number in another session.
fn check_of(message: &Message) -> [u8; 4] {
    let at = message.at.map_or(0, jiff::Timestamp::as_nanosecond);
    (xxhash_rust::xxh3::xxh3_64(&at.to_le_bytes()) as u32).to_le_bytes()
}

pub(crate) fn with_line_id(text: &str, id: Uuid) -> String {
    format!("{text}{TAG}{id}{TAG_END}")
}

pub(super) fn line_id_in(text: &str) -> Option<&str> {
    Some(text.strip_suffix(TAG_END)?.rsplit_once(TAG)?.1)
}
