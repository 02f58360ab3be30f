//! What happens after every call.

use std::path::PathBuf;

use super::admission::{Admitted, Detached, Gate};
use crate::engine::event::Event;
use crate::engine::hook_runner::texts_for_model;
use crate::engine::question::ToolCall;
use crate::engine::recorder::Recorder;
use crate::engine::scoped::Scoped;
use crate::engine::shell::move_to;
use crate::policy::hooks::{HookInput, ToolResponse};
use crate::policy::permission::Access;
use crate::session::context::{decisions, note_block};
use crate::session::{Block, Content, ToolResult, ToolUse, Topic};
use crate::system::blocking::unblock;
use crate::system::text::cap;
use crate::tools::{Effect, Outcome, STRUCTURED_OUTPUT};
use crate::{Result, WarningKind};

impl Gate {
    /// Ends a call whose result is no part of this transcript: one that an agent's own subagent made.
    pub(in crate::engine) async fn release(&mut self, recorder: &mut Recorder<'_>, admitted: Admitted) {
        if let Some(opened) = admitted.checkpoint {
            self.checkpointer.close(recorder, opened).await;
        }
    }

    /// Takes over what a subagent in the background has done, and returns its report for the model.
    pub(in crate::engine) async fn complete_detached(
        &mut self,
        recorder: &mut Recorder<'_>,
        Detached { call, subagent, stamps }: Detached,
        outcome: Outcome,
    ) -> Result<String> {
        let Outcome { mut content, is_error, touched, decisions, spent: (usage, cost), .. } = outcome;
        if let Some(subagent) = subagent {
            self.checkpointer.close_for_subagent(recorder, subagent).await;
        }
        recorder.add_to_totals(usage, cost)?;
        touched.into_iter().try_for_each(|touch| self.files.mark(recorder, touch))?;
        if let Some(before) = stamps {
            self.files.absorb_changes(recorder, before).await?;
        }
        decisions::disown(&call, &mut content, is_error);
        decisions::relay(&decisions, &mut content);
        Ok(content.text())
    }

    /// The instructions for these files that the model does not have yet. An agent's model would never see them.
    async fn scoped_instructions(&self, recorder: &mut Recorder<'_>, files: Vec<PathBuf>) -> Option<String> {
        const MAX_FILES: usize = 50;
        if self.judge.backend.builds_requests || files.is_empty() {
            return None;
        }
        let given = recorder.settings.scoped_instructions.clone();
        let workspace = self.judge.workspace.clone();
        let scoped = unblock(move || {
            Scoped::for_files(files.into_iter().filter(|file| file.is_file()).take(MAX_FILES), given, &workspace)
        })
        .await;
        let text = scoped.text().map(|text| self.judge.redaction.apply(&text));
        recorder.settings.scoped_instructions = scoped.given;
        recorder.warn_all(WarningKind::Instructions, scoped.warnings);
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
        let Admitted { call, access, subagent, files, diff, hooks_before, checkpoint, stamps, writing, .. } = admitted;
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
        drop(writing);
        if let Some(text) = hooks_after.updated_output.take() {
            outcome.content = Content::Text(cap(&text, output_bytes));
        }
        if !admitted.was_refused {
            decisions::disown(&call, &mut outcome.content, outcome.is_error);
        }
        decisions::relay(&outcome.decisions, &mut outcome.content);
        // The transcript has the plan as it was proposed. An agent tells its model of the change by itself.
        if let Access::ProposePlan(plan) = &access
            && admitted.is_changed
            && !self.judge.backend.runs_tools
        {
            outcome.content = decisions::with_edited_plan(&outcome.content.text(), &self.judge.redaction.apply(plan));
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

        let Outcome { content, is_error, log, touched, effect, warnings, spent: (usage, cost), .. } = outcome;
        if call.name == STRUCTURED_OUTPUT && !is_error {
            self.structured_output = Some(call.input.clone().into());
        }
        match effect.filter(|_| !self.is_aside) {
            Some(Effect::MovedTo(folder)) => move_to(&folder, &mut recorder.settings, &self.judge.workspace),
            Some(Effect::StartedJob(mark)) => recorder.settings.jobs.push(mark),
            Some(Effect::Skill { .. }) | None => {}
        }
        recorder.warn_all(WarningKind::Tool, warnings);
        let whole_output = (is_command && log.is_some()).then(|| recorder.log_for(&call.id).path());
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
            log: whole_output,
        });
        recorder.report_redactions();
        if let Some(before) = stamps {
            self.files.absorb_changes(recorder, before).await?;
        }
        if !self.is_aside {
            self.checkpointer.watch_jobs(recorder).await;
            self.push(recorder).await;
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
        (Content::Text(output), Block::Text { text, .. }) => *output += &format!("\n{text}"),
        (content, note) => *content = Content::Blocks([content.blocks(), &[note]].concat()),
    }
}
