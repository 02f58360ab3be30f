//! Databases that are derived from the sessions, and can be deleted at any time.
//!
//! No turn writes to them: a query first adds what is new. A purge or a redaction removes them with the rest of the cache.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rayon::prelude::*;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Row, Transaction, TransactionBehavior, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::folders::{Area, Folders};
use super::receipt::Stamps;
use super::{catch_up, listing};
use crate::session::SessionId;
use crate::system::disk::{self, Stamp};
use crate::{Error, Result};

/// Another process may be building the database, and doing the same work again would take no less.
const BUSY_TIMEOUT: Duration = Duration::from_mins(30);
/// So much is read for one transaction. An update that is stopped keeps the earlier ones.
const BATCH_BYTES: u64 = 16 << 20;

/// What each database knows of its sessions. One without `stamps` could not be read whole, and is tried again.
const LEDGER: &str = "
    CREATE TABLE ledger(id TEXT PRIMARY KEY, stamps BLOB, parent TEXT) WITHOUT ROWID;
    CREATE INDEX incomplete ON ledger(id) WHERE stamps IS NULL;
    CREATE INDEX by_parent ON ledger(parent) WHERE parent IS NOT NULL;
    CREATE TABLE folders(row INTEGER PRIMARY KEY, stamps BLOB);
";

/// Why a query of one database has no answer.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("it was stopped")]
    Stopped,
    #[error(transparent)]
    Index(#[from] rusqlite::Error),
    #[error(transparent)]
    Store(#[from] Error),
}

/// Runs `attempt` on a database in the cache. One that is damaged is built again.
pub(super) fn with_database<T>(
    folders: &Folders,
    name: &str,
    schema: &str,
    mut attempt: impl FnMut(&Connection) -> Result<T, Fault>,
) -> Result<T> {
    let path = folders.area(Area::Cache).join(name);
    let mut attempt = |opened: rusqlite::Result<Connection>| attempt(&prepared(opened?, schema)?);
    let into_error = |fault: Fault| match fault {
        Fault::Store(error) => error,
        Fault::Stopped => Error::io("update", &path)(io::ErrorKind::Interrupted.into()),
        Fault::Index(error) => Error::io("use", &path)(io::Error::other(error)),
    };
    for _ in 0..2 {
        if !has_file(folders, &path) {
            break;
        }
        match attempt(Connection::open(&path)) {
            Err(Fault::Index(error)) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => break,
            Err(Fault::Index(_)) => drop(disk::remove(&path)),
            outcome => return outcome.map_err(into_error),
        }
    }
    // Reading must work in a store that cannot be written.
    attempt(Connection::open_in_memory()).map_err(into_error)
}

/// Whether the database has a plain file, which only the user can read. It is created if need be.
fn has_file(folders: &Folders, path: &Path) -> bool {
    match path.symlink_metadata() {
        // It must not be opened here: closing it would drop the locks of SQLite's other connections in this process.
        Ok(found) => found.is_file() && disk::has_folder(&folders.area(Area::Cache)).unwrap_or(false),
        // A folder that holds no session of qport's is left as it is.
        Err(_) => {
            disk::exists(&folders.vault())
                && folders.prepare(Area::Cache).and_then(|_| disk::open_or_create(path)).is_ok()
        }
    }
}

fn prepared(database: Connection, schema: &str) -> rusqlite::Result<Connection> {
    database.busy_timeout(BUSY_TIMEOUT)?;
    // A store can arrive with a checkout.
    database.pragma_update(None, "trusted_schema", false)?;
    if !database.table_exists(None, "ledger")? {
        let change = begin(&database)?;
        // Another process may have been quicker.
        if !change.table_exists(None, "ledger")? {
            change.execute_batch(&[LEDGER, schema].concat())?;
        }
        change.commit()?;
    }
    Ok(database)
}

/// Keeps other writers out until it is committed or dropped.
fn begin(database: &Connection) -> rusqlite::Result<Transaction<'_>> {
    Transaction::new_unchecked(database, TransactionBehavior::Immediate)
}

/// How a database's tables follow from each session.
pub(crate) trait Derivation: Sync {
    type Rows: Send + Default;

    const FILE_NAME: &'static str;
    const SCHEMA: &'static str;

