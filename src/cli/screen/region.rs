//! Paints the changing lines. It moves the cursor only by steps, so it need not ask where that is.

use std::fmt::Write;

use console::measure_text_width;
use crossterm::cursor::{Hide, MoveRight, MoveUp, Show};
use crossterm::terminal::{Clear, ClearType};

use crate::cli::render::wrap::cut;

/// A terminal shows what comes between these two at once.
const BEGIN_UPDATE: &str = "\x1b[?2026h";
const END_UPDATE: &str = "\x1b[?2026l";

/// What the changing lines are to be.
#[derive(Debug, Clone, Default, PartialEq)]
pub(in crate::cli) struct Frame {
    pub lines: Vec<String>,
    /// The cursor's row and column; `None` hides it.
    pub cursor: Option<(usize, usize)>,
}

impl Frame {
    pub(in crate::cli) fn above(mut self, below: Self) -> Self {
        self.cursor = self.cursor.or(below.cursor.map(|(row, column)| (row + self.lines.len(), column)));
        self.lines.extend(below.lines);
        self
    }

    /// What has scrolled off the top cannot be painted again, and some terminals wrap a line that is full.
    fn fitted(mut self, (rows, columns): (usize, usize)) -> Self {
        let hidden = self.lines.len().saturating_sub(rows);
        self.lines = self.lines[hidden..].iter().map(|line| cut(line, columns - 1)).collect();
        self.cursor = self.cursor.and_then(|(row, column)| Some((row.checked_sub(hidden)?, column.min(columns - 1))));
        self
    }

    /// A hidden cursor waits at the top, where no resize can move it.
    fn resting_place(&self) -> (usize, usize) {
        self.cursor.unwrap_or_default()
    }
}

#[derive(Default)]
pub(super) struct Region {
    shown: Frame,
    size: (usize, usize),
}

impl Region {
    /// The text that writes `finished` into the scrollback and `frame` below it, for one write.
    pub(super) fn update(&mut self, finished: &str, frame: Frame, size: (usize, usize)) -> String {
        let frame = frame.fitted(size);
        let keeps_rows = finished.is_empty() && size == self.size && frame.lines.len() == self.shown.lines.len();
        if keeps_rows && frame == self.shown {
            return String::new();
        }
        let mut text = format!("{BEGIN_UPDATE}{Hide}\r{}", up(self.rows_above_cursor(size.1)));
        let clear_line = Clear(ClearType::UntilNewLine);
        if !keeps_rows {
            // In the top left corner, tmux would copy what is cleared into the scrollback.
            let _ = write!(text, "{clear_line}{}{}\r", MoveRight(1), Clear(ClearType::FromCursorDown));
            text += &finished.replace('\n', "\r\n");
        }
        for (row, line) in frame.lines.iter().enumerate() {
            text += if row > 0 { "\r\n" } else { "" };
            if !keeps_rows || self.shown.lines[row] != *line {
                let _ = write!(text, "{line}{clear_line}");
            }
        }
        let (row, column) = frame.resting_place();
        let _ = write!(text, "\r{}{}", up(frame.lines.len().saturating_sub(row + 1)), right(column));
        text.extend(frame.cursor.map(|_| Show.to_string()));
        self.shown = frame;
        self.size = size;
        text + END_UPDATE
    }

    /// A terminal that has become narrower has wrapped the lines.
    fn rows_above_cursor(&self, columns: usize) -> usize {
        let (row, column) = self.shown.resting_place();
        let rows_of = |line: &String| measure_text_width(line).div_ceil(columns).max(1);
        self.shown.lines.iter().take(row).map(rows_of).sum::<usize>() + column / columns
    }
}

/// To a terminal, a step of 0 means 1.
fn up(rows: usize) -> String {
    u16::try_from(rows).ok().filter(|rows| *rows > 0).map(|rows| MoveUp(rows).to_string()).unwrap_or_default()
}

fn right(columns: usize) -> String {
    u16::try_from(columns).ok().filter(|n| *n > 0).map(|columns| MoveRight(columns).to_string()).unwrap_or_default()
}
