//! Tells by its content which agent has written a file.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{codex, opencode, pi};
use crate::Result;
use crate::record::interop::claude_transcript::{self, Draft, NativeTranscript, Thread};
use crate::system::text::{Redaction, decode};

/// Codex puts its whole system prompt into the first line.
const MAX_HEADER_BYTES: u64 = 4 << 20;

/// A program whose sessions can be found and imported.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentKind {
    /// Claude Code.
    #[strum(serialize = "Claude Code")]
    ClaudeCode,
    /// The Codex CLI.
    Codex,
    /// The pi coding agent.
    #[strum(serialize = "pi")]
    Pi,
}

/// The first line of a file.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum Header {
    #[serde(rename = "session_meta")]
    Codex { payload: Place },
    #[serde(rename = "session")]
    Pi(Place),
}

#[derive(Deserialize)]
struct Place {
    #[serde(default)]
    cwd: String,
}

fn header_of(text: &str) -> Option<Header> {
    serde_json::from_str(text.trim_start().lines().next()?).ok()
}

/// The folder in which a session of Codex or pi was started. Its first line usually tells.
pub(in crate::record::interop) fn folder_of(path: &Path) -> Option<String> {
    let file = path.is_file().then(|| std::fs::File::open(path))?.ok()?;
    let mut line = Vec::new();
    BufReader::new(file.take(MAX_HEADER_BYTES)).read_until(b'\n', &mut line).ok()?;
    if codex::is_bare(&decode(&line)) {
        // Its header has no folder.
        return Some(codex::parse(&claude_transcript::read_text(path).ok()?).folder);
    }
    header_of(&decode(&line)).map(|(Header::Codex { payload: place } | Header::Pi(place))| place.cwd)
}

pub(in crate::record::interop) fn read(path: &Path, redaction: &Redaction) -> Result<NativeTranscript> {
    let text = claude_transcript::read_text(path)?;
    parse(&text).unwrap_or_else(|| claude_transcript::parse(&text, Thread::Main).draft).finish(path, redaction)
}

/// `None` unless it is of Codex, pi or opencode. Claude Code's transcripts have no header.
pub(in crate::record::interop) fn parse(text: &str) -> Option<Draft> {
    match header_of(text) {
        Some(Header::Codex { .. }) => Some(codex::parse(text)),
        Some(Header::Pi(_)) => Some(pi::parse(text)),
        None if codex::is_bare(text) => Some(codex::parse(text)),
        None => opencode::parse(text),
    }
}