    /// Several sessions are read at once.
    fn read(&self, id: &SessionId) -> Derived<Self::Rows>;

    /// Puts these rows in the place of all that the session had.
    fn replace(database: &Connection, id: &SessionId, rows: Self::Rows) -> rusqlite::Result<()>;
}

pub(crate) struct Derived<T> {
    pub rows: T,
    /// The session on whose presence the rows depend.
    pub parent: Option<SessionId>,
    pub is_complete: bool,
}

pub(super) fn query<D: Derivation, T>(
    folders: &Folders,
    derivation: &D,
    query: impl Fn(&Connection) -> Result<T, Fault>,
) -> Result<T> {
    with_database(folders, D::FILE_NAME, D::SCHEMA, |database| {
        let ledger = Ledger(database);
        ledger.update(folders, &mut |_, _| true, |batch| {
            let read = |(id, stamps): &(SessionId, Stamps)| (*stamps != Stamps::default()).then(|| derivation.read(id));
            let all: Vec<_> = listing::in_parallel(folders, || batch.par_iter().map(read).collect())?;
            for ((id, stamps), derived) in batch.iter().zip(all) {
                match &derived {
                    Some(derived) => ledger.put(id, derived.is_complete.then_some(*stamps), derived.parent.as_ref())?,
                    None => ledger.remove(id)?,
                }
                D::replace(database, id, derived.map(|derived| derived.rows).unwrap_or_default())?;
            }
            Ok(())
        })?;
        // One transaction spares each statement its own locking.
        let _reading = database.unchecked_transaction()?;
        query(database)
    })
}

/// The stamps of the folders in which any change to a session shows.
type FolderStamps = [Option<Stamp>; 3];

/// Which sessions a database has, and how their files were then.
pub(super) struct Ledger<'a>(pub &'a Connection);

