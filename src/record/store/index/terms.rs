//! Turns text into the terms that the index knows it by.

use std::collections::HashMap;
use std::ops::Range;

use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::system::text::is_stop_word;

/// A longer run of letters is encoded data.
const MAX_WORD_BYTES: usize = 100;
const MAX_KNOWN_WORDS: usize = 50_000;
/// An identifier gives a term for each of its parts.
const MAX_QUERY_TERMS: usize = 64;

/// The hash of a word's stem. The index thus has no text that a search and replace could change, and no query has syntax.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(u64);

impl Term {
    fn of(text: &str) -> Self {
        // With 48 bits, two of ten million words are unlikely to meet.
        Self(xxhash_rust::xxh3::xxh3_64(text.as_bytes()) >> 16)
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:x}", self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    /// Its words have spaces between them.
    Spaced,
    /// Chinese, Japanese, Korean and Thai: each letter, and each two in a row, stand for a word.
    Unspaced,
}

impl Script {
    fn of(letter: char) -> Option<Self> {
        match letter {
            _ if letter.is_ascii() => (letter.is_ascii_alphanumeric() || letter == '_').then_some(Self::Spaced),
            _ if !letter.is_alphanumeric() && !is_combining_mark(letter) => None,
            '\u{e00}'..='\u{e7f}' | '\u{3000}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' => {
                Some(Self::Unspaced)
            }
            '\u{20000}'.. => Some(Self::Unspaced),
            _ => Some(Self::Spaced),
        }
    }
}

/// The runs of letters of one script.
fn runs(text: &str) -> impl Iterator<Item = (Range<usize>, Script)> {
    let mut letters = text.char_indices().map(|(at, letter)| (at, Script::of(letter))).peekable();
    std::iter::from_fn(move || {
        let (start, script) = letters.find_map(|(at, script)| Some((at, script?)))?;
        while letters.next_if(|(_, next)| *next == Some(script)).is_some() {}
        Some((start..letters.peek().map_or(text.len(), |(at, _)| *at), script))
    })
}

pub(super) struct Tokeniser {
    stemmers: [Stemmer; 2],
    /// Stemming is slow, and words recur.
    known: HashMap<String, Vec<Term>>,
}

impl Tokeniser {
    pub(super) fn new() -> Self {
        Self { stemmers: [Algorithm::English, Algorithm::German].map(Stemmer::create), known: HashMap::new() }
    }

    /// Shows `take` each term of a text, with the bytes that it comes from.
    pub(super) fn scan(&mut self, text: &str, mut take: impl FnMut(Term, Range<usize>)) {
        for (range, script) in runs(text) {
            let run = &text[range.clone()];
            if script == Script::Unspaced {
                for length in [1, 2] {
                    for (term, part) in grams(run, length) {
                        take(term, range.start + part.start..range.start + part.end);
                    }
                }
            } else if let Some(terms) = self.known.get(run) {
                for term in terms {
                    take(*term, range.clone());
                }
            } else {
                let terms = self.of_word(run);
                for term in &terms {
                    take(*term, range.clone());
                }
                if self.known.len() < MAX_KNOWN_WORDS && !terms.is_empty() {
                    self.known.insert(run.to_owned(), terms);
                }
            }
        }
    }

    /// The different terms of a query. Stop words count only if it has no others.
    pub(super) fn of_query(&self, query: &str) -> Vec<Term> {
        let is_telling = |(range, _): &(Range<usize>, Script)| !is_stop_word(&query[range.clone()].to_lowercase());
        let has_telling = runs(query).any(|run| is_telling(&run));
        let mut terms = Vec::new();
        for (range, script) in runs(query).filter(|run| !has_telling || is_telling(run)) {
            let run = &query[range];
            let of_run = match script {
                Script::Spaced => self.of_word(run),
                Script::Unspaced => grams(run, run.nfkc().take(2).count()).into_iter().map(|(term, _)| term).collect(),
            };
            for term in of_run {
                if terms.len() < MAX_QUERY_TERMS && !terms.contains(&term) {
                    terms.push(term);
                }
            }
        }
        terms
    }

