//! `qport usage`

use qport::{UsageBy, UsageReport, UsageRow};

use crate::cli::failure::{Exit, Outcome};
use crate::cli::settings::{Global, one_of};
use crate::cli::terminal;

const BAR_WIDTH: u64 = 12;
const GROUPS: &[(&str, UsageBy)] = &[("day", UsageBy::Day), ("model", UsageBy::Model), ("session", UsageBy::Session)];

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// Give each of these a row
    #[arg(long, default_value = "day", value_parser = one_of(GROUPS), ignore_case = true)]
    by: UsageBy,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let UsageReport { rows, errors, .. } = global.history()?.usage(self.by)?;
        errors.iter().for_each(|error| terminal::warn(&format!("not counted: {error}")));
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
