//! A list to choose from.

use console::style;
use crossterm::event::KeyCode::{Char, Down, Enter, Esc, Up};

use super::console::{Console, Input};
use super::region::Frame;

const MAX_ROWS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::cli) enum Choice {
    Row(usize),
    Cancelled,
}

#[derive(Debug, Default)]
pub(in crate::cli) struct Menu {
    /// Inert lines.
    pub rows: Vec<String>,
    pub selected: usize,
    /// Whether a digit moves to a row. It may be the start of a sentence, so only Enter chooses.
    is_numbered: bool,
}

impl Menu {
    pub(in crate::cli) fn new(rows: Vec<String>) -> Self {
        Self { rows, ..Self::default() }
    }

    pub(in crate::cli) fn numbered(rows: Vec<String>) -> Self {
        Self { is_numbered: true, ..Self::new(rows) }
    }

    pub(in crate::cli) fn press(&mut self, input: &Input) -> Option<Choice> {
        let count = self.rows.len();
        match input {
            Input::Key(Esc) | Input::Interrupt | Input::Closed => return Some(Choice::Cancelled),
            _ if count == 0 => {}
            Input::Key(Up) | Input::Ctrl(Char('p')) => self.selected = (self.selected + count - 1) % count,
            Input::Key(Down) | Input::Ctrl(Char('n')) => self.selected = (self.selected + 1) % count,
            Input::Key(Enter) => return Some(Choice::Row(self.selected)),
            Input::Key(Char(digit)) if self.is_numbered => {
                let row = usize::try_from(digit.to_digit(10)?).ok()?.checked_sub(1)?;
                self.selected = if row < count { row } else { self.selected };
            }
            _ => {}
        }
        None
    }

    /// The rows around the selected one, which is marked if the menu `has_focus`.
    pub(in crate::cli) fn lines(&self, has_focus: bool) -> Vec<String> {
        let line = |(index, row): (usize, &String)| {
            let row = if self.is_numbered { format!("{}. {row}", index + 1) } else { row.clone() };
            match has_focus && index == self.selected {
                true => style(format!("❯ {row}")).cyan().bold().to_string(),
                false if !has_focus => style(format!("  {row}")).dim().to_string(),
                false => format!("  {row}"),
            }
        };
        self.rows
            .iter()
            .enumerate()
            .skip((self.selected + 1).saturating_sub(MAX_ROWS))
            .take(MAX_ROWS)
            .map(line)
            .collect()
    }

    /// Shows the menu alone until the user has chosen.
    pub(in crate::cli) async fn ask(mut self, console: &mut Console, title: &str) -> Option<usize> {
        while !console.is_closed() {
            let heading = format!("{} {}", style(title).bold(), style("Enter chooses · Esc cancels").dim());
            console.draw(Frame { lines: [vec![String::new(), heading], self.lines(true)].concat(), cursor: None });
            match self.press(&console.next().await) {
                Some(Choice::Row(row)) => return Some(row),
                Some(Choice::Cancelled) => break,
                None => {}
            }
        }
        None
    }
}
