//! `qport fork-session`

use crate::cli::failure::Outcome;
use crate::cli::settings::{Global, SessionArg};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Keep only turns 1 to TURN
    #[arg(long, value_name = "TURN")]
    at: Option<usize>,
    /// Give the fork this title
    #[arg(long)]
    title: Option<String>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let fork = global.history()?.fork(&self.session.resolve(global)?, self.at, self.title.as_deref())?;
        let id = &fork.session_id;
        global.report(
            &fork,
            &format!(
                "Session-ID: {id}\nTitle: {}\nMessages: {}\n`qport load-session {id}` goes on there.",
                fork.title, fork.message_count
            ),
        )
    }
}
