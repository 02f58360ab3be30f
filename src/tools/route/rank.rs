//! Scores entries by the whole words that they share with a prompt, rare words counting most.

use rust_stemmers::{Algorithm, Stemmer};

use super::entry::{Action, Entry, RouteMatch};
use crate::system::text::{is_stop_word, without_umlauts};

const NAME_WEIGHT: f64 = 2.0;
/// A report that is asked for ranks above what single words bring.
const REPORT_WEIGHT: f64 = 4.0;
/// A pasted log says nothing about what the user wants.
const MAX_PROMPT_BYTES: usize = 4096;
/// A longer prompt is more than a request for a report.
const MAX_REQUEST_BYTES: usize = 160;
/// These can be part of a request for any report, but ask for none by themselves.
const ASKING_WORDS: &str = "show list tell see look check review summarise summarize describe explain quick brief many \
    much far git current session project repo repository folder directory code files latest last recent \
    full left configured available \
    gib zeig zeige liste sag schau prüfe erkläre beschreibe kurz viel viele bisher aktuelle aktuellen sitzung projekt \
    ordner dateien letzte letzten";

/// A request with one of these may well be against the report.
const NEGATIONS: [&str; 9] = ["no", "not", "don't", "dont", "without", "nicht", "kein", "keine", "ohne"];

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
}

impl Tokeniser {
    fn new() -> Self {
        Self { stemmers: [Algorithm::English, Algorithm::German].map(Stemmer::create) }
    }

    fn words(&self, text: &str) -> Vec<Word> {
        let text = text.to_lowercase();
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1 && !is_stop_word(word));
        let stems = |word: &str| {
            let [english, german] = &self.stemmers;
            // The German stemmer drops umlauts; this makes "aendern" meet "ändern".
            let plain = word.replace("ae", "a").replace("oe", "o").replace("ue", "u");
            [english.stem(word).into_owned(), german.stem(&plain).into_owned()]
        };
        words.map(|word| Word { text: word.to_owned(), stems: stems(word) }).collect()
    }
}

/// The words that lead to an entry.
enum Vocabulary {
    /// A report's words count only as they are written: "commits" asks for one, and "commit" does not.
    Exact(String),
    Stemmed {
        name: Vec<Word>,
        keywords: Vec<Word>,
    },
}

impl Vocabulary {
    fn of(entry: &Entry, tokeniser: &Tokeniser) -> Self {
        if entry.is_report() {
            return Self::Exact(without_umlauts(&entry.keywords));
        }
        Self::Stemmed { name: tokeniser.words(&entry.name), keywords: tokeniser.words(&entry.keywords) }
    }

    fn weight(&self, word: &Word) -> Option<f64> {
        let is_among = |known: &[Word]| known.iter().any(|known| known.is_like(word));
        match self {
            Self::Exact(words) => {
                words.split(' ').any(|known| known == without_umlauts(&word.text)).then_some(REPORT_WEIGHT)
            }
            Self::Stemmed { name, .. } if is_among(name) => Some(NAME_WEIGHT),
            Self::Stemmed { keywords, .. } => is_among(keywords).then_some(1.0),
        }
    }
}

/// The entries that share words with a prompt. Reports are among them only if the prompt asks for little else.
pub(super) fn rank<'a>(entries: &'a [Entry], prompt: &str) -> Vec<(&'a Entry, RouteMatch)> {
    let tokeniser = Tokeniser::new();
    let is_negation = |word: &str| NEGATIONS.contains(&word.to_lowercase().replace('’', "'").as_str());
    let is_request = prompt.trim().len() <= MAX_REQUEST_BYTES && !prompt.split_whitespace().any(is_negation);
    let mut words: Vec<Word> = Vec::new();
    for word in tokeniser.words(&prompt[..prompt.floor_char_boundary(MAX_PROMPT_BYTES)]) {
        if !words.iter().any(|earlier| earlier.is_like(&word)) {
            words.push(word);
        }
    }
    let vocabularies: Vec<_> = entries.iter().map(|entry| Vocabulary::of(entry, &tokeniser)).collect();

    let mut scores = vec![(0.0, Vec::new()); entries.len()];
    for word in &words {
        let weights: Vec<_> = vocabularies.iter().map(|vocabulary| vocabulary.weight(word)).collect();
        let rarity = (entries.len() as f64 / weights.iter().flatten().count() as f64).ln_1p();
        for ((score, matched), weight) in scores.iter_mut().zip(weights) {
            if let Some(weight) = weight {
                *score += weight * rarity;
                matched.push(word.text.clone());
            }
        }
    }

    let asking = without_umlauts(ASKING_WORDS);
    let is_asking = |word: &Word| {
        asking.split_whitespace().any(|known| known == without_umlauts(&word.text))
            || prompt.contains(&format!("{}/", word.text))
    };
    let names_report = |word: &Word| {
        entries.iter().zip(&scores).any(|(entry, (_, matched))| entry.is_report() && matched.contains(&word.text))
    };
    let covered = words.iter().filter(|word| names_report(word) || is_asking(word)).count();
    let wants_reports = is_request && covered * 3 > words.len() * 2;
    let scored =
        entries.iter().zip(scores).filter(|(entry, (_, own))| !own.is_empty() && (wants_reports || !entry.is_report()));
    scored.map(|(entry, (score, words))| (entry, matched(entry, score, words))).collect()
}

pub(super) fn matched(entry: &Entry, score: f64, matched_words: Vec<String>) -> RouteMatch {
    let score = (score * 100.0).round() / 100.0;
    RouteMatch {
        kind: entry.kind(),
        name: entry.name.clone(),
        score,
        matched_words,
        runs: entry.is_report(),
        is_hint: matches!(&entry.action, Action::Template(template) if template.path.is_some()),
        description: entry.description.clone(),
    }
}
