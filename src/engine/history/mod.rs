//! What can be done with stored sessions without running a turn.

mod branch;
mod changes;
mod usage;

use std::path::{Path, PathBuf};

pub use branch::{Rewind, RewindPlan};
pub use changes::{BlameLine, TurnDiff};
pub use usage::{UsageBy, UsageRow};

use super::Config;
use crate::Result;
use crate::interop::{self, ClaudeSession, Imported, Transcript};
use crate::output::Redaction;
use crate::session::SessionId;
use crate::store::{Scope, Store};
use crate::workspace::Workspace;

/// The history of a workspace: its sessions, and the ways in and out.
#[derive(Debug)]
pub struct History {
    workspace: Workspace,
    store: Store,
    config: Config,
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
                let redaction = Redaction::new(self.config.redact);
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
        interop::find_claude_sessions(&self.workspace, &self.store, &Redaction::new(self.config.redact))
    }

    /// Imports a JSON export, or a transcript of Claude Code's. Importing again makes no second copy.
    pub fn import(&self, source: &Path) -> Result<Imported> {
        let source = self.workspace.cwd().join(source);
        if let Some((session_id, added_messages)) = self.store.import(&source)? {
            let warnings =
                (added_messages == 0).then(|| "this store has all of it already".to_owned()).into_iter().collect();
            return Ok(Imported { session_id, source, added_messages, warnings });
        }
        interop::import_claude_session(&source, &self.workspace, &self.store, &Redaction::new(self.config.redact))
    }

    /// Writes a session's context as a new file that `claude --resume` continues, and returns its path.
    /// `output` is a folder, or a name that ends in `.jsonl`.
    pub fn export_to_claude(&self, id: &SessionId, output: &Path) -> Result<PathBuf> {
        interop::export_to_claude(&self.store.read(id, Scope::Live)?.0, &self.workspace, output)
    }
}
