//! `qport search-sessions`

use console::style;
use qport::SearchResults;

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::Global;
use crate::cli::terminal::{self, inert_line};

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
        for session in hits.chunk_by(|a, b| a.session_id == b.session_id) {
            let mut text =
                format!("{}  {}\n", style(&session[0].session_id).cyan(), style(inert_line(&session[0].title)).bold());
            for hit in session {
                let [before, found, after] =
                    [0..hit.highlight.start, hit.highlight.clone(), hit.highlight.end..hit.snippet.len()]
                        .map(|part| inert_line(&hit.snippet[part]));
                let place = if hit.turn == 0 { "start".to_owned() } else { format!("turn {}", hit.turn) };
                text += &format!(
                    "  {} {before}{}{after}\n",
                    style(format!("{place}:")).dim(),
                    style(found).yellow().bold()
                );
            }
            terminal::write(&text)?;
        }
        Ok(Exit::Done)
    }
}
