//! The folder of session files, and the journals, locks and logs hidden inside it.
//!
//! A [`Writer`] holds a session's lock and appends to its journal. Everything on [`Store`] reads,
//! or takes the lock for one short change.

mod cache;
mod current;
mod disk;
mod document;
mod foreign;
mod journal;
mod layout;
mod listing;
mod lock;
mod log;
mod repair;
mod search;
mod transfer;
mod trash;
mod writer;

#[cfg(test)]
mod fault_tests;

use std::io;
use std::path::{Path, PathBuf};

pub use listing::{SessionStatus, SessionSummary};
pub(crate) use log::Log;
pub use repair::Repair;
pub use search::{SearchHit, SearchResults};
pub(crate) use writer::Writer;

pub(crate) use document::Scope;
pub(crate) use journal::Change;

use self::document::Document;
use crate::session::{Digest, Session, SessionId};
use crate::workspace::Workspace;
use crate::{Error, Result};

pub(crate) const DEFAULT_DIRECTORY: &str = ".port_sessions";
const HIDDEN: &str = ".qport";

/// The sessions of a workspace. Get one from [`Config::store`](crate::Config::store).
///
/// Reading never waits for a writer and sees a running turn as far as it has come.
#[derive(Debug, Clone)]
pub struct Store {
    directory: PathBuf,
    /// Names this work tree among those that share the store.
    tree_key: String,
    is_default: bool,
}

/// The hidden subfolders.
#[derive(Debug, Clone, Copy, strum::AsRefStr)]
#[strum(serialize_all = "snake_case")]
enum Area {
    Cache,
    Checkpoints,
    Current,
    Journals,
    Locks,
    Logs,
    Originals,
    Trash,
}

impl Store {
    pub(crate) fn of(workspace: &Workspace, directory: Option<&Path>) -> Self {
        let default = workspace.main_root().join(DEFAULT_DIRECTORY);
        let directory = directory.map_or_else(|| default.clone(), |directory| workspace.resolve(directory));
        let is_default = directory == default;
        // The default store moves with its repository, so there the key must not be a path.
        let tree = match workspace.worktree_name() {
            _ if !is_default => Some(workspace.root().as_os_str()),
            name => name.map(|name| name.as_os_str()),
        };
        let tree_key =
            tree.map_or_else(|| "main".to_owned(), |name| Digest::of(name.as_encoded_bytes()).as_str().to_owned());
        Self { directory, tree_key, is_default }
    }

    /// The folder that holds the session files. It is created on the first write.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Finds the session that a user means by an ID, a unique prefix of one, an exact title or `latest`.
    pub fn resolve(&self, query: &str) -> Result<SessionId> {
        self.resolve_in(&self.directory, query)
    }

    fn resolve_in(&self, folder: &Path, query: &str) -> Result<SessionId> {
        let query = query.trim();
        if let Ok(id) = query.strip_suffix(".json").unwrap_or(query).parse()
            && file_in(folder, &id).symlink_metadata().is_ok()
        {
            return Ok(id);
        }
        let sessions = self.list_in(folder)?;
        let prefix = query.to_ascii_lowercase();
        let has_prefix = |id: &str| {
            id.starts_with(query) || [id, id.trim_start_matches("sess_")].iter().any(|id| id.starts_with(&prefix))
        };
        let mut candidates: Vec<_> = match query {
            "" => Vec::new(),
            "latest" => sessions.iter().take(1).collect(),
            _ => sessions.iter().filter(|session| session.title == query).collect(),
        };
        if candidates.is_empty() && !query.is_empty() {
            candidates.extend(sessions.iter().filter(|session| has_prefix(session.session_id.as_str())));
        }
        let mut candidates: Vec<_> = candidates.into_iter().map(|session| session.session_id.clone()).collect();
        match candidates.len() {
            0 => Err(Error::NoSuchSession { query: query.to_owned(), directory: folder.to_owned() }),
            1 => Ok(candidates.swap_remove(0)),
            _ => Err(Error::AmbiguousSession { query: query.to_owned(), candidates }),
        }
    }