impl Ledger<'_> {
    /// Hands the sessions that are new, changed or gone to `take_in`, a batch for each transaction. Those that are gone
    /// have the default stamps. It stops unless `goes_on`, which is told how many of how many are done.
    pub(super) fn update(
        &self,
        folders: &Folders,
        goes_on: &mut dyn FnMut(usize, usize) -> bool,
        mut take_in: impl FnMut(&[(SessionId, Stamps)]) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        // Every writer makes a file among the locks, and so changes that folder. So does a file that someone puts among the others.
        let now: FolderStamps = [folders.area(Area::Locks), folders.master_folder(), folders.copy_folder()]
            .map(|folder| Stamp::at(&folder));
        let is_trustworthy = now.iter().flatten().all(has_settled);
        let noted = self.0.query_row("SELECT stamps FROM folders", [], |row| decoded(row, 0)).optional()?.flatten();
        let is_unchanged = noted == Some(now);
        let mut stale = if is_unchanged { self.stale_among_open(folders)? } else { self.stale_among_all(folders)? };
        stale.sort_by_key(|(_, stamps)| stamps.copy.or(stamps.master).map(Stamp::changed_at));

        let mut done = 0;
        while done < stale.len() {
            if !goes_on(done, stale.len()) {
                return Err(Fault::Stopped);
            }
            let mut bytes = 0;
            let batch = stale[done..].iter().take_while(|(_, stamps)| {
                let has_room = bytes < BATCH_BYTES;
                bytes += stamps.master.or(stamps.copy).map_or(0, Stamp::size);
                has_room
            });
            let ids: Vec<_> = batch.map(|(id, _)| id).collect();
            done += ids.len();
            let change = begin(self.0)?;
            let caught_up = |id: &SessionId| {
                catch_up::session(folders, id);
                (id.clone(), Stamps::of(folders, id))
            };
            take_in(&listing::in_parallel(folders, || ids.into_par_iter().map(caught_up).collect::<Vec<_>>())?)?;
            change.commit()?;
        }
        if !is_unchanged {
            let stamps = is_trustworthy.then(|| encoded(&now)).transpose()?;
            // If this cannot be noted, as in a store that is read-only, the next query only looks again.
            let _ = self.0.execute("INSERT OR REPLACE INTO folders VALUES (0, ?)", [stamps]);
        }
        Ok(())
    }

    /// `None` if it does not know the session, or not all of it.
    pub(super) fn stamps(&self, id: &SessionId) -> rusqlite::Result<Option<Stamps>> {
        let mut statement = self.0.prepare_cached("SELECT stamps FROM ledger WHERE id = ?")?;
        Ok(statement.query_row([id.as_str()], |row| decoded(row, 0)).optional()?.flatten())
    }

    pub(super) fn put(
        &self,
        id: &SessionId,
        stamps: Option<Stamps>,
        parent: Option<&SessionId>,
    ) -> rusqlite::Result<()> {
        let values = params![id.as_str(), stamps.as_ref().map(encoded).transpose()?, parent.map(SessionId::as_str)];
        self.0.prepare_cached("INSERT OR REPLACE INTO ledger VALUES (?, ?, ?)")?.execute(values).map(drop)
    }

    pub(super) fn remove(&self, id: &SessionId) -> rusqlite::Result<()> {
        self.0.prepare_cached("DELETE FROM ledger WHERE id = ?")?.execute([id.as_str()]).map(drop)
    }

    fn ids(&self, sql: &str, values: impl rusqlite::Params) -> rusqlite::Result<Vec<SessionId>> {
        self.0.prepare_cached(sql)?.query_map(values, |row| session_id(row, 0))?.collect()
    }

    /// Those that have changed of the sessions that are running, have crashed or could not be read.
    fn stale_among_open(&self, folders: &Folders) -> Result<Vec<(SessionId, Stamps)>, Fault> {
        let incomplete = self.ids("SELECT id FROM ledger WHERE stamps IS NULL", [])?;
        let mut stale: HashMap<_, _> = incomplete.iter().map(|id| (id.clone(), Stamps::of(folders, id))).collect();
        for id in listing::ids_in(folders, Area::Locks)? {
            let stamps = Stamps::of(folders, &id);
            if self.stamps(&id)?.unwrap_or_default() != stamps {
                stale.insert(id, stamps);
            }
        }
        Ok(stale.into_iter().collect())
    }

    fn stale_among_all(&self, folders: &Folders) -> Result<Vec<(SessionId, Stamps)>, Fault> {
        let mut statement = self.0.prepare("SELECT id, stamps FROM ledger")?;
        let known = statement.query_map([], |row| Ok((session_id(row, 0)?, decoded::<Stamps>(row, 1)?)))?;
        let mut known = known.collect::<rusqlite::Result<HashMap<_, _>>>()?;
        let mut stale = listing::in_parallel(folders, || listing::stamps_of_all(folders))??;
        let mut came_or_went: Vec<_> =
            stale.keys().filter(|id| !known.is_empty() && !known.contains_key(id)).cloned().collect();
        stale.retain(|id, stamps| known.remove(id) != Some(Some(*stamps)));
        came_or_went.extend(known.keys().cloned());
        stale.extend(known.into_keys().map(|id| (id, Stamps::default())));
        for parent in came_or_went {
            for id in self.ids("SELECT id FROM ledger WHERE parent = ?", [parent.as_str()])? {
                stale.entry(id).or_insert_with_key(|id| Stamps::of(folders, id));
            }
        }
        Ok(stale.into_iter().collect())
    }
}

/// Whether another change would get another stamp. A file system's clock may tick only every few milliseconds, or seconds.
fn has_settled(stamp: &Stamp) -> bool {
    let (seconds, nanoseconds) = stamp.changed_at();
    let tick = if nanoseconds == 0 { SignedDuration::from_secs(3) } else { SignedDuration::from_millis(50) };
    Timestamp::new(seconds, nanoseconds as i32).is_ok_and(|changed| Timestamp::now().duration_since(changed) > tick)
}

pub(crate) fn session_id(row: &Row<'_>, column: usize) -> rusqlite::Result<SessionId> {
    row.get::<_, String>(column)?.try_into().map_err(unusable)
}

pub(crate) fn encoded(value: &impl Serialize) -> rusqlite::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(unusable)
}

pub(crate) fn decoded<T: DeserializeOwned>(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<T>> {
    row.get_ref(column)?.as_blob_or_null()?.map(|bytes| postcard::from_bytes(bytes).map_err(unusable)).transpose()
}

fn unusable(cause: impl std::error::Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::types::FromSqlError::other(cause).into()
}
