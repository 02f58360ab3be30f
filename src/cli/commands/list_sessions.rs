//! `qport list-sessions`

use crate::cli::failure::Exit;
use crate::cli::settings::Global;
use crate::cli::{Outcome, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Show only the newest N
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// List the deleted sessions
    #[arg(long)]
    trash: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let store = global.store()?;
        let mut sessions = if self.trash { store.list_trash() } else { store.list() }?;
        let is_empty = sessions.is_empty();
        sessions.truncate(self.limit.unwrap_or(usize::MAX));

        if global.json {
            terminal::print_json(&sessions)?;
        } else if is_empty {
            terminal::print(if self.trash {
                "The trash is empty."
            } else {
                "No sessions yet. Start one with `qport bootstrap PROMPT`."
            })?;
        } else {
            let current = store.current();
            let rows = sessions.into_iter().map(|session| {
                let mark = if current.as_ref() == Some(&session.session_id) { " *" } else { "" };
                let (updated, count) = (terminal::local_time(session.updated_at), session.message_count.to_string());
                [format!("{}{mark}", session.session_id), session.title, updated, count, session.status.to_string()]
            });
            terminal::print_table(["ID", "Title", "Updated", "Msgs", "Status"], &[1], rows)?;
        }
        Ok(Exit::Done)
    }
}
