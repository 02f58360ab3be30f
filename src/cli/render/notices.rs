//! The events that are told in a line of their own.

use qport::Event;
use qport::turn::{CompactionMethod, CompactionReport};

use crate::cli::failure::warning_text;
use crate::cli::terminal::Label;
use crate::cli::wording::counted;

pub(in crate::cli) fn notice(event: &Event) -> Option<String> {
    Some(match event {
        Event::Denied(denial) => Label::Warning.on(&format!("denied {}: {}", denial.call.summary, denial.reason)),
        Event::Drift(drift) => Label::Note.on(&format!("the workspace has changed since the last turn:\n{drift}")),
        Event::TextWithdrawn => Label::Warning.on("the text above is void; the answer starts again"),
        Event::Retrying { attempt, delay, cause, .. } => {
            Label::Warning.on(&format!("{cause}; retry {attempt} in {:.1}s", delay.as_secs_f64()))
        }
        Event::Compacted(report) => Label::Note.on(&compacted(*report)),
        Event::Redacted(count) => {
            Label::Note.on(&format!("redacted {}; --no-redact turns that off", counted(*count, "secret")))
        }
        Event::Warning(warning) => Label::Warning.on(&warning_text(warning)),
        // Of what a subagent says and does in its own session, only a compaction is worth a line.
        Event::Subagent { event, .. } if matches!(**event, Event::Compacted(_)) => return notice(event),
        _ => return None,
    })
}

fn compacted(report: CompactionReport) -> String {
    let how = match report.method {
        CompactionMethod::Stubs => "old tool output became stubs",
        CompactionMethod::Summary => "the model updated the summary",
        CompactionMethod::ClaudeCode => "Claude Code wrote a summary",
        _ => "the history was abridged without a model",
    };
    if report.was_cache_cold {
        let saved = report.tokens_before.saturating_sub(report.tokens_after);
        return format!(
            "the prompt cache had expired, so {how}: this request writes about {} tokens, {saved} fewer",
            report.tokens_after
        );
    }
    format!("compacted the context from {} to about {} tokens: {how}", report.tokens_before, report.tokens_after)
}
