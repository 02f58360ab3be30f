//! Prints text so that nothing in it can act on the terminal.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use comfy_table::{ContentArrangement, Table, presets};
use console::{StyledObject, style};
use serde::Serialize;

static HAS_LOST_READER: AtomicBool = AtomicBool::new(false);

/// Makes control characters visible, and those that reorder a line too.
pub(super) fn inert(text: &str) -> String {
    let visible = |c: char| match c {
        '\n' | '\t' => Some(c),
        '\r' => None,
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(c)),
        '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some(char::REPLACEMENT_CHARACTER),
        _ => Some(c),
    };
    text.chars().filter_map(visible).collect()
}

pub(super) fn inert_line(text: &str) -> String {
    inert(text).replace(['\n', '\t'], " ")
}

/// Writes text that is already inert to standard output.
pub(super) fn write(text: &str) -> io::Result<()> {
    write_bytes(text.as_bytes())
}

/// A reader that has seen enough, such as `head`, is no error. The command finishes its work, and its exit code is about that.
pub(super) fn write_bytes(bytes: &[u8]) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            HAS_LOST_READER.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => written,
    }
}

/// Whether a write has shown that nobody reads standard output any more.
pub(super) fn has_lost_reader() -> bool {
    HAS_LOST_READER.load(Ordering::Relaxed)
}

/// Prints an answer that stands alone. A file or a program gets its exact bytes, with a line end if it has none.
pub(super) fn print_answer(text: &str) -> io::Result<()> {
    let text = if io::stdout().is_terminal() { &inert(text) } else { text };
    write(&[text, if text.ends_with('\n') { "" } else { "\n" }].concat())
}

pub(super) fn print(text: &str) -> io::Result<()> {
    write(&(inert(text) + "\n"))
}

pub(super) fn diff_line(line: &str) -> StyledObject<&str> {
    match line.chars().next() {
        Some('+') => style(line).green(),
        Some('-') => style(line).red(),
        _ => style(line),
    }
}

/// Prints `label: value` lines.
pub(super) fn print_fields(fields: &[(&str, String)]) -> io::Result<()> {
    write(&fields.iter().map(|(label, value)| format!("{label}: {}\n", inert_line(value))).collect::<String>())
}

pub(super) fn print_json(value: &impl Serialize) -> io::Result<()> {
    write(&json_line(value)?)
}

pub(super) fn json_line(value: &impl Serialize) -> io::Result<String> {
    let mut json = serde_json::to_string(value)?;
    // JSON escapes only the low control characters, and terminals obey the high ones too.
    if memchr::memchr2(0x7F, 0xC2, json.as_bytes()).is_some() && json.contains(char::is_control) {
        json = json.split_inclusive(char::is_control).map(with_last_escaped).collect();
    }
    Ok(json + "\n")
}

fn with_last_escaped(json: &str) -> String {
    match json.chars().next_back().filter(|last| last.is_control()) {
        Some(last) => format!("{}\\u{:04x}", json.trim_end_matches(last), u32::from(last)),
        None => json.to_owned(),
    }
}

/// Prints a table in which only the `flexible` columns wrap.
pub(super) fn print_table<const N: usize>(
    header: [&str; N],
    flexible: &[usize],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut table = Table::new();
    table
        .load_style(presets::UTF8_FULL_CONDENSED)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| inert_line(&cell))));
    for (_, column) in table.column_iter_mut().enumerate().filter(|(index, _)| !flexible.contains(index)) {
        column.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
    }
    write(&format!("{table}\n"))
}

/// Writes a line that is already inert to standard error. If that is closed, there is nobody to tell.
pub(super) fn tell(line: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// What kind of message a line is.
#[derive(Debug, Clone, Copy)]
pub(super) enum Label {
    Note,
    Hint,
    Warning,
    Error,
}

impl Label {
    /// Makes `text` inert, and puts the label before it.
    pub(super) fn on(self, text: &str) -> String {
        let label = match self {
            Self::Note => style("note:").cyan(),
            Self::Hint => style("hint:").cyan(),
            Self::Warning => style("warning:").yellow(),
            Self::Error => style("error:").red(),
        };
        format!("{} {}", label.bold().for_stderr(), inert(text).replace('\n', "\n  "))
    }
}

pub(super) fn note(text: &str) {
    tell(Label::Note.on(text));
}

pub(super) fn hint(text: &str) {
    tell(Label::Hint.on(text));
}

pub(super) fn warn(text: &str) {
    tell(Label::Warning.on(text));
}

pub(super) fn error(text: &str) {
    tell(Label::Error.on(text));
}

/// The columns of the terminal that shows the output.
pub(super) fn width() -> usize {
    usize::from(console::Term::stdout().size().1)
}

/// Whether input and all output are on a terminal that can move its cursor.
pub(super) fn is_interactive() -> bool {
    can_ask() && io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub(super) fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}
