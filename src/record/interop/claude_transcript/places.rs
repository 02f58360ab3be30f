//! Where Claude Code keeps a session's files.

use std::path::{Path, PathBuf};

use crate::session::ClaudeId;

/// Claude Code cuts a longer folder name here, and adds a hash.
pub(crate) const MAX_SLUG_LEN: usize = 200;

/// The name of the folder in which Claude Code keeps the sessions that were started in `folder`.
pub(crate) fn slug(folder: &Path) -> String {
    let plain = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    folder.to_string_lossy().encode_utf16().map(plain).take(MAX_SLUG_LEN).collect()
}

/// A session's transcripts in any folder of `projects`. One moves when its session enters a work tree.
pub(crate) fn transcripts_of(projects: &Path, id: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let name = format!("{id}.jsonl");
    let folders = projects.read_dir().into_iter().flatten().flatten();
    folders.map(move |folder| folder.path().join(&name)).filter(|path| path.is_file())
}

/// The folder of the outputs that were too long for the transcript.
pub(crate) fn outputs_folder(transcript: &Path) -> PathBuf {
    transcript.with_extension("").join("tool-results")
}

pub(crate) fn subagent_transcript(transcript: &Path, agent: &ClaudeId) -> PathBuf {
    subagents_folder(transcript).join(format!("agent-{agent}.jsonl"))
}

pub(crate) fn subagents_of(transcript: &Path) -> Vec<ClaudeId> {
    let files = subagents_folder(transcript).read_dir().into_iter().flatten().flatten();
    let id_in = |name: &str| name.strip_prefix("agent-")?.strip_suffix(".jsonl")?.parse().ok();
    files.filter_map(|file| id_in(file.file_name().to_str()?)).collect()
}

fn subagents_folder(transcript: &Path) -> PathBuf {
    transcript.with_extension("").join("subagents")
}

/// How a result names the file with its whole output.
pub(crate) const SAVED_TO: &str = "Full output saved to: ";

/// The path that a result gives for its whole output. A command may have printed it, so only its last part can be trusted.
pub(crate) fn saved_output(result: &str) -> Option<&str> {
    result.split_once(SAVED_TO)?.1.lines().next().filter(|path| path.contains("/tool-results/"))
}
