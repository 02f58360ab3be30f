//! Scores sessions by their passages.
//!
//! A passage gets its BM25 score, in which a term counts once however often it occurs. A session gets a norm of its
//! passages' scores: the best one decides, and further good ones add a little.

use std::collections::HashMap;

use super::database::{Index, Key};
use super::passages::Source;
use super::terms::Term;

/// A term in more passages than this is common. Reading them all would take long, and tell little.
const MAX_MATCHES: usize = 20_000;
/// At 1 all passages would add up, and at infinity only the best would count.
const NORM: i32 = 4;
/// BM25's `b`: how much a long passage is held back.
const LENGTH_WEIGHT: f64 = 0.5;
const USUAL_LENGTH: f64 = 50.0;

#[derive(Debug)]
pub(super) struct Ranked {
    pub score: f64,
    pub best: Key,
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
pub(super) fn rank(index: &Index, terms: &[Term], is_said_only: bool) -> rusqlite::Result<Vec<Ranked>> {
    let mut passages: Vec<_> = passage_scores(index, terms)?.into_iter().collect();
    passages.retain(|(key, _)| !is_said_only || key.source() == Source::Said);
    passages.sort_unstable_by_key(|(key, _)| std::cmp::Reverse(*key));
    for (key, score) in &mut passages {
        *score *= weight(key.source()) / (1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * key.length() as f64 / USUAL_LENGTH);
    }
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
    Ok(ranked)
}

/// For each passage, how rare its terms are together.
fn passage_scores(index: &Index, terms: &[Term]) -> rusqlite::Result<HashMap<Key, f64>> {
    let (passages, last_session) = index.size()?;
    let rarity = |matches: f64| (((passages as f64 - matches).max(0.0) + 0.5) / (matches + 0.5)).ln_1p();
    let mut scores = HashMap::new();
    let mut add = |keys: Vec<Key>, score: f64| {
        for key in keys {
            *scores.entry(key).or_default() += score;
        }
    };
    let mut rare = Vec::new();
    let mut common = Vec::new();
    for term in terms {
        let keys = index.matches(*term, &[], MAX_MATCHES)?;
        if keys.len() == MAX_MATCHES {
            common.push((*term, keys));
        } else if !keys.is_empty() {
            rare.push(*term);
            let score = rarity(keys.len() as f64);
            add(keys, score);
        }
    }
    // A common term counts in the latest sessions, and wherever a rare one is beside it.
    for (term, mut keys) in common {
        let oldest = keys[MAX_MATCHES - 1];
        let share_seen = (last_session - oldest.session() + 1) as f64 / last_session.max(1) as f64;
        if !rare.is_empty() {
            keys.extend(index.matches(term, &rare, usize::MAX)?.into_iter().filter(|key| *key < oldest));
        }
        add(keys, rarity(MAX_MATCHES as f64 / share_seen));
    }
    Ok(scores)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::store::index::database::Entry;
    use crate::record::store::index::terms::Tokeniser;

    #[test]
    fn a_common_term_still_counts_beside_a_rare_one_in_an_old_session() {
        let index = Index::in_memory().unwrap();
        let terms = Tokeniser::new().of_query("rare common");
        let [rare, common] = terms[..] else { panic!("{terms:?}") };
        let texts = [(1, format!("{rare} {common}")), (1, rare.to_string()), (MAX_MATCHES + 1, common.to_string())];
        let change = index.begin().unwrap();
        for (id, (count, text)) in texts.into_iter().enumerate() {
            let session = index.put(&id.to_string().parse().unwrap(), None, &Entry::default()).unwrap();
            index
                .add((1..=count).map(|passage| (Key::new(session, passage, Source::Said, 2).unwrap(), text.clone())))
                .unwrap();
        }
        change.execute("INSERT INTO state VALUES (0, NULL, 1000000)", []).unwrap();
        change.commit().unwrap();
        let sessions: Vec<_> =
            rank(&index, &terms, false).unwrap().iter().map(|ranked| ranked.best.session()).collect();
        assert!(sessions.iter().position(|session| *session == 1) < sessions.iter().position(|session| *session == 2));
        assert_eq!(sessions.len(), 3);
    }
}
