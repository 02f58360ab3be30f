//! The store as the rest of the program and embedders use it.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::continuation::{Continuation, StoredMessage};
use super::current::{self, Pointer};
use super::folders::{Area, Folders};
use super::index::{self, IndexProgress, RankedQuery, RankedResults};
use super::journal::{self, Journal};
use super::left_out;
use super::lock::{self, Waiting};
use super::log::{self, Log};
use super::master::Scope;
use super::repair::{self, Repair};
use super::search::{self, SearchMode, SearchResults};
use super::summary::SessionSummary;
use super::transfer::{self, Arrival};
use super::writer::Writer;
use super::{
    cache, catch_up, derived, export, listing, purge, reader, redact, relocate, remote_notes, resolve, snapshots, trash,
};
use crate::error::Input;
use crate::record::snapshot::{Looks, PackCache, SharedPackCache, Site};
use crate::session::{ClaudeId, Head, Message, Parent, Session, SessionId};
use crate::workspace::Workspace;
use crate::{Error, Result, Warning, WarningKind};

/// The sessions of a workspace. Get one from [`Config::store`](crate::Config::store).
///
/// Reading never waits for a writer and sees a running turn as far as it has come.
/// Every method blocks its thread while it uses the disk.
#[derive(Debug, Clone)]
pub struct Store {
    folders: Folders,
    looks: Looks,
    packs: SharedPackCache,
}

impl Store {
    /// The name of the folder in a workspace that holds its session files, unless the settings name another.
    pub const DEFAULT_DIRECTORY: &str = crate::workspace::DEFAULT_DIRECTORY;

    /// The folder that holds the session files. It is created on the first write.
    pub fn directory(&self) -> &Path {
        self.folders.directory()
    }

    /// Where a session's file is.
    pub fn path(&self, id: &SessionId) -> PathBuf {
        self.folders.copy_path(id)
    }

    /// Whether the store has a session with this ID. Its file may not be written before its first turn has ended.
    pub fn has(&self, id: &SessionId) -> bool {
        self.folders.has(id)
    }

    /// Whether it has ever held a session. One that was only recorded into has no [directory](Self::directory).
    pub fn is_used(&self) -> bool {
        catch_up::is_used(&self.folders)
    }

    /// Writes the folder of session files again if it has vanished, as after `git clean -fdx`.
    ///
    /// The other methods do that too. This one also returns what has been mended since its last call, for the user to read.
    pub fn mend(&self) -> Vec<Warning> {
        self.caught_up().notices.take()
    }

    /// Every session, newest first. A file that cannot be read is listed with that status.
    pub fn list(&self) -> Result<Vec<SessionSummary>> {
        listing::list(self.caught_up())
    }

    /// Finds the session that a user means by an ID, a unique prefix of one, an exact title, `latest` or Claude Code's ID.
    pub fn resolve(&self, query: &str) -> Result<SessionId> {
        let id = resolve::resolve(self.caught_up(), query)?;
        catch_up::session(&self.folders, &id);
        Ok(id)
    }

    /// Searches titles, prompts, answers, calls and their full output, in any letter case.
    pub fn search(&self, query: &str, mode: SearchMode) -> Result<SearchResults> {
        search::search(self.caught_up(), query, mode)
    }

    /// Finds the sessions that have some of the words, in any form, best first.
    ///
    /// It first adds what is new to the index, and meanwhile tells `on_progress`. If that breaks, the search ends with
    /// an error, and the next one goes on where it stopped.
    pub fn search_ranked(
        &self,
        query: &RankedQuery,
        mut on_progress: impl FnMut(IndexProgress) -> ControlFlow<()>,
    ) -> Result<RankedResults> {
        index::search(self.caught_up(), query, &mut on_progress)
    }

    /// This work tree's current session, if it has one that still exists.
    pub fn current(&self) -> Option<SessionId> {
        let pointer = current::pointer(self.caught_up());
        pointer.session_id.or(pointer.one_off)
    }

