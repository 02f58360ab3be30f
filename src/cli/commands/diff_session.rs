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
        let qport::changes::SessionDiff { turns: diffs, missing_turns: missing, .. } =
            global.history()?.diff(&self.session.resolve(global)?, self.turn)?;
        if !missing.is_empty() {
            let turns: Vec<_> = missing.iter().map(usize::to_string).collect();
            terminal::warn(&format!("the snapshots of these turns are not in this store: {}", turns.join(", ")));
        }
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
            if io::stdout().is_terminal() {
                let coloured = |line| format!("{}\n", terminal::diff_line(line));
                terminal::write(&terminal::inert(&diff.patch.readable()).lines().map(coloured).collect::<String>())?;
            } else {
                // Off a terminal it must stay a patch that applies.
                terminal::write_bytes(diff.patch.as_bytes())?;
            }
            for left in &diff.uncertain {
                terminal::note(&format!("turn {} may also have changed {}, but {left}", diff.turn, left.file));
            }
        }
        Ok(Exit::Done)
    }
}
