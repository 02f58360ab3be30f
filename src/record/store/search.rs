//! Finds text in all sessions. Only the messages whose bytes could hold it are parsed.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;
use std::ops::Range;

use memchr::memmem::Finder;
use rayon::prelude::*;
use regex::{Regex, RegexBuilder, bytes};
use serde::Serialize;

use super::folders::{Area, Folders};
use super::frame::{self, Sort};
use super::master::Scope;
use super::summary::{SessionStatus, SessionSummary};
use super::{listing, log, reader};
use crate::error::Input;
use crate::session::{Kind, Message, SessionId};
use crate::system::disk;
use crate::system::text::one_line;
use crate::{Error, Result};

const MAX_QUERY_BYTES: usize = 1000;
const CONTEXT_BYTES: usize = 60;

/// A place where a search matched: one for each turn.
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
    #[serde(skip)]
    pub highlight: Range<usize>,
    /// The number of the message; 0 for the title.
    #[serde(skip)]
    pub(crate) message: usize,
    /// Where the snippet starts in its text.
    #[serde(skip)]
    pub(crate) offset: usize,
}

impl SearchHit {
    /// A hit for the bytes `found` of a text, with `context` bytes on each side. It has no turn and no message yet.
    pub(super) fn around(found: Range<usize>, context: usize, text: &str, id: &SessionId, title: &str) -> Self {
        let start = text.floor_char_boundary(found.start.saturating_sub(context));
        let end = text.ceil_char_boundary(found.end + context);
        let flat = |part: &str| part.replace(char::is_whitespace, " ");
        let before = format!("{}{}", if start > 0 { "…" } else { "" }, flat(&text[start..found.start]).trim_start());
        let matched = flat(&text[found.clone()]);
        let after = flat(&text[found.end..end]);
        Self {
            session_id: id.clone(),
            title: one_line(title, 500),
            turn: 0,
            snippet: format!("{before}{matched}{}{}", after.trim_end(), if end < text.len() { "…" } else { "" }),
            highlight: before.len()..before.len() + matched.len(),
            message: 0,
            offset: start,
        }
    }
}

/// What a search found.
#[derive(Debug)]
#[non_exhaustive]
pub struct SearchResults {
    /// The matches, session by session.
    pub hits: Vec<SearchHit>,
    /// Why some sessions could not be searched.
    pub errors: Vec<Error>,
}

/// What a [search](crate::Store::search) must find.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SearchMode {
    /// The text as it stands. The newest session comes first.
    Phrase,
    /// Each of its words, anywhere in a session. The best session comes first.
    AllWords,
}

struct Term {
    matcher: Regex,
    /// Finds, in JSON, every place that could match once it is decoded.
    sieve: bytes::Regex,
}

impl Term {
    fn new(text: &str) -> Option<Self> {
        // No program escapes ASCII letters or digits, so the longest run of them is in the file as it is.
        let plain = text.split(|c: char| !c.is_ascii_alphanumeric() && c != ' ').max_by_key(|run| run.len())?;
        Some(Self {
            matcher: RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok()?,
            sieve: bytes::RegexBuilder::new(plain).case_insensitive(true).unicode(false).build().ok()?,
        })
    }
}

struct Query {
    /// The longest first, since it is likely the rarest.
    terms: Vec<Term>,
    mode: SearchMode,
    /// Find the lines that open a turn or have a log.
    landmarks: [Finder<'static>; 2],
}

/// How well a message fits: by the terms that it has, and then by whether someone said it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    terms: usize,
    is_spoken: bool,
}

