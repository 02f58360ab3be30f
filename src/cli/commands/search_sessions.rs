//! `qport search-sessions`

use std::ops::ControlFlow;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use qport::history::{IndexProgress, RankedQuery, SearchMode};

use crate::cli::failure::{Exit, Outcome};
use crate::cli::render::{hit_lines, ranked_lines};
use crate::cli::settings::{Global, ProjectFlags};
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The text to find, in any letter case
    #[arg(required = true)]
    query: Vec<String>,
    /// Show only the first N matches [default with --ranked: 10]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Find the sessions that hold every word, in any order; the best come first
    #[arg(long)]
    all_words: bool,
    /// Find the sessions that are most about these words, in any form; each shows its best passage
    #[arg(long, conflicts_with = "all_words")]
    ranked: bool,
    #[command(flatten)]
    projects: ProjectFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let query = self.query.join(" ");
        if self.ranked {
            return self.rank(RankedQuery::new(query), global);
        }
        let mode = if self.all_words { SearchMode::AllWords } else { SearchMode::Phrase };
        let mut hits = self.projects.gather(global, |project| {
            let found = project.store.search(&query, mode)?;
            warn_of_unsearched(&found.errors);
            Ok(found.hits)
        })?;
        hits.truncate(self.limit.unwrap_or(usize::MAX));
        if global.json {
            return global.report(&hits, "");
        }
        if hits.is_empty() {
            terminal::note("no session holds that text");
        }
        for of_project in hits.chunk_by(|a, b| a.project == b.project) {
            if let Some(name) = &of_project[0].project {
                terminal::print(&format!("In {name}:"))?;
            }
            terminal::write(&hit_lines(&of_project.iter().map(|hit| hit.row.clone()).collect::<Vec<_>>()))?;
        }
        Ok(Exit::Done)
    }

    fn rank(&self, mut query: RankedQuery, global: &Global) -> Outcome {
        query.limit = self.limit.unwrap_or(query.limit);
        let mut hits = self.projects.gather(global, |project| {
            let found = project.store.search_ranked(&query, progress_bar())?;
            warn_of_unsearched(&found.errors);
            Ok(found.hits)
        })?;
        hits.sort_by(|a, b| b.row.score.total_cmp(&a.row.score));
        hits.truncate(query.limit);
        if global.json {
            return global.report(&hits, "");
        }
        if hits.is_empty() && query.limit > 0 {
            terminal::note("no session has any of these words");
        }
        for of_project in hits.chunk_by(|a, b| a.project == b.project) {
            if let Some(name) = &of_project[0].project {
                terminal::print(&format!("In {name}:"))?;
            }
            terminal::write(&of_project.iter().map(|hit| ranked_lines(&hit.row)).collect::<String>())?;
        }
        Ok(Exit::Done)
    }
}

fn warn_of_unsearched(errors: &[qport::Error]) {
    for error in errors {
        terminal::warn(&format!("not searched: {error}"));
    }
}

/// Shows on a terminal how far the index has come, until it is dropped.
fn progress_bar() -> impl FnMut(IndexProgress) -> ControlFlow<()> {
    let style = ProgressStyle::with_template("indexing {bar:30} {pos}/{len} sessions");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let bar = bar.with_finish(ProgressFinish::AndClear);
    move |progress| {
        bar.set_length(progress.total as u64);
        bar.set_position(progress.done as u64);
        ControlFlow::Continue(())
    }
}
