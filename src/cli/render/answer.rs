//! Streams an answer to stdout, so that nothing in it passes for a line of the report below it.

use std::io::{self, IsTerminal};

use crate::cli::terminal;

/// The lines of the report that scripts rely on.
pub(super) const LABELS: [&str; 5] = ["Session-ID", "Commands matched", "Tools matched", "Status", "Duration"];
/// `grep Session-ID` matches anywhere in a line, so off a terminal the answer's hyphen is U+2011.
const HARMLESS_SESSION_LABEL: &str = "Session\u{2011}ID";

pub(super) struct Answer {
    is_terminal: bool,
    /// The end of the text so far, while it could still become a label.
    held: String,
    is_at_line_start: bool,
    needs_gap: bool,
}

impl Answer {
    pub(super) fn new() -> Self {
        Self { is_terminal: io::stdout().is_terminal(), held: String::new(), is_at_line_start: true, needs_gap: false }
    }

    pub(super) fn push(&mut self, text: &str) -> io::Result<()> {
        if std::mem::take(&mut self.needs_gap) {
            terminal::write("\n")?;
        }
        self.held += &terminal::inert(text);
        let starts = LABELS.iter().flat_map(|label| (1..=label.len()).map(|len| &label[..len]));
        let undecided = starts.filter(|start| self.held.ends_with(start)).map(str::len).max().unwrap_or(0);
        self.release(self.held.len() - undecided)
    }

    fn release(&mut self, len: usize) -> io::Result<()> {
        let mut text = String::new();
        for line in self.held.drain(..len).as_str().split_inclusive('\n') {
            if self.is_at_line_start && starts_with_label(line) {
                text.push(' ');
            }
            text += line;
            self.is_at_line_start = line.ends_with('\n');
        }
        terminal::write(&if self.is_terminal { text } else { text.replace(LABELS[0], HARMLESS_SESSION_LABEL) })
    }

    /// Ends the line if other output shares the screen, though the text will go on.
    pub(super) fn make_room(&mut self) -> io::Result<()> {
        if self.is_terminal { self.end_line() } else { Ok(()) }
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.release(self.held.len())?;
        if !std::mem::replace(&mut self.is_at_line_start, true) {
            terminal::write("\n")?;
        }
        Ok(())
    }

    pub(super) fn end_paragraph(&mut self) -> io::Result<()> {
        self.needs_gap |= !self.is_at_line_start || !self.held.is_empty();
        self.end_line()
    }

    pub(super) fn finish(self) -> io::Result<()> {
        terminal::write(if self.needs_gap { "\n" } else { "" })
    }
}

fn starts_with_label(line: &str) -> bool {
    LABELS.into_iter().any(|label| line.strip_prefix(label).is_some_and(|rest| rest.starts_with(':')))
}

/// Indents those of the styled lines that would look like the report's.
pub(super) fn without_labels(lines: &str) -> String {
    let indent = |line| if starts_with_label(&console::strip_ansi_codes(line)) { " " } else { "" };
    lines.split_inclusive('\n').flat_map(|line| [indent(line), line]).collect()
}