    /// Makes a session the current one of this work tree.
    pub fn set_current(&self, id: &SessionId) -> Result<()> {
        current::point_to(&self.folders, &Pointer { session_id: Some(id.clone()), ..Pointer::default() })
    }

    /// Notes the session of a one-off turn. It becomes the current one only if the user has chosen none.
    pub fn set_one_off(&self, id: &SessionId) -> Result<()> {
        let chosen = current::pointer(&self.folders).session_id;
        current::point_to(
            &self.folders,
            &Pointer { session_id: chosen, is_handed_over: false, one_off: Some(id.clone()) },
        )
    }

    /// The session of the last turn: a one-off, or else the current one.
    pub fn last_used(&self) -> Option<SessionId> {
        let pointer = current::pointer(self.caught_up());
        pointer.one_off.or(pointer.session_id)
    }

    /// Makes a session the current one, and offers it to whoever would next start a new one.
    pub fn hand_over(&self, id: &SessionId) -> Result<()> {
        current::point_to(&self.folders, &Pointer { session_id: Some(id.clone()), is_handed_over: true, one_off: None })
    }

    /// The session that [`Self::hand_over`] left for the next turn, until one has used it up.
    pub fn handed_over(&self) -> Option<SessionId> {
        let pointer = current::pointer(self.caught_up());
        pointer.session_id.filter(|_| pointer.is_handed_over)
    }

    /// Rewrites a damaged session from its intact parts, and keeps the original.
    pub fn repair(&self, id: &SessionId) -> Result<Repair> {
        repair::repair(self.for_change()?, id)
    }

    /// Moves a session to the trash, from where [`Self::restore`] brings it back.
    pub fn delete(&self, id: &SessionId) -> Result<()> {
        self.ensure_not_in_claude_code(id)?;
        let folders = self.for_change()?;
        self.keep_from_coming_back(id);
        // If the two cannot be joined, as when one is damaged, the earlier one is kept among the originals.
        if let Ok(Some(Arrival { id: fork, fork_of: Some(_), .. })) = transfer::join_trashed(folders, id) {
            trash::delete(folders, &fork)?;
        }
        trash::delete(folders, id)
    }

    /// The sessions in the trash, newest first.
    pub fn list_trash(&self) -> Result<Vec<SessionSummary>> {
        listing::list(&self.caught_up().trash())
    }

    /// Like [`Self::resolve`], among the sessions in the trash.
    pub fn resolve_in_trash(&self, query: &str) -> Result<SessionId> {
        resolve::resolve(&self.caught_up().trash(), query)
    }

    /// Brings a session back from the trash. If its ID is in use again, the longer history wins, or the other becomes a fork.
    pub fn restore(&self, id: &SessionId) -> Result<()> {
        let folders = self.for_change()?;
        transfer::join_trashed(folders, id)?.map_or_else(|| trash::restore(folders, id), |_| Ok(()))
    }

    /// Removes a session for good, from the store and the trash, with its subagents, logs, kept originals,
    /// the copies that Claude Code kept of it, and the snapshots that only it needs. If it fails, a repeat finishes the job.
    pub fn purge(&self, id: &SessionId) -> Result<()> {
        self.ensure_not_in_claude_code(id)?;
        self.keep_from_coming_back(id);
        purge::purge(self.caught_up(), id)
    }

    /// The addresses of the remotes that are known to have a copy of a session. One may be empty if it is not known.
    pub fn remotes_of(&self, id: &SessionId) -> Vec<String> {
        remote_notes::holders(&self.folders, id)
    }

    /// A private folder for temporary copies of a session. A purge removes what a crash leaves in it.
    pub fn scratch_folder(&self, id: &SessionId) -> Result<PathBuf> {
        let folder = self.folders.prepare(Area::Scratch)?.join(id.as_str());
        crate::system::disk::ensure_folder_unsynced(&folder).map(|()| folder)
    }
}

