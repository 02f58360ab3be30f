//! What can be done with stored sessions without running a turn.

mod branch;
mod changes;
mod usage;

use std::path::{Path, PathBuf};

pub use branch::{Rewind, RewindPlan};
pub use changes::{BlameLine, TurnDiff};
use serde::Serialize;
pub use usage::{UsageBy, UsageReport, UsageRow};

use super::Config;
use crate::interop::{self, ClaudeSession, Imported, Transcript};
use crate::session::{Session, SessionId};
use crate::store::{Scope, SessionSummary, Store};
use crate::workspace::{Drift, Workspace};
use crate::{Error, Result};

/// The history of a workspace: its sessions, and the ways in and out.
#[derive(Debug)]
pub struct History {
    workspace: Workspace,
    store: Store,
    config: Config,
}

/// A stored session, compared with the workspace as it is now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The session's title, times and size.
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// What changed since its last turn, if anything.
    pub drift: Option<Drift>,
    /// What was wrong with its files.
    pub warnings: Vec<String>,
}

/// The forms in which a session can be exported as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// For reading.
    Markdown,
    /// One self-contained page, with each turn's changes to files.
    Html,
    /// The session's file with its logs, which [`History::import`] takes.
    Json,
}

impl Config {
    /// The history that these settings lead to.
    pub fn history(&self) -> Result<History> {
        let (workspace, store) = self.locate()?;
        Ok(History { workspace, store, config: self.clone() })
    }
}

impl History {
    /// Checks a stored session against the workspace. It changes nothing, and works during a turn.
    pub fn inspect(&self, id: &SessionId) -> Result<Inspection> {
        let (session, warnings) = self.store.read(id, Scope::Live)?;
        let drift = self.workspace.drift(&session.head.workspace_context, self.workspace.checkout().as_ref());
        Ok(Inspection { summary: SessionSummary::of(&session.head, self.store.is_running(id)), drift, warnings })
    }

    /// A session's turns, ready to be shown.
    pub fn transcript(&self, id: &SessionId) -> Result<Transcript> {
        let (session, warnings) = self.store.read(id, Scope::Whole)?;
        Ok(Transcript::of(&session, self.store.is_running(id), warnings))
    }

    /// A session as text.
    pub fn export(&self, id: &SessionId, format: ExportFormat) -> Result<String> {
        match format {
            ExportFormat::Json => self.store.export(id),
            ExportFormat::Markdown => Ok(interop::to_markdown(&self.transcript(id)?)),
            ExportFormat::Html => {
                // The page is for others, and snapshots hold files as they were. An imported session has none.
                let redaction = self.config.redaction();
                let diffs = self
                    .diff(id, None)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|diff| (diff.turn, diff.files, redaction.apply(&diff.patch)));
                Ok(interop::to_html(&self.transcript(id)?, &diffs.collect::<Vec<_>>()))
            }
        }
    }

    /// The sessions that Claude Code has kept for this workspace, newest first.
    pub fn claude_sessions(&self) -> Vec<ClaudeSession> {
        interop::find_claude_sessions(&self.workspace, &self.store, &self.config.redaction())
    }

    /// Imports a JSON export, or a transcript of Claude Code's. Importing again makes no second copy.
    pub fn import(&self, source: &Path) -> Result<Imported> {
        let source = self.workspace.cwd().join(source);
        if let Some((session_id, added_messages)) = self.store.import(&source)? {
            let warnings =
                (added_messages == 0).then(|| "this store has all of it already".to_owned()).into_iter().collect();
            return Ok(Imported { session_id, source, added_messages, warnings });
        }
        interop::import_claude_session(&source, &self.workspace, &self.store, &self.config.redaction())
    }

    /// Writes a session's context as a new file that `claude --resume` continues, and returns its path.
    /// `output` is a folder, or a name that ends in `.jsonl`.
    pub fn export_to_claude(&self, id: &SessionId, output: &Path) -> Result<PathBuf> {
        interop::export_to_claude(&self.store.read(id, Scope::Live)?.0, &self.workspace, output)
    }
}

/// The number of the message that opens `turn`.
fn start_of_turn(session: &Session, turn: usize) -> Result<usize> {
    session.turns().find(|(number, _)| *number == turn).map(|(_, message)| message).ok_or_else(|| {
        let count = session.head.metadata.turn_count;
        Error::Invalid(format!("there is no turn {turn}: the session has {count}; see `qport show-session`"))
    })
}
