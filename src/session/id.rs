//! Session IDs, which double as file names.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Error;
use crate::error::Input;

const MAX_LEN: usize = 128;
/// The digits after `sess_`, and their base.
const DIGITS: u32 = 12;
const BASE: u32 = 36;
/// The first bytes of the ID of every copy that qport has Claude Code keep, and where the bytes for its session start.
const NATIVE_COPY_MARK: [u8; 4] = *b"qpor";
const NATIVE_OWNER_START: usize = 10;

/// The name of a session.
///
/// New ones are `sess_` and 12 random lower-case letters and digits. Files from other programs
/// keep theirs, so any letters, digits, `_` and `-` are accepted; none can name a path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    pub(crate) fn random() -> Self {
        Self::numbered(rand::random())
    }

    /// The same ID for the same `origin`, so that importing twice finds the first copy.
    pub(crate) fn derived_from(origin: &str) -> Self {
        Self::numbered(xxhash_rust::xxh3::xxh3_128(origin.as_bytes()))
    }

    /// The ID that has the lowest digits of `number`, the lowest first.
    pub(super) fn numbered(number: u128) -> Self {
        let base = u128::from(BASE);
        let digits = (0..DIGITS).filter_map(|place| char::from_digit((number / base.pow(place) % base) as u32, BASE));
        Self("sess_".chars().chain(digits).collect())
    }

    /// The reverse of [`Self::numbered`]. `None` for an ID that qport has not made.
    pub(super) fn number(&self) -> Option<u64> {
        let digits: String = self.0.strip_prefix("sess_")?.chars().rev().collect();
        u64::from_str_radix(&digits, BASE).ok().filter(|number| Self::numbered((*number).into()) == *self)
    }

    /// A new ID for a copy that Claude Code keeps of this session. It tells whose copy that is.
    pub(crate) fn new_native_copy(&self) -> Uuid {
        let mut bytes = Uuid::new_v4().into_bytes();
        bytes[..NATIVE_COPY_MARK.len()].copy_from_slice(&NATIVE_COPY_MARK);
        bytes[NATIVE_OWNER_START..].copy_from_slice(&self.native_owner());
        Uuid::from_bytes(bytes)
    }

    fn native_owner(&self) -> [u8; 6] {
        let [owner @ .., _, _] = xxhash_rust::xxh3::xxh3_64(self.0.as_bytes()).to_le_bytes();
        owner
    }

    /// Whether a session of Claude Code's is a copy of one of qport's.
    pub(crate) fn is_native_copy(native: Uuid) -> bool {
        native.as_bytes().starts_with(&NATIVE_COPY_MARK)
    }

    pub(crate) fn has_native_copy(&self, native: Uuid) -> bool {
        Self::is_native_copy(native) && native.as_bytes().ends_with(&self.native_owner())
    }

    /// The ID as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether a text is 1 to `max_len` ASCII letters, digits, `_` and `-`, as the API wants of names and IDs.
pub(crate) fn is_identifier(text: &str, max_len: usize) -> bool {
    (1..=max_len).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

impl TryFrom<String> for SessionId {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        if is_identifier(&text, MAX_LEN) {
            Ok(Self(text))
        } else {
            Err(Error::invalid(
                Input::SessionId,
                format!("{text:?} is not a session ID; use up to {MAX_LEN} letters, digits, `_` and `-`"),
            ))
        }
    }
}

impl FromStr for SessionId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.to_owned().try_into()
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_id_can_name_a_path() {
        for text in ["", "..", "a/b", "a.json", "a\0", "é", &"a".repeat(MAX_LEN + 1)] {
            assert!(text.parse::<SessionId>().is_err(), "{text:?}");
        }
        for id in [SessionId::random(), SessionId::derived_from("../..")] {
            assert_eq!(id.as_str().parse::<SessionId>().unwrap(), id);
        }
    }

    #[test]
    fn a_copy_in_claude_code_belongs_to_one_session() {
        let own = SessionId::random();
        let copy = own.new_native_copy();
        assert!(own.has_native_copy(copy));
        assert!(!SessionId::random().has_native_copy(copy));
        assert!(!SessionId::is_native_copy(Uuid::nil()));
    }
}
