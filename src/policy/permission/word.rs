//! One word of a command, and what the shell may make of it.

use super::wildcard::fits_wildcard;

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Word {
    /// Without its quotes. Expansions stand as they were written.
    pub text: String,
    pub kind: WordKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WordKind {
    Literal,
    /// It has `*`, `?`, brackets or braces outside quotes.
    Pattern,
    /// It has a variable or a substitution.
    Expanded,
}

impl Word {
    pub(super) fn parse(source: &str) -> Self {
        if let Some(text) = quoted_heredoc(source) {
            return Self::literal(text);
        }
        let mut kind = WordKind::Literal;
        let mut quote = None;
        let mut chars = source.chars().peekable();
        while let Some(c) = chars.next() {
            match (c, quote) {
                ('\'' | '"', None) => quote = Some(c),
                (_, Some(open)) if c == open => quote = None,
                (_, Some('\'')) => {}
                ('\\', _) => drop(chars.next()),
                ('$', Some(_)) if chars.peek() == Some(&'"') => {}
                ('$' | '`', _) | ('(', None) => kind = WordKind::Expanded,
                ('*' | '?', None) => kind = kind.max(WordKind::Pattern),
                ('[', None) if source.contains(']') => kind = kind.max(WordKind::Pattern),
                ('{', None) if source.contains(',') || source.contains("..") => kind = kind.max(WordKind::Pattern),
                _ => {}
            }
        }
        Self { text: unquoted(source), kind }
    }

    pub(super) fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), kind: WordKind::Literal }
    }

    /// A word that is not in the line, such as one that `xargs` reads.
    pub(super) fn unknown() -> Self {
        Self { text: "$".to_owned(), kind: WordKind::Expanded }
    }

    pub(super) fn is_literal(&self) -> bool {
        self.kind == WordKind::Literal
    }

    /// Whether it is a group of short options, such as `-rf`, with one of these `letters`.
    pub(super) fn has_short_option(&self, letters: &[char]) -> bool {
        self.text.starts_with('-') && !self.text.starts_with("--") && self.text.contains(letters)
    }

    /// What precedes the first part that the shell works out.
    pub(super) fn fixed_start(&self) -> &str {
        let special: &[char] = if self.is_literal() { &[] } else { &['$', '`', '(', '<', '*', '?', '[', '{'] };
        self.text.split(special).next().unwrap_or_default()
    }

    /// Whether the shell may turn it into `text`, in any letter case.
    pub(super) fn may_become(&self, text: &str) -> bool {
        let has_only_stars = self.kind == WordKind::Pattern && !self.text.contains(['?', '[', '{']);
        let shape = if has_only_stars { self.text.clone() } else { format!("{}*", self.fixed_start()) };
        !self.is_literal() && fits_wildcard(&shape.to_lowercase(), &text.to_lowercase())
    }

    /// The word as a program's name, without its folder.
    pub(super) fn as_program(&self) -> Self {
        let below_known_folder =
            ["$HOME/", "${HOME}/", "$PWD/"].iter().find_map(|folder| self.text.strip_prefix(folder));
        match (self.kind, below_known_folder) {
            (WordKind::Expanded, Some(rest)) => Self::parse(rest).as_program(),
            (WordKind::Expanded, None) => Self::unknown(),
            // Braces can hold a slash, and stand for several words.
            (WordKind::Pattern, _) if self.text.contains('{') => Self::unknown(),
            (kind, _) => Self { text: program(&self.text).to_owned(), kind },
        }
    }
}

/// The text, less the line breaks at its end, of a word that is `"$(cat <<'EOF' … EOF)"`, which is how a message of several lines is usually passed.
pub(super) fn quoted_heredoc(source: &str) -> Option<&str> {
    let (opening, rest) = source.strip_prefix("\"$(cat <<")?.strip_suffix(")\"")?.split_once('\n')?;
    heredoc_text(opening.trim_matches(' '), rest.trim_end_matches([' ', '\t']).strip_suffix('\n')?)
}

/// The text of a here-document that opens with a name in quotes. `lines` run up to the end of the closing name.
pub(super) fn heredoc_text<'a>(opening: &str, lines: &'a str) -> Option<&'a str> {
    let unquote = |quote| opening.strip_prefix(quote)?.strip_suffix(quote);
    let end = unquote('\'').or_else(|| unquote('"'))?;
    let body = lines.strip_suffix(end)?.strip_suffix('\n')?;
    let is_name = !end.is_empty() && end.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Inside a substitution, bash also ends the text at a line such as `EOF)`.
    (is_name && !body.lines().any(|line| line.starts_with(end))).then_some(body.trim_end_matches('\n'))
}

/// Whether a path starts with `~name`, which only the shell can look up.
pub(super) fn names_other_home(text: &str) -> bool {
    text.starts_with('~') && text != "~" && !text.starts_with("~/")
}

pub(crate) fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// A word as the program would receive it, expansions aside.
pub(super) fn unquoted(word: &str) -> String {
    match shlex::split(word).as_deref() {
        Some([one]) => one.clone(),
        _ => word.to_owned(),
    }
}
