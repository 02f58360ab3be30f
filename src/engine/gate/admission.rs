//! What happens before every call.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::approval::{Approved, Approver, Refusal, deny};
use super::checkpointer::{Checkpointer, Opened};
use super::failure_tracker::FailureTracker;
use super::file_tracker::{FileTracker, Stamps};
use super::ruling::{Approval, Case, Decided, Judge, Ruling};
use super::write_order::{WriteOrder, Writing};
use crate::Result;
use crate::config::Search;
use crate::engine::event::Event;
use crate::engine::hook_runner::HookRunner;
use crate::engine::question::ToolCall;
use crate::engine::recorder::Recorder;
use crate::engine::remote_sync::RemoteSync;
use crate::engine::shell::working_folder;
use crate::policy::hooks::{HookInput, HookOutcome};
use crate::policy::permission::Access;
use crate::record::snapshot::{Naming, Reach};
use crate::session::{BackendKind, Digest, SessionId, ToolUse};
use crate::system::blocking::unblock;
use crate::tools::InvalidCall;

/// Admits and completes the calls of one turn: hooks, rules, the placeholder guard and the checkpoint.
///
/// It does not run them. That is left to qport's tools in the model loop, and to Claude Code in the agent loop.
pub(in crate::engine) struct Gate {
    pub(super) judge: Judge,
    remote_sync: Option<RemoteSync>,
    reports_diffs: bool,
    pub(super) cancel: CancellationToken,
    pub(super) hooks: HookRunner,
    approver: Approver,
    pub checkpointer: Checkpointer,
    pub(super) files: FileTracker,
    /// Whether its calls are made for a prompt or a skill. Their results go into that text, and have no entry of their own.
    pub(super) is_aside: bool,
    /// Where an agent says that its shell stands.
    pub agent_folder: Option<PathBuf>,
    /// The answer in the shape that the host asked for, once a call has given it.
    pub structured_output: Option<Value>,
    /// `None` for an agent, whose model would never see the advice.
    pub(super) failures: Option<FailureTracker>,
    has_searched_for_secrets: bool,
    write_order: WriteOrder,
}

/// What a [`Gate`] is made of.
pub(in crate::engine) struct GateParts {
    pub judge: Judge,
    pub hooks: HookRunner,
    pub checkpointer: Checkpointer,
    pub write_order: WriteOrder,
    /// Pushes the session around each call, if the settings ask for that.
    pub remote_sync: Option<RemoteSync>,
    pub failures: Option<FailureTracker>,
    /// Whether the host wants the diff of each edit.
    pub reports_diffs: bool,
    pub cancel: CancellationToken,
}

pub(in crate::engine) enum Admission<C> {
    /// The call may run. `C` is what the caller made of its input.
    Granted(Box<Admitted>, C),
    Refused(Refusal),
}

/// A call that may run. Once it has, it goes to [`Gate::complete`].
pub(in crate::engine) struct Admitted {
    /// With the input that hooks and the user's answers gave it. The transcript keeps the model's own.
    pub call: ToolUse,
    pub access: Access,
    /// For a call that writes a file: the content that the model last saw of it.
    pub seen: Option<Digest>,
    /// For a call that has qport run a subagent: the ID of its session.
    pub subagent: Option<SessionId>,
    /// Whether the user has approved it in person.
    pub is_confirmed: bool,
    /// Whether an agent has asked about it again, and it was refused then. Its result is that refusal.
    pub was_refused: bool,
    /// Whether its input is no longer the model's own.
    pub(super) is_changed: bool,
    /// The files that it names.
    pub(super) files: Vec<PathBuf>,
    /// For the host: what an edit is about to change.
    pub(super) diff: Option<String>,
    pub(super) hooks_before: HookOutcome,
    pub(super) checkpoint: Option<Opened>,
    /// The session's files before a call that may change them.
    pub(super) stamps: Option<Stamps>,
    pub(super) writing: Option<Writing>,
}

