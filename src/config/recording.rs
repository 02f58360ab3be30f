//! Whether Claude Code's sessions are recorded, and taking in what its hooks have left.

use super::implicit::with_settings;
use super::plugins::SKILLS_DIR;
use super::secrets::Search;
use super::settings::{Config, SKIP_HISTORY};
use crate::record::recording::{Recording, needs_fold};
use crate::record::store::Store;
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

    /// Folds the journals that hold news. A failure becomes a notice of the store, since its other sessions can still be used.
    pub(crate) fn take_in_recordings(&self, workspace: &Workspace, store: &Store) {
        let mut journals = store.journals();
        journals.retain(needs_fold);
        if journals.is_empty() {
            return;
        }
        let fold_all = || -> Result<()> {
            // What is recorded depends on the project's settings, not on one run's flags.
            let config = with_settings(Self { env: self.env.clone(), ..Self::new(&self.working_dir) })?;
            config.learn_secrets(workspace, Search::Whole);
            let store = &store.in_background();
            let mut outcome = Ok(());
            for journal in &journals {
                let redaction = &config.redaction();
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
