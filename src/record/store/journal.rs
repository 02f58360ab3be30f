//! Where the hooks of a session in Claude Code leave what they saw, until it is taken into the master.
//!
//! Each hook is a process of its own, and several run at once. So each entry is a file, and nobody needs a lock.
//! The bytes are inverted, as in a master.

use std::fs::{File, Metadata};
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::folders::{Area, Folders};
use super::{frame, remote_notes};
use crate::session::{ClaudeId, Digest, SessionId};
use crate::system::disk::{self, Stamp};
use crate::system::process::ProcessId;
use crate::{Error, Result};

const ENTRIES: &str = "entries";
const CALLS: &str = "calls";
/// A journal that has ended may be removed just as its session is resumed.
const MAX_ATTEMPTS: usize = 3;
/// The note that names the fork in which a session goes on here, after another machine has kept its ID.
const SUCCESSOR: &str = "successor";

/// The journal of one session.
#[derive(Debug, Clone)]
pub(crate) struct Journal {
    pub claude_id: ClaudeId,
    folders: Folders,
}

/// A small file beside the entries.
#[derive(Debug, Clone, Copy, strum::AsRefStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Mark {
    /// A [`Progress`].
    Progress,
    /// The ID of the last prompt.
    Prompt,
    /// When a permission dialog last opened.
    Dialog,
    /// The ID of a call that the mod has seen waiting for permission, and not starting yet.
    Waiting,
    /// A background job may be running.
    Job,
    /// The work tree could not be scanned, and is not tried again.
    Unwatched,
    /// A hook has waited in vain for the snapshots' lock.
    Locked,
    /// When the journal was last asked to be taken in.
    Synced,
    /// The remote may lack a part of the session. This alone outlasts the session's end.
    Unpushed,
}

/// Claude Code's process, and its transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub process: ProcessId,
    pub transcript: PathBuf,
}

/// How far the journal and the transcript have been taken in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub source: Source,
    pub transcript: Option<Stamp>,
    /// The entries that had to stay.
    pub pending: Vec<String>,
    /// Whether they only wait for the transcript to catch up.
    pub is_lagging: bool,
    pub is_in_turn: bool,
}

/// What a write must outlast.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Survives {
    Kill,
    PowerCut,
}

impl Journal {
    pub(super) fn of(folders: &Folders, claude_id: ClaudeId) -> Self {
        Self { claude_id, folders: folders.clone() }
    }

    /// There is one for each session that is open in Claude Code, or has not been swept up.
    pub(super) fn all(folders: &Folders) -> Vec<Self> {
        let names = disk::entries(&folders.area(Area::Recordings)).into_iter().flatten();
        names.filter_map(|entry| Some(Self::of(folders, entry.file_name().to_str()?.parse().ok()?))).collect()
    }

    /// The session in the store. It need not exist yet.
    pub(crate) fn session_id(&self) -> SessionId {
        let verbatim = self.claude_id.verbatim();
        let id = if self.folders.has(verbatim) { verbatim.clone() } else { self.claude_id.session_id() };
        remote_notes::read(&self.folders, &id, SUCCESSOR).filter(|fork| self.folders.has(fork)).unwrap_or(id)
    }

    /// Has what Claude Code adds from now on go to the session `id`.
    pub(crate) fn lead_to(&self, id: &SessionId) -> Result<()> {
        if self.session_id() == *id {
            return Ok(());
        }
        remote_notes::write(&self.folders, &self.claude_id.session_id(), SUCCESSOR, id)
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.folders.part(Area::Recordings, self.claude_id.verbatim())
    }

    fn write(&self, path: &Path, value: &impl Serialize, survives: Survives) -> Result<()> {
        let mut bytes = serde_json::to_vec(value).map_err(|error| Error::io("write", path)(error.into()))?;
        frame::invert(&mut bytes);
        let fill = |file: &mut File| file.write_all(&bytes);
        let attempt = || {
            self.folders.prepare_for(Area::Recordings, self.claude_id.verbatim())?;
            path.parent().map_or(Ok(()), disk::ensure_folder)?;
            match survives {
                Survives::Kill => disk::replace_unsynced(path, &disk::unique_draft(path), fill),
                Survives::PowerCut => disk::replace(path, &disk::unique_draft(path), fill),
            }
        };
        let mut written = attempt();
        for _ in 1..MAX_ATTEMPTS {
            if matches!(&written, Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound) {
                written = attempt();
            }
        }
        written.map(drop)
    }

    /// Adds an entry. Its name starts with its time, so the names give the order.
    pub(crate) fn add(&self, entry: &impl Serialize, at: Timestamp, survives: Survives) -> Result<()> {
        let name = format!("{:020}-{:08x}", at.as_nanosecond(), rand::random::<u32>());
        self.write(&self.folder().join(ENTRIES).join(name), entry, survives)
    }

    /// The names of the entries, oldest first.
    pub(crate) fn entry_names(&self) -> Result<Vec<String>> {
        names_in(&self.folder().join(ENTRIES))
    }

