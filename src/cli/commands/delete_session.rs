//! `qport delete-session`

use serde_json::json;

use crate::cli::failure::Exit;
use crate::cli::settings::Global;
use crate::cli::{Outcome, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// An ID, a unique prefix, a title or `latest`
    id: String,
    /// Remove it for good, with its logs, also if it is in the trash already
    #[arg(long)]
    purge: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let store = global.store()?;
        let id = if self.purge { store.resolve_anywhere(&self.id) } else { store.resolve(&self.id) }?;
        if self.purge { store.purge(&id) } else { store.delete(&id) }?;

        if global.json {
            terminal::print_json(&json!({"session_id": id, "purged": self.purge}))?;
        } else if self.purge {
            terminal::print(&format!("Removed {id} for good."))?;
        } else {
            terminal::print(&format!("Moved {id} to the trash. `qport restore-session {id}` brings it back."))?;
        }
        Ok(Exit::Done)
    }
}
