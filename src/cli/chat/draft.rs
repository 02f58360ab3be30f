//! The message that is being written, with its history, pastes and completions.

use console::style;
use crossterm::event::KeyCode::{Backspace, Char, Down, Enter, Esc, Tab, Up};

use super::completion::{Completion, last_word};
use super::history::Sent;
use crate::cli::screen::Input::{self, Ctrl, Key, Paste};
use crate::cli::screen::{Choice, Editor, Frame, Menu};
use crate::cli::terminal::inert_line;
use crate::cli::wording::counted;

/// A paste beyond either limit shows as one short label.
const MAX_SHOWN_LINES: usize = 12;
const MAX_SHOWN_BYTES: usize = 2_000;
/// The prompt, and a column for the cursor after a full row.
const MARGIN: usize = 4;

struct Search {
    query: Editor,
    /// How many newer matches are passed over.
    skipped: usize,
    found: Option<String>,
}

struct Suggestions {
    words: Vec<String>,
    menu: Menu,
    /// Until the user moves in the list, Enter sends what they have typed.
    has_focus: bool,
}

#[derive(Default)]
pub(super) struct Draft {
    editor: Editor,
    /// Each label, and the text that it stands for.
    pastes: Vec<(String, String)>,
    /// How far back the arrow keys have gone, and the text from before that.
    recalled: Option<(usize, String)>,
    search: Option<Search>,
    suggestions: Option<Suggestions>,
    pub sent: Sent,
    pub completion: Completion,
}

impl Draft {
    pub(super) fn is_empty(&self) -> bool {
        self.editor.text().is_empty() && self.search.is_none()
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.editor.before_cursor() == self.editor.text() && !self.has_popup()
    }

    /// Whether Esc would close a list or a search.
    pub(super) fn has_popup(&self) -> bool {
        self.search.is_some() || self.suggestions.is_some()
    }

    pub(super) fn text(&self) -> String {
        self.pastes.iter().fold(self.editor.text().to_owned(), |text, (label, pasted)| text.replace(label, pasted))
    }

    pub(super) fn set(&mut self, text: &str) {
        self.editor.set(String::new());
        self.pastes = Vec::new();
        self.suggestions = None;
        self.paste(text);
    }

    /// Empties the draft, into the history.
    pub(super) fn take(&mut self) -> String {
        let text = self.text();
        if !text.trim().is_empty() {
            self.sent.push(&text);
        }
        self.set("");
        self.recalled = None;
        text
    }

    /// Ctrl-Y brings it back.
    pub(super) fn discard(&mut self) {
        self.editor.kill_all();
        self.recalled = None;
        self.search = None;
        self.suggestions = None;
    }

    /// It is `true` if the user asks to send the text.
    pub(super) fn press(&mut self, input: &Input, columns: usize) -> bool {
        if *input == Input::Redraw || self.press_in_search(input) || self.press_in_suggestions(input) {
            return false;
        }
        let before = self.editor.before_cursor();
        let width = columns - MARGIN;
        let label = self.pastes.iter().map(|(label, _)| label).find(|label| before.ends_with(*label));
        match (input, label) {
            (Key(Enter), _) if before.ends_with('\\') => self.editor.replace_last(1, "\n"),
            (Key(Enter), _) => return true,
            (Key(Backspace), Some(label)) => self.editor.replace_last(label.len(), ""),
            (Key(Up) | Ctrl(Char('p')), _) => self.move_or_recall(-1, width),
            (Key(Down) | Ctrl(Char('n')), _) => self.move_or_recall(1, width),
            (Ctrl(Char('r')), _) => self.search = Some(Search { query: Editor::default(), skipped: 0, found: None }),
            (Paste(text), _) => self.paste(text),
            _ => self.edit(input),
        }
        let is_typing = matches!(input, Key(Char(_) | Backspace | Tab));
        let words = if is_typing { self.completion.candidates(self.editor.before_cursor()) } else { Vec::new() };
        let menu = Menu::new(words.iter().map(|word| inert_line(word)).collect());
        self.suggestions = (!words.is_empty()).then_some(Suggestions { words, menu, has_focus: false });
        false
    }