    /// `None` if it is gone, or is what a power cut has left of one.
    pub(crate) fn entry<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        read(&self.folder().join(ENTRIES).join(name))
    }

    pub(crate) fn remove_entry(&self, name: &str) -> Result<()> {
        disk::remove(&self.folder().join(ENTRIES).join(name))
    }

    fn call_path(&self, call_id: &str) -> PathBuf {
        self.folder().join(CALLS).join(Digest::of(call_id.as_bytes()).as_str())
    }

    /// Keeps what the hook after a call needs from the one before it.
    pub(crate) fn open_call(&self, call_id: &str, state: &impl Serialize) -> Result<()> {
        self.write(&self.call_path(call_id), state, Survives::PowerCut)
    }

    /// With its file, which was written just before the call ran.
    pub(crate) fn call<T: DeserializeOwned>(&self, call_id: &str) -> Option<(T, Metadata)> {
        let path = self.call_path(call_id);
        read(&path).ok()?.zip(path.metadata().ok())
    }

    pub(crate) fn open_calls<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let folder = self.folder().join(CALLS);
        names_in(&folder)?.iter().filter_map(|name| read(&folder.join(name)).transpose()).collect()
    }

    pub(crate) fn close_call(&self, call_id: &str) -> Result<()> {
        disk::remove(&self.call_path(call_id))
    }

    pub(crate) fn mark<T: DeserializeOwned>(&self, mark: Mark) -> Option<T> {
        read(&self.folder().join(mark.as_ref())).ok()?
    }

    pub(crate) fn has_mark(&self, mark: Mark) -> bool {
        disk::exists(&self.folder().join(mark.as_ref()))
    }

    pub(crate) fn set_mark(&self, mark: Mark, value: &impl Serialize) -> Result<()> {
        self.write(&self.folder().join(mark.as_ref()), value, Survives::Kill)
    }

    pub(crate) fn clear_mark(&self, mark: Mark) -> Result<()> {
        disk::remove(&self.folder().join(mark.as_ref()))
    }

    /// Removes the journal of a session that has ended. Whatever a new process has added meanwhile stays.
    pub(crate) fn close(&self) -> Result<()> {
        for mark in <Mark as strum::VariantArray>::VARIANTS.iter().filter(|mark| !matches!(mark, Mark::Unpushed)) {
            self.clear_mark(*mark)?;
        }
        self.remove_if_empty();
        Ok(())
    }

    pub(crate) fn remove_if_empty(&self) {
        /// No hook runs for as long as this, so an older draft is a dead one's.
        const STALE: std::time::Duration = std::time::Duration::from_secs(60);
        for folder in [self.folder().join(ENTRIES), self.folder().join(CALLS), self.folder()] {
            for file in disk::entries(&folder).into_iter().flatten().filter(|file| file.path().extension().is_some()) {
                if file
                    .metadata()
                    .and_then(|found| found.modified())
                    .is_ok_and(|at| at.elapsed().is_ok_and(|age| age > STALE))
                {
                    let _ = disk::remove(&file.path());
                }
            }
            // It goes only if it is empty.
            let _ = std::fs::remove_dir(folder);
        }
    }

    /// Waits until no other process syncs this journal. Returns the lock, if the journal exists.
    ///
    /// Unless the caller `insists`, it gives way if another is waiting already, which will find all that this one would.
    pub(crate) fn queue_for_sync(&self, insists: bool) -> ControlFlow<(), Option<File>> {
        // The folders serve as locks, so that no file is left behind.
        let waiting = File::open(self.folder().join(ENTRIES)).ok();
        if waiting.as_ref().is_some_and(|waiting| waiting.try_lock().is_err()) && !insists {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(File::open(self.folder()).ok().filter(|running| running.lock().is_ok()))
    }

    /// Claude Code's process, if it is in the middle of a turn.
    pub(super) fn busy_process(&self) -> Option<ProcessId> {
        let progress = self.mark::<Progress>(Mark::Progress).filter(|progress| progress.is_in_turn)?;
        Some(progress.source.process).filter(|process| process.is_alive())
    }

    /// The text of every entry and every open call.
    pub(super) fn texts(&self) -> Result<Vec<Vec<u8>>> {
        let mut texts = Vec::new();
        // A call's end adds an entry before it removes the call.
        for folder in [CALLS, ENTRIES].map(|name| self.folder().join(name)) {
            for name in names_in(&folder)? {
                texts.extend(read_bytes(&folder.join(name))?);
            }
        }
        Ok(texts)
    }
}

/// The sessions in which Claude Code is in the middle of a turn, each with its process.
pub(super) fn busy_sessions(folders: &Folders) -> impl Iterator<Item = (SessionId, ProcessId)> + use<> {
    let busy = |journal: Journal| journal.busy_process().map(|process| (journal.session_id(), process));
    Journal::all(folders).into_iter().filter_map(busy)
}

/// In order, and without the drafts.
fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match disk::entries(folder) {
        Err(Error::Io { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<_> = names.filter(|name| !name.contains('.')).collect();
    names.sort();
    Ok(names)
}

fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let mut bytes = disk::read_if_present(path)?;
    frame::invert(bytes.as_deref_mut().unwrap_or_default());
    Ok(bytes)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    Ok(read_bytes(path)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()))
}
