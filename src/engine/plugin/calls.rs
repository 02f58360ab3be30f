//! The hooks around a call: they journal it, and look at the work tree before and after.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::hook::Hook;
use super::input::{BackgroundTask, CallInput};
use crate::Result;
use crate::backend::claude_code::tools::{access_of, touched_by};
use crate::config::Search;
use crate::engine::permissions::Permissions;
use crate::error::SnapshotFault;
use crate::policy::permission::{Access, Judgement};
use crate::record::recording::{Effects, Event, FileUse, OpenCall, Watched};
use crate::record::snapshot::{Findings, Naming, Reach, Site, SuspendedWatch};
use crate::record::store::{Mark, Survives};
use crate::session::{ClaudeId, ToolResult, ToolUse, redact_call, redact_result};
use crate::tools::Touch;
use crate::workspace::{Workspace, digest_of_file};

/// Tools of Claude Code's that the policy does not know, and that change no file of the work tree.
#[rustfmt::skip]
const WITHOUT_CHANGES: [&str; 6] =
    ["CronCreate", "CronDelete", "CronList", "EnterWorktree", "ExitWorktree", "SendMessage"];
/// A hook starts less than this after its call has ended.
const HOOK_DELAY: SignedDuration = SignedDuration::from_millis(200);
/// So many of the files that one command has changed are checked for drift later.
const MAX_MARKED_FILES: usize = 100;
/// Tidying the snapshots holds their lock, seldom for more than a moment.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LOCK_PAUSE: Duration = Duration::from_millis(5);

