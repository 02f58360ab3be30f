//! Text that is being typed, with the keys of a shell's prompt.

use std::ops::Range;

use crossterm::event::KeyCode::{Backspace, Char, Delete, End, Enter, Home, Left, Right};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::console::Input::{self, Alt, Ctrl, Key, Paste};
use super::region::Frame;
use crate::cli::terminal::inert;

#[derive(Debug, Default)]
pub(in crate::cli) struct Editor {
    text: String,
    /// A byte offset.
    cursor: usize,
    /// What Ctrl-Y puts back.
    killed: String,
}

impl Editor {
    pub(in crate::cli) fn text(&self) -> &str {
        &self.text
    }

    pub(in crate::cli) fn before_cursor(&self) -> &str {
        &self.text[..self.cursor]
    }

    pub(in crate::cli) fn set(&mut self, text: String) {
        self.cursor = text.len();
        self.text = text;
    }

    /// Replaces the last `len` bytes before the cursor.
    pub(in crate::cli) fn replace_last(&mut self, len: usize, text: &str) {
        self.text.replace_range(self.cursor - len..self.cursor, text);
        self.cursor = self.cursor - len + text.len();
    }

    pub(in crate::cli) fn kill_all(&mut self) {
        self.kill(0..self.text.len());
    }

    pub(in crate::cli) fn edit(&mut self, input: &Input) {
        let (before, after) = self.text.split_at(self.cursor);
        let letter = self.cursor - before.graphemes(true).next_back().map_or(0, str::len)
            ..self.cursor + after.graphemes(true).next().map_or(0, str::len);
        let is_gap = |c: char| !c.is_alphanumeric();
        let word = before.trim_end_matches(is_gap).trim_end_matches(char::is_alphanumeric).len()
            ..self.text.len() - after.trim_start_matches(is_gap).trim_start_matches(char::is_alphanumeric).len();
        let line = before.rfind('\n').map_or(0, |at| at + 1)..self.cursor + after.find('\n').unwrap_or(after.len());
        let after_space = before.trim_end().trim_end_matches(|c: char| !c.is_whitespace()).len();
        match input {
            Key(Char(c)) => self.replace_last(0, c.encode_utf8(&mut [0; 4])),
            Paste(text) => self.replace_last(0, text),
            Alt(Enter) | Ctrl(Char('j')) => self.replace_last(0, "\n"),
            Ctrl(Char('y')) => self.replace_last(0, &self.killed.clone()),
            Key(Left) | Ctrl(Char('b')) => self.cursor = letter.start,
            Key(Right) | Ctrl(Char('f')) => self.cursor = letter.end,
            Ctrl(Left) | Alt(Left | Char('b')) => self.cursor = word.start,
            Ctrl(Right) | Alt(Right | Char('f')) => self.cursor = word.end,
            Key(Home) | Ctrl(Char('a')) => self.cursor = line.start,
            Key(End) | Ctrl(Char('e')) => self.cursor = line.end,
            Key(Backspace) | Ctrl(Char('h')) => self.replace_last(self.cursor - letter.start, ""),
            Key(Delete) | Ctrl(Char('d')) => self.text.replace_range(self.cursor..letter.end, ""),
            Alt(Backspace) => self.kill(word.start..self.cursor),
            Alt(Char('d')) => self.kill(self.cursor..word.end),
            Ctrl(Char('w')) => self.kill(after_space..self.cursor),
            Ctrl(Char('u')) => self.kill(line.start..self.cursor),
            Ctrl(Char('k')) => self.kill(self.cursor..line.end.max(letter.end)),
            _ => {}
        }
    }

    fn kill(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.cursor = range.start;
            self.killed = self.text.drain(range).collect();
        }
    }

    /// Moves the cursor up or down by `step` rows. It is `false` if there is no such row.
    pub(in crate::cli) fn change_row(&mut self, step: isize, width: usize) -> bool {
        let rows = self.rows(width);
        let (row, column) = self.place(&rows);
        let Some(target) = row.checked_add_signed(step).and_then(|row| rows.get(row)) else { return false };
        let text = self.text[target.clone()].trim_end();
        let mut used = 0;
        let is_past = |(_, letter): &(usize, &str)| {
            used += shown(letter).width();
            used > column
        };
        self.cursor = target.start + text.grapheme_indices(true).find(is_past).map_or(text.len(), |(at, _)| at);
        true
    }

    /// At most `height` rows around the cursor, each of `width` columns after the `prompt`'s.
    pub(in crate::cli) fn frame(&self, prompt: &str, width: usize, height: usize) -> Frame {
        let rows = self.rows(width);
        let margin = console::measure_text_width(prompt);
        let (row, column) = self.place(&rows);
        let first = (row + 1).saturating_sub(height.max(1));
        let line = |(index, range): (usize, &Range<usize>)| {
            let prompt = if index == 0 { prompt.to_owned() } else { " ".repeat(margin) };
            prompt + &shown(&self.text[range.clone()])
        };
        let lines = rows.iter().enumerate().skip(first).take(height.max(1)).map(line).collect();
        Frame { lines, cursor: Some((row - first, margin + column)) }
    }

    fn place(&self, rows: &[Range<usize>]) -> (usize, usize) {
        let row = rows.iter().rposition(|range| range.start <= self.cursor).unwrap_or(0);
        (row, shown(&self.text[rows[row].start..self.cursor]).width())
    }

    /// The text of each row. Rows break after a space where they can.
    fn rows(&self, width: usize) -> Vec<Range<usize>> {
        let mut rows = Vec::new();
        let mut start = 0;
        let mut column = 0;
        for (at, letter) in self.text.grapheme_indices(true) {
            if letter.ends_with('\n') {
                rows.push(start..at);
                start = at + letter.len();
                column = 0;
                continue;
            }
            let len = if letter.len() == 1 && letter != "\t" { 1 } else { shown(letter).width() };
            while column + len > width && at > start {
                let end = self.text[start..at].rfind(' ').map_or(at, |space| start + space + 1);
                rows.push(start..end);
                start = end;
                column = shown(&self.text[end..at]).width();
            }
            column += len;
        }
        rows.push(start..self.text.len());
        rows
    }
}

fn shown(text: &str) -> String {
    inert(text).replace('\t', "    ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn input() -> impl Strategy<Value = Input> {
        let keys = [Left, Right, Home, End, Backspace, Delete].map(Key).into_iter();
        let keys = keys.chain("jywuk".chars().map(|c| Ctrl(Char(c)))).chain("bfd".chars().map(|c| Alt(Char(c))));
        let letters = prop::sample::select(vec!['a', ' ', '日', '\u{301}', '👩', '\u{200d}', '\t', '\x1b']);
        prop_oneof![prop::sample::select(keys.collect::<Vec<_>>()), letters.prop_map(|c| Key(Char(c)))]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_cursor_and_every_row_stay_in_the_frame(inputs in prop::collection::vec((input(), -1..2isize), 0..80)) {
            let mut editor = Editor::default();
            for (input, step) in inputs {
                editor.edit(&input);
                editor.change_row(step, 6);
                let Frame { lines, cursor } = editor.frame("> ", 6, 3);
                prop_assert!(lines.iter().all(|line| line.width() <= 8 && !line.contains(char::is_control)), "{lines:?}");
                prop_assert!(cursor.is_some_and(|(row, _)| row < lines.len()));
            }
        }
    }
}
