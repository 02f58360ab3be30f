//! `qport show-session`

use console::style;
use qport::changes::CommitLink;
use qport::history::{Transcript, TranscriptItem};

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

#[derive(serde::Serialize)]
struct Shown {
    #[serde(flatten)]
    transcript: Transcript,
    commits: Vec<CommitLink>,
}

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        let history = global.history()?;
        let id = self.session.resolve(global)?;
        let transcript = history.transcript(&id)?;
        warn_of(&transcript.warnings);
        let commits =
            history.commits_of(&id).inspect_err(|error| terminal::warn(&format!("its commits are unknown: {error}")));
        let commits = commits.unwrap_or_default();
        if global.json {
            return global.report(&Shown { transcript, commits }, "");
        }
        let lineage = transcript.parent.as_ref().map(|parent| format!(", from {parent}")).unwrap_or_default();
        terminal::write(&format!(
            "{} ({}{lineage})\n",
            style(inert_line(&transcript.summary.title)).bold(),
            transcript.summary.session_id
        ))?;
        transcript.items.iter().try_for_each(|item| terminal::write(&self.text_of(item)))?;
        if !commits.is_empty() {
            terminal::write(&format!("\n{}\n", style("Commits with its changes").cyan().bold()))?;
        }
        for CommitLink { commit, subject, turns, .. } in &commits {
            let turns = format!("(turn {})", turns.iter().map(usize::to_string).collect::<Vec<_>>().join(", "));
            terminal::write(&format!("{commit:.10} {} {}\n", inert_line(subject), style(turns).dim()))?;
        }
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
