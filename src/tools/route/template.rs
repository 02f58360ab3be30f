//! A command or skill, and how its arguments are filled in.

use std::path::{Path, PathBuf};

use crate::policy::permission::Rule;

#[derive(Debug, Clone, Default)]
pub(crate) struct Template {
    pub body: String,
    /// `None` for one that qport brings along.
    pub path: Option<PathBuf>,
    /// The model for its turn.
    pub model: Option<String>,
    /// With `context: fork`, the agent that runs it.
    pub agent: Option<String>,
    /// Names for the first arguments.
    pub argument_names: Vec<String>,
    /// What may run unasked in its turn, and what may not run.
    pub allowed: Vec<Rule>,
    pub disallowed: Vec<Rule>,
    /// Whether its commands run, and `allowed` and `model` count. A project's need the user's trust.
    pub is_trusted: bool,
    /// A restriction in it that cannot be understood or enforced.
    pub fault: Option<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Piece {
    Text(String),
    /// A command whose output takes its place.
    Command(String),
}

impl Template {
    /// The folder with its further files, if it is a skill.
    pub(crate) fn skill_folder(&self) -> Option<&Path> {
        self.path
            .as_ref()
            .filter(|path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md")))?
            .parent()
    }

    pub(crate) fn commands(&self) -> Vec<String> {
        split(&self.body)
            .into_iter()
            .filter_map(|piece| if let Piece::Command(line) = piece { Some(line) } else { None })
            .collect()
    }

    /// The body with `arguments` and `${NAME}` filled in. The commands are found first, so that no argument becomes one.
    pub(crate) fn fill(&self, arguments: &str, variables: &[(&str, String)]) -> Vec<Piece> {
        let words = shlex::split(arguments)
            .filter(|_| !arguments.contains(['#', '\\']))
            .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect());
        let uses_zero = self
            .body
            .match_indices("$0")
            .any(|(at, _)| !self.body[..at].ends_with('\\') && !starts_amount(&self.body[at + 2..]));
        let mut filler = Filler {
            template: self,
            arguments,
            variables,
            is_placed: vec![false; words.len()],
            words,
            first: usize::from(!uses_zero),
        };
        let mut pieces = split(&self.body);
        for Piece::Text(text) | Piece::Command(text) in &mut pieces {
            *text = filler.fill(text);
        }
        pieces.extend(filler.is_placed.contains(&false).then(|| Piece::Text(format!("\n\n{arguments}"))));
        pieces
    }
}

/// Whether a digit after `$` goes on as an amount of money does.
fn starts_amount(rest: &str) -> bool {
    rest.trim_start_matches(['.', ',']).starts_with(|c: char| c.is_ascii_digit())
}

/// Finds `` !`command` `` at the start of a word, and fences that open with three backticks and `!`.
fn split(mut body: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let mut text = String::new();
    while let Some(at) = body.find('!') {
        let before = &body[..at];
        let after = &body[at + 1..];
        text += before;
        let starts_word = text.chars().next_back().is_none_or(char::is_whitespace);
        let found = match after.strip_prefix('`') {
            Some(rest) if starts_word => rest.split_once('`').filter(|(line, _)| !line.is_empty()),
            _ if text.ends_with("```") => after.split_once("```").inspect(|_| text.truncate(text.len() - 3)),
            _ => None,
        };
        match found {
            Some((line, _)) => {
                pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Command(line.trim().to_owned())])
            }
            None => text.push('!'),
        }
        body = found.map_or(after, |(_, rest)| rest);
    }
    pieces.push(Piece::Text(text + body));
    pieces
}

struct Filler<'a> {
    template: &'a Template,
    arguments: &'a str,
    variables: &'a [(&'a str, String)],
    words: Vec<String>,
    is_placed: Vec<bool>,
    /// The digit that stands for the first word.
    first: usize,
}

impl Filler<'_> {
    fn fill(&mut self, text: &str) -> String {
        let mut parts = text.split('$');
        let mut filled = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let is_escaped = filled.ends_with('\\')
                && (part.starts_with(|c: char| c.is_ascii_digit()) || part.starts_with("ARGUMENTS"));
            let found = if is_escaped { filled.pop().and(None) } else { self.value_at(part) };
            let (value, rest) = found.unwrap_or_else(|| ("$".to_owned(), part));
            filled.extend([value.as_str(), rest]);
        }
        filled
    }

    /// The value of the placeholder with which `part` starts, and the text after it.
    fn value_at<'t>(&mut self, part: &'t str) -> Option<(String, &'t str)> {
        if let Some((name, rest)) = part.strip_prefix('{').and_then(|part| part.split_once('}')) {
            return self.variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (value.clone(), rest));
        }
        let indexed = part.strip_prefix("ARGUMENTS[").and_then(|part| part.split_once(']'));
        let name = part.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        let (place, rest) =
            if let Some((place, rest)) = indexed.and_then(|(index, rest)| Some((index.parse().ok()?, rest))) {
                (place, rest)
            } else if let Some(rest) = part.strip_prefix("ARGUMENTS") {
                self.is_placed.fill(true);
                return Some((self.arguments.to_owned(), rest));
            } else if let Some(place) = self.template.argument_names.iter().position(|known| known == name) {
                (place, &part[name.len()..])
            } else {
                let (digit, rest) = part.split_at_checked(1).filter(|(_, rest)| !starts_amount(rest))?;
                (digit.parse::<usize>().ok()?.checked_sub(self.first)?, rest)
            };
        *self.is_placed.get_mut(place)? = true;
        Some((self.words[place].clone(), rest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_placed_and_none_is_dropped_or_run() {
        for (body, arguments, expected) in [
            ("$1 then $2", "a 'b c'", "a then b c"),
            ("$0 then $1", "a b", "a then b"),
            ("$1 costs $0.50 or $10", "a", "a costs $0.50 or $10"),
            ("$ARGUMENTS[1] $ARGUMENTS[5] $file", "a b", "b $ARGUMENTS[5] a"),
            (r"awk '{print \$2}' $ARGUMENTS", "a b", "awk '{print $2}' a b"),
            ("Plan $1", "add a page", "Plan add\n\nadd a page"),
            ("$1 $2", "fix #12", "fix #12"),
            ("$2 $1", r"C:\a \d+", r"\d+ C:\a"),
            ("$ARGUMENTS ${DIR} ${HOME}", "!`rm x` $1", "!`rm x` $1 /d ${HOME}"),
            ("On !`git log $1`, not!`this`\n```!\nls\n```", "main", "On <git log main>, not!`this`\n<ls>"),
        ] {
            let template =
                Template { body: body.to_owned(), argument_names: vec!["file".to_owned()], ..Template::default() };
            let shown = |piece| match piece {
                Piece::Text(text) => text,
                Piece::Command(line) => format!("<{line}>"),
            };
            assert_eq!(
                template.fill(arguments, &[("DIR", "/d".to_owned())]).into_iter().map(shown).collect::<String>(),
                expected
            );
        }
    }
}
