//! What happens before every call, and after it.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::approval::{Approver, Refusal, deny};
use super::checkpointer::{Checkpointer, Opened};
use super::failure_tracker::FailureTracker;
use super::file_tracker::{FileTracker, Stamps};
use super::ruling::{Approval, Case, Ruling};
use crate::Result;
use crate::blocking::unblock;
use crate::context::note_block;
use crate::engine::event::Event;
use crate::engine::hook_runner::{HookRunner, texts_for_model};
use crate::engine::question::ToolCall;
use crate::engine::record::Recorder;
use crate::engine::scoped::Scoped;
use crate::engine::shell::{move_to, working_folder};
use crate::engine::state::Setup;
use crate::hooks::{HookInput, HookOutcome, ToolResponse};
use crate::permission::Access;
use crate::session::{BackendKind, Block, Content, Digest, SessionId, ToolResult, ToolUse, Topic};
use crate::snapshot::Reach;
use crate::text::{Redaction, cap};
use crate::tools::{Effect, InvalidCall, Outcome, STRUCTURED_OUTPUT};

/// Admits and completes the calls of one turn: hooks, rules, the placeholder guard and the checkpoint.
///
/// It does not run them. That is left to qport's tools in the model loop, and to Claude Code in the agent loop.
pub(in crate::engine) struct Gate {
    setup: Setup,
    backend: BackendKind,
    redaction: Redaction,
    cancel: CancellationToken,
    hooks: HookRunner,
    approver: Approver,
    pub checkpointer: Checkpointer,
    files: FileTracker,
    /// Whether its calls are made for a prompt or a skill. Their results go into that text, and have no entry of their own.
    is_aside: bool,
    /// Where an agent says that its shell stands.
    pub agent_folder: Option<PathBuf>,
    /// The answer in the shape that the host asked for, once a call has given it.
    pub structured_output: Option<Value>,
    /// `None` for an agent, whose model would never see the advice.
    failures: Option<FailureTracker>,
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
    /// The files that it names.
    files: Vec<PathBuf>,
    /// For the host: what an edit is about to change.
    diff: Option<String>,
    hooks_before: HookOutcome,
    checkpoint: Option<Opened>,
    /// The session's files before a call that may change them.
    stamps: Option<Stamps>,
}

struct Judged<C> {
    access: Access,
    only_reads: bool,
    files: Vec<PathBuf>,
    prepared: C,
}

impl Gate {
    pub(in crate::engine) fn new(
        setup: &Setup,
        backend: BackendKind,
        hooks: &HookRunner,
        redaction: &Redaction,
        cancel: &CancellationToken,
    ) -> Self {
        let config = &setup.config;
        let failures = FailureTracker::new(config.repeated_failure_limit, config.stop_on_missing_environment);
        Self {
            setup: setup.clone(),
            backend,
            redaction: redaction.clone(),
            cancel: cancel.clone(),
            hooks: hooks.clone(),
            approver: Approver {
                permissions: setup.permissions.clone(),
                hooks: hooks.clone(),
                redaction: redaction.clone(),
                cancel: cancel.clone(),
            },
            checkpointer: Checkpointer::new(setup, cancel),
            files: FileTracker::new(&setup.workspace, &setup.store),
            is_aside: false,
            agent_folder: None,
            structured_output: None,
            failures: Some(failures).filter(|_| backend == BackendKind::Api),
        }
    }