/// A subagent whose call has had its result. Once it has ended, it goes to [`Gate::complete_detached`].
pub(in crate::engine) struct Detached {
    pub(super) call: ToolUse,
    pub(super) subagent: Option<SessionId>,
    pub(super) stamps: Option<Stamps>,
}

impl Admitted {
    pub(in crate::engine) fn detach(&mut self) -> Detached {
        Detached { call: self.call.clone(), subagent: self.subagent.take(), stamps: self.stamps.take() }
    }
}

struct Judged<C> {
    access: Access,
    only_reads: bool,
    is_confirmed: bool,
    files: Vec<PathBuf>,
    prepared: C,
}

impl Gate {
    pub(in crate::engine) fn new(parts: GateParts) -> Self {
        let GateParts { judge, hooks, checkpointer, write_order, remote_sync, failures, reports_diffs, cancel } = parts;
        let approver = Approver {
            permissions: judge.permissions.clone(),
            hooks: hooks.clone(),
            redaction: judge.redaction.clone(),
            cancel: cancel.clone(),
        };
        Self {
            files: FileTracker::new(&judge.workspace, checkpointer.store()),
            judge,
            remote_sync,
            reports_diffs,
            cancel,
            hooks,
            approver,
            checkpointer,
            failures,
            is_aside: false,
            agent_folder: None,
            structured_output: None,
            has_searched_for_secrets: false,
            write_order,
        }
    }

    /// A gate for the calls that a prompt or a skill makes. qport runs those itself, so it runs their hooks too.
    pub(in crate::engine) fn aside(&self, is_before_prompt: bool) -> Self {
        let gate = Self::new(GateParts {
            judge: Judge { backend: BackendKind::Api.capabilities(), ..self.judge.clone() },
            hooks: self.hooks.for_own_calls(),
            checkpointer: self.checkpointer.sibling(is_before_prompt),
            write_order: self.write_order.clone(),
            remote_sync: None,
            failures: None,
            reports_diffs: self.reports_diffs,
            cancel: self.cancel.clone(),
        });
        Self { is_aside: true, ..gate }
    }

    pub(super) async fn push(&self, recorder: &mut Recorder<'_>) {
        if let Some(remote_sync) = &self.remote_sync {
            remote_sync.push_call(recorder, &self.cancel).await;
        }
    }