/// What only the library itself uses.
impl Store {
    pub(crate) fn of(workspace: &Workspace, directory: Option<&Path>) -> Self {
        Self { folders: Folders::of(workspace, directory), looks: Looks::default(), packs: SharedPackCache::default() }
    }

    /// The same store for work beside Claude Code. It writes nothing into the work tree.
    pub(crate) fn in_background(&self) -> Self {
        Self { folders: self.folders.in_background(), ..self.clone() }
    }

    pub(crate) fn journal(&self, id: ClaudeId) -> Journal {
        Journal::of(&self.folders, id)
    }

    /// The session that another agent's session becomes here.
    pub(crate) fn session_of_source(&self, id: &str) -> SessionId {
        id.parse().map_or_else(|_| SessionId::derived_from(id), |id| self.journal(id).session_id())
    }

    pub(crate) fn is_in_background(&self) -> bool {
        self.folders.is_in_background()
    }

    /// Keeps this session from being imported or pulled unless the user asks for it.
    pub(crate) fn leave_out(&self, id: &SessionId) {
        left_out::add(&self.folders, id);
    }

    pub(crate) fn is_left_out(&self, id: &SessionId) -> bool {
        left_out::contains(&self.folders, id) && !self.has(id)
    }

    fn keep_from_coming_back(&self, id: &SessionId) {
        let is_imported = |(session, _): (Session, _)| session.head.metadata.settings.import.is_some();
        if !self.remotes_of(id).is_empty() || self.read(id, Scope::Live).is_ok_and(is_imported) {
            self.leave_out(id);
        }
    }

    pub(crate) fn journals(&self) -> Vec<Journal> {
        Journal::all(&self.folders)
    }

    /// It is an error if Claude Code is in the middle of one of the session's turns. It holds no lock meanwhile.
    fn ensure_not_in_claude_code(&self, id: &SessionId) -> Result<()> {
        match journal::busy_sessions(&self.folders).find(|(busy, _)| busy == id && !self.folders.is_in_background()) {
            Some((id, process)) => Err(Error::Busy { id, holder: format!("Claude Code, process {}", process.number) }),
            None => Ok(()),
        }
    }

    /// Has the user told of something with the next [`Self::mend`].
    pub(crate) fn notify(&self, notice: String) {
        self.folders.notices.add(notice);
    }

    /// The folders, brought up to date as far as possible: reading must work in a store that cannot be written.
    fn caught_up(&self) -> &Folders {
        let _ = catch_up::store(&self.folders);
        &self.folders
    }

    /// The folders for a change, which must not overlook a vault in the other place.
    fn for_change(&self) -> Result<&Folders> {
        relocate::take_in_other_vault(&self.folders)?;
        Ok(self.caught_up())
    }

    /// The folder with the masters, logs and snapshots.
    pub(crate) fn vault(&self) -> PathBuf {
        self.folders.vault()
    }

    /// The writer of a new session. Nothing is stored until that changes.
    pub(crate) fn create_writer(&self, id: SessionId) -> Writer {
        Writer::create(&self.folders, Head::new(id, jiff::Timestamp::now()))
    }

    /// The ID for a new session: the `wanted` one if no session has it, or else a random one.
    pub(crate) fn unused_id(&self, wanted: Option<&SessionId>) -> Result<SessionId> {
        let Some(id) = wanted else { return Ok(SessionId::random()) };
        let folders = self.for_change()?;
        if folders.has(id) || folders.trash().has(id) {
            let place = if folders.has(id) {
                folders.copy_path(id).display().to_string()
            } else {
                "a session in the trash".to_owned()
            };
            return Err(Error::invalid(
                Input::SessionId,
                format!("the ID {id} is in use by {place}; resume that session, or choose another ID"),
            ));
        }
        Ok(id.clone())
    }

