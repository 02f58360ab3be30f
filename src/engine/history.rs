//! What can be done with stored sessions without running a turn.

use std::path::{Path, PathBuf};

use super::Config;
use crate::Result;
use crate::interop::{self, ClaudeSession, Imported};
use crate::output::Redaction;
use crate::session::SessionId;
use crate::store::{Scope, Store};
use crate::workspace::Workspace;

/// The history of a workspace: its sessions, and the ways in and out.
#[derive(Debug)]
pub struct History {
    workspace: Workspace,
    store: Store,
    redact: bool,
}

impl Config {
    /// The history that these settings lead to.
    pub fn history(&self) -> Result<History> {
        let (workspace, store) = self.locate()?;
        Ok(History { workspace, store, redact: self.redact })
    }
}

impl History {
    /// The sessions that Claude Code has kept for this workspace, newest first.
    pub fn claude_sessions(&self) -> Vec<ClaudeSession> {
        interop::find_claude_sessions(&self.workspace, &self.store, &Redaction::new(self.redact))
    }

    /// Imports a transcript of Claude Code's. Importing it again adds only what is new in it.
    pub fn import(&self, source: &Path) -> Result<Imported> {
        interop::import_claude_session(
            &self.workspace.cwd().join(source),
            &self.workspace,
            &self.store,
            &Redaction::new(self.redact),
        )
    }

    /// Writes a session's context as a new file that `claude --resume` continues, and returns its path.
    /// `output` is a folder, or a name that ends in `.jsonl`.
    pub fn export_to_claude(&self, id: &SessionId, output: &Path) -> Result<PathBuf> {
        interop::export_to_claude(&self.store.read(id, Scope::Live)?.0, &self.workspace, output)
    }
}
