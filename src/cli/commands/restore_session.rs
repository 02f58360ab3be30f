//! `qport restore-session`

use serde_json::json;

use crate::cli::failure::Outcome;
use crate::cli::settings::Global;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// A session from `qport list-sessions --trash`
    id: String,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let store = global.store()?;
        let id = store.resolve_in_trash(&self.id)?;
        store.restore(&id)?;

        let path = store.path(&id).display().to_string();
        global.report(&json!({"session_id": id, "path": path}), &format!("Restored {id}."))
    }
}
