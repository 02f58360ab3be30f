//! Takes a reply's tool calls through permission, execution and into the transcript.

use std::fs;
use std::sync::Arc;
use std::time::SystemTime;

use futures_util::StreamExt;
use tokio::sync::oneshot;

use super::event::Answer;
use super::turn::Turn;
use super::{Denial, Event, PermissionRequest};
use crate::Result;
use crate::session::{FileMark, Message, ToolResult, ToolUse};
use crate::store::Change;
use crate::tools::{Access, Call, Context, Outcome, Policy, Rule, Touch, Verdict, describe};
use crate::workspace::digest_of_file;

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
        let rules = match self.policy().judge(&tool_use.name, call.access()) {
            Verdict::Allow => return Ok(call),
            Verdict::Deny(reason) => return Err(self.deny(tool_use, reason, Vec::new())),
            Verdict::Ask(rules) => rules,
        };
        let (answer, answered) = oneshot::channel();
        let preview = call.preview(&self.tool_context());
        (self.emit)(Event::Permission(PermissionRequest {
            tool: tool_use.name.clone(),
            preview,
            rules: rules.clone(),
            answer,
        }));
        match self.cancel.run_until_cancelled(answered).await.ok_or(NOT_STARTED)? {
            Ok(Answer::Once) => {}
            Ok(Answer::Always) => self.engine.config.allowed_tools.extend(rules),
            Ok(Answer::No) => return Err(self.deny(tool_use, "the user refused".to_owned(), rules)),
            Err(_) => {
                return Err(self.deny(tool_use, "it needs permission, and nobody can be asked".to_owned(), rules));
            }
        }
        Ok(call)
    }

    fn deny(&mut self, call: &ToolUse, reason: String, allowed_by: Vec<Rule>) -> String {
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

    fn mark_of(&self, path: &std::path::Path) -> Option<&FileMark> {
        self.session().head.workspace_context.files.get(&self.engine.workspace.name_of(path))
    }

    fn mark(&mut self, Touch { path, digest, is_written }: Touch) -> Result<()> {
        // The store changes with every turn; that is no news.
        if path.starts_with(self.engine.writer.store().directory()) && !is_written {
            return Ok(());
        }
        let written = is_written || self.mark_of(&path).is_some_and(|mark| mark.written);
        let message = self.session().head.metadata.message_count + 1;
        let mark = FileMark { seen: digest.clone(), left: Some(digest), written, message };
        self.engine.writer.record(Change::File { name: self.engine.workspace.name_of(&path), mark })
    }

    /// The size and time of each file that the session knows.
    fn file_stamps(&self) -> Vec<Option<(u64, SystemTime)>> {
        let stamp = |name: &String| {
            let metadata = fs::metadata(self.engine.workspace.root().join(name)).ok()?;
            Some((metadata.len(), metadata.modified().ok()?))
        };
        self.session().head.workspace_context.files.keys().map(stamp).collect()
    }

    /// Takes what a command changed as the session's own doing, so that it is not reported as drift.
    fn absorb_effects(&mut self, stamps_before: &[Option<(u64, SystemTime)>]) -> Result<()> {
        let files = self.session().head.workspace_context.files.iter();
        let touched =
            files.zip(stamps_before.iter().zip(self.file_stamps())).filter(|(_, (before, after))| *before != after);
        let changed = touched.filter_map(|((name, mark), _)| {
            let left = digest_of_file(&self.engine.workspace.root().join(name));
            (left != mark.left)
                .then(|| Change::File { name: name.clone(), mark: FileMark { left, written: true, ..mark.clone() } })
        });
        changed.collect::<Vec<_>>().into_iter().try_for_each(|change| self.engine.writer.record(change))?;
        self.engine.record_checkout()
    }
}
