//! `qport route`

use qport::QueryEnginePort;
use qport::turn::MatchKind;

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::Global;
use crate::cli::{input, terminal};

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The prompt to rank the catalogue for; `-` reads it from standard input
    prompt: String,
    /// Show at most N matches [default: 5]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let mut config = global.config_with_settings()?;
        config.route_limit = self.limit.unwrap_or(config.route_limit);
        let prompt = if self.prompt == "-" { input::read_stdin()? } else { self.prompt };
        let matches = QueryEnginePort::from_workspace(config)?.route_prompt(&prompt)?;

        if global.json {
            terminal::print_json(&matches)?;
        } else if matches.is_empty() {
            terminal::print("No command or tool matches. Claude would get the prompt as it is.")?;
        } else {
            let rows = matches.into_iter().map(|found| {
                let name = if found.kind == MatchKind::Command { format!("/{}", found.name) } else { found.name };
                let effect = match (found.runs, found.is_hint) {
                    (true, _) => "runs",
                    (false, true) => "hint",
                    (false, false) => "none",
                };
                [
                    found.kind.to_string(),
                    name,
                    format!("{:.2}", found.score),
                    effect.to_owned(),
                    found.matched_words.join(", "),
                    found.description,
                ]
            });
            terminal::print_table(["Kind", "Name", "Score", "Effect", "Matched", "What it does"], &[4, 5], rows)?;
        }
        Ok(Exit::Done)
    }
}
