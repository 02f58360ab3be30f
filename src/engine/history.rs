//! The history as an embedder uses it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::next_request::NextRequest;
use super::overview::Overview;
use crate::config::{Config, Search, redaction_at_hand};
use crate::record::history::{
    self, AgentTrace, ApplyOptions, BlameLine, Censor, CommitLink, FilePlan, Reason, Redacted, Rewind, RewindPlan,
    SessionDiff, UsageBy, UsageReport,
};
use crate::record::interop::{self, ImportableSession, Imported, Transcript};
use crate::record::recording::{self, ResumableSession};
use crate::record::store::{Scope, SessionSummary, Store};
use crate::session::SessionId;
use crate::system::text::Redaction;
use crate::workspace::{Drift, Workspace};
use crate::{Result, Warning, WarningKind};

/// The history of a workspace: its sessions, and the ways in and out.
#[derive(Debug)]
pub struct History {
    workspace: Workspace,
    store: Store,
    config: Config,
}

/// A stored session, compared with the workspace as it is now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The session's title, times and size.
    #[serde(flatten)]
    pub summary: SessionSummary,
    /// What changed since its last turn, if anything.
    pub drift: Option<Drift>,
    /// What was wrong with its files.
    pub warnings: Vec<Warning>,
}

/// The forms in which a session can be exported as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// For reading.
    Markdown,
    /// One self-contained page, with each turn's changes to files.
    Html,
    /// The session's file with its logs, which [`History::import`] takes.
    Json,
}

impl Config {
    /// The history that these settings lead to.
    pub fn history(&self) -> Result<History> {
        let (workspace, store) = self.locate()?;
        self.take_in_recordings(&workspace, &store);
        Ok(History { workspace, store, config: self.clone() })
    }
}

impl History {
    /// The store that it reads. [`Store::mend`] on this one returns what was found wrong meanwhile.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Checks a stored session against the workspace. It changes nothing, and works during a turn.
    pub fn inspect(&self, id: &SessionId) -> Result<Inspection> {
        let (session, warnings) = self.store.read(id, Scope::Live)?;
        let drift = Drift::find(&self.workspace, &session.head.workspace_context, self.workspace.checkout().as_ref());
        Ok(Inspection { summary: SessionSummary::of(&session.head, self.store.is_running(id)), drift, warnings })
    }

    /// What it would cost to go on with a session now.
    pub fn next_request(&self, id: &SessionId) -> Result<NextRequest> {
        NextRequest::of(&self.store.read(id, Scope::Live)?.0, &self.config)
    }

    /// Where a session stands. Unlike [`Self::transcript`], it does not parse the messages before the last compaction.
    pub fn overview(&self, id: &SessionId) -> Result<Overview> {
        Ok(Overview::of(&self.store.read(id, Scope::Live)?.0, &self.config, None))
    }

    /// A session's turns, ready to be shown.
    pub fn transcript(&self, id: &SessionId) -> Result<Transcript> {
        let (session, warnings) = self.store.read(id, Scope::Whole)?;
        Ok(Transcript::of(session, self.store.is_running(id), warnings))
    }

    /// The subagents that a session has started, oldest first.
    pub fn subagents(&self, id: &SessionId) -> Result<Vec<SessionSummary>> {
        let mut summaries = self.store.list_subagents(id)?;
        summaries.sort_by_key(|summary| summary.created_at);
        Ok(summaries)
    }

    /// Copies a session, whole or up to the end of a turn, into a new one that records its parent.
    /// The parent is only read, and the files stay as they are.
    pub fn fork(&self, id: &SessionId, at_turn: Option<usize>, title: Option<&str>) -> Result<SessionSummary> {
        let new_id = self.store.unused_id(self.config.session_id.as_ref())?;
        history::fork(&self.store, id, new_id, at_turn, title.map(|title| self.redaction().apply(title)))
    }

    /// Works out a rewind, and changes nothing yet.
    pub fn plan_rewind(&self, id: &SessionId, request: Rewind) -> Result<RewindPlan> {
        if request.files {
            history::ensure_applied(&self.workspace, &self.store, id)?;
        }
        let writer = self.store.open_writer(id, self.config.wait, Scope::Whole)?;
        history::plan_rewind(&self.workspace, &self.store, writer, request)
    }

    /// Works out how to bring here what a [pulled](crate::remote::Remote::pull) session has changed elsewhere, and changes nothing yet.
    pub fn plan_files(&self, id: &SessionId, options: ApplyOptions) -> Result<FilePlan> {
        history::plan_files(&self.workspace, &self.store, id, options)
    }

    /// What each turn changed, or only `turn`. What others changed between its calls is not in it.
    ///
    /// It is an error if the snapshots of all these turns are gone.
    pub fn diff(&self, id: &SessionId, turn: Option<usize>) -> Result<SessionDiff> {
        history::diff(&self.workspace, &self.store, id, turn, &|_| false)
    }

    /// Whether a session read or changed a file, or one below a folder.
    pub fn has_touched(&self, id: &SessionId, path: &Path) -> Result<bool> {
        history::has_touched(&self.workspace, &self.store, id, path)
    }

