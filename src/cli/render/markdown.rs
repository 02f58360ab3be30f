//! Styles Markdown for a terminal, a line at a time, so that it can stream.

use console::Style;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::code::Code;
use super::table;
use super::wrap::wrapped;
use crate::cli::terminal;

/// How much of an unfinished line is shown; the rest follows when it ends.
const PENDING_BYTES: usize = 2_000;
const RULE_COLUMNS: usize = 24;

#[derive(Default)]
pub(in crate::cli) struct Markdown {
    unfinished: String,
    /// The length of the fence of the code block that is open.
    block: Option<(usize, Code)>,
    /// A table can be drawn only once all its rows are known.
    table_rows: Vec<String>,
}

impl Markdown {
    /// Styles a whole text.
    pub(in crate::cli) fn of(text: &str) -> String {
        let mut markdown = Self::default();
        markdown.push(&terminal::inert(text.trim())) + &markdown.finish()
    }

    /// Takes inert text, and returns the lines that are complete.
    pub(super) fn push(&mut self, text: &str) -> String {
        let end = text.rfind('\n').map_or(0, |newline| self.unfinished.len() + newline + 1);
        self.unfinished += text;
        let lines: String = self.unfinished.drain(..end).collect();
        lines.lines().map(|line| self.styled(line)).collect()
    }

    /// What has come, and is not complete yet.
    pub(super) fn pending(&self) -> Vec<String> {
        let start = self.unfinished.floor_char_boundary(self.unfinished.len().saturating_sub(PENDING_BYTES));
        let line = Some(&self.unfinished[start..]).filter(|line| !line.is_empty());
        let line = line.map(|line| if self.block.is_some() { line.to_owned() } else { prose(line) });
        let last_row = self.table_rows.last().map(|row| Style::new().dim().apply_to(row).to_string());
        last_row.into_iter().chain(line.iter().flat_map(|rows| rows.lines().map(str::to_owned))).collect()
    }

    /// Ends the text, and returns what was left of it.
    pub(super) fn finish(&mut self) -> String {
        let rest = if self.unfinished.is_empty() { String::new() } else { self.push("\n") };
        self.block = None;
        rest + &self.end_table()
    }

    fn styled(&mut self, line: &str) -> String {
        // Without colour, the marks are all that shows the structure.
        if !console::colors_enabled() {
            return format!("{line}\n");
        }
        let text = line.trim_start();
        if self.block.is_none() && text.starts_with('|') {
            self.table_rows.push(line.to_owned());
            return String::new();
        }
        let table = self.end_table();
        let info = text.trim_start_matches('`');
        let fence = text.len() - info.len();
        match &mut self.block {
            Some((open, _)) if fence >= *open && info.trim().is_empty() => self.block = None,
            Some((_, code)) => return code.styled(line) + "\n",
            None if fence >= 3 && !info.contains('`') => self.block = Some((fence, Code::new(info))),
            None => return table + &prose(line),
        }
        format!("{table}{}\n", Style::new().dim().apply_to(line))
    }

    fn end_table(&mut self) -> String {
        let rows = std::mem::take(&mut self.table_rows);
        let text_of = |cell: &str| console::strip_ansi_codes(&inline(cell)).into_owned();
        table::drawn(&rows, terminal::width() - 1, text_of)
            .unwrap_or_else(|| rows.iter().map(|row| prose(row)).collect())
    }
}

fn prose(line: &str) -> String {
    let text = line.trim_start();
    let indent = &line[..line.len() - text.len()];
    if text.len() >= 3 && text.chars().all(|c| c == '-') {
        return format!("{}\n", Style::new().dim().apply_to("─".repeat(RULE_COLUMNS)));
    } else if let Some(quoted) = text.strip_prefix('>') {
        // With its own mark, a quote would pass for one of the user's prompts.
        let bar = format!("{indent}{} ", Style::new().dim().apply_to('│'));
        return wrapped(&format!("{bar}{}", inline(quoted.trim_start())), &bar, terminal::width() - 1).join("\n")
            + "\n";
    }
    let is_marker = |word: &&str| ["-", "*"].contains(word) || word.strip_suffix('.').is_some_and(is_number);
    let marker = text.split(' ').next().filter(is_marker).map_or(0, |marker| marker.len() + 1);
    let hanging = format!("{indent}{:marker$}", "");
    wrapped(&format!("{indent}{}", inline(text)), &hanging, terminal::width() - 1).join("\n") + "\n"
}

/// Markdown takes `2*3*4` and `__init__.py` for emphasis, and would drop their marks.
fn is_likely_code(line: &str, marked: &std::ops::Range<usize>) -> bool {
    line[marked.clone()].starts_with("__") || line[..marked.start].ends_with(|c: char| c.is_ascii_alphanumeric())
}

fn is_number(word: &str) -> bool {
    word.parse::<u16>().is_ok()
}

/// A line outside code blocks. Its text is taken from the source, since an entity could decode to a control character.
fn inline(line: &str) -> String {
    let mut styled = String::new();
    let mut styles = vec![Style::new()];
    let mut copied = 0;
    for (event, range) in Parser::new(line).into_offset_iter() {
        let current = styles.last().cloned().unwrap_or_default();
        let marks = match event {
            Event::Start(Tag::Strong | Tag::Emphasis) | Event::End(TagEnd::Strong | TagEnd::Emphasis)
                if is_likely_code(line, &range) =>
            {
                continue;
            }
            Event::Start(Tag::Heading { .. } | Tag::Strong) => {
                styles.push(current.clone().bold());
                line[range.start..]
                    .bytes()
                    .take_while(|byte| b"#*_".contains(byte))
                    .count()
                    .min(if line.starts_with('#') && range.start == 0 { 6 } else { 2 })
            }
            Event::Start(Tag::Emphasis) => {
                styles.push(current.clone().italic());
                1
            }
            Event::End(end @ (TagEnd::Strong | TagEnd::Emphasis)) => {
                let inner_end = range.end - if end == TagEnd::Strong { 2 } else { 1 };
                styled += &current.apply_to(line.get(copied..inner_end).unwrap_or_default()).to_string();
                copied = range.end;
                styles.pop();
                continue;
            }
            Event::Code(_) => {
                styled += &format!(
                    "{}{}",
                    current.apply_to(line.get(copied..range.start).unwrap_or_default()),
                    current.clone().cyan().apply_to(line[range.clone()].trim_matches('`'))
                );
                copied = range.end;
                continue;
            }
            _ => continue,
        };
        styled += &current.apply_to(line.get(copied..range.start).unwrap_or_default()).to_string();
        copied = range.start + marks + usize::from(line[range.start + marks..].starts_with(' '));
    }
    styled + &styles.pop().unwrap_or_default().apply_to(line.get(copied..).unwrap_or_default()).to_string()
}
