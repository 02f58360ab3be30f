//! Runs the user's hooks at their points in a turn.

use serde_json::{Value, json};

use super::turn::Turn;
use crate::context::note_block;
use crate::hooks::{HookEvent, HookOutcome};
use crate::session::{BackendKind, Block, Content, Kind, Message, Note, ToolUse, Topic};
use crate::text::{cap, one_line};
use crate::tools::Outcome;
use crate::{Error, Result};

/// Longer context goes to a file, and the model gets its start.
const MAX_CONTEXT_CHARS: usize = 10_000;
const PREVIEW_BYTES: usize = 2000;

impl Turn<'_> {
    /// Runs the hooks for an event, in order. `fields` are those of their input that are the event's own.
    pub(super) async fn run_hooks(
        &mut self,
        event: HookEvent,
        subject: Option<&str>,
        fields: impl FnOnce() -> Value,
    ) -> HookOutcome {
        let mut outcome = HookOutcome::default();
        let engine = &*self.engine;
        let is_about_tools =
            matches!(event, HookEvent::PreToolUse | HookEvent::PostToolUse | HookEvent::PostToolUseFailure);
        // Claude Code runs them itself, and a subagent's prompt is not the user's.
        let runs_hooks = self.result.backend == BackendKind::Api && (is_about_tools || engine.subagent.is_none());
        let hooks: Vec<_> =
            engine.config.hooks.iter().filter(|hook| runs_hooks && hook.applies_to(event, subject)).collect();
        if hooks.is_empty() {
            return outcome;
        }
        let mut input = fields();
        input["hook_event_name"] = json!(event);
        input["session_id"] = json!(self.result.session_id);
        input["transcript_path"] = json!(engine.store.path(&self.result.session_id).display().to_string());
        input["cwd"] = json!(engine.workspace.cwd().display().to_string());
        input["permission_mode"] = json!(engine.config.permission_mode);
        for hook in hooks {
            self.cancel.run_until_cancelled(hook.run(&input, &engine.workspace, &mut outcome)).await;
            // The next hook judges the call that would really run.
            if let Some(updated) = outcome.updated_input.as_ref().filter(|_| event == HookEvent::PreToolUse) {
                input["tool_input"] = json!(updated);
            }
        }

        for text in outcome
            .reasons
            .iter_mut()
            .chain(&mut outcome.context)
            .chain(&mut outcome.updated_output)
            .chain(&mut outcome.warnings)
        {
            *text = self.redaction.apply(text);
        }
        std::mem::take(&mut outcome.warnings).into_iter().for_each(|warning| self.warn(warning));
        if let Some(reason) = &outcome.stop_reason {
            self.is_stopped_by_hook = true;
            self.warn(format!("a {event} hook ended the turn: {reason}"));
        }
        outcome
    }

    /// What hooks have for the model, each text short enough for it.
    fn hook_context(&self, outcome: &HookOutcome) -> Result<Vec<String>> {
        let shorten = |text: &String| {
            if text.chars().count() <= MAX_CONTEXT_CHARS {
                return Ok(text.clone());
            }
            let mut log = self.engine.writer.log_for(text);
            log.write(text, "")?;
            Ok(format!(
                "{}\n[The rest is in {}]",
                &text[..text.floor_char_boundary(PREVIEW_BYTES)],
                log.path().display()
            ))
        };
        outcome.context.iter().chain(&outcome.reasons).map(shorten).collect()
    }

    /// Runs the hooks for a prompt, and for the start of the session if this is it.
    pub(super) async fn prompt_hooks(&mut self, prompt: &str) -> Result<Vec<Note>> {
        let mut texts = Vec::new();
        let is_cleared =
            self.session().live().all(|(_, message)| !matches!(message.kind, Kind::Prompt(_) | Kind::Compaction(_)));
        if !std::mem::replace(&mut self.engine.has_started, true) || is_cleared {
            let source = if self.session().head.metadata.turn_count == 0 {
                "startup"
            } else if is_cleared {
                "clear"
            } else {
                "resume"
            };
            let outcome = self.run_hooks(HookEvent::SessionStart, Some(source), || json!({"source": source})).await;
            texts = self.hook_context(&outcome)?;
        }
        let outcome = self.run_hooks(HookEvent::UserPromptSubmit, None, || json!({"prompt": prompt})).await;
        if let Some(reason) = outcome.block_reason().or_else(|| outcome.stop_reason.clone()) {
            return Err(Error::Invalid(format!(
                "a UserPromptSubmit hook refused the prompt: {}",
                one_line(&reason, 1000)
            )));
        }
        texts.extend(self.hook_context(&outcome)?);
        Ok(texts.into_iter().map(|text| Note { topic: Topic::Hook, text }).collect())
    }

    /// Runs the hooks for a fresh start after a compaction.
    pub(super) async fn compacted_hooks(&mut self) -> Result<()> {
        let outcome = self.run_hooks(HookEvent::SessionStart, Some("compact"), || json!({"source": "compact"})).await;
        self.store_hook_notes(&outcome)
    }

    /// Whether a hook wants the model to go on. Its reason is then stored for the model.
    pub(super) async fn stop_hooks(&mut self, has_objected: bool) -> Result<bool> {
        let answer = self.result.text.clone();
        let outcome = self
            .run_hooks(
                HookEvent::Stop,
                None,
                || json!({"stop_hook_active": has_objected, "last_assistant_message": answer}),
            )
            .await;
        let objects = outcome.block_reason().is_some() && !self.is_stopped_by_hook;
        if objects { self.store_hook_notes(&outcome).map(|()| true) } else { Ok(false) }
    }

    fn store_hook_notes(&mut self, outcome: &HookOutcome) -> Result<()> {
        let blocks: Vec<_> = self.hook_context(outcome)?.iter().map(|text| note_block(Topic::Hook, text)).collect();
        if blocks.is_empty() { Ok(()) } else { self.engine.writer.append(Message::new(Kind::Note, blocks)) }
    }

    pub(super) async fn hooks_before(&mut self, call: &ToolUse) -> HookOutcome {
        self.run_hooks(HookEvent::PreToolUse, Some(&call.name), || call_fields(call)).await
    }

    /// Lets hooks replace a call's output or add to it. `before` is what they said ahead of the call.
    pub(super) async fn hooks_after(
        &mut self,
        call: &ToolUse,
        before: &HookOutcome,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let event = if outcome.is_error { HookEvent::PostToolUseFailure } else { HookEvent::PostToolUse };
        let fields = || {
            let (mut fields, text) = (call_fields(call), outcome.content.text());
            match event {
                HookEvent::PostToolUseFailure => fields["error"] = json!(text),
                _ if call.name == "Bash" => {
                    fields["tool_response"] = json!({"stdout": text, "stderr": "", "interrupted": false})
                }
                _ => fields["tool_response"] = json!({"content": text}),
            }
            fields
        };
        let after = self.run_hooks(event, Some(&call.name), fields).await;
        if let Some(text) = &after.updated_output {
            outcome.content = Content::Text(cap(text, self.budget().output_bytes));
        }
        for text in [self.hook_context(before)?, self.hook_context(&after)?].concat() {
            add_note(outcome, Topic::Hook, &text);
        }
        Ok(())
    }
}

fn call_fields(call: &ToolUse) -> Value {
    json!({"tool_name": call.name, "tool_input": call.input, "tool_use_id": call.id})
}

pub(super) fn add_note(outcome: &mut Outcome, topic: Topic, text: &str) {
    match (&mut outcome.content, note_block(topic, text)) {
        (Content::Text(output), Block::Text { text }) => *output += &format!("\n{text}"),
        (content, note) => *content = Content::Blocks([content.blocks(), &[note]].concat()),
    }
}
