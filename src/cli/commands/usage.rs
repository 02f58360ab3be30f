//! `qport usage`

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qport::History;
use qport::history::{UsageBy, UsageReport, UsageRow};

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::{Global, ProjectFlags};
use crate::cli::terminal;

const BAR_WIDTH: u64 = 12;
const GROUPS: &[(&str, UsageBy)] = &[("day", UsageBy::Day), ("model", UsageBy::Model), ("session", UsageBy::Session)];

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Give each of these a row
    #[arg(long, default_value = "day", value_parser = one_of(GROUPS), ignore_case = true)]
    by: UsageBy,
    #[command(flatten)]
    projects: ProjectFlags,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        global.catch_up()?;
        let found = self.projects.gather(global, |project| Ok(vec![project.config.history()?]))?;
        let histories: Vec<_> = found.into_iter().map(|found| found.row).collect();
        let UsageReport { rows, errors, .. } = History::usage_of_all(&histories, self.by)?;
        for error in &errors {
            terminal::warn(&format!("not counted: {error}"));
        }
        if global.json || rows.is_empty() {
            return global.report(&rows, "No session has used any tokens yet.");
        }
        let most = rows.iter().map(|row| row.usage.total_tokens()).max().unwrap_or(1);
        let cells = |UsageRow { key, usage, cache_hit_rate, cost_usd, .. }| {
            let bar = "█".repeat(usage.total_tokens().saturating_mul(BAR_WIDTH).div_ceil(most) as usize);
            [
                key,
                usage.prompt_tokens().to_string(),
                usage.output_tokens.to_string(),
                format!("{:.0}%", cache_hit_rate * 100.0),
                cost_usd.to_string(),
                bar,
            ]
        };
        terminal::print_table(
            [&format!("{:?}", self.by), "In", "Out", "Cached", "Cost", "Tokens"],
            &[],
            rows.into_iter().map(cells),
        )?;
        Ok(Exit::Done)
    }
}

/// Parses one of the library's enums, which know nothing of clap.
fn one_of<T: Copy + Send + Sync>(choices: &'static [(&'static str, T)]) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(choices.iter().map(|(name, _)| name)).try_map(|typed| {
        let choice = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&typed));
        choice.map(|(_, value)| *value).ok_or("it is not one of the possible values")
    })
}
