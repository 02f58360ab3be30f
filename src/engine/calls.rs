//! Takes a reply's tool calls through permission, execution and into the transcript.

use std::sync::Arc;

use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::oneshot;

use super::event::Answer;
use super::turn::Turn;
use super::{Denial, Event, PermissionRequest};
use crate::Result;
use crate::session::{Message, ToolResult, ToolUse};
use crate::tools::{Access, Call, Context, Outcome, Policy, Rule, Verdict, describe};

const MAX_PARALLEL_CALLS: usize = 8;
const NOT_STARTED: &str = "Not run: the turn was interrupted first.";

impl Turn<'_> {
    pub(super) fn policy(&self) -> Policy {
        let config = &self.engine.config;
        Policy {
            mode: config.permission_mode,
            allowed: config.allowed_tools.clone(),
            disallowed: config.disallowed_tools.clone(),
            workspace: self.engine.workspace.clone(),
            store: self.engine.writer.store().directory().to_owned(),
        }
    }

    fn tool_context(&self) -> Arc<Context> {
        Arc::new(Context {
            workspace: self.engine.workspace.clone(),
            policy: self.policy(),
            redaction: self.redaction.clone(),
            has_redacted: self.settings.has_redacted,
            store: self.engine.writer.store().clone(),
            session: self.result.session_id.clone(),
            output_bytes: self.budget().output_bytes,
            cancel: self.cancel.clone(),
        })
    }

    /// Runs the calls in order; neighbours that only read run together.
    pub(super) async fn run_calls(&mut self, calls: &[ToolUse]) -> Result<()> {
        // A call must be on record before it can have an effect.
        self.engine.writer.sync()?;
        let only_reads = |call: &ToolUse| Call::parse(call).is_ok_and(|call| call.access().is_read_only());
        for batch in calls.chunk_by(|a, b| only_reads(a) && only_reads(b)) {
            let mut permitted = Vec::new();
            for call in batch {
                permitted.push(self.permit(call).await);
            }
            self.run_batch(batch, permitted).await?;
        }
        Ok(())
    }

    pub(super) fn skip_calls(&mut self, calls: &[ToolUse], reason: &str) -> Result<()> {
        calls
            .iter()
            .try_for_each(|call| self.store_message(Message::of_result(ToolResult::error(&call.id, reason), None)))
    }

    /// The call if it may run, or what to tell the model.
    async fn permit(&mut self, tool_use: &ToolUse) -> Result<Call, String> {
        if self.cancel.is_cancelled() {
            return Err(NOT_STARTED.to_owned());
        }
        let call = Call::parse(tool_use)?;
        self.judge(tool_use, call.access()).await.map(|()| call)
    }

    /// Applies the policy, and asks the user where it says so.
    pub(super) async fn judge(&mut self, call: &ToolUse, access: Access<'_>) -> Result<(), String> {
        match self.policy().judge(&call.name, access) {
            Verdict::Allow => Ok(()),
            Verdict::Deny(reason) => Err(self.deny(call, reason, Vec::new())),
            Verdict::Ask(rules) => {
                let preview = Call::parse(call)
                    .map_or_else(|_| format!("{:#}", json!(call.input)), |known| known.preview(&self.tool_context()));
                self.ask(call, preview, rules).await
            }
        }
    }

    pub(super) async fn ask(&mut self, call: &ToolUse, preview: String, rules: Vec<Rule>) -> Result<(), String> {
        let (answer, answered) = oneshot::channel();
        (self.emit)(Event::Permission(PermissionRequest {
            tool: call.name.clone(),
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
        let (tool_name, tool_use_id, tool_input) = (call.name.clone(), call.id.clone(), call.input.clone().into());
        let denial = Denial { tool_name, tool_use_id, tool_input, summary: describe(call), reason, allowed_by };
        self.result.permission_denials.push(denial.clone());
        (self.emit)(Event::Denied(denial));
        text
    }

    async fn run_batch(&mut self, batch: &[ToolUse], permitted: Vec<Result<Call, String>>) -> Result<()> {
        let context = self.tool_context();
        let runs_command = permitted.iter().flatten().any(|call| matches!(call.access(), Access::Run(_)));
        let stamps_before = runs_command.then(|| self.file_stamps());

        let mut runs = Vec::new();
        for (tool_use, call) in batch.iter().zip(permitted) {
            let seen = call.as_ref().ok().and_then(|call| match call.access() {
                Access::Write(path) => self.mark_of(&context.workspace.resolve(path)).map(|mark| mark.seen.clone()),
                _ => None,
            });
            if call.is_ok() {
                (self.emit)(Event::ToolStarted { summary: describe(tool_use) });
            }
            let (context, log) = (Arc::clone(&context), self.engine.writer.log_for(&tool_use.id));
            runs.push(async move {
                match call {
                    Ok(call) => (true, call.run(context, seen, log).await),
                    Err(reason) => (false, Ok(Outcome::error(reason))),
                }
            });
        }
        let mut outcomes = futures_util::stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
        for tool_use in batch {
            let Some((has_run, outcome)) = outcomes.next().await else { break };
            let is_error = self.store_outcome(tool_use, outcome?)?;
            if has_run {
                (self.emit)(Event::ToolFinished { summary: describe(tool_use), is_error });
            }
            self.report_redactions();
        }
        stamps_before.map_or(Ok(()), |before| self.absorb_effects(&before))
    }

    fn store_outcome(&mut self, call: &ToolUse, Outcome { content, is_error, log, touched }: Outcome) -> Result<bool> {
        let spare_log = log.is_none().then(|| self.engine.writer.log_for(&call.id));
        touched.map_or(Ok(()), |touch| self.mark(touch))?;
        self.store_message(Message::of_result(ToolResult { tool_use_id: call.id.clone(), content, is_error }, log))?;
        spare_log.into_iter().for_each(crate::store::Log::discard);
        Ok(is_error)
    }
}