    /// The parts of an identifier, and all of it, so that `parse_config`, `ParseConfig` and `parseconfig` meet.
    fn of_word(&self, word: &str) -> Vec<Term> {
        if word.len() > MAX_WORD_BYTES {
            return Vec::new();
        }
        let is_accent = |letter: &char| ('\u{300}'..='\u{36f}').contains(letter);
        let plain: Vec<_> = word.nfkd().filter(|letter| !is_accent(letter)).collect();
        let mut parts = parts_of(&plain);
        if parts.len() > 1 {
            parts.push(parts.concat());
        }
        // A text does not say which language it is in. One stemmer after the other joins the forms of both.
        let [english, german] = &self.stemmers;
        parts.iter().map(|part| Term::of(&german.stem(&english.stem(part)))).collect()
    }
}

/// The words in `snake_case`, `camelCase` or `HTTPServer`, in lower case.
fn parts_of(identifier: &[char]) -> Vec<String> {
    let mut parts = Vec::new();
    for letters in identifier.split(|letter| *letter == '_').filter(|letters| !letters.is_empty()) {
        let mut part = String::new();
        for (place, letter) in letters.iter().enumerate() {
            // The `s` of `URLs` starts no word.
            let starts_word =
                letters.get(place + 1..place + 3).is_some_and(|next| next.iter().all(|next| next.is_lowercase()));
            if place > 0 && letter.is_uppercase() && (letters[place - 1].is_lowercase() || starts_word) {
                parts.push(std::mem::take(&mut part));
            }
            part.extend(letter.to_lowercase());
        }
        parts.push(part);
    }
    parts
}

/// Each `length` letters in a row.
fn grams(run: &str, length: usize) -> Vec<(Term, Range<usize>)> {
    let normal: String = run.nfkc().collect();
    let is_as_written = normal == run;
    let bounds: Vec<_> = normal.char_indices().map(|(at, _)| at).chain([normal.len()]).collect();
    let gram = |bounds: &[usize]| {
        let range = bounds[0]..bounds[length];
        (Term::of(&normal[range.clone()]), if is_as_written { range } else { 0..run.len() })
    };
    bounds.windows(length + 1).map(gram).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(query: &str, text: &str) -> bool {
        let mut tokeniser = Tokeniser::new();
        let mut terms = Vec::new();
        tokeniser.scan(text, |term, range| {
            assert!(text.get(range).is_some());
            terms.push(term);
        });
        let wanted = tokeniser.of_query(query);
        !wanted.is_empty() && wanted.iter().all(|term| terms.contains(term))
    }

    #[test]
    fn a_word_is_found_however_it_is_formed_joined_or_encoded() {
        for (query, text) in [
            ("retries", "Retrying"),
            ("Datenbanken", "die DATENBANK"),
            ("parse_config", "ParseConfig()"),
            ("parseconfig", "PARSE_CONFIG"),
            ("http server", "HTTPServer"),
            ("url", "the URLs"),
            ("store/lock.rs", "/work/src/store/lock.rs:12"),
            ("cafe", "Cafe\u{301}"),
            ("ｒｕｓｔ", "用Rust写"),
            ("缓存", "修复了缓存失效"),
            ("锁", "死锁"),
            ("ﾃﾞｰﾀ", "新しいデータベース"),
            ("検索", "検索を直す"),
            ("what about the queue", "queue"),
            ("to be", "to be or not"),
        ] {
            assert!(finds(query, text), "{query} in {text}");
        }
        for (query, text) in [("缓存", "存缓"), ("log", "login"), ("\"*(", "\"*(")] {
            assert!(!finds(query, text), "{query} in {text}");
        }
    }
}
