//! The whole output of the latest calls, for Ctrl-O.

use std::collections::VecDeque;
use std::path::PathBuf;

use console::style;
use qport::Event;

use crate::cli::terminal::{inert, inert_line};

const MAX_CALLS: usize = 50;
/// More would flood the scrollback.
const MAX_LOG_BYTES: u64 = 1 << 20;

struct Output {
    summary: String,
    text: String,
    log: Option<PathBuf>,
}

/// Newest first.
#[derive(Default)]
pub(super) struct Outputs {
    calls: VecDeque<Output>,
    /// How many of them have been shown since the last call ended.
    shown: usize,
}

impl Outputs {
    pub(super) fn event(&mut self, event: &Event) {
        if let Event::ToolFinished { call, output, log, .. } = event {
            self.calls.push_front(Output { summary: call.summary.clone(), text: output.clone(), log: log.clone() });
            self.calls.truncate(MAX_CALLS);
            self.shown = 0;
        }
    }

    /// The lines of the latest call, and with each further use those of the one before.
    pub(super) fn next(&mut self) -> Option<String> {
        let Output { summary, text, log } = self.calls.get(self.shown.checked_rem(self.calls.len())?)?;
        self.shown += 1;
        // The text of a call whose log is too large says where that is.
        let whole = log.as_ref().and_then(|log| qport::io::read_regular(log, MAX_LOG_BYTES).ok());
        let text = whole.as_deref().map_or(text.into(), qport::io::decode);
        let heading = format!("{} {}", style(inert_line(summary)).bold(), style("Ctrl-O again: the call before").dim());
        Some(format!("\n{heading}\n{}\n", inert(text.trim_end())))
    }
}
