//! Finds text in all sessions. Only those whose bytes could hold it are parsed.

use std::io::Read;
use std::ops::Range;

use regex::{Regex, RegexBuilder};
use serde::Serialize;

use super::listing::entries;
use super::{Area, Scope, Store, disk};
use crate::output::one_line;
use crate::session::{Kind, Session, SessionId};
use crate::{Error, Result};

const MAX_QUERY_BYTES: usize = 1000;
const CONTEXT_BYTES: usize = 60;

/// A place where a search matched: the first in its turn.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SearchHit {
    /// The session.
    pub session_id: SessionId,
    /// Its title.
    pub title: String,
    /// The turn, from 1; 0 for the title, and for what precedes the first turn.
    pub turn: usize,
    /// The match with some text around it, on one line.
    pub snippet: String,
    /// The bytes of the snippet that matched.
    pub highlight: Range<usize>,
}

/// What a search found.
#[derive(Debug)]
#[non_exhaustive]
pub struct SearchResults {
    /// The matches, those in the newest session first.
    pub hits: Vec<SearchHit>,
    /// Why some sessions could not be searched.
    pub errors: Vec<Error>,
}

impl Store {
    /// Searches titles, prompts, answers, calls and their full output for a text, in any letter case.
    pub fn search(&self, query: &str) -> Result<SearchResults> {
        let unusable =
            || Error::Invalid(format!("a query has 1 to {MAX_QUERY_BYTES} bytes; give some words to look for"));
        let query =
            Some(query.trim()).filter(|query| (1..=MAX_QUERY_BYTES).contains(&query.len())).ok_or_else(unusable)?;
        let matcher =
            RegexBuilder::new(&regex::escape(query)).case_insensitive(true).build().map_err(|_| unusable())?;
        // No program escapes ASCII letters or digits, so the longest run of them is in the file as it is.
        let plain = query
            .split(|c: char| !c.is_ascii_alphanumeric() && c != ' ')
            .max_by_key(|run| run.len())
            .unwrap_or_default();
        let sieve = regex::bytes::RegexBuilder::new(plain)
            .case_insensitive(true)
            .unicode(false)
            .build()
            .map_err(|_| unusable())?;

        let has_more: std::collections::HashSet<_> = entries(&self.area(Area::Logs), "")?
            .chain(entries(&self.area(Area::Journals), ".jsonl")?)
            .map(|(id, _)| id)
            .collect();
        let ids: Vec<_> = entries(&self.directory, ".json")?.map(|(id, _)| id).collect();
        let search_some = |ids: &[SessionId]| {
            let (mut bytes, mut found) = (Vec::new(), Vec::new());
            for id in ids {
                bytes.clear();
                let is_read = disk::open(&self.path(id))
                    .is_ok_and(|file| file.take(disk::MAX_FILE_BYTES).read_to_end(&mut bytes).is_ok());
                let is_utf8 = is_read && bytes.first().is_some_and(|first| *first < 0xFE);
                if !is_utf8 || has_more.contains(id) || sieve.is_match(&bytes) {
                    found.push(
                        self.read(id, Scope::Whole)
                            .map(|(session, _)| (session.head.updated_at, self.hits_in(&session, &matcher))),
                    );
                }
            }
            found
        };
        let share = ids.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
        let found: Vec<_> = std::thread::scope(|scope| {
            let workers: Vec<_> = ids.chunks(share).map(|ids| scope.spawn(|| search_some(ids))).collect();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });

        let (mut sessions, mut errors) = (Vec::new(), Vec::new());
        for outcome in found {
            match outcome {
                Ok(session) => sessions.push(session),
                Err(Error::NoSuchSession { .. }) => {}
                Err(error) => errors.push(error),
            }
        }
        sessions.sort_by_key(|(updated_at, _)| std::cmp::Reverse(*updated_at));
        Ok(SearchResults { hits: sessions.into_iter().flat_map(|(_, hits)| hits).collect(), errors })
    }

    fn hits_in(&self, session: &Session, matcher: &Regex) -> Vec<SearchHit> {
        let hit = |turn, text: &str| {
            let found = matcher.find(text)?;
            let start = text.floor_char_boundary(found.start().saturating_sub(CONTEXT_BYTES));
            let end = text.ceil_char_boundary(found.end() + CONTEXT_BYTES);
            let flat = |part: &str| part.replace(char::is_whitespace, " ");
            let before =
                format!("{}{}", if start > 0 { "…" } else { "" }, flat(&text[start..found.start()]).trim_start());
            let (matched, after) = (flat(found.as_str()), flat(&text[found.end()..end]));
            let snippet = format!("{before}{matched}{}{}", after.trim_end(), if end < text.len() { "…" } else { "" });
            let (session_id, title) = (session.id().clone(), one_line(&session.head.title, 500));
            Some(SearchHit { session_id, title, turn, snippet, highlight: before.len()..before.len() + matched.len() })
        };
        let (mut hits, mut turn) = (Vec::<SearchHit>::new(), 0);
        for message in &session.messages {
            turn += usize::from(matches!(message.kind, Kind::Prompt(_)));
            if hits.last().is_none_or(|last| last.turn != turn)
                && !matches!(message.kind, Kind::Compaction(_) | Kind::Local)
            {
                hits.extend(hit(turn, &self.full_text(session.id(), message)));
            }
        }
        // A title that comes from the first prompt is no second hit.
        if hits.first().is_none_or(|first| first.turn > 1) {
            hits.splice(0..0, hit(0, &session.head.title));
        }
        hits
    }
}