    /// A damaged label would be sent in place of its paste, so a label stays or goes as a whole.
    fn edit(&mut self, input: &Input) {
        let old = self.editor.text().to_owned();
        self.editor.edit(input);
        let new = self.editor.text();
        let is_damaged =
            |label: &&String| old.contains(*label) && !new.contains(*label) && new.len() + label.len() > old.len();
        if let Some(label) = self.pastes.iter().map(|(label, _)| label).find(is_damaged) {
            self.editor.set(if new.len() > old.len() { old.clone() } else { old.replace(label, "") });
        }
    }

    fn paste(&mut self, text: &str) {
        let lines = text.lines().count();
        if lines <= MAX_SHOWN_LINES && text.len() <= MAX_SHOWN_BYTES {
            return self.editor.replace_last(0, text);
        }
        let label = format!("[paste {}: {}]", self.pastes.len() + 1, counted(lines, "line"));
        self.editor.replace_last(0, &label);
        self.pastes.push((label, text.to_owned()));
    }

    fn move_or_recall(&mut self, step: isize, width: usize) {
        if self.editor.change_row(step, width) {
            return;
        }
        let (depth, own) = self.recalled.take().unwrap_or_else(|| (0, self.text()));
        let wanted = depth.saturating_add_signed(-step);
        let entry = wanted.checked_sub(1).map(|newer| self.sent.newest_first().nth(newer));
        match entry {
            Some(Some(entry)) => {
                self.set(&entry);
                self.recalled = Some((wanted, own));
            }
            Some(None) => self.recalled = (depth > 0).then_some((depth, own)),
            None if depth > 0 => self.set(&own),
            None => {}
        }
    }

    fn press_in_search(&mut self, input: &Input) -> bool {
        let Some(mut search) = self.search.take() else { return false };
        let older = match input {
            Key(Esc) => return true,
            Ctrl(Char('r')) => search.skipped + 1,
            Key(Char(_) | Backspace) | Paste(_) => 0,
            _ => {
                if let Some(found) = &search.found {
                    self.set(found);
                }
                return true;
            }
        };
        search.query.edit(input);
        let query = search.query.text().to_lowercase();
        let found = self.sent.newest_first().filter(|entry| entry.to_lowercase().contains(&query)).nth(older);
        if found.is_some() || older == 0 {
            search.skipped = older;
            search.found = found;
        }
        self.search = Some(search);
        true
    }

    fn press_in_suggestions(&mut self, input: &Input) -> bool {
        let Some(Suggestions { words, menu, has_focus }) = &mut self.suggestions else { return false };
        let choice = match input {
            Key(Tab) => Some(Choice::Row(menu.selected)),
            Key(Down) if !*has_focus => None,
            Key(Enter) if *has_focus => menu.press(input),
            Key(Up | Down | Esc) => menu.press(input),
            _ => return false,
        };
        *has_focus = true;
        if let Some(Choice::Row(row)) = choice {
            self.editor.replace_last(last_word(self.editor.before_cursor()).len(), &format!("{} ", words[row]));
        }
        self.suggestions.take_if(|_| choice.is_some());
        true
    }

    pub(super) fn frame(&self, (rows, columns): (usize, usize)) -> Frame {
        if let Some(Search { query, found, .. }) = &self.search {
            let mut frame = query.frame(&style("search: ").cyan().to_string(), columns, 1);
            let found = found.as_ref().map(|text| inert_line(&text[..text.floor_char_boundary(MAX_SHOWN_BYTES)]));
            frame.lines.push(format!("  {}", found.unwrap_or_else(|| style("no match").dim().to_string())));
            return frame;
        }
        let mut frame = self.editor.frame(&style("> ").cyan().bold().to_string(), columns - MARGIN, rows / 3);
        frame.lines.extend(self.suggestions.iter().flat_map(|list| list.menu.lines(list.has_focus)));
        frame
    }
}
