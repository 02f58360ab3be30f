//! `qport search-sessions`

use qport::SearchResults;

use crate::cli::failure::{Exit, Outcome};
use crate::cli::render::hit_lines;
use crate::cli::settings::Global;
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The text to find, in any letter case
    #[arg(required = true)]
    query: Vec<String>,
    /// Show only the first N matches
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let SearchResults { mut hits, errors, .. } = global.store()?.search(&self.query.join(" "))?;
        errors.iter().for_each(|error| terminal::warn(&format!("not searched: {error}")));
        hits.truncate(self.limit.unwrap_or(usize::MAX));
        if global.json {
            return global.report(&hits, "");
        }
        if hits.is_empty() {
            terminal::note("no session holds that text");
        }
        terminal::write(&hit_lines(&hits))?;
        Ok(Exit::Done)
    }
}