    /// The writer of a new subagent. Its file names the parent from the start, so no crash can leave it as a session of the user's.
    pub(crate) fn create_subagent_writer(&self, id: SessionId, parent: SessionId) -> Writer {
        let mut head = Head::new(id, jiff::Timestamp::now());
        head.metadata.settings.parent = Some(Parent { session_id: parent, turn: None, messages: 0 });
        Writer::create(&self.folders, head)
    }

    /// Takes a stored session's lock. A turn that is open stays open, since it may still be running on another machine.
    pub(crate) fn open_writer(&self, id: &SessionId, wait: bool, scope: Scope) -> Result<Writer> {
        while wait && self.ensure_not_in_claude_code(id).is_err() {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        self.ensure_not_in_claude_code(id)?;
        Writer::open(self.for_change()?, id, if wait { Waiting::Yes } else { Waiting::No }, scope)
    }

    /// Takes the lock of a session that need not exist yet, for so short a time that others wait for it.
    pub(crate) fn open_briefly(&self, id: &SessionId) -> Result<Writer> {
        self.ensure_not_in_claude_code(id)?;
        let folders = self.for_change()?;
        match Writer::open(folders, id, Waiting::Briefly, Scope::Whole) {
            // Another process may store it before the lock is free.
            Err(Error::NoSuchSession { .. }) => Writer::locked(folders, id, Waiting::Briefly, Scope::Whole),
            opened => opened,
        }
    }

    /// Stores a whole new session at once, with the times in its head.
    pub(crate) fn store_new(&self, head: Head, messages: Vec<Message>) -> Result<()> {
        let mut writer = Writer::claim(self.for_change()?, &head.session_id)?;
        let mut session = Session { head, messages: Vec::new() };
        for message in messages {
            session.push(message);
        }
        session.head.metadata.last_status = None;
        writer.replace(Continuation::whole(
            session.head,
            session.messages.into_iter().map(StoredMessage::of).collect(),
        ))?;
        writer.save_copy().map(drop)
    }

    /// A session's head. Nothing is mended, so whoever opens the session next still hears of any damage.
    pub(crate) fn peek(&self, id: &SessionId) -> Option<Head> {
        reader::read(&self.folders, id, Scope::Live).ok().map(|(session, _)| session.head)
    }

    /// A session as it stands, and what was wrong with its files.
    pub(crate) fn read(&self, id: &SessionId, scope: Scope) -> Result<(Session, Vec<Warning>)> {
        catch_up::session(self.caught_up(), id);
        let (session, faults) = reader::read(&self.folders, id, scope)?;
        Ok((session, Warning::all(WarningKind::Store, faults)))
    }

    pub(crate) fn is_running(&self, id: &SessionId) -> bool {
        lock::is_running(&self.folders, id) || self.ensure_not_in_claude_code(id).is_err()
    }

    pub(crate) fn full_text(&self, id: &SessionId, message: &Message) -> String {
        log::full_text(&self.folders, id, message)
    }

    /// The name and the text of the log that a message points to.
    pub(crate) fn log_of(&self, id: &SessionId, message: &Message) -> Option<(String, String)> {
        log::of_message(&self.folders, id, message)
    }

    pub(crate) fn read_remote_note<T: DeserializeOwned>(&self, id: &SessionId, name: &str) -> Option<T> {
        remote_notes::read(&self.folders, id, name)
    }

    pub(crate) fn write_remote_note(&self, id: &SessionId, name: &str, note: &impl Serialize) -> Result<()> {
        remote_notes::write(&self.folders, id, name, note)
    }

    /// The folder for files that only save time. It is created if need be.
    pub(crate) fn cache_folder(&self) -> Result<PathBuf> {
        self.folders.prepare(Area::Cache)
    }

    pub(crate) fn standalone_log(&self) -> Result<Log> {
        Log::standalone(&self.folders)
    }

    pub(crate) fn fork(&self, id: &SessionId, branch: impl FnOnce(&Session) -> Result<(Head, usize)>) -> Result<Head> {
        catch_up::session(self.for_change()?, id);
        transfer::fork(&self.folders, id, branch)
    }

    pub(crate) fn export(&self, id: &SessionId) -> Result<String> {
        catch_up::session(self.caught_up(), id);
        export::export(&self.folders, id)
    }

    pub(crate) fn import(&self, path: &Path) -> Result<Option<transfer::Arrival>> {
        transfer::import(self.for_change()?, path)
    }

    pub(crate) fn import_in_place_of(&self, path: &Path) -> Result<Arrival> {
        relocate::take_in_other_vault(&self.folders)?;
        transfer::import_in_place_of(&self.folders, path)
    }

    /// The summaries of a session's subagents, without those in the trash.
    pub(crate) fn list_subagents(&self, id: &SessionId) -> Result<Vec<SessionSummary>> {
        Ok(purge::subagents_among(self.list()?, &self.folders, id))
    }

    pub(crate) fn subagents_of(&self, id: &SessionId) -> Result<Vec<SessionId>> {
        purge::subagents_of(self.caught_up(), id)
    }

    pub(crate) fn redact(&self, id: &SessionId, secrets: &[String]) -> Result<usize> {
        self.ensure_not_in_claude_code(id)?;
        redact::redact(self.for_change()?, id, secrets)
    }

    /// Tells the user of packs in which a read has met damage.
    pub(crate) fn report_damaged_packs(&self, packs: &[PathBuf]) {
        for pack in packs {
            self.folders
                .notices
                .add(format!("some snapshots are damaged, so calls may be missing here; see {}", pack.display()));
        }
    }

    pub(crate) fn read_cached<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        cache::read_cached(&self.folders, name)
    }