    /// A session as it stands, a reply that is arriving included, and what was wrong with its files.
    pub(crate) fn read(&self, id: &SessionId, scope: Scope) -> Result<(Session, Vec<String>)> {
        let mut document = self.read_document(id, scope)?;
        document.keep_partial_reply();
        Ok((document.session, document.warnings))
    }

    fn read_document(&self, id: &SessionId, scope: Scope) -> Result<Document> {
        // Journal first: a fold in between then costs nothing, since the file has its records.
        let journal_path = self.journal_path(id);
        let journal = disk::read_if_present(&journal_path)?;
        let mut document = match Document::read(id, &self.path(id), scope) {
            Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => {
                return Err(Error::NoSuchSession { query: id.to_string(), directory: self.directory.clone() });
            }
            other => other?,
        };
        if let Some(journal) = journal {
            journal::replay(&journal, &journal_path, &mut document);
        }
        Ok(document)
    }

    /// Where a session's file is.
    pub fn path(&self, id: &SessionId) -> PathBuf {
        file_in(&self.directory, id)
    }

    /// The object database of the snapshots, which all sessions share.
    pub(crate) fn snapshot_folder(&self) -> Result<PathBuf> {
        let folder = self.prepare(Area::Checkpoints)?;
        disk::ensure_folder(&folder.join("objects")).map(|_| folder)
    }

    /// Runs `work` on threads that end with it. Rayon's global pool is the embedding program's.
    fn in_parallel<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        const MAX_THREADS: usize = 8;
        let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().map_err(io::Error::other);
        Ok(pool.map_err(Error::io("start threads to read", &self.directory))?.install(work))
    }

    fn area(&self, area: Area) -> PathBuf {
        self.directory.join(HIDDEN).join(area.as_ref())
    }

    fn journal_path(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Journals).join(format!("{id}.jsonl"))
    }

    /// Where the next version of a session's file is written. The lock makes the fixed name safe.
    fn draft_path(&self, id: &SessionId) -> PathBuf {
        self.area(Area::Journals).join(format!("{id}.draft"))
    }

    /// Creates a hidden subfolder, and the store around it.
    fn prepare(&self, area: Area) -> Result<PathBuf> {
        let hidden = self.directory.join(HIDDEN);
        if !self.is_default
            && let Some(parent) = self.directory.parent()
        {
            std::fs::create_dir_all(parent).map_err(Error::io("create", parent))?;
        }
        let is_new = disk::ensure_folder(&self.directory)?;
        // A folder that the user chose, and that was there, may hold files that git should see.
        let ignored = if is_new || self.is_default { &self.directory } else { &hidden };
        let was_unused = disk::ensure_folder(&hidden)?;
        let ignore_file = ignored.join(".gitignore");
        if (was_unused || self.is_default) && ignore_file.symlink_metadata().is_err() {
            disk::write(&mut disk::create(&ignore_file)?, b"*\n", &ignore_file)?;
        }
        let folder = self.area(area);
        disk::ensure_folder(&folder)?;
        Ok(folder)
    }

    /// Creates a session's own folder in a hidden subfolder.
    fn prepare_for(&self, area: Area, id: &SessionId) -> Result<PathBuf> {
        let folder = self.prepare(area)?.join(id.as_str());
        disk::ensure_folder(&folder)?;
        Ok(folder)
    }

    /// Copies a file that is about to be replaced or removed to where it stays until a purge.
    fn keep_original(&self, id: &SessionId, path: &Path) -> Result<PathBuf> {
        let bytes = disk::read(path)?;
        // Named for its content, so that an attempt that failed half-way leaves no second copy.
        let name = Path::new(Digest::of(&bytes).as_str()).with_extension(path.extension().unwrap_or_default());
        let copy = self.prepare_for(Area::Originals, id)?.join(name);
        disk::replace(&copy, &copy.with_extension("draft"), |file| io::Write::write_all(file, &bytes))?;
        Ok(copy)
    }
}

fn file_in(folder: &Path, id: &SessionId) -> PathBuf {
    folder.join(format!("{id}.json"))
}
