//! Claude Code's names for a session and for the lines of its transcript.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Head, SessionId};
use crate::Error;

/// The first bytes of a UUID that holds the ID of a session of qport's. The ID itself is in [`ID_BYTES`].
const MARK: [u8; 4] = *b"qpos";
/// These avoid the bytes that give a UUID's version.
const ID_BYTES: [usize; 8] = [4, 5, 10, 11, 12, 13, 14, 15];

/// Claude Code's ID for a session. Like a [`SessionId`], it cannot name a path.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ClaudeId(SessionId);

/// Where a message is in Claude Code's transcript.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ClaudeIds {
    /// Its first line. A message that is only known from a hook has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<String>,
    /// For a prompt, and for the answer that ends its turn.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
}

impl ClaudeId {
    /// The ID under which Claude Code continues a session. `None` for an ID from a foreign file, which fits no UUID.
    pub(crate) fn of(head: &Head) -> Option<Self> {
        let id = &head.session_id;
        let source = head.metadata.settings.import.iter().map(|import| import.source_id.as_str());
        let original = source.filter(|source| SessionId::derived_from(source) == *id).chain([id.as_str()]);
        let uuid = original.filter_map(|text| Uuid::try_parse(text).ok()).next().or_else(|| holding(id))?;
        uuid.to_string().parse().ok()
    }

    /// The session that it stands for, unless the store knows better.
    pub(crate) fn session_id(&self) -> SessionId {
        let uuid = Uuid::try_parse(self.as_str()).ok();
        match uuid.map(Uuid::into_bytes).filter(|bytes| bytes.starts_with(&MARK)) {
            Some(bytes) => SessionId::numbered(u64::from_le_bytes(ID_BYTES.map(|place| bytes[place])).into()),
            None => SessionId::derived_from(self.as_str()),
        }
    }

    /// The same text as an ID of qport's, which `--session-id` can give to a session.
    pub(crate) fn verbatim(&self) -> &SessionId {
        &self.0
    }

    /// Whether it is the copy in which the `cli` backend runs a session of qport's.
    pub(crate) fn is_native_copy(&self) -> bool {
        self.as_str().parse().is_ok_and(SessionId::is_native_copy)
    }

    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

/// A UUID from which `id` can be read back, on any machine.
fn holding(id: &SessionId) -> Option<Uuid> {
    let mut bytes = [0; 16];
    bytes[..MARK.len()].copy_from_slice(&MARK);
    for (place, byte) in ID_BYTES.into_iter().zip(id.number()?.to_le_bytes()) {
        bytes[place] = byte;
    }
    Some(uuid::Builder::from_random_bytes(bytes).into_uuid())
}

impl std::str::FromStr for ClaudeId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self)
    }
}

impl fmt::Display for ClaudeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::Import;

    #[test]
    fn a_session_and_its_id_in_claude_code_lead_to_each_other() {
        let head = |id: SessionId| Head::new(id, jiff::Timestamp::now());
        for id in [SessionId::random(), "sess_zzzzzzzzzzzz".parse().unwrap(), "sess_000000000000".parse().unwrap()] {
            assert_eq!(ClaudeId::of(&head(id.clone())).unwrap().session_id(), id);
        }
        let source_id = Uuid::new_v4().to_string();
        let mut imported = head(SessionId::derived_from(&source_id));
        imported.metadata.settings.import = Some(Import { source_id: source_id.clone(), ..Import::default() });
        assert_eq!(ClaudeId::of(&imported).unwrap().as_str(), source_id);
        assert_eq!(ClaudeId::of(&head("sess_ABCDEFGHIJKL".parse().unwrap())), None);
    }
}