    /// A gate for the calls that a prompt or a skill makes. qport runs those itself, so it runs their hooks too.
    pub(in crate::engine) fn aside(
        setup: &Setup,
        redaction: &Redaction,
        cancel: &CancellationToken,
        is_before_prompt: bool,
    ) -> Self {
        let hooks = HookRunner::new(setup, BackendKind::Api, redaction, cancel);
        let mut gate =
            Self { is_aside: true, failures: None, ..Self::new(setup, BackendKind::Api, &hooks, redaction, cancel) };
        gate.checkpointer.is_before_prompt = is_before_prompt;
        gate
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
            .unwrap_or_else(|| working_folder(&recorder.settings, &self.setup.permissions.policy()));
        let mut call = self.with_normal_path(call.clone(), &folder);
        let mut hooks_before = self.hooks.run(recorder, HookInput::PreToolUse((&call).into())).await;
        if let Some(input) = hooks_before.updated_input.take() {
            call = self.with_normal_path(ToolUse { input, ..call }, &folder);
        }
        let Judged { access, only_reads, files, prepared } =
            match self.judge(recorder, &mut call, &folder, &hooks_before, inspect).await {
                Ok(judged) => judged,
                Err(refusal) => {
                    // The user should see that the model tried. A denial has an event of its own.
                    if matches!(refusal, Refusal::Placeholder | Refusal::Invalid(InvalidCall::Withdrawn(_))) {
                        recorder.emit(Event::ToolStarted(ToolCall::of(&call)));
                        recorder.emit(Event::ToolFinished {
                            call: ToolCall::of(&call),
                            is_error: true,
                            output: refusal.to_string(),
                            diff: None,
                        });
                    }
                    return Ok(Admission::Refused(refusal));
                }
            };

        let subagent =
            (matches!(access, Access::Subagent(_)) && self.backend == BackendKind::Api).then(SessionId::random);
        let checkpoint = match (&access, &subagent) {
            (_, Some(subagent)) => self.checkpointer.open_for_subagent(recorder, subagent.clone()).map(|()| None)?,
            (Access::Write(path), _) => {
                self.checkpointer.open(recorder, Reach::File(self.setup.workspace.resolve(path))).await
            }
            _ if !only_reads => self.checkpointer.open(recorder, Reach::Anything).await,
            _ => None,
        };
        let may_change_files = !only_reads || matches!(access, Access::Subagent(_));
        let stamps = if may_change_files { Some(self.files.stamps(recorder).await) } else { None };
        // A call and its checkpoint must be on disk before the call can have any effect.
        recorder.sync().await?;
        if !self.is_aside {
            self.setup.courier.push_call(recorder, &self.cancel).await;
        }
        // The snapshot may have been given up, and the call must not run without it.
        if self.cancel.is_cancelled() {
            return Ok(Admission::Refused(Refusal::Interrupted));
        }
        let diff = match access {
            Access::Write(_) if self.setup.config.reports_details => {
                let (setup, redaction, call) = (self.setup.clone(), self.redaction.clone(), call.clone());
                unblock(move || setup.tools.prepare(&call).ok()?.diff(&setup.workspace, &redaction)).await
            }
            _ => None,
        };
        let seen = self.files.seen_before(&recorder.session(), &access);
        recorder.emit(Event::ToolStarted(ToolCall::of(&call)));
        Ok(Admission::Granted(
            Box::new(Admitted { call, access, seen, subagent, files, diff, hooks_before, checkpoint, stamps }),
            prepared,
        ))
    }

