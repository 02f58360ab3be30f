//! The line below the input: the model, the mode, how full the context is, and the cost.

use console::{measure_text_width, style};
use qport::history::Overview;
use qport::turn::Cost;
use qport::{Controls, Event, PermissionMode};

use crate::cli::terminal::inert_line;

pub(super) struct Footer {
    pub model: String,
    context_tokens: u64,
    context_window: u64,
    cost: Cost,
}

impl Footer {
    pub(super) fn of(overview: &Overview) -> Self {
        let Overview { model, context_tokens, context_window, cost, .. } = overview.clone();
        Self { model, context_tokens, context_window, cost }
    }

    pub(super) fn event(&mut self, event: &Event) {
        match event {
            Event::Message(message) => {
                if let (Some(usage), Some(cost)) = (message.usage(), message.cost()) {
                    self.context_tokens = usage.total_tokens();
                    self.cost += cost;
                }
            }
            Event::Compacted(report) => self.context_tokens = report.tokens_after,
            Event::Finished(turn) => {
                self.context_tokens = turn.context_tokens;
                self.context_window = turn.context_window;
                self.cost = turn.session_cost;
            }
            _ => {}
        }
    }

    pub(super) fn lines(&self, controls: &Controls, columns: usize) -> Vec<String> {
        let effort = controls.effort().map(|effort| format!(" ({effort})")).unwrap_or_default();
        let model = inert_line(self.model.strip_prefix("claude-").unwrap_or(&self.model));
        let mode = match controls.mode() {
            mode @ PermissionMode::Default => style(format!("{mode} mode")).dim(),
            mode @ PermissionMode::BypassPermissions => style(mode.to_string()).red(),
            mode @ PermissionMode::Plan => style(format!("{mode} mode")).cyan(),
            mode => style(mode.to_string()).magenta(),
        };
        let percent = self.context_tokens.saturating_mul(100) / self.context_window.max(1);
        let left = format!("  {model}{effort} ·");
        let right = format!("· context {percent}% · {}", self.cost);
        let line = format!("{} {mode} {}", style(left).dim(), style(right).dim());
        let keys = "   Shift-Tab: mode · /help";
        let keys = if measure_text_width(&line) + measure_text_width(keys) < columns { keys } else { "" };
        let jobs = controls.running_jobs();
        let jobs = jobs.iter().map(|job| format!("  {} {}", style("job:").cyan(), inert_line(&job.command)));
        [format!("{line}{}", style(keys).dim())].into_iter().chain(jobs).collect()
    }
}
