//! Keeps every session's steps in a database that can be deleted at any time, and replays those that a file needs.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::OnceLock;

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::lines::Line;
use super::replay::{Replay, Steps};
use super::steps::{FileHistory, Step, histories};
use crate::Result;
use crate::record::history::recorded::{Recorded, own_checkpoints};
use crate::record::history::turns::prompt_of;
use crate::record::snapshot::Site;
use crate::record::store::derived::{Derivation, Derived, Fault, decoded, encoded, session_id};
use crate::record::store::{Scope, Store};
use crate::session::SessionId;
use crate::workspace::Workspace;

/// The number goes up whenever the lines' hashes, the steps or the tables change.
pub(crate) const FILE_NAME: &str = "authorship-1.sqlite";
/// A line that this many histories have added leads to no file in particular.
const COMMON: usize = 4;

/// The index, up to date.
pub(super) struct Index<'a> {
    database: &'a Connection,
    site: &'a Site,
}

struct Indexer<'a> {
    workspace: &'a Workspace,
    store: &'a Store,
    recorded: OnceLock<Result<Recorded>>,
}

#[derive(Default)]
struct Rows {
    files: BTreeMap<OsString, FileHistory>,
    prompts: BTreeMap<usize, String>,
}

impl Derivation for Indexer<'_> {
    type Rows = Rows;

    const FILE_NAME: &'static str = FILE_NAME;
    const SCHEMA: &'static str = "
        CREATE TABLE histories(number INTEGER PRIMARY KEY, session TEXT, name BLOB, steps BLOB);
        CREATE INDEX by_session ON histories(session);
        CREATE INDEX by_name ON histories(name);
        CREATE TABLE marks(line INTEGER, history INTEGER, PRIMARY KEY(line, history)) WITHOUT ROWID;
        CREATE TABLE prompts(session TEXT, turn INTEGER, text TEXT, PRIMARY KEY(session, turn)) WITHOUT ROWID;
    ";

    fn read(&self, id: &SessionId) -> Derived<Rows> {
        let mut derived = Derived { rows: Rows::default(), parent: None, is_complete: false };
        let Ok((session, _)) = self.store.read(id, Scope::Whole) else { return derived };
        derived.parent = session.head.metadata.settings.parent.as_ref().map(|parent| parent.session_id.clone());
        let checkpoints = own_checkpoints(self.store, &session.head);
        derived.is_complete = checkpoints.is_empty();
        let recorded =
            (!checkpoints.is_empty()).then(|| self.recorded.get_or_init(|| Recorded::open(self.workspace, self.store)));
        if let Some(Ok(recorded)) = recorded {
            let turns: BTreeSet<_> = checkpoints.iter().filter_map(|checkpoint| checkpoint.turn).collect();
            derived.rows.prompts = turns.into_iter().map(|turn| (turn, prompt_of(&session, turn))).collect();
            derived.rows.files = histories(recorded, &session, &checkpoints);
            derived.is_complete = recorded.objects.is_intact();
        }
        derived
    }

    fn replace(database: &Connection, id: &SessionId, rows: Rows) -> rusqlite::Result<()> {
        let mut removed = database.prepare_cached("DELETE FROM histories WHERE session = ? RETURNING number, steps")?;
        let removed =
            removed.query_map([id.as_str()], |row| Ok((row.get::<_, i64>(0)?, decoded::<FileHistory>(row, 1)?)))?;
        for (number, history) in removed.collect::<rusqlite::Result<Vec<_>>>()? {
            for Line(line) in history.iter().flat_map(FileHistory::marks) {
                database.prepare_cached("DELETE FROM marks WHERE line = ? AND history = ?")?.execute([line, number])?;
            }
        }
        database.prepare_cached("DELETE FROM prompts WHERE session = ?")?.execute([id.as_str()])?;
        for (turn, text) in rows.prompts {
            database.prepare_cached("INSERT INTO prompts VALUES (?, ?, ?)")?.execute(params![
                id.as_str(),
                turn as i64,
                text
            ])?;
        }
        for (name, history) in rows.files {
            let values = params![id.as_str(), name.as_bytes(), encoded(&history)?];
            let number = database.prepare_cached("INSERT INTO histories VALUES (NULL, ?, ?, ?)")?.insert(values)?;
            for Line(line) in history.marks() {
                database.prepare_cached("INSERT INTO marks VALUES (?, ?)")?.execute([line, number])?;
            }
        }
        Ok(())
    }
}

