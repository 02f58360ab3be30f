//! `qport diff-session`

use std::io::{self, IsTerminal};

use console::style;

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::{Global, SessionArg};
use crate::cli::terminal;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Show only this turn
    #[arg(long, value_name = "N")]
    turn: Option<usize>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let diffs = global.history()?.diff(&self.session.resolve(global)?, self.turn)?;
        if global.json {
            return global.report(&diffs, "");
        }
        if diffs.is_empty() {
            terminal::note("no file was changed, ignored and very large ones aside");
        }
        for diff in diffs {
            terminal::write(&format!(
                "{}\n",
                style(format!("# Turn {}: {}", diff.turn, terminal::inert_line(&diff.prompt))).bold()
            ))?;
            // Off a terminal it must stay a patch that applies.
            let coloured = |line| format!("{}\n", terminal::diff_line(line));
            terminal::write(&if io::stdout().is_terminal() {
                terminal::inert(&diff.patch).lines().map(coloured).collect()
            } else {
                diff.patch
            })?;
        }
        Ok(Exit::Done)
    }
}
