//! `qport show-session`

use console::style;
use qport::history::TranscriptItem;

use crate::cli::failure::{Exit, Outcome, warn_of};
use crate::cli::render::{FinishedCall, Markdown};
use crate::cli::settings::{Global, SessionArg};
use crate::cli::terminal::{self, inert, inert_line};
use crate::cli::wording;

const FOLDED_LINES: usize = 3;
const FOLDED_WIDTH: usize = 160;

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    session: SessionArg,
    /// Show tool output whole
    #[arg(long)]
    full: bool,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let transcript = global.history()?.transcript(&self.session.resolve(global)?)?;
        warn_of(&transcript.warnings);
        if global.json {
            return global.report(&transcript, "");
        }
        let lineage = transcript.parent.as_ref().map(|parent| format!(", from {parent}")).unwrap_or_default();
        terminal::write(&format!(
            "{} ({}{lineage})\n",
            style(inert_line(&transcript.summary.title)).bold(),
            transcript.summary.session_id
        ))?;
        transcript.items.iter().try_for_each(|item| terminal::write(&self.text_of(item)))?;
        Ok(Exit::Done)
    }

    fn text_of(&self, item: &TranscriptItem) -> String {
        match item {
            TranscriptItem::Prompt { turn, text, at, is_rewound, .. } => {
                let heading = format!("Turn {turn}{}", if *is_rewound { " (rewound)" } else { "" });
                let time = at.map(wording::local_time).unwrap_or_default();
                format!(
                    "\n{}  {}\n> {}\n\n",
                    style(heading).cyan().bold(),
                    style(time).dim(),
                    inert(text).replace('\n', "\n> ")
                )
            }
            TranscriptItem::Answer { text, .. } => Markdown::of(text),
            TranscriptItem::ToolCall { summary, input, output: Some(output), is_error, .. }
                if !self.full && console::user_attended() =>
            {
                let call = FinishedCall { summary, input, output, is_error: *is_error, diff: None };
                call.heading() + &call.details()
            }
            TranscriptItem::ToolCall { summary, output, is_error, .. } => {
                let mark = if *is_error || output.is_none() { style("✗").red() } else { style("✓").green() };
                format!(
                    "{mark} {}\n{}",
                    inert_line(summary),
                    style(self.folded(output.as_deref().unwrap_or("(no result)"))).dim()
                )
            }
            TranscriptItem::Compaction { tokens_before, tokens_after, .. } => {
                format!(
                    "{}\n",
                    style(format!("── compacted from {tokens_before} to {tokens_after} tokens ──")).yellow()
                )
            }
            TranscriptItem::Note { text, .. } => format!("{}\n", style(inert(text)).dim()),
            _ => "[an image]\n".to_owned(),
        }
    }

    fn folded(&self, output: &str) -> String {
        let output = inert(output);
        let (lines, width) = if self.full { (usize::MAX, usize::MAX) } else { (FOLDED_LINES, FOLDED_WIDTH) };
        let shown: String = output
            .lines()
            .take(lines)
            .map(|line| format!("    {}\n", console::truncate_str(line, width, "…")))
            .collect();
        match output.lines().count().saturating_sub(lines) {
            0 => shown,
            more => format!("{shown}    … {}\n", wording::counted(more, "more line")),
        }
    }
}
