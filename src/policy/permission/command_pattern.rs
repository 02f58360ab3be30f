//! What stands in the parentheses of a rule for `Bash`.

use super::possible_commands::{FIND_RUNNERS, Possibilities};
use super::shell::{Script, program};
use super::wildcard::{Fit, fits_parts};
use super::word::{Word, WordKind};

pub(super) const FIND_WRITERS: [&str; 6] = ["-delete", "-fls", "-fprint", "-fprint0", "-fprintf", "-files0-from"];

#[derive(Debug, Clone)]
pub(super) struct CommandPattern {
    /// The fixed texts, with a `*` between each two. A closing `:*` is not among them.
    parts: Vec<String>,
    /// Whether further words may follow.
    is_prefix: bool,
    /// The words, if it is one simple command without a wildcard.
    words: Option<Vec<String>>,
}

impl CommandPattern {
    /// A backslash makes `*`, a parenthesis or another backslash stand for itself.
    pub(super) fn parse(specifier: &str) -> Self {
        let prefix = specifier.strip_suffix(":*").or_else(|| specifier.strip_suffix(" *"));
        let mut parts = Vec::new();
        let mut part = String::new();
        let mut chars = prefix.unwrap_or(specifier).chars().peekable();
        while let Some(c) = chars.next() {
            match c {
                '*' => parts.push(std::mem::take(&mut part)),
                '\\' => part.push(chars.next_if(|next| "*()\\".contains(*next)).unwrap_or(c)),
                _ => part.push(c),
            }
        }
        let script = parts.is_empty().then(|| Script::parse(&part));
        let is_only_words = |script: &Script| script.variables.is_empty() && script.redirected_files.is_empty();
        let words = script.filter(|script| script.is_plain && script.commands.len() == 1 && is_only_words(script));
        let words = words.map(|script| script.commands.into_iter().flatten().map(|word| word.text).collect());
        parts.push(part);
        Self { parts, is_prefix: prefix.is_some(), words }
    }

    /// The specifier for this line alone.
    pub(super) fn exactly(line: &str) -> String {
        line.trim().chars().flat_map(|c| "*()\\".contains(c).then_some('\\').into_iter().chain([c])).collect()
    }

    pub(super) fn is_line(&self, line: &str) -> bool {
        !self.is_prefix && self.parts == [line.trim()]
    }

    fn fits_text(&self, parts: &[String], text: &str) -> bool {
        let with_more = || {
            let mut parts = parts.to_vec();
            if let Some(last) = parts.last_mut() {
                last.push(' ');
            }
            parts.push(String::new());
            parts
        };
        fits_parts(parts, text) || (self.is_prefix && fits_parts(&with_more(), text))
    }

    /// Whether it allows one simple command.
    pub(super) fn allows(&self, command: &[Word]) -> bool {
        let texts: Vec<_> = command.iter().map(|word| word.text.clone()).collect();
        let is_named = |option: &&str| self.parts.iter().flat_map(|part| part.split(' ')).any(|word| word == *option);
        let does_more_than_find = |word: &Word| {
            let mut options = FIND_RUNNERS.iter().chain(&FIND_WRITERS).filter(|option| !is_named(option));
            options.any(|option| word.text == *option || word.may_become(option))
        };
        if texts.first().is_some_and(|first| program(first) == "find") && command.iter().any(does_more_than_find) {
            return false;
        }
        match &self.words {
            Some(words) if self.is_prefix => texts.starts_with(words),
            Some(words) => texts == *words,
            None => self.parts.len() > 1 && self.fits_text(&self.parts, &texts.join(" ")),
        }
    }

    /// Whether anything that a line may run fits, in any letter case. A line that cannot be parsed may run anything.
    pub(super) fn fit(&self, possible: &Possibilities) -> Fit {
        let parts: Vec<_> = self.parts.iter().map(|part| part.to_lowercase()).collect();
        let of_text = |script: &Script| {
            let text = script.text.trim().to_lowercase();
            // A pattern with a pipe, a redirect or an assignment in it is about more than one command's words.
            let is_about_text = self.words.is_none()
                && (self.fits_text(&parts, &text) || matches!(&parts[..], [only] if text.contains(only)));
            match Fit::of(!script.is_understood || is_about_text) {
                Fit::No if script.is_murky && mentions_program(&parts[0], &text) => Fit::Maybe,
                fit => fit,
            }
        };
        let of_command = |command: &Vec<Word>| match &self.words {
            Some(words) => self.fit_of_words(words, command),
            None => self.fit_of_wildcard(&parts, command),
        };
        Fit::best(possible.scripts.iter().map(of_text).chain(possible.commands.iter().map(of_command)))
    }

    fn fit_of_words(&self, wanted: &[String], command: &[Word]) -> Fit {
        for (place, wanted) in wanted.iter().enumerate() {
            match command.get(place) {
                Some(word) if word.text.eq_ignore_ascii_case(wanted) => {}
                Some(word) if word.may_become(wanted) => return Fit::Maybe,
                _ => return Fit::No,
            }
        }
        match &command[wanted.len()..] {
            rest if self.is_prefix || rest.is_empty() => Fit::Yes,
            rest if rest.iter().all(|word| word.may_become("")) => Fit::Maybe,
            _ => Fit::No,
        }
    }

    fn fit_of_wildcard(&self, parts: &[String], command: &[Word]) -> Fit {
        let joined = |words: &[Word]| words.iter().map(|word| word.text.to_lowercase()).collect::<Vec<_>>().join(" ");
        if self.fits_text(parts, &joined(command)) {
            return Fit::Yes;
        }
        let is_open = |(place, word): &(usize, &Word)| {
            word.kind == WordKind::Expanded || (!word.is_literal() && (*place == 0 || word.text.contains('{')))
        };
        let Some((place, word)) = command.iter().enumerate().find(is_open) else { return Fit::No };
        // Otherwise a pattern that starts with a wildcard would put every line with a variable in doubt.
        if parts[0].is_empty() && place > 0 {
            return Fit::No;
        }
        let known = joined(&[&command[..place], &[Word::literal(word.fixed_start())]].concat());
        if known.starts_with(&parts[0]) || parts[0].starts_with(&known) { Fit::Maybe } else { Fit::No }
    }
}

/// Whether a text holds the first word of a pattern, once quotes and backslashes are gone.
fn mentions_program(pattern_start: &str, text: &str) -> bool {
    let bare = text.replace("\\\n", "").replace(['\'', '"', '\\'], "");
    bare.contains(program(pattern_start.split(' ').next().unwrap_or_default()))
}
