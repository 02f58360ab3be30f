//! The store as the rest of the program and embedders use it.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::current::{self, Pointer};
use super::document::Scope;
use super::folders::{Area, Folders};
use super::listing::{self, SessionSummary};
use super::log::{self, Log};
use super::repair::{self, Repair};
use super::search::{self, SearchResults};
use super::writer::Writer;
use super::{cache, lock, reader, resolve, transfer, trash};
use crate::Result;
use crate::session::{Head, Message, Session, SessionId};
use crate::workspace::Workspace;

/// The sessions of a workspace. Get one from [`Config::store`](crate::Config::store).
///
/// Reading never waits for a writer and sees a running turn as far as it has come.
/// Every method blocks its thread while it uses the disk.
#[derive(Debug, Clone)]
pub struct Store {
    folders: Folders,
}

impl Store {
    /// The folder that holds the session files. It is created on the first write.
    pub fn directory(&self) -> &Path {
        self.folders.directory()
    }

    /// Where a session's file is.
    pub fn path(&self, id: &SessionId) -> PathBuf {
        self.folders.path(id)
    }

    /// Every session, newest first. A file that cannot be read is listed with that status.
    pub fn list(&self) -> Result<Vec<SessionSummary>> {
        listing::list_in(&self.folders, self.directory())
    }

    /// Finds the session that a user means by an ID, a unique prefix of one, an exact title or `latest`.
    pub fn resolve(&self, query: &str) -> Result<SessionId> {
        resolve::resolve_in(&self.folders, self.directory(), query)
    }

    /// Searches titles, prompts, answers, calls and their full output for a text, in any letter case.
    pub fn search(&self, query: &str) -> Result<SearchResults> {
        search::search(&self.folders, query)
    }

    /// This work tree's current session, if it has one that still exists.
    pub fn current(&self) -> Option<SessionId> {
        current::pointer(&self.folders).map(|pointer| pointer.session_id)
    }

    /// Makes a session the current one of this work tree, which `qport send` continues.
    pub fn set_current(&self, id: &SessionId) -> Result<()> {
        current::point_to(&self.folders, &Pointer { session_id: id.clone(), is_handed_over: false })
    }

    /// Makes a session the current one, and offers it to whoever would next start a new one.
    #[doc(hidden)]
    pub fn hand_over(&self, id: &SessionId) -> Result<()> {
        current::point_to(&self.folders, &Pointer { session_id: id.clone(), is_handed_over: true })
    }

    /// The session that [`Self::hand_over`] left for the next turn, until one has used it up.
    #[doc(hidden)]
    pub fn handed_over(&self) -> Option<SessionId> {
        current::pointer(&self.folders).filter(|pointer| pointer.is_handed_over).map(|pointer| pointer.session_id)
    }

    /// Rewrites a damaged session from its intact parts, and keeps the original.
    pub fn repair(&self, id: &SessionId) -> Result<Repair> {
        repair::repair(&self.folders, id)
    }

    /// Moves a session to the trash, from where [`Self::restore`] brings it back.
    pub fn delete(&self, id: &SessionId) -> Result<()> {
        trash::delete(&self.folders, id)
    }

    /// The sessions in the trash, newest first.
    pub fn list_trash(&self) -> Result<Vec<SessionSummary>> {
        listing::list_in(&self.folders, &self.folders.area(Area::Trash))
    }

    /// Like [`Self::resolve`], among the sessions in the trash.
    pub fn resolve_in_trash(&self, query: &str) -> Result<SessionId> {
        resolve::resolve_in(&self.folders, &self.folders.area(Area::Trash), query)
    }

    /// Brings a session back from the trash.
    pub fn restore(&self, id: &SessionId) -> Result<()> {
        trash::restore(&self.folders, id)
    }

    /// Removes a session for good, from the store and the trash, with its logs and kept originals.
    pub fn purge(&self, id: &SessionId) -> Result<()> {
        trash::purge(&self.folders, id)
    }
}

/// What only the library itself uses.
impl Store {
    pub(crate) fn of(workspace: &Workspace, directory: Option<&Path>) -> Self {
        Self { folders: Folders::of(workspace, directory) }
    }

    /// The writer of a new session. Nothing is stored until that changes.
    pub(crate) fn create_writer(&self) -> Writer {
        Writer::create(self.folders.clone())
    }

    /// Takes a stored session's lock, and finishes what a crash left undone.
    pub(crate) fn open_writer(&self, id: &SessionId, wait: bool, scope: Scope) -> Result<Writer> {
        Writer::open(self.folders.clone(), id, wait, scope)
    }

    /// Stores a whole new session at once, with the times in its head.
    pub(crate) fn store_new(&self, head: Head, messages: Vec<Message>) -> Result<()> {
        Writer::store_new(self.folders.clone(), head, messages)
    }

    /// A session as it stands, and what was wrong with its files.
    pub(crate) fn read(&self, id: &SessionId, scope: Scope) -> Result<(Session, Vec<String>)> {
        reader::read(&self.folders, id, scope)
    }

    pub(crate) fn is_running(&self, id: &SessionId) -> bool {
        lock::is_running(&self.folders, id)
    }

    pub(crate) fn full_text(&self, id: &SessionId, message: &Message) -> String {
        log::full_text(&self.folders, id, message)
    }

    pub(crate) fn standalone_log(&self) -> Result<Log> {
        Log::standalone(&self.folders)
    }

    pub(crate) fn fork(&self, id: &SessionId, branch: impl FnOnce(&Session) -> Result<(Head, usize)>) -> Result<Head> {
        transfer::fork(&self.folders, id, branch)
    }

    pub(crate) fn export(&self, id: &SessionId) -> Result<String> {
        transfer::export(&self.folders, id)
    }

    pub(crate) fn import(&self, path: &Path) -> Result<Option<(SessionId, usize)>> {
        transfer::import(&self.folders, path)
    }

    pub(crate) fn read_cached<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        cache::read_cached(&self.folders, name)
    }

    pub(crate) fn write_cached(&self, name: &str, value: &impl Serialize) {
        cache::write_cached(&self.folders, name, value);
    }

    pub(crate) fn snapshot_folder(&self) -> Result<PathBuf> {
        self.folders.snapshot_folder()
    }

    #[cfg(test)]
    pub(super) fn folders(&self) -> &Folders {
        &self.folders
    }
}
