//! Scores sessions by their passages.
//!
//! A score has two parts, both by BM25. The first says whether the terms stand together: it is a norm of the passages'
//! scores, in which the best one decides. The second takes the session as one text, and says how much of it has them.

use std::collections::HashMap;

use super::database::{Index, Key};
use super::passages::Source;
use super::terms::Term;

/// A term in more passages than this is common. Reading them all would take long, and tell little.
const MAX_MATCHES: usize = 20_000;
/// At 1 all passages would add up, and at infinity only the best would count.
const NORM: i32 = 6;
/// BM25's `b`: how much a long passage is held back, and a long session.
const PASSAGE_B: f64 = 0.5;
const SESSION_B: f64 = 0.75;
/// BM25's `k1`: how soon further occurrences in a session cease to count.
const SESSION_K1: f64 = 1.2;
const USUAL_PASSAGE_TERMS: f64 = 50.0;
/// Only so many get the second part, which costs a look-up.
const CANDIDATES: usize = 300;

#[derive(Debug)]
pub(super) struct Ranked {
    pub score: f64,
    pub best: Key,
}

/// Where a term is.
struct Matches {
    rarity: f64,
    /// In descending order.
    keys: Vec<Key>,
}

impl Matches {
    fn frequency_in(&self, session: i64) -> f64 {
        let from_there = &self.keys[self.keys.partition_point(|key| key.session() > session)..];
        from_there.iter().take_while(|key| key.session() == session).map(|key| weight(key.source())).sum()
    }
}

/// Output is mostly files and logs, which many sessions have seen.
fn weight(source: Source) -> f64 {
    match source {
        Source::Said => 1.0,
        Source::Call => 0.8,
        Source::Output => 0.2,
    }
}

/// The sessions that have any of the terms, best first. Of equal ones, the latest comes first.
pub(super) fn rank(index: &Index<'_>, terms: &[Term], is_said_only: bool) -> rusqlite::Result<Vec<Ranked>> {
    let mut matches = matches_of(index, terms)?;
    for Matches { keys, .. } in &mut matches {
        keys.retain(|key| !is_said_only || key.source() == Source::Said);
    }
    let mut ranked = by_passages(&matches);
    let candidates = ranked.len().min(CANDIDATES);
    rescore(index, &matches, &mut ranked[..candidates])?;
    Ok(ranked)
}

fn by_passages(matches: &[Matches]) -> Vec<Ranked> {
    let mut scores = HashMap::<Key, f64>::new();
    for Matches { rarity, keys } in matches {
        for key in keys {
            let length = 1.0 - PASSAGE_B + PASSAGE_B * key.length() as f64 / USUAL_PASSAGE_TERMS;
            *scores.entry(*key).or_default() += rarity * weight(key.source()) / length;
        }
    }
    let mut passages: Vec<_> = scores.into_iter().collect();
    passages.sort_unstable_by_key(|(key, _)| std::cmp::Reverse(*key));
    let of_session = |passages: &[(Key, f64)]| {
        let sum: f64 = passages.iter().map(|(_, score)| score.powi(NORM)).sum();
        // The title is shown anyway, so any other passage says more.
        let (best, _) = passages.iter().max_by(|(a, a_score), (b, b_score)| {
            (a.passage() > 0).cmp(&(b.passage() > 0)).then(a_score.total_cmp(b_score))
        })?;
        Some(Ranked { score: sum.powf(1.0 / f64::from(NORM)), best: *best })
    };
    let mut ranked: Vec<_> =
        passages.chunk_by(|(a, _), (b, _)| a.session() == b.session()).filter_map(of_session).collect();
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    ranked
}

/// Adds the score of each session as a whole, and sorts them again.
fn rescore(index: &Index<'_>, matches: &[Matches], ranked: &mut [Ranked]) -> rusqlite::Result<()> {
    let lengths = index.passage_counts(ranked.iter().map(|ranked| ranked.best.session()))?;
    let usual_length = lengths.iter().sum::<i64>() as f64 / lengths.len() as f64;
    for (ranked, length) in ranked.iter_mut().zip(lengths) {
        let saturation = SESSION_K1 * (1.0 - SESSION_B + SESSION_B * length as f64 / usual_length);
        for term in matches {
            let frequency = term.frequency_in(ranked.best.session());
            ranked.score += term.rarity * frequency / (frequency + saturation);
        }
    }
    ranked.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(())
}

fn matches_of(index: &Index<'_>, terms: &[Term]) -> rusqlite::Result<Vec<Matches>> {
    let (passages, last_session) = index.size()?;
    let rarity = |matches: f64| (((passages as f64 - matches).max(0.0) + 0.5) / (matches + 0.5)).ln_1p();
    let mut matches = Vec::new();
    let mut rare = Vec::new();
    let mut common = Vec::new();
    for term in terms {
        let keys = index.matches(*term, &[], MAX_MATCHES)?;
        if keys.len() == MAX_MATCHES {
            common.push((*term, keys));
        } else if !keys.is_empty() {
            rare.push(*term);
            matches.push(Matches { rarity: rarity(keys.len() as f64), keys });
        }
    }
    // A common term counts in the latest sessions, and wherever a rare one is beside it.
    for (term, mut keys) in common {
        let oldest = keys[MAX_MATCHES - 1];
        let share_seen = (last_session - oldest.session() + 1) as f64 / last_session.max(1) as f64;
        if !rare.is_empty() {
            keys.extend(index.matches(term, &rare, usize::MAX)?.into_iter().filter(|key| *key < oldest));
        }
        matches.push(Matches { rarity: rarity(MAX_MATCHES as f64 / share_seen), keys });
    }
    Ok(matches)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::store::index::database::Entry;
    use crate::record::store::index::terms::Tokeniser;

    #[test]
    fn a_common_term_still_counts_beside_a_rare_one_in_an_old_session() {
        let database = rusqlite::Connection::open_in_memory().unwrap();
        database.execute_batch(super::super::database::SCHEMA).unwrap();
        let index = Index(&database);
        let terms = Tokeniser::new().of_query("rare common");
        let [rare, common] = terms[..] else { panic!("{terms:?}") };
        let texts = [(1, format!("{rare} {common}")), (1, rare.to_string()), (MAX_MATCHES + 1, common.to_string())];
        let change = database.unchecked_transaction().unwrap();
        for (id, (count, text)) in texts.into_iter().enumerate() {
            let session = index.put(&id.to_string().parse().unwrap(), &Entry::default()).unwrap();
            index
                .add((1..=count).map(|passage| (Key::new(session, passage, Source::Said, 2).unwrap(), text.clone())))
                .unwrap();
        }
        change.execute("INSERT INTO state VALUES (0, 1000000)", []).unwrap();
        change.commit().unwrap();
        let sessions: Vec<_> =
            rank(&index, &terms, false).unwrap().iter().map(|ranked| ranked.best.session()).collect();
        assert!(sessions.iter().position(|session| *session == 1) < sessions.iter().position(|session| *session == 2));
        assert_eq!(sessions.len(), 3);
    }
}
