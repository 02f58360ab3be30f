//! Finds Claude Code's sessions, and copies them into the store. Its files are only ever read.

use std::fs;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use crate::claude_code::is_own_copy;
use crate::claude_code::transcript::{self, NativeTranscript};
use crate::session::{Head, Import, SessionId, TurnStatus};
use crate::store::{Change, Scope, Store};
use crate::text::Redaction;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// A longer folder name is cut here, and gets a hash.
const MAX_SLUG_LEN: usize = 200;

/// A session that Claude Code has kept for this workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ClaudeSession {
    /// Claude Code's ID for it.
    pub source_id: String,
    /// Its transcript.
    pub source: PathBuf,
    /// Its title, or the start of its first prompt.
    pub title: String,
    /// When it last changed.
    pub updated_at: Timestamp,
    /// Its copy in the store, if it has been imported.
    pub session_id: Option<SessionId>,
}

/// What an import did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The session in the store.
    pub session_id: SessionId,
    /// The file that it came from.
    pub source: PathBuf,
    /// The number of messages that this import added.
    pub added_messages: usize,
    /// What was skipped, joined or replaced.
    pub warnings: Vec<String>,
}

/// The name of the folder in which Claude Code keeps the sessions that were started in `folder`.
fn slug(folder: &Path) -> String {
    let plain = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    folder.to_string_lossy().encode_utf16().map(plain).take(MAX_SLUG_LEN).collect()
}

/// The sessions that were started in the workspace or below it, newest first.
pub(crate) fn find_claude_sessions(workspace: &Workspace, store: &Store, redaction: &Redaction) -> Vec<ClaudeSession> {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let (root, projects) = (slug(workspace.root()), workspace.env.claude_dir().map(|folder| folder.join("projects")));
    let mut sessions = Vec::new();
    for project in projects.iter().flat_map(|projects| entries(projects)) {
        let Some(rest) = project.file_name().and_then(|name| name.to_str()?.strip_prefix(&root)) else { continue };
        for source in entries(&project).filter(|path| path.extension().is_some_and(|extension| extension == "jsonl")) {
            let stem = source.file_stem().unwrap_or_default().display().to_string();
            // Subagents' files are parts of other sessions, and qport's own copies are in the store already.
            if stem.starts_with("agent-") || stem.parse().is_ok_and(is_own_copy) {
                continue;
            }
            let Ok(transcript) = transcript::read(&source, redaction) else { continue };
            // `/srv/app/old` and `/srv/app-old` have the same slug.
            if rest.is_empty() || Path::new(&transcript.checkout.root).starts_with(workspace.root()) {
                let session_id = Some(SessionId::derived_from(&transcript.id)).filter(|id| store.path(id).exists());
                sessions.push(ClaudeSession {
                    source_id: stem,
                    source,
                    title: transcript.title,
                    updated_at: transcript.updated_at,
                    session_id,
                });
            }
        }
    }
    sessions.sort_by_key(|session| std::cmp::Reverse(session.updated_at));
    sessions
}

/// Imports a transcript, or what it has gained since it was last imported.
pub(crate) fn import_claude_session(
    source: &Path,
    workspace: &Workspace,
    store: &Store,
    redaction: &Redaction,
) -> Result<Imported> {
    let NativeTranscript { id, title, created_at, updated_at, mut checkout, mut messages, has_redacted, mut warnings } =
        transcript::read(source, redaction)?;
    let session_id = SessionId::derived_from(&id);
    let import = Some(Import { source_id: id, messages: messages.len() });
    let added_messages = match store.open_writer(&session_id, false, Scope::Live) {
        Err(Error::NoSuchSession { .. }) => {
            if Path::new(&checkout.root).starts_with(workspace.root()) {
                checkout.root = workspace.root().display().to_string();
            }
            let mut head = Head { title, updated_at, ..Head::new(session_id.clone(), created_at) };
            (head.workspace_context.checkout, head.metadata.settings.import) = (checkout, import);
            head.metadata.settings.has_redacted = has_redacted;
            let count = messages.len();
            store.store_new(head, messages)?;
            count
        }
        opened => {
            let mut writer = opened?;
            let metadata = &writer.session().head.metadata;
            let (mut settings, stored) = (metadata.settings.clone(), metadata.message_count);
            let known = settings.import.as_ref().map_or(0, |import| import.messages);
            let mut new = messages.split_off(known.min(messages.len()));
            if new.is_empty() {
                warnings = vec!["it was imported before, and has not grown since".to_owned()];
            } else if stored != known {
                warnings = vec![format!(
                    "its {} newer messages were not added, because the session has gone on here too",
                    new.len()
                )];
                new.clear();
            }
            let count = new.len();
            if count > 0 {
                settings.import = import;
                settings.has_redacted |= has_redacted;
                new.into_iter().try_for_each(|message| writer.append(message))?;
                writer.record(Change::Settings(settings))?;
                writer.record(Change::Status(TurnStatus::Success))?;
                writer.fold()?;
            }
            count
        }
    };
    Ok(Imported { session_id, source: source.to_owned(), added_messages, warnings })
}
