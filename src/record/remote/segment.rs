//! The files of a session on a remote. Each is the SHA-256 of its rest on one line, and then JSON, compressed with zlib.

use std::collections::BTreeMap;

use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::session::{Checkpoint, CheckpointState, FileMark, Head, Metadata, WorkspaceContext};

/// No file is larger, packed or not. The largest item is a log of 64 MiB, which JSON's escapes can make six times that.
pub(super) const MAX_FILE_BYTES: u64 = 512 << 20;
const FASTEST_COMPRESSION: u8 = 1;

/// What one push has added.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Segment {
    pub number: u64,
    /// The hash of the segment before it.
    pub previous: Option<Hash>,
    /// Tells the store that wrote it from all others.
    pub store: String,
    #[serde(flatten)]
    pub head: HeadChange,
    /// The files with the items that come before `items`.
    pub parts: Vec<Hash>,
    pub items: Vec<Item>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Item {
    /// A line of the session's file.
    Message(String),
    Log {
        name: String,
        text: String,
    },
    /// A file's content before or after a call, in base64.
    Content(String),
    /// What a call has changed, in base64.
    Changes(String),
}

impl Item {
    pub(super) fn len(&self) -> usize {
        let (Self::Message(text) | Self::Log { text, .. } | Self::Content(text) | Self::Changes(text)) = self;
        text.len()
    }
}

/// A head, less what it shares with the one before. Its two lists grow with the session.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct HeadChange {
    /// With only the files whose marks have changed, and the checkpoints after the kept ones.
    pub head: Head,
    pub kept_checkpoints: usize,
}

impl HeadChange {
    /// What travels of `head`, less what `before` has. Only that is copied, since a push may follow every call.
    pub(super) fn between(before: Option<&Head>, head: &Head) -> Self {
        let nothing = WorkspaceContext::default();
        let before = before.map_or(&nothing, |head| &head.workspace_context);
        let now = &head.workspace_context;
        let checkpoints = || now.checkpoints.iter().filter(|checkpoint| is_portable(checkpoint));
        let kept_checkpoints = before.checkpoints.iter().zip(checkpoints()).take_while(|(a, b)| a == b).count();
        let files = now.files.iter().filter(|(name, mark)| before.files.get(*name) != Some(mark));

        let mut head = without_lists(head);
        head.workspace_context.files = files.map(|(name, mark)| (name.clone(), mark.clone())).collect();
        head.workspace_context.checkpoints = checkpoints().skip(kept_checkpoints).cloned().collect();
        Self { head, kept_checkpoints }
    }

    pub(super) fn changes_nothing_of(&self, before: &Head) -> bool {
        self.kept_checkpoints == before.workspace_context.checkpoints.len() && self.head == without_lists(before)
    }

    pub(super) fn new_checkpoints(&self) -> &[Checkpoint] {
        &self.head.workspace_context.checkpoints
    }

    pub(super) fn apply(self, before: Option<Head>) -> Head {
        let Self { mut head, kept_checkpoints } = self;
        let (mut files, mut checkpoints): (BTreeMap<String, FileMark>, Vec<Checkpoint>) =
            before.map(|head| (head.workspace_context.files, head.workspace_context.checkpoints)).unwrap_or_default();
        let context = &mut head.workspace_context;
        files.extend(std::mem::take(&mut context.files));
        checkpoints.truncate(kept_checkpoints);
        checkpoints.append(&mut context.checkpoints);
        context.files = files;
        context.checkpoints = checkpoints;
        head
    }
}

/// A head without what has a meaning only in the store that holds it.
pub(super) fn portable(head: &Head) -> Head {
    HeadChange::between(None, head).head
}

/// What a running call changes can be found only in the work tree where it runs.
fn is_portable(checkpoint: &Checkpoint) -> bool {
    !matches!(checkpoint.state, CheckpointState::Open { .. })
}

/// The portable fields of a head that do not grow with the session.
fn without_lists(head: &Head) -> Head {
    let context = &head.workspace_context;
    let mut metadata = Metadata { journal_seq: 0, ..head.metadata.clone() };
    metadata.settings.native_session = None;
    let workspace_context = WorkspaceContext {
        checkout: context.checkout.clone(),
        files: BTreeMap::new(),
        checkpoints: Vec::new(),
        extra: context.extra.clone(),
        ..*context
    };
    Head {
        session_id: head.session_id.clone(),
        title: head.title.clone(),
        metadata,
        workspace_context,
        extra: head.extra.clone(),
        ..*head
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Hash(String);

impl Hash {
    fn of(bytes: &[u8]) -> Self {
        Self(crate::system::text::sha256(bytes))
    }
}

pub(super) fn name_of(number: u64) -> String {
    format!("{number:010}")
}

pub(super) fn part_name(number: u64, hash: &Hash) -> String {
    format!("{}.{}", name_of(number), hash.0)
}

/// The number of the segment with this name.
pub(super) fn number_in(name: &str) -> Option<u64> {
    name.parse().ok().filter(|number| name_of(*number) == name && *number > 0)
}

pub(super) fn pack(value: &impl Serialize) -> serde_json::Result<(Hash, Vec<u8>)> {
    let body = compress_to_vec_zlib(&serde_json::to_vec(value)?, FASTEST_COMPRESSION);
    let hash = Hash::of(&body);
    Ok((hash.clone(), [hash.0.as_bytes(), b"\n", &body].concat()))
}

/// The error says what is wrong with the file.
pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8], limit: u64) -> Result<(Hash, T), String> {
    let (claimed, body) = bytes.split_at(memchr::memchr(b'\n', bytes).map_or(0, |end| end + 1));
    let hash = Hash::of(body);
    if claimed.trim_ascii_end() != hash.0.as_bytes() {
        return Err("it does not match its hash".to_owned());
    }
    let json = decompress_to_vec_zlib_with_limit(body, limit as usize).map_err(|_| "it is too large, or not zlib")?;
    let parsed = crate::system::text::check_json_file(&json).and_then(|()| serde_json::from_slice(&json));
    Ok((hash, parsed.map_err(|error| error.to_string())?))
}
