//! Finds text in all sessions. Only the messages whose bytes could hold it are parsed.

use std::ops::Range;

use rayon::prelude::*;
use regex::{Regex, RegexBuilder, bytes};
use serde::Serialize;

use super::document::Scope;
use super::folders::{Area, Folders, entries};
use super::{layout, listing, log, mend, reader};
use crate::disk;
use crate::session::{Kind, Session, SessionId};
use crate::text::one_line;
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
    #[serde(skip)]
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

struct Query {
    matcher: Regex,
    /// Finds, in JSON, every place that could match once it is decoded.
    sieve: bytes::Regex,
}

impl Query {
    fn new(text: &str) -> Option<Self> {
        (1..=MAX_QUERY_BYTES).contains(&text.len()).then_some(())?;
        // No program escapes ASCII letters or digits, so the longest run of them is in the file as it is.
        let plain = text.split(|c: char| !c.is_ascii_alphanumeric() && c != ' ').max_by_key(|run| run.len())?;
        Some(Self {
            matcher: RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build().ok()?,
            sieve: bytes::RegexBuilder::new(plain).case_insensitive(true).unicode(false).build().ok()?,
        })
    }

    /// A session with only those of its messages that could match, open a turn or have a log.
    fn skim(&self, id: &SessionId, file: &[u8]) -> Option<Session> {
        let (head, lines) = layout::split(file).filter(|(head, _)| head.session_id == *id)?;
        let matters = |line: &&str| {
            line.contains(r#""prompt""#) || line.contains(r#""log""#) || self.sieve.is_match(line.as_bytes())
        };
        let messages = lines.into_iter().filter(matters).map(|line| serde_json::from_str(line).ok());
        Some(Session { head, messages: messages.collect::<Option<_>>()? })
    }
}

/// Searches titles, prompts, answers, calls and their full output for a text, in any letter case.
pub(super) fn search(folders: &Folders, query: &str) -> Result<SearchResults> {
    let query = Query::new(query.trim()).ok_or_else(|| {
        Error::Invalid(format!("a query has 1 to {MAX_QUERY_BYTES} bytes; give some words to look for"))
    })?;
    let logged = listing::ids_in(folders, Area::Logs, "")?;
    // The file alone may not be all of a session that has a writer, or had one that crashed.
    let mut journalled = listing::ids_in(folders, Area::Journals, ".jsonl")?;
    journalled.extend(listing::ids_in(folders, Area::Locks, "")?);
    let search_one = |bytes: &mut Vec<u8>, id: &SessionId| {
        let is_skimmable = !journalled.contains(id) && read_utf8(folders, id, bytes);
        if is_skimmable && !logged.contains(id) && !query.sieve.is_match(bytes) {
            return None;
        }
        let skimmed = is_skimmable.then(|| query.skim(id, bytes)).flatten();
        let session = skimmed.map_or_else(|| reader::read(folders, id, Scope::Whole).map(|(session, _)| session), Ok);
        Some(session.map(|session| (session.head.updated_at, hits_in(folders, &session, &query.matcher))))
    };
    let found = listing::in_parallel(folders, || -> Result<Vec<_>> {
        // Reading must work in a store that cannot be written.
        let _ = mend::sessions(folders);
        let ids: Vec<_> = entries(folders.directory(), ".json")?.map(|(id, _)| id).collect();
        Ok(ids.par_iter().map_init(Vec::new, search_one).flatten_iter().collect())
    })??;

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

/// Reads a session's file into `bytes`, and tells whether it can be searched as it is.
fn read_utf8(folders: &Folders, id: &SessionId, bytes: &mut Vec<u8>) -> bool {
    const UTF_16_MARKS: [u8; 2] = [0xFE, 0xFF];
    disk::read_into(&folders.path(id), bytes).is_ok()
        && bytes.first().is_some_and(|first| !UTF_16_MARKS.contains(first))
}

fn hits_in(folders: &Folders, session: &Session, matcher: &Regex) -> Vec<SearchHit> {
    let hit = |turn, text: &str| {
        let found = matcher.find(text)?;
        let start = text.floor_char_boundary(found.start().saturating_sub(CONTEXT_BYTES));
        let end = text.ceil_char_boundary(found.end() + CONTEXT_BYTES);
        let flat = |part: &str| part.replace(char::is_whitespace, " ");
        let before = format!("{}{}", if start > 0 { "…" } else { "" }, flat(&text[start..found.start()]).trim_start());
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
            hits.extend(hit(turn, &log::full_text(folders, session.id(), message)));
        }
    }
    // A title that comes from the first prompt is no second hit.
    if hits.first().is_none_or(|first| first.turn > 1) {
        hits.splice(0..0, hit(0, &session.head.title));
    }
    hits
}
