//! Runs the user's hooks at their points in a turn.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::permissions::Permissions;
use super::recorder::Recorder;
use super::shell::{Shell, working_folder};
use super::state::SubagentRole;
use crate::backend::claude_code::tools::access_of;
use crate::policy::hooks::{Hook, HookEvent, HookInput, HookOutcome, StartSource};
use crate::policy::permission::{PermissionMode, Subject};
use crate::record::store::Store;
use crate::session::context::note_block;
use crate::session::{Capabilities, Kind, Message, Note, SessionId, ToolUse, Topic};
use crate::system::blocking::unblock;
use crate::system::text::{Redaction, one_line};
use crate::workspace::Workspace;
use crate::{Error, Result, WarningKind};

/// Longer context goes to a file, and the model gets its start.
const MAX_CONTEXT_CHARS: usize = 10_000;
const PREVIEW_BYTES: usize = 2000;
/// How long the end of a turn waits for `async` hooks, which die with the process.
const ASYNC_GRACE: Duration = Duration::from_secs(1);

/// The session as its hooks meet it.
#[derive(Clone)]
pub(super) struct HookSite {
    pub workspace: Workspace,
    pub store: Store,
    pub permissions: Permissions,
    pub shell: Shell,
    pub subagent: Option<SubagentRole>,
}

/// The hooks of one turn. Clones share whether a hook has ended it.
#[derive(Clone)]
pub(super) struct HookRunner {
    /// Those that are qport's to run.
    hooks: Arc<[Hook]>,
    /// All that apply to this session, with those that the backend runs.
    all_hooks: Arc<[Hook]>,
    site: HookSite,
    redaction: Redaction,
    cancel: CancellationToken,
    has_ended_turn: Arc<AtomicBool>,
    in_background: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

/// How a call fits a hook's condition. The hook runs if any part may fit, but its approval counts only for the whole.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    No,
    Partly,
    Whole,
}

/// All that a hook reads.
#[derive(Serialize)]
struct Payload<'a> {
    #[serde(flatten)]
    input: &'a HookInput<'a>,
    session_id: SessionId,
    transcript_path: String,
    cwd: String,
    permission_mode: PermissionMode,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_id: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agent_type: Option<&'a str>,
}

impl HookRunner {
    pub(super) fn new(
        hooks: &[Hook],
        site: HookSite,
        backend: Capabilities,
        redaction: &Redaction,
        cancel: &CancellationToken,
    ) -> Self {
        let applies = |hook: &&Hook| match (&site.subagent, &hook.agent) {
            (None, agent) => agent.is_none(),
            (Some(subagent), agent) => {
                hook.event.concerns_subagents() && agent.as_ref().is_none_or(|name| *name == subagent.name)
            }
        };
        // A backend that runs hooks is not handed untrusted ones, and it is qport that asks for permission.
        let is_qports_to_run = |hook: &&Hook| {
            backend.has_model && (!backend.runs_hooks || hook.event == HookEvent::PermissionRequest || !hook.is_trusted)
        };
        let all_hooks: Arc<[Hook]> = hooks.iter().filter(applies).cloned().collect();
        Self {
            hooks: all_hooks.iter().filter(is_qports_to_run).cloned().collect(),
            all_hooks,
            site,
            redaction: redaction.clone(),
            cancel: cancel.clone(),
            has_ended_turn: Arc::default(),
            in_background: Arc::default(),
        }
    }

    /// The hooks for calls that qport runs itself, whatever the backend. One of them can end this turn too.
    pub(super) fn for_own_calls(&self) -> Self {
        Self { hooks: Arc::clone(&self.all_hooks), ..self.clone() }
    }

    pub(super) fn watch_calls(&self) -> bool {
        self.hooks.iter().any(|hook| hook.event.is_about_calls())
    }

    pub(super) fn has_ended_turn(&self) -> bool {
        self.has_ended_turn.load(Ordering::Relaxed)
    }

