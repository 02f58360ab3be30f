//! Lets the sessions that work in one tree know of each other's calls.
//!
//! Each running call has a locked file. Its first line says what the call may change. A call that ends adds
//! what it did change to the files of all the others, and removes its own. None of this has to survive a power cut.
//!
//! A call of Claude Code's outlasts the hook that began it, and so its lock. Its file names Claude Code's process instead.

use std::fs::{File, Metadata, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::object_id::ObjectId;
use super::site::Site;
use crate::session::SessionId;
use crate::system::disk;
use crate::system::process::ProcessId;
use crate::{Error, Result};

const EXTENSION: &str = "jsonl";

/// What a call has changed, or may have.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Claim {
    Paths(Vec<String>),
    /// Whatever differs from this snapshot of the tree.
    Since(ObjectId),
}

#[derive(Debug, Serialize, Deserialize)]
struct Line {
    session: SessionId,
    claim: Claim,
    /// False for what another call has added to the file.
    is_own: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Holder {
    holder: ProcessId,
}

/// A running call. If it is dropped, the others take it for crashed.
#[derive(Debug)]
pub(crate) struct Activity {
    file: File,
    path: PathBuf,
    session: SessionId,
}

impl Activity {
    /// Starts to listen for the calls that end. It comes before the first look at the work tree.
    pub(crate) fn begin(site: &Site, session: &SessionId) -> Result<Self> {
        let folder = site.prepare_running_folder()?;
        // A file that is not locked counts as a crashed call, so it gets its name afterwards.
        let draft = folder.join(format!("{:016x}.draft", rand::random::<u64>()));
        let file = disk::create(&draft)?;
        let path = draft.with_extension(EXTENSION);
        file.lock().map_err(Error::io("lock", &draft))?;
        disk::change("write", &path, || std::fs::rename(&draft, &path))?;
        let activity = Self { file, path, session: session.clone() };

        for crashed in activity.others()?.iter().filter(|path| has_crashed(path)) {
            for line in lines_of::<Line>(crashed).into_iter().filter(|line| line.is_own) {
                activity.tell_others(line.session, line.claim)?;
            }
            disk::remove(crashed)?;
        }
        Ok(activity)
    }

    /// Leaves the call running for as long as `holder` does. Returns the name to [resume](Self::resume) it by.
    pub(super) fn suspend(self, holder: ProcessId) -> Result<String> {
        append(&self.path, &Holder { holder })?;
        Ok(self.path.file_name().unwrap_or_default().display().to_string())
    }

    /// `None` if others have taken the call for crashed.
    pub(super) fn resume(site: &Site, session: &SessionId, name: &str) -> Option<Self> {
        let path = site.prepare_running_folder().ok()?.join(Path::new(name).file_name()?);
        Some(Self { file: disk::open(&path).ok()?, path, session: session.clone() })
    }

    /// A file that was created when the call began.
    pub(super) fn started(&self) -> Result<Metadata> {
        self.file.metadata().map_err(Error::io("read", &self.path))
    }

    /// Says what the call may change. It comes before the call runs.
    pub(crate) fn announce(&self, claim: Claim) -> Result<()> {
        append(&self.path, &Line { session: self.session.clone(), claim, is_own: true })
    }

    /// The claims of other sessions' calls that have run beside this one, or still do.
    pub(super) fn rivals(&self) -> Result<Vec<(SessionId, Claim)>> {
        // A call that ends meanwhile writes to this file before it removes its own, so it is read last.
        let running =
            self.others()?.iter().flat_map(|path| lines_of::<Line>(path)).filter(|line| line.is_own).collect();
        let lines = [running, lines_of(&self.path)].into_iter().flatten();
        Ok(lines.filter(|line| line.session != self.session).map(|line| (line.session, line.claim)).collect())
    }

    pub(crate) fn end(self, changed: Vec<String>) -> Result<()> {
        self.tell_others(self.session.clone(), Claim::Paths(changed))?;
        disk::remove(&self.path)
    }

    fn tell_others(&self, session: SessionId, claim: Claim) -> Result<()> {
        let line = Line { session, claim, is_own: false };
        // One that has ended meanwhile has read this call's own line.
        self.others()?
            .iter()
            .try_for_each(|path| append(path, &line).or_else(|error| if path.exists() { Err(error) } else { Ok(()) }))
    }

    fn others(&self) -> Result<Vec<PathBuf>> {
        let paths = disk::entries(self.path.parent().unwrap_or(&self.path))?.map(|entry| entry.path());
        Ok(paths
            .filter(|path| *path != self.path && path.extension().is_some_and(|found| found == EXTENSION))
            .collect())
    }
}

fn has_crashed(path: &Path) -> bool {
    disk::open(path).is_ok_and(|file| file.try_lock_shared().is_ok())
        && !lines_of::<Holder>(path).iter().any(|line| line.holder.is_alive())
}

fn lines_of<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    let bytes = disk::read(path).unwrap_or_default();
    bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

fn append(path: &Path, line: &impl Serialize) -> Result<()> {
    disk::change("write", path, || {
        let mut file = OpenOptions::new().append(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        file.write_all(format!("\n{}", serde_json::json!(line)).as_bytes())
    })
}
