//! Scores entries by the whole words that they share with a prompt, rare words counting most.

use std::collections::HashSet;

use rust_stemmers::{Algorithm, Stemmer};

use super::entry::{Action, Entry, RouteMatch};

const STOP_WORDS: &str = include_str!("stop_words.txt");
const NAME_WEIGHT: f64 = 2.0;
/// A pasted log says nothing about what the user wants.
const MAX_PROMPT_BYTES: usize = 4096;

/// A word with its stem in each language, since a prompt does not say which one it is in.
struct Word {
    text: String,
    stems: [String; 2],
}

impl Word {
    fn is_like(&self, other: &Self) -> bool {
        self.stems.iter().zip(&other.stems).any(|(a, b)| a == b)
    }
}

struct Tokeniser {
    stemmers: [Stemmer; 2],
    stop_words: HashSet<&'static str>,
}

impl Tokeniser {
    fn new() -> Self {
        Self {
            stemmers: [Algorithm::English, Algorithm::German].map(Stemmer::create),
            stop_words: STOP_WORDS.split_whitespace().collect(),
        }
    }

    fn words(&self, text: &str) -> Vec<Word> {
        let text = text.to_lowercase();
        let words =
            text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1 && !self.stop_words.contains(word));
        let stems = |word: &str| {
            let [english, german] = &self.stemmers;
            // The German stemmer drops umlauts; this makes "aendern" meet "ändern".
            let plain = word.replace("ae", "a").replace("oe", "o").replace("ue", "u");
            [english.stem(word).into_owned(), german.stem(&plain).into_owned()]
        };
        words.map(|word| Word { text: word.to_owned(), stems: stems(word) }).collect()
    }
}

pub(super) fn rank<'a>(entries: &'a [Entry], prompt: &str) -> Vec<(&'a Entry, RouteMatch)> {
    let tokeniser = Tokeniser::new();
    let mut words: Vec<Word> = Vec::new();
    for word in tokeniser.words(&prompt[..prompt.floor_char_boundary(MAX_PROMPT_BYTES)]) {
        if !words.iter().any(|earlier| earlier.is_like(&word)) {
            words.push(word);
        }
    }
    let vocabularies: Vec<_> =
        entries.iter().map(|entry| (tokeniser.words(&entry.name), tokeniser.words(&entry.keywords))).collect();

    let mut scores = vec![(0.0, Vec::new()); entries.len()];
    for word in &words {
        let is_among = |known: &[Word]| known.iter().any(|known| known.is_like(word));
        let weight = |(name, keywords): &(Vec<Word>, Vec<Word>)| {
            is_among(name).then_some(NAME_WEIGHT).or(is_among(keywords).then_some(1.0))
        };
        let weights: Vec<_> = vocabularies.iter().map(weight).collect();
        let rarity = (entries.len() as f64 / weights.iter().flatten().count() as f64).ln_1p();
        for ((score, matched), weight) in scores.iter_mut().zip(weights) {
            if let Some(weight) = weight {
                *score += weight * rarity;
                matched.push(word.text.clone());
            }
        }
    }
    let scored = entries.iter().zip(scores).filter(|(_, (_, words))| !words.is_empty());
    scored.map(|(entry, (score, words))| (entry, matched(entry, score, words))).collect()
}

pub(super) fn matched(entry: &Entry, score: f64, matched_words: Vec<String>) -> RouteMatch {
    let score = (score * 100.0).round() / 100.0;
    RouteMatch {
        kind: entry.kind(),
        name: entry.name.clone(),
        score,
        matched_words,
        runs: matches!(entry.action, Action::Report(_)),
        description: entry.description.clone(),
    }
}
