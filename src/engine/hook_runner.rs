//! Runs the user's hooks at their points in a turn.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::record::Recorder;
use super::state::Setup;
use crate::blocking::unblock;
use crate::context::note_block;
use crate::hooks::{Hook, HookEvent, HookInput, HookOutcome, StartSource};
use crate::permission::PermissionMode;
use crate::session::{BackendKind, Kind, Message, Note, SessionId, Topic};
use crate::text::{Redaction, one_line};
use crate::{Error, Result};

/// Longer context goes to a file, and the model gets its start.
const MAX_CONTEXT_CHARS: usize = 10_000;
const PREVIEW_BYTES: usize = 2000;

/// The hooks of one turn. Clones share whether a hook has ended it.
#[derive(Clone)]
pub(super) struct HookRunner {
    hooks: Arc<[Hook]>,
    setup: Setup,
    redaction: Redaction,
    cancel: CancellationToken,
    has_ended_turn: Arc<AtomicBool>,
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
}

impl HookRunner {
    pub(super) fn new(setup: &Setup, backend: BackendKind, redaction: &Redaction, cancel: &CancellationToken) -> Self {
        // Claude Code runs the hooks itself. A subagent's prompt is not the user's, so only its calls count.
        let applies =
            |hook: &&Hook| backend == BackendKind::Api && (setup.parent.is_none() || hook.event.is_about_a_call());
        Self {
            hooks: setup.config.hooks.iter().filter(applies).cloned().collect(),
            setup: setup.clone(),
            redaction: redaction.clone(),
            cancel: cancel.clone(),
            has_ended_turn: Arc::default(),
        }
    }

    pub(super) fn has_ended_turn(&self) -> bool {
        self.has_ended_turn.load(Ordering::Relaxed)
    }

    /// Runs the hooks for an event, in order, and reports their warnings.
    pub(super) async fn run(&self, recorder: &mut Recorder<'_>, input: HookInput<'_>) -> HookOutcome {
        let (event, subject) = input.event_and_subject();
        let hooks: Vec<_> = self.hooks.iter().filter(|hook| hook.applies_to(event, subject)).collect();
        let mut outcome = HookOutcome::default();
        if hooks.is_empty() {
            return outcome;
        }
        // A hook may read the session at `transcript_path`.
        if let Err(error) = recorder.fold().await {
            recorder.warn(format!("the {event} hooks see an older state of the session: {error}"));
        }
        let session_id = recorder.session().id().clone();
        let mut payload = json!(Payload {
            input: &input,
            transcript_path: self.setup.store.path(&session_id).display().to_string(),
            session_id,
            cwd: self.setup.workspace.cwd().display().to_string(),
            permission_mode: self.setup.permissions.mode(),
        });
        for hook in hooks {
            self.cancel.run_until_cancelled(hook.run(&payload, &self.setup.workspace, &mut outcome)).await;
            // The next hook judges the call that would really run.
            if let Some(updated) = outcome.updated_input.as_ref().filter(|_| event == HookEvent::PreToolUse) {
                payload["tool_input"] = json!(updated);
            }
        }

        let HookOutcome { reasons, context, updated_output, warnings, .. } = &mut outcome;
        for text in reasons.iter_mut().chain(context).chain(updated_output).chain(warnings) {
            *text = self.redaction.apply(text);
        }
        outcome.warnings.drain(..).for_each(|warning| recorder.warn(warning));
        if let Some(reason) = &outcome.stop_reason {
            self.has_ended_turn.store(true, Ordering::Relaxed);
            recorder.warn(format!("a {event} hook ended the turn: {reason}"));
        }
        outcome
    }

    /// Runs the hooks for a prompt, and first those for the start of the session if `start` says that this is one.
    /// It is an error if they refuse the prompt.
    pub(super) async fn before_prompt(
        &self,
        recorder: &mut Recorder<'_>,
        prompt: &str,
        start: Option<StartSource>,
    ) -> Result<Vec<Note>> {
        let mut texts = Vec::new();
        if let Some(source) = start {
            let outcome = self.run(recorder, HookInput::SessionStart { source }).await;
            texts = texts_for_model(recorder, outcome).await?;
        }
        let outcome = self.run(recorder, HookInput::UserPromptSubmit { prompt }).await;
        if let Some(reason) = outcome.block_reason().or_else(|| outcome.stop_reason.clone()) {
            let reason = one_line(&reason, 1000);
            return Err(Error::Invalid(format!("a UserPromptSubmit hook refused the prompt: {reason}")));
        }
        texts.extend(texts_for_model(recorder, outcome).await?);
        Ok(texts.into_iter().map(|text| Note { topic: Topic::Hook, text }).collect())
    }

    pub(super) async fn after_compaction(&self, recorder: &mut Recorder<'_>) -> Result<()> {
        let outcome = self.run(recorder, HookInput::SessionStart { source: StartSource::Compact }).await;
        store_notes(recorder, outcome).await
    }

    /// Runs the `Stop` hooks, and tells whether one wants the model to go on. Its reason is then stored for the model.
    pub(super) async fn objects_to_stopping(&self, recorder: &mut Recorder<'_>, has_objected: bool) -> Result<bool> {
        let answer = recorder.answer.clone();
        let input = HookInput::Stop { stop_hook_active: has_objected, last_assistant_message: &answer };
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

async fn store_notes(recorder: &mut Recorder<'_>, outcome: HookOutcome) -> Result<()> {
    let texts = texts_for_model(recorder, outcome).await?;
    if texts.is_empty() {
        return Ok(());
    }
    recorder.append(Message::new(Kind::Note, texts.iter().map(|text| note_block(Topic::Hook, text)).collect()))
}
