//! The sessions that the plugin has not seen: those from before it was installed, and those whose hooks failed.
//!
//! A failed hook leaves a file in the user's state folder that is named for the session. Its lines are Claude Code's
//! process and the project's folder. The plugin's script writes the same file when the binary is missing.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::hook::claude_process;
use super::project::Project;
use crate::Result;
use crate::config::Config;
use crate::record::interop::claude_transcript::places::transcripts_of;
use crate::record::interop::{Imported, claude_transcripts_in, import_transcript};
use crate::record::recording::note_unpushed;
use crate::session::ClaudeId;
use crate::system::disk;
use crate::system::process::{Environment, ProcessId};

/// A transcript names its folder within its first lines.
const SEARCHED_LINES: usize = 50;

fn folder(env: &Environment) -> Option<PathBuf> {
    Some(env.state_dir()?.join("missed"))
}

/// Notes that a hook has failed. Tells whether the user has yet to hear of it.
pub(super) fn note(env: &Environment, session: Option<ClaudeId>, project: &Path) -> bool {
    let session = session.or_else(|| env.get("CLAUDE_CODE_SESSION_ID")?.parse().ok());
    let Some((folder, session)) = folder(env).zip(session) else { return true };
    let created =
        std::fs::create_dir_all(&folder).and_then(|()| std::fs::File::create_new(folder.join(session.as_str())));
    match created {
        // On a full disk the name alone still keeps the next hook quiet.
        Ok(mut file) => drop(writeln!(file, "{}\n{}", claude_process(env).number, project.display())),
        Err(error) => return error.kind() != std::io::ErrorKind::AlreadyExists,
    }
    true
}

/// Imports the noted sessions that have ended. One that fails again is tried the next time.
pub(super) fn take_in(config: &Config) {
    let Some((folder, claude_dir)) = folder(&config.env).zip(config.env.claude_dir()) else { return };
    for note in disk::entries(&folder).into_iter().flatten() {
        let text = std::fs::read_to_string(note.path()).unwrap_or_default();
        let (process, project) = text.trim_end().split_once('\n').unwrap_or_default();
        if process.parse().is_ok_and(|number| ProcessId::of(number).is_alive()) {
            continue;
        }
        let mut transcripts = transcripts_of(&claude_dir.join("projects"), &note.file_name().to_string_lossy());
        let take = |transcript: PathBuf| {
            let folder = Some(PathBuf::from(project)).filter(|folder| folder.is_dir());
            let Some(folder) = folder.or_else(|| folder_of(&transcript)) else { return Ok(()) };
            EarlierSession { transcript, folder }.take_in(config, true).map(drop)
        };
        if transcripts.try_for_each(take).is_ok() {
            let _ = disk::remove(&note.path());
        }
    }
}

/// A session that Claude Code has kept.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct EarlierSession {
    /// Its transcript.
    pub transcript: PathBuf,
    /// The folder in which it was started.
    pub folder: PathBuf,
}

/// Claude Code's sessions of all the folders that still exist, oldest first, so that a fork follows its parent.
pub fn earlier_sessions(config: &Config) -> Vec<EarlierSession> {
    let projects = config.env.claude_dir().into_iter().flat_map(|folder| folder.join("projects").read_dir());
    let mut transcripts: Vec<_> =
        projects.flatten().flatten().flat_map(|project| claude_transcripts_in(&project.path())).collect();
    transcripts.sort_by_cached_key(|path| path.metadata().and_then(|found| found.created().or(found.modified())).ok());
    let session = |transcript: PathBuf| Some(EarlierSession { folder: folder_of(&transcript)?, transcript });
    transcripts.into_iter().filter_map(session).collect()
}

/// The folder in which a transcript's session was started. `None` if that folder is gone.
fn folder_of(transcript: &Path) -> Option<PathBuf> {
    #[derive(Deserialize)]
    struct Line {
        cwd: PathBuf,
    }
    let lines = BufReader::new(disk::open(transcript).ok()?).split(b'\n').take(SEARCHED_LINES).map_while(Result::ok);
    let first = lines.filter_map(|line| serde_json::from_slice::<Line>(&line).ok()).next()?;
    Some(super::project::existing(&first.cwd)).filter(|folder| folder.is_dir())
}

impl EarlierSession {
    /// Takes it into its own project's store, as if it had been recorded.
    ///
    /// `None` if that project has opted out, or the user has deleted the session or kept it from being recorded.
    pub fn import(&self, config: &Config) -> Result<Option<Imported>> {
        self.take_in(config, false)
    }

    fn take_in(&self, config: &Config, is_pushed_later: bool) -> Result<Option<Imported>> {
        let project = Project::open(config, &self.folder)?;
        let id = self.transcript.file_stem().and_then(|stem| stem.to_str()?.parse::<ClaudeId>().ok());
        if !project.config.records() || id.as_ref().is_some_and(ClaudeId::is_native_copy) {
            return Ok(None);
        }
        let journal = id.map(|id| project.store.journal(id));
        if journal.as_ref().is_some_and(|journal| project.store.is_left_out(&journal.session_id())) {
            return Ok(None);
        }
        // The journal has what the transcript lacks, and that must come in its order.
        journal.as_ref().map(|journal| project.fold(journal)).transpose()?;
        let imported = import_transcript(
            &self.transcript,
            &project.workspace,
            &project.store,
            &project.config.thorough_redaction(),
        )?;
        if let Some(journal) = journal.filter(|_| is_pushed_later && project.config.remote.is_some()) {
            note_unpushed(&journal, [imported.session_id.clone()])?;
        }
        Ok(Some(imported))
    }
}
