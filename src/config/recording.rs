//! Whether Claude Code's sessions are recorded, and taking in what its hooks have left.

use std::path::Path;

use super::implicit::redaction_at_hand;
use super::plugins::SKILLS_DIR;
use super::secrets::Search;
use super::settings::{Config, SKIP_HISTORY};
use super::sources::Extent;
use crate::record::recording::{Recording, needs_fold};
use crate::record::store::Store;
use crate::system::text::Redaction;
use crate::workspace::Workspace;
use crate::{Error, Result};

/// The name of qport's plugin for Claude Code.
pub(crate) const OWN_PLUGIN: &str = "qport";

pub(super) fn own_plugin_id() -> String {
    format!("{OWN_PLUGIN}@{SKILLS_DIR}")
}

impl Config {
    /// Why Claude Code's sessions are not recorded under these settings, once they are [loaded](Self::load_settings).
    pub fn reason_not_to_record(&self) -> Option<String> {
        let limit = self.guards.limits_history.as_deref().or(self.skips_history().then_some(SKIP_HISTORY));
        match limit {
            _ if !self.record => Some("the setting `record` is off".to_owned()),
            _ if self.guards.disables_own_plugin => Some("`enabledPlugins` turns the plugin off".to_owned()),
            _ if self.guards.ignores_plugin_hooks => Some("Claude Code's settings turn plugins' hooks off".to_owned()),
            limit => limit.map(|key| format!("{key} limits what is kept of sessions")),
        }
    }

    pub(crate) fn records(&self) -> bool {
        self.reason_not_to_record().is_none()
    }

    /// The settings that hold for recording in `folder`: the project's, and none of one run's flags.
    /// It leaves out what only a turn of qport's needs, since every hook loads them.
    pub(crate) fn for_recording(&self, folder: &Path) -> Result<Self> {
        let mut config = self.unloaded(folder);
        config.load(Extent::Files).map(|_| config)
    }

    fn unloaded(&self, folder: &Path) -> Self {
        Self { env: self.env.clone(), sessions_dir: self.sessions_dir.clone(), ..Self::new(folder) }
    }

    /// The redaction for Claude Code's transcript. Unlike a hook, it searches the whole workspace for secrets.
    pub(crate) fn thorough_redaction(&self) -> Redaction {
        redaction_at_hand(&Self { redact: self.redact, ..self.unloaded(&self.working_dir) }, Search::Whole)
    }

    /// Folds the journals that hold news. A failure becomes a notice of the store, since its other sessions can still be used.
    pub(crate) fn take_in_recordings(&self, workspace: &Workspace, store: &Store) {
        let mut journals = store.journals();
        journals.retain(needs_fold);
        if journals.is_empty() {
            return;
        }
        let fold_all = || -> Result<()> {
            let config = self.for_recording(&self.working_dir)?;
            let redaction = &config.thorough_redaction();
            let store = &store.in_background();
            let mut outcome = Ok(());
            for journal in &journals {
                match (Recording { workspace, store, journal, redaction, reads_transcript: config.records() }).fold() {
                    // Its writer is a turn of qport's or a push, and the journal waits for that.
                    Ok(_) | Err(Error::Busy { .. }) => {}
                    Err(error) => outcome = Err(error),
                }
            }
            outcome
        };
        if let Err(error) = fold_all() {
            store.notify(format!("the latest from Claude Code is not in the store yet: {error}"));
        }
    }
}