impl Hook<'_> {
    /// The work tree that the hook's folder lies in, if that is one of the project's.
    pub(super) fn work_tree(&self) -> Workspace {
        self.work_tree_at(&self.input.cwd)
    }

    fn work_tree_at(&self, folder: &Path) -> Workspace {
        let project = &self.project.workspace;
        let other = (folder != project.cwd()).then(|| Workspace::discover(folder, project.env.clone()).ok()).flatten();
        let is_sibling = |other: &Workspace| other.common_dir().is_some() && other.common_dir() == project.common_dir();
        other.filter(is_sibling).unwrap_or_else(|| project.clone())
    }

    /// Where the snapshots are kept, once no other process has them locked.
    /// After one hook has timed out on that lock, later hooks fail at once until it is free.
    fn site(&self, workspace: &Workspace) -> Result<Site> {
        let site = self.project.store.snapshot_site(workspace)?;
        let was_locked = self.journal.has_mark(Mark::Locked);
        let start = Instant::now();
        while site.is_locked() {
            if was_locked || start.elapsed() > LOCK_TIMEOUT {
                self.journal.set_mark(Mark::Locked, &())?;
                let cause = "another process holds the snapshots, so calls cannot be undone for now";
                return Err(SnapshotFault::Other(cause.to_owned()).into());
            }
            std::thread::sleep(LOCK_PAUSE);
        }
        if was_locked {
            self.journal.clear_mark(Mark::Locked)?;
        }
        Ok(site)
    }

    /// Adds the call to the journal, and returns it as it lies there.
    fn add_call(&self, input: &CallInput, mut result: Option<ToolResult>, survives: Survives) -> Result<ToolUse> {
        let mut call = input.call();
        redact_call(&mut call, &self.redaction);
        if let Some(result) = &mut result {
            redact_result(result, &self.redaction);
        }
        self.add(Event::Call { call: call.clone(), result }, survives).map(|()| call)
    }

    pub(super) fn before_call(&mut self, input: &CallInput) -> Result<()> {
        let call = self.add_call(input, None, Survives::Kill)?;
        if WITHOUT_CHANGES.contains(&call.name.as_str()) || call.is_recall() {
            return Ok(());
        }
        let workspace = self.work_tree();
        let access = access_of(&call, &workspace);
        let policy = Permissions::new(&self.project.config, &workspace, &self.project.store).policy();
        let Judgement { only_reads, files, .. } = policy.judge(&call, &access);
        if only_reads {
            return Ok(());
        }
        let named = files.iter().map(|file| file.display().to_string()).collect();
        self.begin_watch(call, named, self.input.agent_id.clone(), &workspace)
    }

    fn begin_watch(
        &self,
        call: ToolUse,
        named: Vec<String>,
        agent: Option<ClaudeId>,
        workspace: &Workspace,
    ) -> Result<()> {
        let reach = match access_of(&call, workspace) {
            Access::Write(path) => Reach::File(workspace.resolve(&path)),
            _ if self.journal.has_mark(Mark::Unwatched) => return Ok(()),
            _ => Reach::Anything,
        };
        let begun = SuspendedWatch::begin(
            self.site(workspace)?,
            &self.journal.session_id(),
            reach,
            self.source.process,
            &self.cancel,
        );
        if let Err(crate::Error::Checkpoint {
            fault: SnapshotFault::BeyondLimit(_) | SnapshotFault::Interrupted, ..
        }) = &begun
        {
            self.journal.set_mark(Mark::Unwatched, &())?;
        }
        // The objects keep the snapshot from being pruned until the journal names it.
        let Some((watch, _objects)) = begun? else { return Ok(()) };
        let source = self.source.clone();
        let open = OpenCall { call, named, agent, source, folder: workspace.cwd().to_owned(), watch, has_run: false };
        self.journal.open_call(&open.call.id, &open)
    }

    /// Takes the first snapshot anew, so that what the user did while being asked is not the call's.
    pub(super) fn look_again(&mut self, call_id: &str) -> Result<()> {
        self.journal.clear_mark(Mark::Waiting)?;
        let Some((open, _)) = self.journal.call::<OpenCall>(call_id) else { return Ok(()) };
        let workspace = self.work_tree_at(&open.folder);
        // The mod is not told where the transcript is.
        self.source = open.source;
        self.begin_watch(open.call, open.named, open.agent, &workspace)?;
        open.watch.withdraw(&self.project.store.snapshot_site(&workspace)?, &self.journal.session_id())
    }

    pub(super) fn after_call(&mut self, input: &CallInput) -> Result<()> {
        let workspace = self.work_tree();
        let access = access_of(&input.call(), &workspace);
        if let Access::Read(path) | Access::Write(path) = &access {
            self.project.config.learn_secrets_in(&workspace, Search::Top, &[workspace.resolve(path)]);
        }
        let is_error = input.error.is_some();
        let result = ToolResult { tool_use_id: input.tool_use_id.clone(), content: input.output(), is_error };
        self.add_call(input, Some(result), Survives::Kill)?;
        if input.starts_job() {
            self.journal.set_mark(Mark::Job, &())?;
        }
        let touch = (!is_error).then(|| touched_by(&input.tool_name, &access, &workspace)).flatten();
        let seen = touch.and_then(|touch| match touch {
            Touch::Read(path, digest) => Some((path, digest, false)),
            Touch::Written(path, digest) => Some((path, digest, true)),
            Touch::WrittenUnseen(..) => None,
        });
        let seen = seen.map(|(path, digest, is_written)| FileUse {
            name: workspace.name_of(&path),
            content: Some(digest),
            is_seen: true,
            is_written,
        });
        let ran_for = input.duration_ms.and_then(|ms| SignedDuration::try_from_secs_f64(ms / 1000.0).ok());
        self.finish_watch(&input.tool_use_id, ran_for, seen)
    }

    /// `ran_for` is how long the call took, if it is known to have run.
    fn finish_watch(&mut self, call_id: &str, ran_for: Option<SignedDuration>, seen: Option<FileUse>) -> Result<()> {
        let mut effects = Effects { call_id: call_id.to_owned(), watched: None, files: Vec::new() };
        let open = self.journal.call::<OpenCall>(call_id);
        // They keep the changes from being pruned until the journal names them.
        let mut objects = None;
        if let Some((open, started)) = open {
            let workspace = self.work_tree_at(&open.folder);
            let (call, at) = (open.call.clone(), open.watch.at);
            let findings = self.findings(&open, started, ran_for, &workspace).inspect_err(|_| {
                // It is closed as uncertain when the turn ends.
                let _ = self.journal.open_call(call_id, &OpenCall { has_run: true, ..open });
            })?;
            let Findings { changes, files, until, .. } = &findings;
            effects.watched = changes.clone().map(|changes| Watched { call, at, until: *until, changes });
            let unseen = |path: &PathBuf| FileUse {
                name: workspace.name_of(path),
                content: digest_of_file(path),
                is_seen: false,
                is_written: true,
            };
            effects.files.extend(files.iter().take(MAX_MARKED_FILES).filter(|_| seen.is_none()).map(unseen));
            if findings.objects.is_merge_due() {
                self.request_sync();
            }
            objects = Some(findings.objects);
        }
        effects.files.extend(seen);
        if effects.watched.is_some() || !effects.files.is_empty() {
            let survives = if effects.watched.is_some() { Survives::PowerCut } else { Survives::Kill };
            self.add(Event::Effects(effects), survives)?;
        }
        objects.map_or(Ok(()), |_| self.journal.close_call(call_id))
    }

    fn findings(
        &self,
        open: &OpenCall,
        started: std::fs::Metadata,
        ran_for: Option<SignedDuration>,
        workspace: &Workspace,
    ) -> Result<Findings> {
        let mut watch = open.watch.resume(self.site(workspace)?, &self.journal.session_id(), started)?;
        if self.journal.mark::<Timestamp>(Mark::Dialog).is_some_and(|asked| asked > watch.at) {
            watch.ran_from = Some(
                ran_for.and_then(|time| self.at.checked_sub(time.saturating_add(HOOK_DELAY)).ok()).unwrap_or(self.at),
            );
        }
        let text = match access_of(&open.call, workspace) {
            Access::Run(line) => line,
            _ => serde_json::Value::from(open.call.input.clone()).to_string(),
        };
        let naming = Naming { text, files: open.named.iter().map(PathBuf::from).collect() };
        let mut findings = watch.finish(&naming, self.journal.has_mark(Mark::Job), &self.cancel)?;
        findings.objects.commit().map(|()| findings)
    }

    /// Only here are the results as the model gets them, and those of the calls that were denied.
    pub(super) fn after_batch(&mut self, calls: &[CallInput]) -> Result<()> {
        for input in calls.iter().filter(|input| !input.is_stub()) {
            // A call that has run has said already whether it failed.
            let result = ToolResult { tool_use_id: input.tool_use_id.clone(), content: input.output(), is_error: true };
            self.add_call(input, Some(result), Survives::Kill)?;
            self.withdraw(&input.tool_use_id)?;
        }
        Ok(())
    }

    /// Closes a call that never ran, if it is still open.
    fn withdraw(&self, call_id: &str) -> Result<()> {
        let Some((open, _)) = self.journal.call::<OpenCall>(call_id).filter(|(open, _)| !open.has_run) else {
            return Ok(());
        };
        let site = self.project.store.snapshot_site(&self.work_tree_at(&open.folder))?;
        open.watch.withdraw(&site, &self.journal.session_id())?;
        self.journal.close_call(call_id)
    }

    /// An interrupt ends the running calls, and no hook follows them.
    pub(super) fn finish_interrupted(&mut self) -> Result<()> {
        self.journal.mark::<String>(Mark::Waiting).map_or(Ok(()), |call_id| self.withdraw(&call_id))?;
        let calls = self.journal.open_calls::<OpenCall>()?;
        let process = self.source.process;
        let mut own = calls.iter().filter(|open| open.agent == self.input.agent_id && open.source.process == process);
        own.try_for_each(|open| self.finish_watch(&open.call.id, None, None))
    }

    /// Closes the calls that have lost their last hook. Those of the subagents that are still `running` stay open.
    pub(super) fn abandon_calls(&self, running: &[BackgroundTask]) -> Result<()> {
        let agent = &self.input.agent_id;
        if agent.is_none() && running.iter().all(BackgroundTask::is_subagent) {
            self.journal.clear_mark(Mark::Job)?;
        }
        for open in self.journal.open_calls::<OpenCall>()? {
            let is_running = open.agent.as_ref().is_some_and(|own| running.iter().any(|task| task.id == own.as_str()));
            if open.agent == *agent || (agent.is_none() && !is_running) {
                self.site(&self.project.workspace)?;
                open.abandon(&self.project.workspace, &self.project.store, &self.journal)?;
            }
        }
        Ok(())
    }
}
