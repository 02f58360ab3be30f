//! Colours the lines of a block of code.

use console::Style;
use synoptic::{Highlighter, TokOpt};

const TAB_WIDTH: usize = 4;
/// Longer lines are data, and slow to scan.
const MAX_LINE_BYTES: usize = 400;
const MAX_LINES: usize = 2_000;
/// The highlighter knows languages by their extensions.
#[rustfmt::skip]
const EXTENSIONS: [(&str, &str); 13] = [
    ("rust", "rs"), ("python", "py"), ("javascript", "js"), ("jsx", "js"), ("typescript", "ts"), ("shell", "sh"),
    ("zsh", "sh"), ("console", "sh"), ("golang", "go"), ("kotlin", "kt"), ("csharp", "cs"), ("haskell", "hs"),
    ("patch", "diff"),
];

pub(super) struct Code {
    highlighter: Option<Highlighter>,
    lines: usize,
}

impl Code {
    /// `info` is what follows the opening fence.
    pub(super) fn new(info: &str) -> Self {
        let language = info.trim().split([' ', ',']).next().unwrap_or_default().to_lowercase();
        let extension = EXTENSIONS.iter().find(|(name, _)| *name == language).map_or(&*language, |(_, known)| known);
        Self { highlighter: synoptic::from_extension(extension, TAB_WIDTH), lines: 0 }
    }

    pub(super) fn styled(&mut self, line: &str) -> String {
        let is_in_bounds = line.len() <= MAX_LINE_BYTES && self.lines < MAX_LINES;
        let Some(highlighter) = self.highlighter.as_mut().filter(|_| is_in_bounds) else { return line.to_owned() };
        highlighter.append(line);
        self.lines += 1;
        let styled = |token| match token {
            TokOpt::Some(text, kind) => style_of(&kind).apply_to(text).to_string(),
            TokOpt::None(text) => text,
        };
        highlighter.line(self.lines - 1, line).into_iter().map(styled).collect()
    }
}

/// Only the terminal's own colours, which its theme keeps readable on light and dark.
fn style_of(kind: &str) -> Style {
    match kind {
        "keyword" | "tag" | "header" | "heading" => Style::new().magenta(),
        "string" | "character" | "insertion" => Style::new().green(),
        "digit" | "boolean" | "struct" | "attribute" | "key" => Style::new().cyan(),
        "function" | "macro" => Style::new().bold(),
        "comment" => Style::new().dim(),
        "deletion" => Style::new().red(),
        _ => Style::new(),
    }
}