    /// Runs the hooks for an event, in order, and reports their warnings.
    pub(super) async fn run(&self, recorder: &mut Recorder<'_>, input: HookInput<'_>) -> HookOutcome {
        let (event, subjects) = input.event_and_subjects();
        let hooks: Vec<_> = self.hooks.iter().filter(|hook| hook.applies_to(event, &subjects)).collect();
        let mut outcome = HookOutcome::default();
        if hooks.is_empty() {
            return outcome;
        }
        let session_id = recorder.session().id().clone();
        let subagent = self.site.subagent.as_ref();
        let mut payload = json!(Payload {
            input: &input,
            transcript_path: self.site.store.path(&session_id).display().to_string(),
            agent_id: subagent.map(|_| session_id.clone()),
            agent_type: subagent.map(|subagent| subagent.name.as_str()),
            session_id: subagent.map_or(session_id, |subagent| subagent.parent.clone()),
            cwd: working_folder(&recorder.settings, &self.site.permissions.policy()).display().to_string(),
            permission_mode: self.site.permissions.mode(),
        });
        let mut call = input.call().cloned();
        let mut is_file_current = false;
        for hook in hooks {
            let fit = self.cancel.run_until_cancelled(self.fit(hook, call.as_ref())).await;
            if fit == Some(Fit::No) {
                continue;
            }
            // A hook may read the session at `transcript_path`.
            if hook.is_trusted
                && !std::mem::replace(&mut is_file_current, true)
                && let Err(error) = recorder.save_copy().await
            {
                recorder
                    .warn(WarningKind::Hook, format!("the {event} hooks see an older state of the session: {error}"));
            }
            let Some(mut said) = self.cancel.run_until_cancelled(self.run_one(hook, &payload)).await else {
                outcome.was_interrupted |= !hook.is_async;
                continue;
            };
            if fit != Some(Fit::Whole) {
                said.withdraw_approval();
            }
            // The next hook judges the call that would really run.
            if let (Some(call), Some(updated), HookEvent::PreToolUse) = (&mut call, &said.updated_input, event) {
                payload["tool_input"] = json!(updated);
                call.input = updated.clone();
            }
            outcome.add(said);
        }

        let HookOutcome { reasons, context, updated_output, warnings, .. } = &mut outcome;
        for text in reasons.iter_mut().chain(context).chain(updated_output).chain(warnings) {
            *text = self.redaction.apply(text);
        }
        for script in outcome.shell_setup.drain(..) {
            self.site.shell.add_setup(script);
        }
        recorder.warn_all(WarningKind::Hook, outcome.warnings.drain(..));
        if let Some(reason) = &outcome.stop_reason {
            self.has_ended_turn.store(true, Ordering::Relaxed);
            recorder.warn(WarningKind::Hook, format!("a {event} hook ended the turn: {reason}"));
        }
        outcome
    }

    async fn fit(&self, hook: &Hook, call: Option<&ToolUse>) -> Fit {
        let Some(condition) = hook.condition.clone() else { return Fit::Whole };
        let Some(call) = call.cloned() else { return Fit::No };
        let workspace = self.site.workspace.clone();
        unblock(move || {
            let access = access_of(&call, &workspace);
            match Subject::of(&call, &access, &workspace) {
                subject if !subject.may_fit(&condition) => Fit::No,
                subject if subject.is_allowed_by(&condition) => Fit::Whole,
                _ => Fit::Partly,
            }
        })
        .await
    }

    /// A hook that runs in the background says nothing.
    async fn run_one(&self, hook: &Hook, payload: &Value) -> HookOutcome {
        if !hook.is_async {
            return hook.run(payload, &self.site.workspace).await;
        }
        let hook = hook.clone();
        let payload = payload.clone();
        let workspace = self.site.workspace.clone();
        let running = tokio::spawn(async move { drop(hook.run(&payload, &workspace).await) });
        self.in_background.lock().unwrap_or_else(PoisonError::into_inner).push(running);
        HookOutcome::default()
    }

    /// Runs the hooks for a prompt, and first those for the start of the session if `start` says that this is one.
    /// It is an error if they refuse the prompt, and `None` if an interrupt has kept them from judging it.
    pub(super) async fn before_prompt(
        &self,
        recorder: &mut Recorder<'_>,
        prompt: &str,
        start: Option<StartSource>,
    ) -> Result<Option<Vec<Note>>> {
        let mut notes = Vec::new();
        if let Some(source) = start {
            let outcome = self.run(recorder, HookInput::SessionStart { source }).await;
            notes = notes_of(recorder, outcome).await?;
        }
        let later = self.judge_prompt(recorder, HookInput::UserPromptSubmit { prompt }).await?;
        Ok(later.map(|later| [notes, later].concat()))
    }