    /// Decides whether a call may run, and prepares for it. An error is the store's, and ends the turn.
    ///
    /// `inspect` says what the call would do. It sees the input as hooks have left it.
    pub(in crate::engine) async fn admit<C>(
        &mut self,
        recorder: &mut Recorder<'_>,
        call: &ToolUse,
        inspect: impl Fn(&ToolUse) -> Result<(Access, C), InvalidCall>,
    ) -> Result<Admission<C>> {
        let folder = self
            .agent_folder
            .clone()
            .unwrap_or_else(|| working_folder(&recorder.settings, &self.judge.permissions.policy()));
        let proposed = call;
        let mut call = proposed.clone();
        let mut hooks_before = self.run_hooks_before(recorder, &mut call, &folder).await;
        let Judged { access, only_reads, is_confirmed, files, prepared } =
            match self.clear(recorder, &mut call, &folder, &mut hooks_before, inspect).await {
                Ok(judged) => judged,
                Err(refusal) => {
                    // The user should see that the model tried. A denial has an event of its own.
                    if matches!(
                        refusal,
                        Refusal::Placeholder | Refusal::Futile(_) | Refusal::Invalid(InvalidCall::Withdrawn(_))
                    ) {
                        recorder.emit(Event::ToolStarted(ToolCall::of(&call)));
                        recorder.emit(Event::ToolFinished {
                            call: ToolCall::of(&call),
                            is_error: true,
                            output: refusal.to_string(),
                            diff: None,
                            log: None,
                        });
                    }
                    return Ok(Admission::Refused(refusal));
                }
            };

        self.has_searched_for_secrets = true;
        let subagent =
            (matches!(access, Access::Subagent(_)) && !self.judge.backend.runs_tools).then(SessionId::random);
        let may_change_files = !only_reads || matches!(access, Access::Subagent(_));
        if may_change_files {
            self.checkpointer.stop_watching_jobs(recorder).await;
        }
        let writing = if only_reads {
            None
        } else {
            let turn_to_write = self.cancel.run_until_cancelled(self.write_order.wait());
            let Some(writing) = recorder.relaying(turn_to_write).await else {
                return Ok(Admission::Refused(Refusal::Interrupted));
            };
            Some(writing)
        };
        self.checkpointer.has_agents_job |= call.is_for_background() && self.judge.backend.runs_tools;
        let text =
            if let Access::Run(line) = &access { line.clone() } else { Value::from(call.input.clone()).to_string() };
        let naming = Naming { text, files: files.clone() };
        let checkpoint = match (&access, &subagent) {
            (_, Some(subagent)) => self.checkpointer.open_for_subagent(recorder, subagent.clone()).map(|()| None)?,
            (Access::Write(path), _) => {
                self.checkpointer.open(recorder, Reach::File(self.judge.workspace.resolve(path)), naming).await
            }
            _ if !only_reads => self.checkpointer.open(recorder, Reach::Anything, naming).await,
            _ => None,
        };
        let stamps = if may_change_files { Some(self.files.stamps(recorder).await) } else { None };
        // A call and its checkpoint must be on disk before the call can have any effect.
        recorder.sync().await?;
        self.push(recorder).await;
        // The snapshot may have been given up, and the call must not run without it.
        if self.cancel.is_cancelled() {
            return Ok(Admission::Refused(Refusal::Interrupted));
        }
        let diff = match access {
            Access::Write(_) if self.reports_diffs => {
                let judge = self.judge.clone();
                let call = call.clone();
                unblock(move || judge.diff(&call)).await
            }
            _ => None,
        };
        let seen = self.files.seen_before(&recorder.session(), &access);
        recorder.emit(Event::ToolStarted(ToolCall::of(&call)));
        Ok(Admission::Granted(
            Box::new(Admitted {
                is_changed: call.input != proposed.input,
                call,
                access,
                seen,
                subagent,
                is_confirmed,
                was_refused: false,
                files,
                diff,
                hooks_before,
                checkpoint,
                stamps,
                writing,
            }),
            prepared,
        ))
    }

    /// Runs the `PreToolUse` hooks, and gives the call the input that they have made of it.
    async fn run_hooks_before(&self, recorder: &mut Recorder<'_>, call: &mut ToolUse, folder: &Path) -> HookOutcome {
        self.normalise_path(call, folder);
        let mut outcome = self.hooks.run(recorder, HookInput::PreToolUse((&*call).into())).await;
        if let Some(input) = outcome.updated_input.take() {
            call.input = input;
            self.normalise_path(call, folder);
        }
        outcome
    }

    /// Hooks expect an absolute path without `..`. The call runs with it too, so that they judge what is really used.
    /// After a `cd`, a relative path starts at the new `folder`.
    fn normalise_path(&self, call: &mut ToolUse, folder: &Path) {
        let workspace = &self.judge.workspace;
        let has_moved = folder != workspace.cwd();
        let path = match call.name.as_str() {
            "Read" | "Write" | "Edit" if has_moved || self.hooks.watch_calls() => call.input.get_mut("file_path"),
            "NotebookEdit" if has_moved || self.hooks.watch_calls() => call.input.get_mut("notebook_path"),
            "Glob" | "Grep" if has_moved => Some(call.input.entry("path").or_insert_with(|| ".".into())),
            _ => None,
        };
        if let Some(Value::String(path)) = path {
            let from_folder = if Path::new(path).starts_with("~") { PathBuf::from(&path) } else { folder.join(&path) };
            *path = workspace.normalise(&from_folder).display().to_string();
        }
    }

