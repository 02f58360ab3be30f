//! The commands and subagents that run in the background of a session.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::process::ChildStdin;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::running::{Ending, Finished, Running};
use super::shell::NO_OUTPUT;
use crate::session::JobMark;
use crate::system::disk;
use crate::system::text::cap;

pub(crate) const MAX_RUNNING_JOBS: usize = 32;
const STOPPED: &str = "Stopped";

/// A session's jobs, by ID. Clones share them, and when the last is dropped they are killed.
#[derive(Debug, Clone, Default)]
pub(crate) struct Jobs(Arc<Mutex<BTreeMap<String, Entry>>>);

#[derive(Debug)]
struct Entry {
    command: String,
    log: PathBuf,
    /// How much of the log the model has been shown.
    shown_bytes: u64,
    /// How it ended, once it has and its log is complete.
    ending: watch::Receiver<Option<String>>,
    is_ending_shown: bool,
    stop: CancellationToken,
    /// Held here and not by the job's task, so that the job dies with its engine even if the runtime stands still.
    lifeline: Option<ChildStdin>,
}

/// What has become of a job.
#[derive(Debug, PartialEq)]
pub(crate) enum JobState {
    Running,
    /// With how it ended, unless the model has been shown that.
    Ended(Option<String>),
    /// Another process started it.
    Unknown,
}

impl Entry {
    /// Work that was dropped with its turn announces no end.
    fn is_running(&self) -> bool {
        self.ending.borrow().is_none() && self.ending.has_changed().is_ok()
    }
}

impl Jobs {
    fn entries(&self) -> MutexGuard<'_, BTreeMap<String, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Those that have not ended.
    pub(crate) fn running(&self) -> Vec<JobMark> {
        let mark = |(id, entry): (&String, &Entry)| JobMark { id: id.clone(), command: entry.command.clone() };
        self.entries().iter().filter(|(_, entry)| entry.is_running()).map(mark).collect()
    }

    /// Whether a job has ended by itself, and the model has not been shown that.
    pub(crate) fn has_news(&self, id: &str) -> bool {
        matches!(self.state(id), JobState::Ended(Some(ending)) if ending != STOPPED)
    }

    /// Lists work that runs elsewhere, and that `stop` ends. How it has ended is to be sent through the result.
    pub(crate) fn track(&self, mark: &JobMark, stop: CancellationToken) -> watch::Sender<Option<String>> {
        let announce = self.insert(mark, PathBuf::new(), stop, None);
        // Whoever runs it reports its end.
        self.entries().entry(mark.id.clone()).and_modify(|entry| entry.is_ending_shown = true);
        announce
    }

    fn insert(
        &self,
        JobMark { id, command }: &JobMark,
        log: PathBuf,
        stop: CancellationToken,
        lifeline: Option<ChildStdin>,
    ) -> watch::Sender<Option<String>> {
        let (announce, ending) = watch::channel(None);
        let command = command.clone();
        let entry = Entry { command, log, shown_bytes: 0, ending, is_ending_shown: false, stop, lifeline };
        self.entries().insert(id.clone(), entry);
        announce
    }

    pub(crate) fn kill_all(&self) {
        self.entries().clear();
    }

    /// Follows a command in the background. `guard` is dropped when it ends.
    pub(super) fn adopt(&self, mark: &JobMark, log: PathBuf, mut running: Running, guard: impl Send + 'static) {
        let stop = CancellationToken::new();
        let announce = self.insert(mark, log, stop.clone(), running.job.take_lifeline());
        let entries = Arc::downgrade(&self.0);
        let id = mark.id.clone();
        let kill = move || {
            if let Some(entries) = entries.upgrade() {
                Self(entries).entries().get_mut(&id).and_then(|entry| entry.lifeline.take());
            }
        };
        tokio::spawn(async move {
            let finished = running.finish(&stop, None, &kill).await.inspect_err(|_| kill());
            drop(guard);
            announce.send_replace(Some(match finished {
                Ok(Finished { ending: Ending::Interrupted, .. }) => STOPPED.to_owned(),
                Ok(Finished { ending, .. }) => ending.describe(),
                Err(error) => format!("Killed, because its output could not be kept: {error}"),
            }));
        });
    }

    pub(crate) fn state(&self, id: &str) -> JobState {
        let entries = self.entries();
        let Some(entry) = entries.get(id) else { return JobState::Unknown };
        let ending = entry.ending.borrow().clone();
        ending.map_or(JobState::Running, |ending| JobState::Ended(Some(ending).filter(|_| !entry.is_ending_shown)))
    }

    /// Kills a job, with all that it started.
    pub(crate) fn stop(&self, id: &str) {
        if let Some(entry) = self.entries().get(id) {
            entry.stop.cancel();
        }
    }

    pub(super) async fn wait_for(&self, id: &str) {
        let ending = self.entries().get(id).map(|entry| entry.ending.clone());
        if let Some(mut ending) = ending {
            // An error means that the runtime has dropped the job's task.
            let _ = ending.wait_for(Option::is_some).await;
        }
    }

    /// The end of what a job has printed, which often spares the model a call.
    pub(crate) fn last_lines(&self, id: &str) -> String {
        const BYTES: u64 = 600;
        let log = self.entries().get(id).map(|entry| entry.log.clone()).unwrap_or_default();
        let start = log.metadata().map_or(0, |metadata| metadata.len().saturating_sub(BYTES));
        let bytes = read_log(&log, start).unwrap_or_default();
        if bytes.is_empty() {
            return NO_OUTPUT.to_owned();
        }
        let text = String::from_utf8_lossy(&bytes);
        // The first line has lost its start, so it is shown only if there is no other.
        let whole_lines = text.trim_end().split_once('\n').filter(|_| start > 0);
        whole_lines.map_or(text.trim_end(), |(_, rest)| rest).to_owned()
    }

    /// A job's state, and in about `limit` bytes what it has printed since the last report. It reads the log.
    pub(super) fn report(&self, id: &str, limit: usize) -> Result<String, String> {
        let (log, start, ending) = {
            let entries = self.entries();
            let entry = entries.get(id).ok_or_else(|| {
                format!("There is no job {id:?} in this run of qport. If an earlier one started it, Recall {id} has its output.")
            })?;
            (entry.log.clone(), entry.shown_bytes, entry.ending.borrow().clone())
        };
        let bytes = read_log(&log, start).map_err(|error| format!("Cannot read the log: {error}"))?;
        if let Some(entry) = self.entries().get_mut(id) {
            entry.shown_bytes = start + bytes.len() as u64;
            entry.is_ending_shown |= ending.is_some();
        }
        let output =
            if bytes.is_empty() { "(no new output)".to_owned() } else { cap(&String::from_utf8_lossy(&bytes), limit) };
        Ok(format!("{}\n{}", ending.as_deref().unwrap_or("Running"), output.trim_end()))
    }
}

/// A log from byte `start` on. The file is created with the first output, so a missing one counts as empty.
fn read_log(log: &Path, start: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Ok(mut file) = disk::open(log) {
        file.seek(SeekFrom::Start(start))?;
        file.read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}