impl Query {
    fn new(text: &str, mode: SearchMode) -> Option<Self> {
        (1..=MAX_QUERY_BYTES).contains(&text.len()).then_some(())?;
        let mut terms = if mode == SearchMode::Phrase { vec![text] } else { text.split_whitespace().collect() };
        terms.sort_by_key(|term| Reverse(term.len()));
        let landmarks = [r#""prompt""#, r#""log""#].map(Finder::new);
        Some(Self { terms: terms.into_iter().map(Term::new).collect::<Option<_>>()?, mode, landmarks })
    }

    /// Whether every term may be in a master. If not, its bytes are left inverted, and must not be scanned.
    fn may_be_in(&self, master: &mut [u8]) -> bool {
        frame::invert(master);
        let may_be = self.terms.iter().all(|term| term.sieve.is_match(master));
        if may_be {
            frame::invert(master);
        }
        may_be
    }

    /// The messages that could match, open a turn or have a log. `None` if the master has to be read properly.
    fn skim(&self, master: &[u8]) -> Option<Vec<(usize, Message)>> {
        let matters = |line: &[u8]| {
            self.landmarks.iter().any(|landmark| landmark.find(line).is_some())
                || self.terms.iter().any(|term| term.sieve.is_match(line))
        };
        let mut messages = Vec::new();
        let mut number = 0;
        let mut has_partial_reply = false;
        let scanned = frame::scan(master, |_, record| {
            match record.ok_or(io::ErrorKind::InvalidData)? {
                (Sort::Message | Sort::Opening, body) => {
                    let (_, line) = frame::split_message(body);
                    number += 1;
                    has_partial_reply = false;
                    if matters(line) {
                        messages.push((number, serde_json::from_slice(line)?));
                    }
                }
                (sort, _) => has_partial_reply |= sort == Sort::Text,
            }
            Ok(())
        });
        (scanned.is_ok() && !has_partial_reply).then_some(messages)
    }

    /// The best hit of each turn that has as many terms in one message as any, and the best fit among them.
    fn hits_in(
        &self,
        folders: &Folders,
        session: &SessionSummary,
        messages: &[(usize, Message)],
    ) -> (Fit, Vec<SearchHit>) {
        let mut hits = Vec::<(Fit, SearchHit)>::new();
        let mut turn = 0;
        let mut is_found = vec![false; self.terms.len()];
        let mut recalls = HashSet::new();
        let mut look = |text: &str, is_spoken, (turn, message)| {
            let found: Vec<_> = self.terms.iter().map(|term| term.matcher.find(text)).collect();
            for (is_found, found) in is_found.iter_mut().zip(&found) {
                *is_found |= found.is_some();
            }
            let fit =
                Fit { terms: found.iter().flatten().count(), is_spoken: is_spoken && self.mode != SearchMode::Phrase };
            let first = found.into_iter().flatten().next()?.range();
            let hit = SearchHit::around(first, CONTEXT_BYTES, text, &session.session_id, &session.title);
            Some((fit, SearchHit { turn, message, ..hit }))
        };
        for (number, message) in messages {
            turn += usize::from(message.is_prompt());
            let is_spoken =
                matches!(message.kind, Kind::Prompt(_) | Kind::Reply(_)) && message.calls().next().is_none();
            // Earlier searches by the model would only find themselves.
            recalls.extend(message.calls().filter(|call| call.is_recall()).map(|call| &call.id));
            let mut ids =
                message.calls().map(|call| &call.id).chain(message.results().map(|result| &result.tool_use_id));
            let is_echo = ids.any(|id| recalls.contains(id));
            let earlier = hits.last().filter(|(_, hit)| hit.turn == turn).map(|(fit, _)| *fit);
            let text = match self.mode {
                _ if matches!(message.kind, Kind::Compaction(_) | Kind::Local) => continue,
                SearchMode::Phrase if earlier.is_some() => continue,
                SearchMode::AllWords if is_echo => message.text(),
                SearchMode::Phrase | SearchMode::AllWords => log::full_text(folders, &session.session_id, message),
            };
            if let Some(better) = look(&text, is_spoken, (turn, *number)).filter(|(fit, _)| Some(*fit) > earlier) {
                hits.truncate(hits.len() - usize::from(earlier.is_some()));
                hits.push(better);
            }
        }
        // A title that comes from the first prompt is no second hit.
        let in_title = look(&session.title, true, (0, 0));
        hits.splice(0..0, in_title.filter(|_| hits.first().is_none_or(|(_, first)| first.turn > 1)));
        let best = hits.iter().map(|(fit, _)| *fit).max().unwrap_or_default();
        hits.retain(|(fit, _)| fit.terms == best.terms && !is_found.contains(&false));
        hits.sort_by_key(|(fit, _)| Reverse(*fit));
        (best, hits.into_iter().map(|(_, hit)| hit).collect())
    }
}

/// Searches titles, prompts, answers, calls and their full output, in any letter case.
pub(super) fn search(folders: &Folders, query: &str, mode: SearchMode) -> Result<SearchResults> {
    let query = Query::new(query.trim(), mode).ok_or_else(|| {
        Error::invalid(Input::Query, format!("a query has 1 to {MAX_QUERY_BYTES} bytes; give some words to look for"))
    })?;
    let logged = listing::ids_in(folders, Area::Logs)?;
    let search_one = |bytes: &mut Vec<u8>, session: &SessionSummary| {
        let id = &session.session_id;
        let has_master = disk::read_into(&folders.master_path(id), bytes).is_ok();
        // The text of a reply that has not ended is in pieces.
        if has_master && session.status == SessionStatus::Ready && !logged.contains(id) && !query.may_be_in(bytes) {
            return Ok(Default::default());
        }
        let messages = match has_master.then(|| query.skim(bytes)).flatten() {
            Some(messages) => messages,
            None => (1..).zip(reader::read(folders, id, Scope::Whole)?.0.messages).collect(),
        };
        Ok(query.hits_in(folders, session, &messages))
    };
    let sessions = listing::list(folders)?;
    let outcomes: Vec<_> =
        listing::in_parallel(folders, || sessions.par_iter().map_init(Vec::new, search_one).collect())?;

    let mut found = Vec::new();
    let mut errors = Vec::new();
    for outcome in outcomes {
        match outcome {
            Ok(hits) => found.push(hits),
            Err(Error::NoSuchSession { .. }) => {}
            Err(error) => errors.push(error),
        }
    }
    // The sort is stable, so among equals the newest session stays first.
    found.sort_by_key(|(fit, _)| Reverse(*fit));
    Ok(SearchResults { hits: found.into_iter().flat_map(|(_, hits)| hits).collect(), errors })
}
