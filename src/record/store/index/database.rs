//! The index's tables in SQLite.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::{Deserialize, Serialize};

use super::passages::{Outline, Source};
use super::terms::Term;
use crate::record::store::derived::{decoded, encoded, session_id};
use crate::session::SessionId;

/// `passages` keeps neither text nor positions.
pub(super) const SCHEMA: &str = "
    CREATE VIRTUAL TABLE passages USING fts5(terms, content='', contentless_delete=1, detail=none, tokenize='ascii');
    CREATE TABLE sessions(number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE, passages INTEGER, entry BLOB);
    CREATE TABLE state(row INTEGER PRIMARY KEY, passages INTEGER);
";

/// A passage's row in FTS5. It holds all that ranking needs, so that a match costs no look-up.
///
/// From the highest bit: the session's number, the passage's number in it, its source, and its class of length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key(i64);

impl Key {
    const PASSAGE_SHIFT: u32 = 4;
    const SESSION_SHIFT: u32 = 28;
    /// With about this many terms, a passage is of each class.
    const LENGTHS: [usize; 4] = [7, 20, 45, 80];

    /// `None` for a passage beyond the sixteen millionth of a session.
    pub(super) fn new(session: i64, passage: usize, source: Source, terms: usize) -> Option<Self> {
        let class = (0..Self::LENGTHS.len()).min_by_key(|class| Self::LENGTHS[*class].abs_diff(terms))?;
        let within = (passage << Self::PASSAGE_SHIFT | (source as usize) << 2 | class) as i64;
        (within >> Self::SESSION_SHIFT == 0).then_some(Self(session << Self::SESSION_SHIFT | within))
    }

    pub(super) fn session(self) -> i64 {
        self.0 >> Self::SESSION_SHIFT
    }

    pub(super) fn passage(self) -> usize {
        (self.0 & ((1 << Self::SESSION_SHIFT) - 1)) as usize >> Self::PASSAGE_SHIFT
    }

    pub(super) fn source(self) -> Source {
        Source::from_repr((self.0 >> 2 & 3) as u8).unwrap_or(Source::Output)
    }

    pub(super) fn length(self) -> usize {
        Self::LENGTHS[(self.0 & 3) as usize]
    }
}

/// How much of a session the index has.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Entry {
    pub outline: Outline,
    /// Of the messages in the outline. It tells a session that has grown from one that was replaced.
    pub digest: u64,
    pub title_digest: u64,
}

/// A session in the index.
pub(super) struct Known {
    pub number: i64,
    pub id: SessionId,
    pub entry: Entry,
}

pub(super) struct Index<'a>(pub &'a Connection);

impl Index<'_> {
    /// Adds up the sessions' passages for [`Self::size`].
    pub(super) fn recount(&self) -> Result<()> {
        self.0
            .execute("INSERT OR REPLACE INTO state SELECT 0, CAST(total(passages) AS INTEGER) FROM sessions", [])
            .map(drop)
    }

    /// How many passages there are, and the highest number of a session.
    pub(super) fn size(&self) -> Result<(i64, i64)> {
        let sql = "SELECT coalesce((SELECT passages FROM state), 0), coalesce((SELECT max(number) FROM sessions), 0)";
        self.0.query_row(sql, [], |row| row.try_into())
    }

    /// A session that another process has just removed has 1.
    pub(super) fn passage_counts(&self, sessions: impl Iterator<Item = i64>) -> Result<Vec<i64>> {
        let mut statement = self.0.prepare("SELECT coalesce((SELECT passages FROM sessions WHERE number = ?), 1)")?;
        sessions.map(|session| statement.query_row([session], |row| row.get(0))).collect()
    }

    pub(super) fn by_id(&self, id: &SessionId) -> Result<Option<Known>> {
        self.0.query_row("SELECT number, id, entry FROM sessions WHERE id = ?", [id.as_str()], known).optional()
    }

    pub(super) fn by_number(&self, number: i64) -> Result<Option<Known>> {
        self.0.query_row("SELECT number, id, entry FROM sessions WHERE number = ?", [number], known).optional()
    }

    /// Stores what is known of a session, and returns its number. A new one is above all before.
    pub(super) fn put(&self, id: &SessionId, entry: &Entry) -> Result<i64> {
        let values = params![id.as_str(), entry.outline.passage_count() as i64, encoded(entry)?];
        let update = "UPDATE sessions SET passages = ?2, entry = ?3 WHERE id = ?1 RETURNING number";
        match self.0.query_row(update, values, |row| row.get(0)).optional()? {
            Some(number) => Ok(number),
            None => self.0.prepare("INSERT INTO sessions VALUES (NULL, ?1, ?2, ?3)")?.insert(values),
        }
    }

    pub(super) fn remove(&self, session: i64) -> Result<()> {
        self.remove_keys(session, 1 << Key::SESSION_SHIFT)?;
        self.0.execute("DELETE FROM sessions WHERE number = ?", [session]).map(drop)
    }

    pub(super) fn remove_title(&self, session: i64) -> Result<()> {
        self.remove_keys(session, 1 << Key::PASSAGE_SHIFT)
    }

    fn remove_keys(&self, session: i64, count: i64) -> Result<()> {
        let first = session << Key::SESSION_SHIFT;
        self.0.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", [first, first + count]).map(drop)
    }

    /// Adds passages, each with its terms. FTS5 is quickest if their keys ascend.
    pub(super) fn add(&self, passages: impl IntoIterator<Item = (Key, String)>) -> Result<()> {
        let mut statement = self.0.prepare("INSERT INTO passages(rowid, terms) VALUES (?, ?)")?;
        for (Key(key), terms) in passages {
            statement.execute(params![key, terms])?;
        }
        Ok(())
    }

    /// The passages that hold `term` and, if any are given, one of `others`. Those of the latest sessions come first.
    pub(super) fn matches(&self, term: Term, others: &[Term], limit: usize) -> Result<Vec<Key>> {
        let others: Vec<_> = others.iter().map(Term::to_string).collect();
        let query = if others.is_empty() { term.to_string() } else { format!("{term} AND ({})", others.join(" OR ")) };
        let mut statement = self.0.prepare("SELECT rowid FROM passages(?) ORDER BY rowid DESC")?;
        statement.query_map([query], |row| row.get(0).map(Key))?.take(limit).collect()
    }
}

fn known(row: &Row<'_>) -> Result<Known> {
    let entry = decoded(row, 2)?.unwrap_or_default();
    Ok(Known { number: row.get(0)?, id: session_id(row, 1)?, entry })
}
