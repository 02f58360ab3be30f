//! Judges whether a prompt asks for a report, by the phrases in `phrases.txt`.

use super::entry::{Action, Entry, RouteMatch};
use super::{prose, rank};

const PHRASES: &str = include_str!("phrases.txt");
/// A sentence must score this much. No single common word does.
const THRESHOLD: i32 = 3;
/// A report is left out if another scores more than this many times as much in the same sentence.
const MARGIN: i32 = 2;
/// In shorter words, one wrong letter mostly makes another word.
const MIN_MISTYPED_LETTERS: usize = 6;
/// The most words that `..` passes over.
const MAX_GAP: usize = 4;
/// A report that is asked for ranks above the hints that single words bring.
const SCORE_FACTOR: f64 = 4.0;

struct Phrase {
    reports: &'static str,
    weight: i32,
    pattern: Vec<&'static str>,
}

fn phrases() -> Vec<Phrase> {
    let mut reports = "";
    let parse = |line: &'static str| {
        reports = line.strip_prefix("== ").unwrap_or(reports);
        let mut words = line.split_whitespace();
        Some(Phrase { reports, weight: words.next()?.parse().ok()?, pattern: words.collect() })
    };
    PHRASES.lines().filter_map(parse).collect()
}

/// The reports that the prompt asks for.
pub(super) fn asked<'a>(entries: &'a [Entry], prompt: &str) -> Vec<(&'a Entry, RouteMatch)> {
    let phrases = phrases();
    let mut asked = Vec::<(&Entry, RouteMatch)>::new();
    for sentence in prose::sentences(prompt) {
        let found: Vec<_> =
            phrases.iter().filter_map(|phrase| Some((phrase, find(&phrase.pattern, &sentence)?))).collect();
        let reports = entries.iter().filter(|entry| matches!(entry.action, Action::Report(_)));
        let score = |entry: &'a Entry| {
            let own = found.iter().filter(|(phrase, _)| phrase.reports.split(' ').any(|name| name == entry.name));
            let mut quoted: Vec<_> =
                own.clone().filter(|(phrase, _)| phrase.weight > 1).map(|(_, words)| words.join(" ")).collect();
            quoted.dedup();
            (entry, own.map(|(phrase, _)| phrase.weight).sum::<i32>(), quoted)
        };
        let scored: Vec<_> = reports.map(score).collect();
        let best = scored.iter().map(|(_, score, _)| *score).max().unwrap_or(0);
        for (entry, score, quoted) in scored {
            if score >= THRESHOLD
                && score * MARGIN >= best
                && !asked.iter().any(|(earlier, _)| earlier.name == entry.name)
            {
                asked.push((entry, rank::matched(entry, f64::from(score) * SCORE_FACTOR, quoted)));
            }
        }
    }
    asked
}

/// The first words of the sentence that the pattern matches.
fn find<'s>(pattern: &[&str], sentence: &'s [String]) -> Option<&'s [String]> {
    let (pattern, starts) = pattern.strip_prefix(&["^"]).map_or((pattern, sentence.len()), |rest| (rest, 1));
    (0..starts).find_map(|start| Some(&sentence[start..start + matched_len(pattern, &sentence[start..])?]))
}

fn matched_len(pattern: &[&str], words: &[String]) -> Option<usize> {
    let after = |rest, skipped: usize| Some(skipped + matched_len(rest, words.get(skipped..)?)?);
    match pattern {
        [] => Some(0),
        ["$"] => words.iter().all(|word| word == prose::QUESTION).then_some(0),
        ["..", rest @ ..] => (0..=MAX_GAP).find_map(|skipped| after(rest, skipped)),
        [choices, rest @ ..] => {
            let word = words.first()?;
            choices.split('|').any(|choice| fits(choice, word)).then(|| after(rest, 1))?
        }
    }
}

fn fits(choice: &str, word: &str) -> bool {
    let is_mistyped = || {
        choice.len() >= MIN_MISTYPED_LETTERS
            && choice.len().abs_diff(word.len()) <= 1
            && choice.as_bytes().first() == word.as_bytes().first()
            // Another ending is another meaning: `changes` and `changed`.
            && choice.as_bytes().last() == word.as_bytes().last()
            && strsim::osa_distance(choice, word) == 1
    };
    choice.strip_suffix('*').map_or_else(|| choice == word || is_mistyped(), |start| word.starts_with(start))
}
