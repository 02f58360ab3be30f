//! What stderr shows during a turn: a spinner, a line for each call, warnings and questions.

use std::io::{self, IsTerminal};
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressStyle};
use qport::Event;
use qport::turn::Denial;
use rustix::termios::{LocalModes, OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};

use super::notices::notice;
use super::questions::{self, joined};
use super::view::View;
use super::wrap::cut;
use crate::cli::terminal::{self, inert_line};
use crate::cli::wording::counted;

const TICK: Duration = Duration::from_millis(100);
const MAX_LIVE_LINES: usize = 12;

pub(super) struct Progress {
    is_terminal: bool,
    spinner: Option<ProgressBar>,
    /// The terminal's settings before the turn.
    settings: Option<Termios>,
}

impl Drop for Progress {
    fn drop(&mut self) {
        // Nothing can be done about a terminal that has gone.
        let _ = self.settings.as_ref().map(|settings| tcsetattr(io::stderr(), OptionalActions::Now, settings));
    }
}

/// An echoed `^C` would push the cursor off the spinner's line, which could then not be cleared.
fn hide_control_keys() -> Option<Termios> {
    // A job in the background that changed the settings would be stopped.
    (tcgetpgrp(io::stderr()).ok()? == rustix::process::getpgrp()).then_some(())?;
    let settings = tcgetattr(io::stderr()).ok()?;
    let mut quiet = settings.clone();
    quiet.local_modes.remove(LocalModes::ECHOCTL);
    tcsetattr(io::stderr(), OptionalActions::Now, &quiet).ok().map(|()| settings)
}

impl Progress {
    pub(super) fn new() -> Self {
        Self { is_terminal: io::stderr().is_terminal(), spinner: None, settings: hide_control_keys() }
    }

    /// Takes the spinner off the screen.
    pub(super) fn pause(&mut self) {
        if let Some(spinner) = self.spinner.take() {
            spinner.finish_and_clear();
        }
    }

    /// Writes whole lines to standard output, without the spinner among them.
    pub(super) fn make_way_for(&mut self, lines: &str) -> io::Result<()> {
        let write = || terminal::write(lines);
        self.spinner.as_ref().filter(|_| !lines.is_empty()).map_or_else(write, |spinner| spinner.suspend(write))
    }

    fn spin(&mut self, activity: &str) {
        if self.is_terminal {
            let spinner = self.spinner.get_or_insert_with(|| {
                let style = ProgressStyle::with_template("{prefix}{spinner:.cyan} {elapsed:.dim} {wide_msg:.dim}");
                let spinner =
                    ProgressBar::new_spinner().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
                spinner.enable_steady_tick(TICK);
                spinner
            });
            spinner.set_message(inert_line(activity));
        }
    }

    /// Shows a turn that is being watched: its changing lines stand above the spinner.
    pub(super) fn watch(&mut self, view: &View, event: Event) {
        let is_over = matches!(event, Event::Finished(_) | Event::Permission(_) | Event::Questions(_));
        // A spinner would write over a question that waits for its answer.
        let is_asking = self.spinner.is_none() && matches!(event, Event::ToolOutput { .. });
        if is_over || notice(&event).is_some() {
            self.event(event);
        }
        if !is_over && !is_asking {
            self.spin(&view.activity());
            let lines = view.live_lines();
            let width = terminal::width() - 1;
            let lines = lines.iter().skip(lines.len().saturating_sub(MAX_LIVE_LINES));
            let prefix: String = lines.map(|line| cut(line, width) + "\n").collect();
            if let Some(spinner) = &self.spinner {
                spinner.set_prefix(prefix);
            }
        }
    }

    pub(super) fn event(&mut self, event: Event) {
        match event {
            Event::Started(_) | Event::Message(_) | Event::Text(_) => return self.spin("Working"),
            Event::Thinking(_) => return self.spin("Thinking"),
            Event::ToolStarted(call) => return self.spin(&call.summary),
            _ => {}
        }
        let was_spinning = self.spinner.is_some();
        self.pause();
        if let Some(text) = notice(&event) {
            terminal::tell(&text);
        }
        match event {
            Event::Finished(_) => return,
            Event::Permission(request) => return questions::ask_permission(request),
            Event::Questions(request) => return questions::ask_questions(request),
            Event::ToolFinished { call, is_error, .. } => {
                let mark = if is_error { style("✗").red() } else { style("✓").green() };
                terminal::tell(format_args!(
                    "{} {}",
                    mark.for_stderr(),
                    style(inert_line(&call.summary)).dim().for_stderr()
                ));
            }
            Event::Denied(denial) => hint_at_rules(&denial),
            _ => {}
        }
        if was_spinning {
            self.spin("Working");
        }
    }
}

fn hint_at_rules(denial: &Denial) {
    if let Some(rules) = Some(joined(&denial.allowed_by)).filter(|rules| !rules.is_empty() && !terminal::can_ask()) {
        let is_edit_in_workspace = rules.starts_with("Edit(./") && !rules.contains("/.");
        let mode = if is_edit_in_workspace { "--permission-mode acceptEdits or " } else { "" };
        terminal::hint(&format!(
            "{mode}--allowed-tools {} would allow it",
            shlex::try_quote(&rules).unwrap_or_default()
        ));
    }
}

/// A job that exits 0 with its work undone must say so where the reader of its log looks first.
pub(super) fn sum_up_denials(denials: &[Denial]) {
    if let Some(first) = denials.first().filter(|_| !terminal::can_ask()) {
        let count = counted(denials.len(), "call");
        let more = if denials.len() > 1 { ", …" } else { "" };
        terminal::warn(&inert_line(&format!(
            "{count} denied, so the work may be incomplete: {}{more}",
            first.call.summary
        )));
    }
}