/// Brings the index up to date, and runs a query on it.
pub(super) fn with_index<T>(
    workspace: &Workspace,
    store: &Store,
    query: impl Fn(&Index<'_>) -> Result<T, Fault>,
) -> Result<T> {
    let site = store.site_for_reading(workspace);
    let indexer = Indexer { workspace, store, recorded: OnceLock::new() };
    let answer = store.query_derived(&indexer, |database| query(&Index { database, site: &site }));
    indexer.recorded.into_inner().transpose().and(answer)
}

impl Index<'_> {
    /// The start of a turn's prompt.
    pub(super) fn prompt(&self, id: &SessionId, turn: usize) -> rusqlite::Result<Option<String>> {
        let mut statement = self.database.prepare_cached("SELECT text FROM prompts WHERE session = ? AND turn = ?")?;
        statement.query_row(params![id.as_str(), turn as i64], |row| row.get(0)).optional()
    }

    /// What a session did to each file.
    pub(super) fn histories_of(&self, id: &SessionId) -> rusqlite::Result<Vec<(OsString, FileHistory)>> {
        let mut statement = self.database.prepare("SELECT name, steps FROM histories WHERE session = ?")?;
        let rows = statement.query_map([id.as_str()], |row| {
            Ok(decoded(row, 1)?.map(|history| row.get(0).map(|name| (OsString::from_vec(name), history))))
        })?;
        rows.filter_map(Result::transpose).map(|row| row?).collect()
    }

    /// The other files to which sessions have added some of these lines.
    fn related(&self, name: &OsStr, lines: &[Line]) -> rusqlite::Result<BTreeSet<OsString>> {
        let mut by_line = self.database.prepare_cached("SELECT history FROM marks WHERE line = ?")?;
        let mut numbers = BTreeSet::new();
        let marks: BTreeSet<_> =
            lines.iter().copied().chain([Line::of_file(lines)]).filter(|line| line.is_distinctive()).collect();
        for Line(line) in marks {
            let found = by_line
                .query_map([line], |row| row.get::<_, i64>(0))?
                .take(COMMON)
                .collect::<rusqlite::Result<Vec<_>>>()?;
            if found.len() < COMMON {
                numbers.extend(found);
            }
        }
        let mut by_number = self.database.prepare_cached("SELECT name FROM histories WHERE number = ?")?;
        let names =
            numbers.iter().map(|number| by_number.query_row([number], |row| row.get(0)).map(OsString::from_vec));
        names.filter(|other| other.as_ref().map_or(true, |other| other != name)).collect()
    }

    /// Replays the steps of the file `name`, and of those that its `lines` may have come from, until one `is_too_late`.
    pub(super) fn replay(
        &self,
        name: &OsStr,
        lines: &[Line],
        is_too_late: impl FnMut(&Step) -> bool,
    ) -> rusqlite::Result<Replay> {
        let mut by_name = self.database.prepare_cached("SELECT session, steps FROM histories WHERE name = ?")?;
        let names: Vec<_> = [name.to_owned()].into_iter().chain(self.related(name, lines)?).collect();
        let mut histories = Vec::new();
        for (file, name) in names.iter().enumerate() {
            let read = |row: &Row<'_>| Ok((session_id(row, 0)?, decoded::<FileHistory>(row, 1)?));
            for row in by_name.query_map([name.as_bytes()], read)? {
                let (session, history) = row?;
                let history = history.filter(|history| self.site.is_project_of(&history.origin));
                histories.extend(history.map(|history| Steps { file, session, steps: history.steps }));
            }
        }
        Ok(Replay::of(names, &histories, is_too_late))
    }
}
