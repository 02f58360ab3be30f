//! The secrets that are known by their values, whatever their shape.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, MatchKind};

use super::secret_names::{Rarity, is_key_of_a_lookup, is_secret_name, password_in_url};

/// A shorter credential is a stand-in, such as a local server takes.
const MIN_CREDENTIAL_BYTES: usize = 8;
/// How files and programs write a name with its value.
const SEPARATORS: [&str; 4] = ["=", " = ", ": ", "\": "];
const QUOTES: [&str; 3] = ["", "\"", "'"];

/// A set that only grows. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct KnownSecrets(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Each text to look for, with the length of the name at its start. That part is no secret.
    patterns: BTreeMap<String, usize>,
    /// Built when it is first needed.
    searcher: Option<Arc<Searcher>>,
}

struct Searcher {
    automaton: AhoCorasick,
    name_lengths: Vec<usize>,
}

impl KnownSecrets {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Learns a variable's value if its name says that it is a secret, and the secrets within a URL or a connection string.
    pub(crate) fn learn_variable(&self, name: &str, value: &str) {
        let default = value.strip_prefix("${").and_then(|inner| inner.strip_suffix('}')?.split_once(":-"));
        let value = default.map_or(value, |(_, default)| default);
        for (field, inner) in value.split([';', '&', '?', ' ']).filter_map(|part| part.split_once('=')) {
            self.learn_named(field, inner);
        }
        if let Some(password) = password_in_url(value).filter(|password| Rarity::of(password) == Rarity::Distinctive) {
            self.add_anywhere(password);
        }
        self.learn_named(name, value);
    }

    fn learn_named(&self, name: &str, value: &str) {
        // A private key is found by its frame, which must stay for that.
        if !is_secret_name(name) || value.contains("PRIVATE KEY") || is_key_of_a_lookup(name, value) {
            return;
        }
        for line in value.lines().map(|line| without_scheme(line.trim())) {
            match Rarity::of(line) {
                Rarity::Distinctive => self.add_anywhere(line),
                Rarity::Ordinary => self.add_after_name(name, line),
                Rarity::Common => {}
            }
        }
    }

    /// Learns a value that qport itself signs in with.
    pub(crate) fn learn_credential(&self, value: &str) {
        let value = without_scheme(value.trim());
        if value.len() >= MIN_CREDENTIAL_BYTES && Rarity::of(value) != Rarity::Common {
            self.add_anywhere(value);
        }
    }

    fn add_anywhere(&self, value: &str) {
        for spelling in spellings_in_json(value) {
            self.add(spelling, 0);
        }
    }

    fn add_after_name(&self, name: &str, value: &str) {
        for separator in SEPARATORS {
            for quote in QUOTES {
                let lead = format!("{name}{separator}{quote}");
                self.add(format!("{lead}{value}"), lead.len());
            }
        }
    }

    fn add(&self, pattern: String, name_length: usize) {
        let mut state = self.state();
        if state.patterns.insert(pattern, name_length).is_none() {
            state.searcher = None;
        }
    }

    /// Where the secrets stand in a text, in order. Those that overlap count as one.
    pub(super) fn find(&self, text: &str) -> Vec<Range<usize>> {
        let Some(searcher) = self.searcher() else { return Vec::new() };
        let mut places: Vec<Range<usize>> = Vec::new();
        let mut from = 0;
        while let Some(found) = searcher.automaton.find(&text.as_bytes()[from..]) {
            let name_length = searcher.name_lengths[found.pattern()];
            let place = from + found.start() + name_length..from + found.end();
            from += found.start() + 1;
            let is_start_of_other_value = name_length > 0 && text[place.end..].starts_with(char::is_alphanumeric);
            match places.last_mut() {
                _ if is_start_of_other_value => {}
                Some(last) if place.start < last.end => *last = last.start.min(place.start)..last.end.max(place.end),
                _ => places.push(place),
            }
        }
        places
    }

    fn searcher(&self) -> Option<Arc<Searcher>> {
        let mut state = self.state();
        if state.searcher.is_none() && !state.patterns.is_empty() {
            let automaton = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(state.patterns.keys());
            let automaton = automaton.expect("the files that are read hold far less than its limit of 2 GiB");
            state.searcher =
                Some(Arc::new(Searcher { automaton, name_lengths: state.patterns.values().copied().collect() }));
        }
        state.searcher.clone()
    }
}

/// A text as it is, and as programs write it inside a string of JSON.
pub(crate) fn spellings_in_json(text: &str) -> Vec<String> {
    let quoted = serde_json::Value::from(text).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let as_ascii = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    let mut spellings = vec![text.to_owned(), escaped.to_owned(), escaped.encode_utf16().map(as_ascii).collect()];
    spellings.dedup();
    spellings
}

/// The token in the value of an `Authorization` header.
fn without_scheme(value: &str) -> &str {
    let is_scheme = |word: &str| ["basic", "bearer", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme));
    value.split_once(' ').filter(|(first, _)| is_scheme(first)).map_or(value, |(_, token)| token.trim())
}

/// Shows no value.
impl fmt::Debug for KnownSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("KnownSecrets")
    }
}