    /// Asks the user about a call that was admitted, because the agent has a reason of its own to ask.
    pub(in crate::engine) async fn confirm(
        &self,
        recorder: &mut Recorder<'_>,
        call: &ToolUse,
        reason: String,
    ) -> Result<(), Refusal> {
        let preview = format!("{:#}", Value::from(call.input.clone()));
        match self
            .approver
            .approve(recorder, call, Approval { preview, rules: Vec::new(), reason: Some(reason) })
            .await?
        {
            Approved::Changed(_) => Err(deny(recorder, call, "only another input was approved", Vec::new())),
            Approved::ByUser | Approved::ByHook => Ok(()),
        }
    }

    /// Applies the rules, and asks the user where they say so.
    async fn clear<C>(
        &self,
        recorder: &mut Recorder<'_>,
        call: &mut ToolUse,
        folder: &Path,
        hooks: &mut HookOutcome,
        inspect: impl Fn(&ToolUse) -> Result<(Access, C), InvalidCall>,
    ) -> Result<Judged<C>, Refusal> {
        let (mut judged, approval) = self.rule(recorder, call, folder, hooks, &inspect).await?;
        if let Some(approval) = approval {
            match self.approver.approve(recorder, call, approval).await? {
                Approved::ByHook => {}
                Approved::ByUser => judged.is_confirmed = true,
                // The new input has its approval, but the hooks and the rules can still change or forbid it.
                Approved::Changed(input) => {
                    call.input = input;
                    *hooks = self.run_hooks_before(recorder, call, folder).await;
                    (judged, _) = self.rule(recorder, call, folder, hooks, &inspect).await?;
                    judged.is_confirmed = true;
                }
            }
        }
        match judged.access {
            Access::ProposePlan(_) => self.judge.permissions.end_planning(),
            Access::AskUser => {
                let mut answers = self.approver.ask_questions(recorder, call).await?;
                self.judge.redaction.apply_within(&mut answers);
                call.input.insert("answers".to_owned(), answers);
            }
            _ => {}
        }
        Ok(judged)
    }

    /// Applies the hooks' decision and the rules. Returns what the user has to approve too, if anything.
    async fn rule<C>(
        &self,
        recorder: &mut Recorder<'_>,
        call: &ToolUse,
        folder: &Path,
        hooks: &HookOutcome,
        inspect: impl Fn(&ToolUse) -> Result<(Access, C), InvalidCall>,
    ) -> Result<(Judged<C>, Option<Approval>), Refusal> {
        if let Some(reason) = hooks.block_reason() {
            return Err(deny(recorder, call, &format!("a hook refused it: {reason}"), Vec::new()));
        }
        if self.cancel.is_cancelled() || self.hooks.has_ended_turn() {
            return Err(Refusal::Interrupted);
        }
        let (access, prepared) = inspect(call)?;
        let case = Case {
            call: call.clone(),
            access: access.clone(),
            hook_decision: hooks.decision,
            reason_to_ask: hooks.reason_to_ask.clone(),
            has_redacted: recorder.settings.has_redacted,
            seen: self.files.seen_before(&recorder.session(), &access),
            folder: folder.to_owned(),
            search: if self.has_searched_for_secrets { Search::Top } else { Search::Whole },
        };
        let judge = self.judge.clone();
        let Decided { ruling, only_reads, files } =
            self.cancel.run_until_cancelled(unblock(move || judge.decide(&case))).await.ok_or(Refusal::Interrupted)?;
        let approval = match ruling {
            Ruling::Allow => None,
            Ruling::Ask(approval) => Some(approval),
            Ruling::Deny(reason) => return Err(deny(recorder, call, &reason, Vec::new())),
            Ruling::Placeholder => return Err(Refusal::Placeholder),
            Ruling::Futile(failure) => return Err(Refusal::Futile(failure)),
        };
        Ok((Judged { access, only_reads, is_confirmed: false, files, prepared }, approval))
    }
}
