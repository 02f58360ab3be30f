//! `qport search-sessions`

use qport::history::SearchResults;

use crate::cli::failure::{Exit, Outcome};
use crate::cli::render::hit_lines;
use crate::cli::settings::{Global, ProjectFlags};
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The text to find, in any letter case
    #[arg(required = true)]
    query: Vec<String>,
    /// Show only the first N matches
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Find the sessions that hold every word, in any order; the best come first
    #[arg(long)]
    all_words: bool,
    #[command(flatten)]
    projects: ProjectFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let query = self.query.join(" ");
        let mut hits = self.projects.gather(global, |project| {
            let store = &project.store;
            let SearchResults { hits, errors, .. } = store.search(
                &query,
                if self.all_words { qport::history::SearchMode::AllWords } else { qport::history::SearchMode::Phrase },
            )?;
            for error in &errors {
                terminal::warn(&format!("not searched: {error}"));
            }
            Ok(hits)
        })?;
        hits.truncate(self.limit.unwrap_or(usize::MAX));
        if global.json {
            return global.report(&hits, "");
        }
        if hits.is_empty() {
            terminal::note("no session holds that text");
        }
        for of_project in hits.chunk_by(|a, b| a.project == b.project) {
            of_project[0].project.iter().try_for_each(|name| terminal::print(&format!("In {name}:")))?;
            terminal::write(&hit_lines(&of_project.iter().map(|hit| hit.row.clone()).collect::<Vec<_>>()))?;
        }
        Ok(Exit::Done)
    }
}
