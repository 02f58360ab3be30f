//! Takes a reply's tool calls through hooks, permission and execution, and into the transcript.

use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::oneshot;

use super::event::Answer;
use super::hooks::add_note;
use super::placeholders::adds_placeholder;
use super::turn::Turn;
use super::{Denial, Event, PermissionRequest, ToolCall};
use crate::Result;
use crate::hooks::{Decision, HookOutcome};
use crate::permission::{Access, Policy, Rule, Verdict};
use crate::session::{Message, ToolResult, ToolUse, Topic};
use crate::store::Log;
use crate::tools::{Call, CallError, Context, Outcome, PLACEHOLDER_REFUSAL, TaskRequest};

const MAX_PARALLEL_CALLS: usize = 8;
const NOT_STARTED: &str = "Not run: the turn was interrupted first.";

/// A call that hooks and the policy have seen.
struct Vetted {
    /// With the input that hooks gave it. The transcript keeps the model's own.
    tool_use: ToolUse,
    hooks: HookOutcome,
}

impl Turn<'_> {
    pub(super) fn policy(&self) -> Policy {
        let config = &self.engine.config;
        Policy {
            mode: config.permission_mode,
            allowed: config.allowed_tools.clone(),
            asked: config.asked_tools.clone(),
            disallowed: config.disallowed_tools.clone(),
            workspace: self.engine.workspace.clone(),
            store: self.engine.store.directory().to_owned(),
        }
    }

    fn tool_context(&self, call: &ToolUse, access: &Access) -> Context {
        let seen = match access {
            Access::Write(path) => self.mark_of(&self.engine.workspace.resolve(path)).map(|mark| mark.seen.clone()),
            _ => None,
        };
        Context {
            workspace: self.engine.workspace.clone(),
            policy: self.policy(),
            redaction: self.redaction.clone(),
            seen,
            log: self.engine.writer.log_for(&call.id),
            subagents: None,
            store: self.engine.store.clone(),
            session: self.result.session_id.clone(),
            output_bytes: self.budget().output_bytes,
            cancel: self.cancel.clone(),
        }
    }

    /// Runs the calls in order; neighbours that only read run together.
    pub(super) async fn run_calls(&mut self, calls: &[ToolUse]) -> Result<()> {
        // A call must be on record before it can have an effect.
        self.engine.writer.sync()?;
        let tools = self.engine.tools.clone();
        let only_reads = |call: &ToolUse| tools.prepare(call).is_ok_and(|call| !call.access().may_change_files());
        for batch in calls.chunk_by(|a, b| only_reads(a) && only_reads(b)) {
            let (mut vetted, mut permitted) = (Vec::new(), Vec::new());
            for call in batch {
                let hooks = self.hooks_before(call).await;
                let tool_use = ToolUse {
                    input: hooks.updated_input.clone().unwrap_or_else(|| call.input.clone()),
                    ..call.clone()
                };
                permitted.push(self.permit(&tool_use, &hooks).await);
                vetted.push(Vetted { tool_use, hooks });
            }
            self.run_batch(&vetted, permitted).await?;
        }
        Ok(())
    }

    pub(super) fn skip_calls(&mut self, calls: &[ToolUse], reason: &str) -> Result<()> {
        calls
            .iter()
            .try_for_each(|call| self.store_message(Message::of_result(ToolResult::error(&call.id, reason), None)))
    }

    /// The call if it may run, or what to tell the model.
    async fn permit(&mut self, tool_use: &ToolUse, hooks: &HookOutcome) -> Result<Box<dyn Call>, String> {
        if self.cancel.is_cancelled() || self.is_stopped_by_hook {
            return Err(NOT_STARTED.to_owned());
        }
        if !self.engine.tools.is_in_scope(&tool_use.name) {
            return Err(format!("This subagent has no tool {}.", tool_use.name));
        }
        if let Some(reason) = hooks.block_reason() {
            return Err(self.deny(tool_use, format!("a hook refused it: {reason}"), Vec::new()));
        }
        let call = self.engine.tools.prepare(tool_use).map_err(|error| error.to_string())?;
        self.judge(tool_use, &call.access(), hooks.decision).await.map(|()| call)
    }

    /// Applies the policy, and asks the user where it or a hook says so. No hook overrides a rule that forbids.
    pub(super) async fn judge(
        &mut self,
        call: &ToolUse,
        access: &Access,
        hook: Option<Decision>,
    ) -> Result<(), String> {
        if adds_placeholder(call, access, self.settings.has_redacted, &self.engine.workspace).await {
            return Err(PLACEHOLDER_REFUSAL.to_owned());
        }
        let rules = match (self.policy().judge(&call.name, access), hook) {
            (Verdict::Deny(reason), _) => return Err(self.deny(call, reason, Vec::new())),
            (_, Some(Decision::Ask)) => Vec::new(),
            (Verdict::Ask(rules), hook) if hook.is_none() || rules.is_empty() => rules,
            _ => return Ok(()),
        };
        let known = self
            .engine
            .tools
            .prepare(call)
            .ok()
            .and_then(|known| known.diff(&self.tool_context(call, access)))
            .or_else(|| match access {
                Access::Run(command) => Some(command.clone()),
                Access::Read(path) | Access::Write(path) => {
                    Some(self.engine.workspace.resolve(path).display().to_string())
                }
                _ => None,
            });
        self.ask(call, known.unwrap_or_else(|| format!("{:#}", json!(call.input))), rules).await
    }

    pub(super) async fn ask(&mut self, call: &ToolUse, preview: String, rules: Vec<Rule>) -> Result<(), String> {
        let (answer, answered) = oneshot::channel();
        (self.emit)(Event::Permission(PermissionRequest {
            call: ToolCall::of(call),
            preview,
            rules: rules.clone(),
            answer,
        }));
        match self.cancel.run_until_cancelled(answered).await.ok_or(NOT_STARTED)? {
            Ok(Answer::Once) => {}
            Ok(Answer::Always) => self.engine.config.allowed_tools.extend(rules),
            Ok(Answer::No) => return Err(self.deny(call, "the user refused".to_owned(), rules)),
            Err(_) => return Err(self.deny(call, "it needs permission, and nobody can be asked".to_owned(), rules)),
        }
        Ok(())
    }

    pub(super) fn deny(&mut self, call: &ToolUse, reason: String, allowed_by: Vec<Rule>) -> String {
        let text = format!("Permission denied: {reason}.");
        let denial = Denial { call: ToolCall::of(call), reason, allowed_by };
        self.result.permission_denials.push(denial.clone());
        (self.emit)(Event::Denied(denial));
        text
    }

    async fn run_batch(&mut self, batch: &[Vetted], permitted: Vec<Result<Box<dyn Call>, String>>) -> Result<()> {
        // Commands, and hooks that format a file after an edit, change files without saying which.
        let stamps_before =
            permitted.iter().flatten().any(|call| call.access().may_change_files()).then(|| self.file_stamps());

        if stamps_before.is_some() {
            self.checkpoint();
        }

        let mut runs = Vec::new();
        for (Vetted { tool_use, .. }, call) in batch.iter().zip(permitted) {
            let has_run = call.is_ok();
            if has_run {
                (self.emit)(Event::ToolStarted(ToolCall::of(tool_use)));
            }
            let pending = match call {
                Ok(call) if call.access() == Access::Subagent => match TaskRequest::deserialize(&tool_use.input) {
                    Ok(task) => Err(self.run_task(task).await?),
                    Err(error) => Err(Outcome::error(error.to_string())),
                },
                Ok(call) => Ok((self.tool_context(tool_use, &call.access()), call)),
                Err(refusal) => Err(Outcome::error(refusal)),
            };
            runs.push(async move {
                let outcome = match pending {
                    Ok((context, call)) => call.run(context).await,
                    Err(settled) => Ok(settled),
                };
                match outcome {
                    Ok(outcome) => (has_run, Ok(outcome)),
                    Err(CallError::Failed(text)) => (has_run, Ok(Outcome::error(text))),
                    Err(CallError::Store(error)) => (has_run, Err(error)),
                }
            });
        }
        let mut outcomes = futures_util::stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
        for vetted in batch {
            let Some((has_run, outcome)) = outcomes.next().await else { break };
            self.conclude_call(vetted, outcome?, has_run).await?;
        }
        stamps_before.map_or(Ok(()), |before| self.absorb_effects(&before))
    }

    async fn conclude_call(
        &mut self,
        Vetted { tool_use, hooks }: &Vetted,
        mut outcome: Outcome,
        has_run: bool,
    ) -> Result<()> {
        if has_run {
            let has_failed = outcome.is_error && tool_use.name == "Bash" && !self.cancel.is_cancelled();
            let advice = has_failed.then(|| self.failures.advice(&outcome.content.text()));
            self.hooks_after(tool_use, hooks, &mut outcome).await?;
            advice.flatten().inspect(|advice| add_note(&mut outcome, Topic::Hints, advice));
        }
        let Outcome { content, is_error, log, touched, spent } = outcome;
        let spare_log = log.is_none().then(|| self.engine.writer.log_for(&tool_use.id));
        touched.into_iter().try_for_each(|touch| self.mark(touch))?;
        self.spend(spent.0, spent.1)?;
        self.store_message(Message::of_result(
            ToolResult { tool_use_id: tool_use.id.clone(), content, is_error },
            log,
        ))?;
        spare_log.into_iter().for_each(Log::discard);
        if has_run {
            (self.emit)(Event::ToolFinished { call: ToolCall::of(tool_use), is_error });
        }
        self.report_redactions();
        Ok(())
    }
}
