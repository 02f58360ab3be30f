//! Finds the sessions that other agents have kept for a workspace. Their files are only ever read.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use strum::VariantArray;

use super::agents::{self, AgentKind};
use super::claude_transcript::places::slug;
use crate::record::store::Store;
use crate::session::SessionId;
use crate::system::text::Redaction;
use crate::workspace::Workspace;

/// Codex has a folder for the year, the month and the day.
const MAX_DEPTH: usize = 4;

/// A session that another agent has kept for this workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ImportableSession {
    /// The agent's ID for it.
    pub source_id: String,
    /// Its transcript.
    pub source: PathBuf,
    /// Its title, or the start of its first prompt.
    pub title: String,
    /// When it last changed.
    pub updated_at: Timestamp,
    /// Its copy in the store, if it has been imported.
    pub session_id: Option<SessionId>,
    /// Whose it is.
    pub agent: AgentKind,
}

/// The sessions of other agents that were started in the workspace or below it, newest first.
pub(crate) fn find_sessions(workspace: &Workspace, store: &Store, redaction: &Redaction) -> Vec<ImportableSession> {
    let mut sessions = Vec::new();
    for (agent, source) in
        AgentKind::VARIANTS.iter().flat_map(|agent| files_of(*agent, workspace).into_iter().map(|file| (*agent, file)))
    {
        let Ok(transcript) = agents::read(&source, redaction) else { continue };
        // A folder whose name only starts like ours may be `/srv/app/old` or `/srv/app-old`, so the recorded path decides.
        let is_in_own_folder = source.parent().is_some_and(|folder| folder.ends_with(slug(workspace.root())));
        if is_in_own_folder || Path::new(&transcript.folder).starts_with(workspace.root()) {
            let session_id = Some(store.session_of_source(&transcript.id)).filter(|id| store.has(id));
            let source_id = if agent == AgentKind::ClaudeCode { stem_of(&source) } else { transcript.id };
            let title = transcript.title;
            let updated_at = transcript.updated_at;
            sessions.push(ImportableSession { source_id, source, title, updated_at, session_id, agent });
        }
    }
    sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
    sessions
}

fn stem_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().display().to_string()
}

/// The transcripts that may be of this workspace.
fn files_of(agent: AgentKind, workspace: &Workspace) -> Vec<PathBuf> {
    let chosen = |name| workspace.env.get(name).map(|folder| workspace.resolve(Path::new(folder)));
    let in_home = |name| Some(Path::new(workspace.env.get("HOME")?).join(name));
    let folders = match agent {
        AgentKind::ClaudeCode => return files_of_claude_code(workspace),
        AgentKind::Codex => {
            let home = chosen("CODEX_HOME").or_else(|| in_home(".codex"));
            home.iter().flat_map(|home| ["sessions", "archived_sessions"].map(|name| home.join(name))).collect()
        }
        AgentKind::Pi => {
            let home = || chosen("PI_CODING_AGENT_DIR").or_else(|| in_home(".pi/agent"));
            Vec::from_iter(chosen("PI_CODING_AGENT_SESSION_DIR").or_else(|| Some(home()?.join("sessions"))))
        }
    };
    let is_of_workspace =
        |file: &PathBuf| agents::folder_of(file).is_some_and(|folder| Path::new(&folder).starts_with(workspace.root()));
    folders.iter().flat_map(|folder| transcripts_in(folder, MAX_DEPTH)).filter(is_of_workspace).collect()
}

fn transcripts_in(folder: &Path, depth: usize) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).max_depth(Some(depth)).build().flatten();
    entries
        .map(ignore::DirEntry::into_path)
        .filter(|path| path.extension().is_some_and(|extension| extension == "jsonl"))
}

fn files_of_claude_code(workspace: &Workspace) -> Vec<PathBuf> {
    let root = slug(workspace.root());
    let projects = workspace.env.claude_dir().map(|folder| folder.join("projects"));
    let projects = projects.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let own = projects.filter(|project| project.file_name().as_encoded_bytes().starts_with(root.as_bytes()));
    own.flat_map(|project| claude_transcripts_in(&project.path())).collect()
}

/// The user's sessions in one of Claude Code's project folders.
pub(crate) fn claude_transcripts_in(project: &Path) -> Vec<PathBuf> {
    // Subagents' files are parts of other sessions, and qport's own copies are in the store already.
    let is_users = |stem: String| !stem.starts_with("agent-") && !stem.parse().is_ok_and(SessionId::is_native_copy);
    transcripts_in(project, 1).filter(|file| is_users(stem_of(file))).collect()
}
