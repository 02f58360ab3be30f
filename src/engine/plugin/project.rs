//! The project in which Claude Code runs, with its settings and its store.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::config::{Config, Search};
use crate::record::recording::Recording;
use crate::record::store::{Journal, Store};
use crate::system::text::Redaction;
use crate::workspace::Workspace;

pub(super) struct Project {
    pub config: Config,
    pub workspace: Workspace,
    /// It writes nothing into the work tree.
    pub store: Store,
}

impl Project {
    /// It is an error if the settings cannot be loaded, since they may forbid recording.
    pub(super) fn open(config: &Config, folder: &Path) -> Result<Self> {
        let config = config.for_recording(&existing(folder))?;
        let (workspace, store) = config.locate()?;
        Ok(Self { config, workspace, store: store.in_background() })
    }

    /// A redaction that is quick enough for a hook. A fold redacts again, after a thorough search for secrets.
    pub(super) fn quick_redaction(&self) -> Redaction {
        self.config.learn_secrets(&self.workspace, Search::Top);
        self.config.redaction()
    }

    pub(super) fn recording<'a>(&'a self, journal: &'a Journal, redaction: &'a Redaction) -> Recording<'a> {
        let Self { config, workspace, store } = self;
        Recording { workspace, store, journal, redaction, reads_transcript: config.records() }
    }

    pub(super) fn fold(&self, journal: &Journal) -> Result<()> {
        self.recording(journal, &self.config.thorough_redaction()).fold()
    }
}

/// `folder`, or the checkout around it if it is a work tree of Claude Code's that is gone.
///
/// Claude Code removes such a work tree before it runs the session's last hook.
pub(super) fn existing(folder: &Path) -> PathBuf {
    let worktrees = folder.ancestors().find(|above| above.ends_with(".claude/worktrees")).filter(|_| !folder.exists());
    worktrees.and_then(|worktrees| worktrees.ancestors().nth(2)).unwrap_or(folder).to_owned()
}