    /// Hooks expect an absolute path without `..`. The call runs with it too, so that they judge what is really used.
    /// After a `cd`, a relative path starts at the new `folder`.
    fn with_normal_path(&self, mut call: ToolUse, folder: &Path) -> ToolUse {
        let workspace = &self.setup.workspace;
        let has_moved = folder != workspace.cwd();
        let path = match call.name.as_str() {
            "Read" | "Write" | "Edit" if has_moved || self.hooks.watch_calls() => call.input.get_mut("file_path"),
            "Glob" | "Grep" if has_moved => Some(call.input.entry("path").or_insert_with(|| ".".into())),
            _ => None,
        };
        if let Some(Value::String(path)) = path {
            let from_folder = if Path::new(path).starts_with("~") { PathBuf::from(&path) } else { folder.join(&path) };
            *path = workspace.normalise(&from_folder).display().to_string();
        }
        call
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
            Some(_) => Err(deny(recorder, call, "only another input was approved", Vec::new())),
            None => Ok(()),
        }
    }

    async fn judge<C>(
        &self,
        recorder: &mut Recorder<'_>,
        call: &mut ToolUse,
        folder: &Path,
        hooks: &HookOutcome,
        inspect: impl Fn(&ToolUse) -> Result<(Access, C), InvalidCall>,
    ) -> Result<Judged<C>, Refusal> {
        let (mut judged, approval) = self.rule(recorder, call, folder, hooks, &inspect).await?;
        if let Some(approval) = approval
            && let Some(input) = self.approver.approve(recorder, call, approval).await?
        {
            // The new input has its approval, but the hooks and the rules can still forbid it.
            *call = self.with_normal_path(ToolUse { input, ..call.clone() }, folder);
            let hooks = self.hooks.run(recorder, HookInput::PreToolUse((&*call).into())).await;
            (judged, _) = self.rule(recorder, call, folder, &hooks, &inspect).await?;
        }
        match judged.access {
            Access::ProposePlan(_) => self.setup.permissions.end_planning(),
            Access::AskUser => {
                let mut answers = self.approver.ask_questions(recorder, call).await?;
                self.redaction.apply_within(&mut answers);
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
            setup: self.setup.clone(),
            redaction: self.redaction.clone(),
            call: call.clone(),
            access: access.clone(),
            hook_decision: hooks.decision,
            backend: self.backend,
            has_redacted: recorder.settings.has_redacted,
            folder: folder.to_owned(),
        };
        let (ruling, only_reads, files) =
            self.cancel.run_until_cancelled(unblock(move || case.judge())).await.ok_or(Refusal::Interrupted)?;
        let approval = match ruling {
            Ruling::Allow => None,
            Ruling::Ask(approval) => Some(approval),
            Ruling::Deny(reason) => return Err(deny(recorder, call, &reason, Vec::new())),
            Ruling::Placeholder => return Err(Refusal::Placeholder),
        };
        Ok((Judged { access, only_reads, files, prepared }, approval))
    }

    /// Ends a call whose result is no part of this transcript: one that an agent's own subagent made.
    pub(in crate::engine) async fn release(&mut self, recorder: &mut Recorder<'_>, admitted: Admitted) {
        if let Some(opened) = admitted.checkpoint {
            self.checkpointer.close(recorder, opened).await;
        }
    }

    /// The instructions for these files that the model does not have yet. An agent's model would never see them.
    async fn scoped_instructions(&self, recorder: &mut Recorder<'_>, files: Vec<PathBuf>) -> Option<String> {
        const MAX_FILES: usize = 50;
        if self.backend != BackendKind::Api || files.is_empty() {
            return None;
        }
        let (given, setup) = (recorder.settings.scoped_instructions.clone(), self.setup.clone());
        let scoped = unblock(move || {
            Scoped::for_files(files.into_iter().filter(|file| file.is_file()).take(MAX_FILES), given, &setup)
        })
        .await;
        let text = scoped.text().map(|text| self.redaction.apply(&text));
        recorder.settings.scoped_instructions = scoped.given;
        scoped.warnings.into_iter().for_each(|warning| recorder.warn(warning));
        text
    }

    /// Stores what came of a call, and returns it. `output_bytes` is the most that a hook may put in its place.
    pub(in crate::engine) async fn complete(
        &mut self,
        recorder: &mut Recorder<'_>,
        admitted: Admitted,
        mut outcome: Outcome,
        output_bytes: usize,
    ) -> Result<ToolResult> {
        let Admitted { call, access, subagent, files, diff, hooks_before, checkpoint, stamps, .. } = admitted;
        let is_command = matches!(access, Access::Run(_));
        let text = outcome.content.text();
        let output = text.clone();
        let has_failed = is_command && outcome.is_error && !self.cancel.is_cancelled();
        let advice = self.failures.as_mut().filter(|_| has_failed).and_then(|failures| failures.advice(&text));

        let mut hooks_after = self.hooks.run(recorder, input_after(&call, text, outcome.is_error, is_command)).await;
        // What a hook has done to the file, such as formatting it, belongs to the call.
        if let Some(opened) = checkpoint {
            self.checkpointer.close(recorder, opened).await;
        } else if let Some(subagent) = subagent {
            self.checkpointer.close_for_subagent(recorder, subagent).await;
        }
        if let Some(text) = hooks_after.updated_output.take() {
            outcome.content = Content::Text(cap(&text, output_bytes));
        }
        for hooks in [hooks_before, hooks_after] {
            for text in texts_for_model(recorder, hooks).await? {
                add_note(&mut outcome.content, Topic::Hook, &text);
            }
        }
        if let Some(advice) = advice {
            add_note(&mut outcome.content, Topic::Hints, &advice);
        }

        if let Some(text) = self.scoped_instructions(recorder, files).await {
            add_note(&mut outcome.content, Topic::Instructions, &text);
        }

        let Outcome { content, is_error, log, touched, effect, warnings, spent: (usage, cost) } = outcome;
        if call.name == STRUCTURED_OUTPUT && !is_error {
            self.structured_output = Some(call.input.clone().into());
        }
        match effect.filter(|_| !self.is_aside) {
            Some(Effect::MovedTo(folder)) => move_to(&folder, &mut recorder.settings, &self.setup.workspace),
            Some(Effect::StartedJob(mark)) => recorder.settings.jobs.push(mark),
            Some(Effect::Skill { .. }) | None => {}
        }
        warnings.into_iter().for_each(|warning| recorder.warn(warning));
        let unneeded_log = (is_command && log.is_none()).then(|| recorder.log_for(&call.id));
        recorder.add_to_totals(usage, cost)?;
        touched.into_iter().try_for_each(|touch| self.files.mark(recorder, touch))?;
        let result = ToolResult { tool_use_id: call.id.clone(), content, is_error };
        if !self.is_aside {
            recorder.store_result(result.clone(), log)?;
        }
        if let Some(log) = unneeded_log {
            log.discard();
        }
        recorder.emit(Event::ToolFinished {
            call: ToolCall::of(&call),
            is_error,
            output,
            diff: diff.filter(|_| !is_error),
        });
        recorder.report_redactions();
        if let Some(before) = stamps {
            self.files.absorb_changes(recorder, before).await?;
        }
        if !self.is_aside {
            self.setup.courier.push_call(recorder, &self.cancel).await;
        }
        Ok(result)
    }
}

fn input_after(call: &ToolUse, output: String, is_error: bool, is_command: bool) -> HookInput<'_> {
    let tool_response = match (is_error, is_command) {
        (true, _) => return HookInput::PostToolUseFailure { call: call.into(), error: output },
        (false, true) => ToolResponse::Command { stdout: output, stderr: String::new(), interrupted: false },
        (false, false) => ToolResponse::Other { content: output },
    };
    HookInput::PostToolUse { call: call.into(), tool_response }
}

fn add_note(content: &mut Content, topic: Topic, text: &str) {
    match (content, note_block(topic, text)) {
        (Content::Text(output), Block::Text { text }) => *output += &format!("\n{text}"),
        (content, note) => *content = Content::Blocks([content.blocks(), &[note]].concat()),
    }
}
