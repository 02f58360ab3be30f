//! `qport blame`

use std::ops::RangeInclusive;
use std::path::PathBuf;

use console::style;
use qport::changes::{BlameLine, Reason};
use serde::Serialize;

use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::settings::Global;
use crate::cli::terminal::{self, inert, inert_line};
use crate::cli::{remote, wording};

/// A longer run of lines that no session wrote is only counted, unless it was asked for.
const MAX_UNFOLDED_LINES: usize = 3;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// A file in the workspace
    file: PathBuf,
    /// Show only these lines: 40, or 40,60, or 40,+5, or from there on with `40,`; can be repeated
    #[arg(short = 'L', long = "lines", value_name = "START,END", value_parser = line_range)]
    ranges: Vec<RangeInclusive<usize>>,
    /// Add each turn's whole prompt, and what Claude said about the change
    #[arg(long)]
    why: bool,
    /// Print text, or a record of the open format Agent Trace
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    AgentTrace,
}

#[derive(Serialize)]
struct WithReasons {
    lines: Vec<BlameLine>,
    reasons: Vec<Reason>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let history = global.history()?;
        remote::pull_teammates(global);
        let mut lines = history.blame(&self.file)?;
        if let Some(range) = self.ranges.iter().find(|range| *range.start() > lines.len()) {
            let length = wording::counted(lines.len(), "line");
            return Err(Failure::usage(format!(
                "{} has {length}, so -L cannot start at {}",
                self.file.display(),
                range.start()
            )));
        }
        lines.retain(|line| self.ranges.is_empty() || self.ranges.iter().any(|range| range.contains(&line.line)));
        let reasons = if self.why && self.format == Format::Text { history.reasons(&lines)? } else { Vec::new() };
        match self.format {
            Format::AgentTrace => terminal::print_json(&history.agent_trace(&self.file, &lines)?)?,
            Format::Text if global.json && self.why => terminal::print_json(&WithReasons { lines, reasons })?,
            Format::Text if global.json => terminal::print_json(&lines)?,
            Format::Text if lines.iter().all(|line| line.turn.is_none()) => {
                terminal::print("No session wrote any of these lines.")?;
            }
            Format::Text => {
                let is_one_run = |a: &BlameLine, b: &BlameLine| {
                    (&a.session_id, a.turn, a.line + 1) == (&b.session_id, b.turn, b.line)
                };
                let runs = lines.chunk_by(is_one_run).map(|run| self.text_of(run));
                terminal::write(&runs.chain(reasons.iter().map(explanation)).collect::<String>())?;
            }
        }
        Ok(Exit::Done)
    }

    /// Lines in a row that have one origin, under a heading.
    fn text_of(&self, run: &[BlameLine]) -> String {
        let BlameLine { line: first, session_id, turn, prompt, .. } = &run[0];
        let heading = match session_id.as_ref().zip(*turn) {
            Some((id, turn)) => {
                format!(
                    "{}  {}",
                    style(format!("{id} turn {turn}")).cyan(),
                    inert_line(prompt.as_deref().unwrap_or_default())
                )
            }
            None if self.ranges.is_empty() && run.len() > MAX_UNFOLDED_LINES => {
                return format!("{}\n", style(format!("no session: lines {first}-{}", first + run.len() - 1)).dim());
            }
            None => style("no session").dim().to_string(),
        };
        let lines = run.iter().map(|line| format!("{:>5}  {}\n", line.line, inert(&line.text)));
        format!("{heading}\n{}", lines.collect::<String>())
    }
}

fn explanation(Reason { session_id, title, turn, at, prompt, said, answer, .. }: &Reason) -> String {
    let heading = style(format!("{session_id} turn {turn}")).cyan().bold();
    let about = style(format!("{}  {}", inert_line(title), at.map(wording::local_time).unwrap_or_default())).dim();
    let words = said.iter().chain(answer).map(|text| format!("\n  {}\n", inert(text).replace('\n', "\n  ")));
    format!("\n{heading}  {about}\n> {}\n{}", inert(prompt).replace('\n', "\n> "), words.collect::<String>())
}

fn line_range(text: &str) -> Result<RangeInclusive<usize>, &'static str> {
    let number = |text: &str| text.trim().parse::<usize>().ok().filter(|number| *number > 0);
    let (start, end) = text.split_once([',', '-', ':']).unwrap_or((text, text));
    let start = if start.is_empty() { Some(1) } else { number(start) };
    let end = match end.trim().strip_prefix('+') {
        Some(count) => start.zip(number(count)).map(|(start, count)| start.saturating_add(count - 1)),
        None if end.is_empty() => Some(usize::MAX),
        None => number(end),
    };
    let range = start.zip(end).map(|(start, end)| start..=end).filter(|range| !range.is_empty());
    range.ok_or("count lines from 1, and write 40 or 40,60 or 40,+5")
}