    pub(crate) fn take_cached<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        cache::take_cached(&self.folders, name)
    }

    /// Brings a derived database up to date, and runs a query on it.
    pub(crate) fn query_derived<T>(
        &self,
        derivation: &impl derived::Derivation,
        query: impl Fn(&rusqlite::Connection) -> Result<T, derived::Fault>,
    ) -> Result<T> {
        derived::query(self.caught_up(), derivation, query)
    }

    pub(crate) fn remove_cached(&self, name: &str) -> Result<()> {
        crate::system::disk::remove(&self.folders.area(Area::Cache).join(name))
    }

    pub(crate) fn write_cached(&self, name: &str, value: &impl Serialize) {
        cache::write_cached(&self.folders, name, value);
    }

    /// Where the snapshots of a work tree are kept. The folder is created if need be.
    pub(crate) fn snapshot_site(&self, workspace: &Workspace) -> Result<Site> {
        relocate::take_in_other_vault(&self.folders)?;
        self.folders.prepare(Area::Checkpoints).map(|_| self.site_for_reading(workspace))
    }

    /// The same, and nothing is created.
    pub(crate) fn site_for_reading(&self, workspace: &Workspace) -> Site {
        Site::new(
            workspace.clone(),
            self.folders.area(Area::Checkpoints),
            self.directory().to_owned(),
            self.folders.is_default(),
            self.looks.clone(),
            self.pack_cache(),
        )
    }

    /// While this is held, no index of a pack is read twice.
    pub(crate) fn pack_cache(&self) -> PackCache {
        self.packs.get()
    }

    pub(crate) fn has_snapshots(&self) -> bool {
        crate::system::disk::exists(&self.folders.area(Area::Checkpoints))
    }

    pub(crate) fn merge_snapshots(&self, cancel: &CancellationToken) -> Result<()> {
        snapshots::merge(&self.folders, &self.pack_cache(), cancel)
    }

    /// It comes after a turn, since a running turn's last scan is only in memory.
    pub(crate) fn prune_snapshots(&self, cancel: &CancellationToken) -> Result<()> {
        snapshots::prune(&self.folders, cancel)
    }

    #[cfg(test)]
    pub(super) fn folders(&self) -> &Folders {
        &self.folders
    }
}