    /// Runs the hooks before the command `name` is filled in. The result is as for [`Self::before_prompt`].
    pub(super) async fn before_expansion(
        &self,
        recorder: &mut Recorder<'_>,
        name: &str,
        arguments: &str,
        prompt: &str,
    ) -> Result<Option<Vec<Note>>> {
        let input = HookInput::UserPromptExpansion {
            expansion_type: "slash_command",
            command_name: name,
            command_args: arguments,
            prompt,
        };
        self.judge_prompt(recorder, input).await
    }

    async fn judge_prompt(&self, recorder: &mut Recorder<'_>, input: HookInput<'_>) -> Result<Option<Vec<Note>>> {
        let event = input.event_and_subjects().0;
        let outcome = self.run(recorder, input).await;
        match outcome.block_reason().or_else(|| outcome.stop_reason.clone()) {
            Some(reason) => Err(Error::RefusedByHook { event, reason: one_line(&reason, 1000) }),
            None if outcome.was_interrupted => Ok(None),
            None => notes_of(recorder, outcome).await.map(Some),
        }
    }

    /// Runs the hooks that follow all the calls of a reply. A refusal ends the turn.
    pub(super) async fn after_calls(&self, recorder: &mut Recorder<'_>, calls: &[ToolUse]) -> Result<()> {
        let outcome =
            self.run(recorder, HookInput::PostToolBatch { tool_calls: calls.iter().map(Into::into).collect() }).await;
        if let Some(reason) = outcome.block_reason() {
            self.has_ended_turn.store(true, Ordering::Relaxed);
            recorder.warn(WarningKind::Hook, format!("a PostToolBatch hook ended the turn: {reason}"));
        }
        store_notes(recorder, outcome).await
    }

    /// Gives the hooks that run in the background a moment to finish. Those that do not are left running.
    pub(super) async fn wait_for_background(&self) {
        let running = std::mem::take(&mut *self.in_background.lock().unwrap_or_else(PoisonError::into_inner));
        if !running.is_empty() {
            let finished = tokio::time::timeout(ASYNC_GRACE, futures_util::future::join_all(running));
            self.cancel.run_until_cancelled(finished).await;
        }
    }

    pub(super) async fn after_compaction(&self, recorder: &mut Recorder<'_>) -> Result<()> {
        let outcome = self.run(recorder, HookInput::SessionStart { source: StartSource::Compact }).await;
        store_notes(recorder, outcome).await
    }

    /// Runs the `Stop` hooks, and tells whether one wants the model to go on. Its reason is then stored for the model.
    pub(super) async fn objects_to_stopping(&self, recorder: &mut Recorder<'_>, has_objected: bool) -> Result<bool> {
        let answer = recorder.answer.clone();
        let stop_hook_active = has_objected;
        let last_assistant_message = answer.as_str();
        let input = match &self.site.subagent {
            Some(SubagentRole { name: agent, .. }) => {
                HookInput::SubagentStop { stop_hook_active, last_assistant_message, agent }
            }
            None => HookInput::Stop { stop_hook_active, last_assistant_message },
        };
        let outcome = self.run(recorder, input).await;
        let objects = outcome.block_reason().is_some() && !self.has_ended_turn();
        if objects {
            store_notes(recorder, outcome).await?;
        }
        Ok(objects)
    }
}

/// What hooks have to tell the model. A long text goes to a log, and the model gets its start.
pub(super) async fn texts_for_model(recorder: &mut Recorder<'_>, outcome: HookOutcome) -> Result<Vec<String>> {
    let mut texts = [outcome.context, outcome.reasons].concat();
    for text in texts.iter_mut().filter(|text| text.chars().count() > MAX_CONTEXT_CHARS) {
        let mut log = recorder.log_for(text);
        let start = &text[..text.floor_char_boundary(PREVIEW_BYTES)];
        let shortened = format!("{start}\n[The rest is in {}]", log.path().display());
        let whole = std::mem::replace(text, shortened);
        unblock(move || log.write(&whole, "")).await?;
    }
    Ok(texts)
}

async fn notes_of(recorder: &mut Recorder<'_>, outcome: HookOutcome) -> Result<Vec<Note>> {
    Ok(texts_for_model(recorder, outcome).await?.into_iter().map(|text| Note { topic: Topic::Hook, text }).collect())
}

async fn store_notes(recorder: &mut Recorder<'_>, outcome: HookOutcome) -> Result<()> {
    let texts = texts_for_model(recorder, outcome).await?;
    if texts.is_empty() {
        return Ok(());
    }
    recorder.append(Message::new(Kind::Note, texts.iter().map(|text| note_block(Topic::Hook, text)).collect()))
}