    /// Each line of a file, with the turn that wrote it, through renames and moved blocks.
    pub fn blame(&self, path: &Path) -> Result<Vec<BlameLine>> {
        history::blame(&self.workspace, &self.store, path)
    }

    /// What was said in each turn that wrote some of these lines.
    pub fn reasons(&self, lines: &[BlameLine]) -> Result<Vec<Reason>> {
        history::reasons(&self.store, lines)
    }

    /// Some or all lines of a file's [blame](Self::blame), in the format Agent Trace.
    pub fn agent_trace(&self, path: &Path, lines: &[BlameLine]) -> Result<AgentTrace> {
        history::agent_trace(&self.workspace, &self.store, path, lines)
    }

    /// The sessions whose changes a commit holds, or each commit of a range such as `main..topic`.
    pub fn sessions_of(&self, revision: &str) -> Result<Vec<CommitLink>> {
        history::sessions_of(&self.workspace, &self.store, revision)
    }

    /// The commits on any branch that hold some of a session's changes, oldest first.
    pub fn commits_of(&self, id: &SessionId) -> Result<Vec<CommitLink>> {
        history::commits_of(&self.workspace, &self.store, id)
    }

    /// Adds up all sessions. Each request counts once: not again in a fork, nor in the parent of a subagent.
    pub fn usage(&self, by: UsageBy) -> Result<UsageReport> {
        history::usage(&[&self.store], by)
    }

    /// The same for several workspaces. A session that more than one of them has counts once.
    pub fn usage_of_all(histories: &[Self], by: UsageBy) -> Result<UsageReport> {
        history::usage(&histories.iter().map(|history| &history.store).collect::<Vec<_>>(), by)
    }

    /// A session as text. With [`Config::redact`], the secrets that are known now are replaced too, and the two
    /// formats for reading leave out the contents of ignored files.
    pub fn export(&self, id: &SessionId, format: ExportFormat) -> Result<String> {
        let censor =
            Censor { workspace: &self.workspace, redaction: self.redaction(), hides_files: self.config.redact };
        match format {
            ExportFormat::Json => self.store.export(id).map(|text| censor.json(text)),
            ExportFormat::Markdown => Ok(censor.markdown(self.transcript(id)?)),
            ExportFormat::Html => censor.html(self.transcript(id)?, &self.store, id),
        }
    }

    fn redaction(&self) -> Redaction {
        redaction_at_hand(&self.config, Search::Whole)
    }

    /// The sessions that Claude Code, Codex and pi have kept for this workspace, newest first.
    pub fn importable_sessions(&self) -> Vec<ImportableSession> {
        interop::find_sessions(&self.workspace, &self.store, &self.redaction())
    }

    /// Makes a session's JSON file the session of its ID, also if it has changed or left out messages.
    /// The session as it was is set aside.
    pub fn import_replacing(&self, source: &Path) -> Result<Imported> {
        let source = self.workspace.cwd().join(source);
        let arrival = self.store.import_in_place_of(&source)?;
        Ok(Imported {
            session_id: arrival.id,
            source,
            added_messages: arrival.added,
            warnings: Warning::all(WarningKind::Import, arrival.warnings),
        })
    }

    /// Replaces a secret by a placeholder in a session and its subagents, and in all that the store keeps of them
    /// but snapshots. A remote keeps its copy until the session is purged there and pushed again.
    pub fn redact(&self, id: &SessionId, secret: &str) -> Result<Redacted> {
        history::redact(&self.workspace, &self.store, id, secret)
    }

    /// Imports a JSON export, or a session of Claude Code, Codex, pi or opencode. Importing again adds only what is new.
    pub fn import(&self, source: &Path) -> Result<Imported> {
        let source = self.workspace.cwd().join(source);
        if let Some(arrival) = self.store.import(&source)? {
            let warning = match &arrival.fork_of {
                _ if arrival.added == 0 => Some("this store has all of it already".to_owned()),
                Some(id) => Some(format!("{id} has gone on here too, so the export has become a fork of it")),
                None => None,
            };
            let warnings = Warning::all(WarningKind::Import, arrival.warnings.into_iter().chain(warning));
            return Ok(Imported { session_id: arrival.id, source, added_messages: arrival.added, warnings });
        }
        interop::import_transcript(&source, &self.workspace, &self.store, &self.redaction())
    }

    /// Writes Claude Code's files for a session, for the working folder and under the ID that the session has there.
    /// Nothing is overwritten: what a transcript has beyond the session is taken in, and what it lacks is appended.
    pub fn load_into_claude(&self, id: &SessionId) -> Result<ResumableSession> {
        recording::restore(&self.workspace, &self.store, id, &self.redaction())
    }

    /// Writes a session's context as a new file that `claude --resume` continues, and returns its path.
    /// `output` is a folder, or a name that ends in `.jsonl`.
    pub fn export_to_claude(&self, id: &SessionId, output: &Path) -> Result<PathBuf> {
        let (session, _) = self.store.read(id, Scope::Live)?;
        interop::export_to_claude(&session, &self.workspace, output, &self.redaction().of_known_only())
    }
}
