//! Works out beforehand which paths the shell will make of a word.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::named_files::{MAX_MATCHES, expand};
use super::possible_commands::Possibilities;
use super::word::{Word, WordKind, names_other_home};
use crate::workspace::Workspace;

const MAX_ALTERNATIVES: usize = 256;
const MAX_WORD_BYTES: usize = 4096;

/// A variable, or a substitution that prints the working folder or the repository's root.
static KNOWN_EXPANSION: LazyLock<Regex> = LazyLock::new(|| {
    let variable = r"\$\{(?<braced>\w+)(?::?\?[ -|~]*)?\}|\$(?<bare>\w+)";
    let substitution = r"(?:\$\(|`)(?:(?<folder>pwd(?: -[LP])?)|git rev-parse --show-toplevel)(?:\)|`)";
    Regex::new(&format!("(?-u){variable}|{substitution}")).expect("the pattern is fixed")
});

/// The shell that will run a line.
pub(super) struct Expander<'a> {
    pub possible: &'a Possibilities,
    pub workspace: &'a Workspace,
    /// Whether a variable that nothing is known to set counts as empty, and not as unknown.
    pub takes_unset_as_empty: bool,
}

impl Expander<'_> {
    /// The words that this one becomes in `folder` before wildcards are matched. `None` if that cannot be known.
    pub(super) fn spellings(&self, word: &Word, folder: &Path) -> Option<Vec<Word>> {
        let texts = match word.kind {
            WordKind::Literal => vec![word.text.clone()],
            WordKind::Pattern => without_braces(&word.text)?,
            WordKind::Expanded => without_braces(&self.substitute(&word.text, folder)?)?,
        };
        if texts.iter().any(|text| names_other_home(text)) {
            return None;
        }
        let kind = word.kind.min(WordKind::Pattern);
        Some(texts.into_iter().map(|text| Word { text, kind }).collect())
    }

    /// The paths that a word stands for in `folder`. `None` if they cannot be known.
    pub(super) fn paths(&self, word: &Word, folder: &Path) -> Option<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for spelling in self.spellings(word, folder)? {
            // Before version 5.2, bash matches `..` with such a pattern.
            let may_climb = !spelling.is_literal() && [".*/", ".?/"].iter().any(|part| spelling.text.contains(part));
            paths.extend(expand(&spelling, folder, self.workspace));
            if may_climb || paths.len() >= MAX_MATCHES {
                return None;
            }
        }
        Some(paths)
    }

    /// Fills in the variables, and then those in their values.
    pub(super) fn with_variables(&self, text: &str, folder: &Path) -> Option<String> {
        self.substitute_once(&self.substitute_once(text, folder)?, folder)
    }

    fn substitute(&self, text: &str, folder: &Path) -> Option<String> {
        self.with_variables(text, folder).filter(|filled| !filled.contains(['$', '`', '(']))
    }

    fn substitute_once(&self, text: &str, folder: &Path) -> Option<String> {
        let mut filled = String::new();
        let mut copied = 0;
        for found in KNOWN_EXPANSION.captures_iter(text) {
            let value = match found.name("braced").or(found.name("bare")).map(|name| name.as_str()) {
                Some("PWD") => folder.to_str()?,
                // With `${NAME:?}`, the shell stops if it is empty.
                Some(name) => self.value_of(name).filter(|value| !value.is_empty() || !found[0].contains('?'))?,
                None if found.name("folder").is_some() => folder.to_str()?,
                None => self.workspace.root().to_str()?,
            };
            filled.extend([&text[copied..found.get_match().start()], value]);
            copied = found.get_match().end();
            if filled.len() > MAX_WORD_BYTES {
                return None;
            }
        }
        Some(filled + &text[copied..])
    }

    /// What the line assigns to a variable, or else what it inherits. `None` if it is assigned more than once.
    fn value_of(&self, name: &str) -> Option<&str> {
        let mut assigned = self.possible.scripts.iter().flat_map(|script| script.variables.get(name)).flatten();
        match (assigned.next(), assigned.next()) {
            (None, _) => self.workspace.env.get(name).or(self.takes_unset_as_empty.then_some("")),
            (Some(value), None) => Some(&value.text),
            _ => None,
        }
    }
}

/// `a/{b,c}` is `a/b` and `a/c`. `None` if there are too many.
fn without_braces(text: &str) -> Option<Vec<String>> {
    let mut done = Vec::new();
    let mut pending = vec![text.to_owned()];
    while let Some(text) = pending.pop() {
        if text.len() > MAX_WORD_BYTES || done.len() + pending.len() >= MAX_ALTERNATIVES {
            return None;
        }
        match innermost_choice(&text) {
            Some((open, close)) => {
                let choices = text[open + 1..close].split(',');
                pending.extend(choices.map(|choice| [&text[..open], choice, &text[close + 1..]].concat()));
            }
            None => done.push(text),
        }
    }
    Some(done)
}

/// The places of the first pair of braces to close that holds a comma.
fn innermost_choice(text: &str) -> Option<(usize, usize)> {
    let mut opened = Vec::new();
    for (place, brace) in text.match_indices(['{', '}']) {
        if brace == "{" {
            opened.push(place);
        } else if let Some(open) = opened.pop().filter(|open| text[*open..place].contains(',')) {
            return Some((open, place));
        }
    }
    None
}
