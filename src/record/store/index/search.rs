//! Runs a ranked search: updates the index, ranks, and reads the best passage of each session that is found.

use std::collections::HashSet;
use std::ops::Range;

use serde::Serialize;

use super::database::{Index, Known, SCHEMA};
use super::passages::passages;
use super::ranking::{Ranked, rank};
use super::terms::{Term, Tokeniser};
use super::update::{OnProgress, update};
use crate::error::Input;
use crate::record::store::derived::{Fault, with_database};
use crate::record::store::folders::Folders;
use crate::record::store::lines::Lines;
use crate::record::store::search::SearchHit;
use crate::session::{Head, Kind, Message, SessionId};
use crate::system::disk;
use crate::workspace::digest_of_file;
use crate::{Error, Result};

/// The number goes up whenever the terms or the passages change. A file with other tables is built anew.
const FILE_NAME: &str = "search-1.sqlite";
const MAX_QUERY_BYTES: usize = 4096;
/// How much of a passage is shown on each side of a match.
const CONTEXT_BYTES: usize = 100;

/// What to find with [`Store::search_ranked`](crate::Store::search_ranked).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct RankedQuery {
    /// Any text. Its first 64 words and parts of words count.
    pub text: String,
    /// The most sessions to return.
    pub limit: usize,
    /// Whether to look only at titles, prompts, answers and the user's decisions, and not at calls and their output.
    pub is_said_only: bool,
    /// A session to leave out.
    pub except: Option<SessionId>,
}

impl RankedQuery {
    /// A query for the ten best sessions.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), limit: 10, is_said_only: false, except: None }
    }
}

/// A session that a ranked search has found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RankedHit {
    /// The session, and its best passage.
    #[serde(flatten)]
    pub hit: SearchHit,
    /// Higher is better.
    pub score: f64,
    /// The files that it read or edited, and that have changed since. `None` if it has no record of any, as after an import.
    pub changed_files: Option<Vec<String>>,
}

/// What a ranked search found.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RankedResults {
    /// The sessions, best first.
    pub hits: Vec<RankedHit>,
    /// Why some sessions could not be searched.
    pub errors: Vec<Error>,
}

pub(in crate::record::store) fn search(
    folders: &Folders,
    query: &RankedQuery,
    on_progress: OnProgress<'_>,
) -> Result<RankedResults> {
    let text = query.text.trim();
    if text.is_empty() {
        return Err(Error::invalid(Input::Query, "the query is empty; give some words to look for"));
    }
    let terms = Tokeniser::new().of_query(&text[..text.floor_char_boundary(MAX_QUERY_BYTES)]);
    if terms.is_empty() || ![folders.master_folder(), folders.copy_folder()].iter().any(|folder| disk::exists(folder)) {
        return Ok(RankedResults::default());
    }
    with_database(folders, FILE_NAME, SCHEMA, |database| {
        search_in(&Index(database), folders, query, &terms, on_progress)
    })
}

fn search_in(
    index: &Index<'_>,
    folders: &Folders,
    query: &RankedQuery,
    terms: &[Term],
    on_progress: OnProgress<'_>,
) -> Result<RankedResults, Fault> {
    let mut results = RankedResults { hits: Vec::new(), errors: update(index, folders, on_progress)? };
    let mut tokeniser = Tokeniser::new();
    for ranked in rank(index, terms, query.is_said_only)? {
        if results.hits.len() >= query.limit {
            break;
        }
        let known = index.by_number(ranked.best.session())?;
        let Some(known) = known.filter(|known| Some(&known.id) != query.except.as_ref()) else { continue };
        match hit(folders, &known, &ranked, terms, &mut tokeniser) {
            Ok(hit) => results.hits.extend(hit),
            Err(Error::NoSuchSession { .. }) => {}
            Err(error) => results.errors.push(error),
        }
    }
    Ok(results)
}

/// Its text comes from the session itself, so it is `None` if that no longer has the words.
fn hit(
    folders: &Folders,
    known: &Known,
    ranked: &Ranked,
    terms: &[Term],
    tokeniser: &mut Tokeniser,
) -> Result<Option<RankedHit>> {
    let lines = Lines::open(folders, &known.id)?;
    let head = lines.head();
    let place = known.entry.outline.place_of(ranked.best.passage());
    let mut text = head.title.clone();
    let mut offset = None;
    if let Some(place) = &place {
        lines.each(place.message - 1..place.message, |line| {
            let message: Message = serde_json::from_slice(line)?;
            if let Some(passage) = passages(&message).into_iter().nth(place.index) {
                text = passage.text;
                // `Recall` gives the log in place of such a result.
                offset = (!matches!(message.kind, Kind::ToolResult { log: Some(_) })).then_some(passage.offset);
            }
            Ok(())
        })?;
    }
    let Some(found) = densest_match(&text, terms, tokeniser) else { return Ok(None) };
    let (turn, message) = place.map_or((0, 0), |place| (place.turn, place.message));
    let mut hit = SearchHit::around(found, CONTEXT_BYTES, &text, &known.id, &head.title);
    hit = SearchHit { turn, message, offset: offset.map_or(0, |start| start + hit.offset), ..hit };
    let score = (ranked.score * 100.0).round() / 100.0;
    Ok(Some(RankedHit { hit, score, changed_files: changed_files(folders, head) }))
}

/// The first match that has the most different terms around it.
fn densest_match(text: &str, terms: &[Term], tokeniser: &mut Tokeniser) -> Option<Range<usize>> {
    let mut matches = Vec::new();
    tokeniser.scan(text, |term, range| matches.extend(terms.contains(&term).then_some((term, range))));
    let terms_around = |centre: &Range<usize>| {
        let near = matches.iter().filter(|(_, range)| {
            range.start + CONTEXT_BYTES >= centre.start && range.end <= centre.end + CONTEXT_BYTES
        });
        near.map(|(term, _)| term).collect::<HashSet<_>>().len()
    };
    matches.iter().rev().map(|(_, range)| range.clone()).max_by_key(terms_around)
}

fn changed_files(folders: &Folders, head: &Head) -> Option<Vec<String>> {
    let files = &head.workspace_context.files;
    let changed = files.iter().filter(|(name, mark)| digest_of_file(&folders.root().join(name)) != mark.left);
    (!files.is_empty()).then(|| changed.map(|(name, _)| name.clone()).collect())
}
