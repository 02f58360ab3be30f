//! Styles Markdown for a terminal, a line at a time, so that it can stream.

use console::Style;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};

#[derive(Debug, Default)]
pub(in crate::cli) struct Markdown {
    unfinished: String,
    /// The fence of the code block that is open.
    fence: Option<String>,
}

impl Markdown {
    /// Takes inert text, and returns the lines that are complete.
    pub(in crate::cli) fn push(&mut self, text: &str) -> String {
        self.unfinished += text;
        let end = self.unfinished.rfind('\n').map_or(0, |newline| newline + 1);
        let lines: String = self.unfinished.drain(..end).collect();
        lines.lines().map(|line| self.styled(line) + "\n").collect()
    }

    /// Ends the text, and returns what was left of it.
    pub(super) fn finish(&mut self) -> String {
        let rest = if self.unfinished.is_empty() { String::new() } else { self.push("\n") };
        self.fence = None;
        rest
    }

    fn styled(&mut self, line: &str) -> String {
        let text = line.trim_start();
        let fence = text.starts_with("```").then(|| text.chars().take_while(|c| *c == '`').collect::<String>());
        match (&self.fence, fence) {
            // Without colour, the marks are all that shows the structure.
            _ if !console::colors_enabled() => return line.to_owned(),
            (Some(open), Some(fence)) if fence.len() >= open.len() => self.fence = None,
            (Some(_), _) => return Style::new().cyan().apply_to(line).to_string(),
            (None, Some(fence)) => self.fence = Some(fence),
            (None, None) => return wrapped(&line[..line.len() - text.len()], &inline(text)),
        }
        Style::new().dim().apply_to(line).to_string()
    }
}

/// Breaks a line between words, where the terminal would break it within one.
fn wrapped(indent: &str, text: &str) -> String {
    let width = usize::from(console::Term::stdout().size().1);
    let hanging = format!("\n{indent}{}", if text.starts_with("- ") || text.starts_with("* ") { "  " } else { "" });
    let (mut lines, mut column) = (indent.to_owned(), indent.len());
    for word in text.split_inclusive(' ') {
        let len = console::measure_text_width(word);
        if column + len > width && column >= hanging.len() {
            lines += &hanging;
            column = hanging.len() - 1;
        }
        lines += word;
        column += len;
    }
    lines
}

/// A line outside code blocks. Its text is taken from the source, since an entity could decode to a control character.
fn inline(line: &str) -> String {
    let (mut styled, mut styles, mut copied) = (String::new(), vec![Style::new()], 0);
    for (event, range) in Parser::new(line).into_offset_iter() {
        let current = styles.last().cloned().unwrap_or_default();
        let marks = match event {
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
