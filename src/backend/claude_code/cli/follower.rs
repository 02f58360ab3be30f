//! Follows one turn of Claude Code, and hands its replies and results to the host.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use uuid::Uuid;

use super::control::{Controller, SecretFailure};
use super::process::Process;
use super::protocol::{Line, StreamEvent, System, TurnEnd};
use crate::backend::claude_code::wire::ToCli;
use crate::backend::model::{Progress, Reply};
use crate::backend::{AgentHost, AgentOutcome, AgentTask};
use crate::record::interop::claude_transcript::NativeMessage;
use crate::session::{BackendKind, Block, Cost, NativeSession, TurnStatus, UsageUpdate, redact_blocks};
use crate::{Error, Result};

/// An interrupt takes some 30 ms. After this long, the process is killed.
const INTERRUPT_TIMEOUT: Duration = Duration::from_secs(3);

enum Ending {
    Finished(Box<TurnEnd>),
    /// Claude Code did not get to its result.
    Failed(Error),
    /// It must be killed before it sends a secret. With what to tell it when it is started again.
    Abandoned(String),
}

pub(super) struct TurnFollower<'a> {
    process: &'a mut Process,
    task: &'a AgentTask,
    host: &'a mut dyn AgentHost,
    controller: Controller,
    /// The reply that is arriving block by block.
    reply: Option<Reply>,
    price_factor: f64,
    is_streaming: bool,
    /// Claude Code starts on a call before its reply has ended. The call waits here until the
    /// reply is stored.
    deferred: VecDeque<Line>,
    last_line: Option<Uuid>,
    awaits_summary: bool,
    has_begun: bool,
    has_compacted: bool,
    /// Why qport interrupted the turn, and when it will stop waiting.
    stopping: Option<(TurnStatus, Instant)>,
    /// Set once a call has failed with a secret in its output.
    restart_note: Option<String>,
    skipped_lines: usize,
}

impl<'a> TurnFollower<'a> {
    pub(super) fn new(process: &'a mut Process, task: &'a AgentTask, host: &'a mut dyn AgentHost) -> Self {
        Self {
            process,
            task,
            host,
            controller: Controller::new(task.redaction.clone()),
            reply: None,
            price_factor: 1.0,
            is_streaming: false,
            deferred: VecDeque::new(),
            last_line: None,
            awaits_summary: false,
            has_begun: false,
            has_compacted: false,
            stopping: None,
            restart_note: None,
            skipped_lines: 0,
        }
    }

    /// Runs the turn, and tells whether Claude Code got as far as beginning it.
    pub(super) async fn run(mut self) -> Result<(AgentOutcome, bool)> {
        self.process.prompt(&self.task.input).await;
        let end = self.follow().await?;
        self.is_streaming = false;
        self.catch_up().await?;
        self.store_reply()?;
        if self.skipped_lines > 0 {
            self.host
                .warn(format!("{} of Claude Code's lines were not understood, and were skipped", self.skipped_lines));
        }

        let stopped = self.stopping.map(|(status, _)| status).or(self.controller.stopped_for);
        let earlier_cost = self.task.native.as_ref().map_or(0.0, |native| native.cost_usd);
        let outcome = match end {
            Ending::Finished(end) => {
                let status = stopped.map_or_else(|| end.status(), Ok);
                // After Claude Code has compacted, its copy lacks the pins. The next turn then starts from qport's transcript.
                let id = end.native_id().filter(|_| status.is_ok() && !self.has_compacted);
                let cost_usd = end.total_cost_usd.unwrap_or_default();
                let native = id.map(|id| NativeSession { id, last_line: self.last_line, last_message: 0, cost_usd });
                AgentOutcome { status, native, spent: Some(end.spent(earlier_cost)), restart_note: None }
            }
            Ending::Failed(error) => {
                AgentOutcome { status: stopped.ok_or(error), native: None, spent: None, restart_note: None }
            }
            Ending::Abandoned(note) => AgentOutcome {
                status: Ok(stopped.unwrap_or(TurnStatus::Success)),
                native: None,
                spent: None,
                restart_note: stopped.is_none().then_some(note),
            },
        };
        Ok((outcome, self.has_begun))
    }

    /// Takes lines up to the result. An error is the host's.
    async fn follow(&mut self) -> Result<Ending> {
        loop {
            let line = tokio::select! {
                biased;
                () = self.task.cancel.cancelled(), if self.stopping.is_none() => {
                    self.stop(TurnStatus::Interrupted).await;
                    continue;
                }
                () = sleep_until(self.stopping.map_or_else(Instant::now, |(_, deadline)| deadline)), if self.stopping.is_some() => {
                    return Ok(Ending::Failed(Error::backend("Claude Code ignored an interrupt".to_owned())));
                }
                line = self.process.next_line() => line,
            };
            match line {
                None => return Ok(Ending::Failed(self.process.early_exit().await)),
                Some(None) => self.skipped_lines += 1,
                Some(Some(Line::Result(end))) => return Ok(Ending::Finished(end)),
                // The first refusal may only mean that a sign-in is due for renewal.
                Some(Some(Line::System(System::ApiRetry { attempt: 2.., error_status: Some(401), .. }))) => {
                    return Ok(Ending::Failed(Error::unauthorized("the API answered Claude Code with 401")));
                }
                Some(Some(line @ (Line::User { .. } | Line::ControlRequest { .. }))) => self.deferred.push_back(line),
                Some(Some(line)) => self.take(line).await?,
            }
            self.catch_up().await?;
            if let Some(note) = self.restart_note.take() {
                return Ok(Ending::Abandoned(note));
            }
        }
    }

    async fn catch_up(&mut self) -> Result<()> {
        while let Some(line) = self.deferred.pop_front_if(|_| !self.is_streaming) {
            self.store_reply()?;
            self.take(line).await?;
        }
        Ok(())
    }

    async fn stop(&mut self, status: TurnStatus) {
        if self.stopping.is_none() {
            self.stopping = Some((status, Instant::now() + INTERRUPT_TIMEOUT));
            self.process.request(&ToCli::Interrupt { cancel_queued: false }).await;
        }
    }

    async fn take(&mut self, line: Line) -> Result<()> {
        match line {
            Line::System(System::Init) => self.has_begun = true,
            Line::System(System::CompactBoundary) => self.awaits_summary = true,
            Line::System(System::ApiRetry { attempt, retry_delay_ms, error_status }) => {
                let cause = error_status.map_or_else(
                    || "Claude Code's request failed".to_owned(),
                    |status| format!("the API answered {status}"),
                );
                let delay = Duration::try_from_secs_f64(retry_delay_ms / 1000.0).unwrap_or_default();
                self.host.progress(Progress::Retrying { attempt, delay, cause: &cause })?;
            }
            // A subagent's messages are its own; its result arrives like any other.
            Line::StreamEvent { event, parent_tool_use_id: None } => self.take_event(event).await?,
            Line::Assistant { message, uuid, parent_tool_use_id: None } if !message.is_synthetic() => {
                self.last_line = uuid.and_then(|uuid| uuid.parse().ok());
                let reply = self.reply_to_extend(&message)?;
                reply.content.extend(message.content.map(Vec::from).unwrap_or_default());
                reply.info.stop_reason = message.stop_reason.or(reply.info.stop_reason.take());
            }
            Line::User { message, parent_tool_use_id: None, is_synthetic } => {
                self.take_input(message, is_synthetic).await?
            }
            Line::ControlRequest { request_id, request } => {
                if let Some(failure) = self.controller.secret_failure(&request) {
                    return self.withhold(failure).await;
                }
                let answer = self.controller.answer(request, self.host).await?;
                self.process.has_left_plan_mode = self.controller.has_approved_plan;
                // Send the interrupt before the answer. Otherwise Claude Code would react to a refusal with another request.
                if self.task.cancel.is_cancelled() {
                    self.stop(TurnStatus::Interrupted).await;
                }
                self.process.answer(&request_id, answer).await;
            }
            _ => {}
        }
        Ok(())
    }

    /// Keeps a failed call's redacted output, and sets the note for Claude Code's restart.
    /// Its hook gets no answer, so Claude Code cannot send the secret before it is killed.
    async fn withhold(&mut self, failure: SecretFailure) -> Result<()> {
        let SecretFailure { result, is_of_subagent } = failure;
        if is_of_subagent {
            self.host.subagent_call_ended(&result.tool_use_id).await;
            let output = result.content.text();
            self.restart_note = Some(format!(
                "Your subagent was stopped, because a call of its failed and printed a secret. Go on without it. The call printed:\n{output}"
            ));
        } else {
            self.host.tool_result(result).await?;
            self.restart_note = Some("Go on from the last result.".to_owned());
        }
        Ok(())
    }

    async fn take_event(&mut self, event: StreamEvent) -> Result<()> {
        match event {
            StreamEvent::MessageStart { message } => {
                self.is_streaming = false;
                Box::pin(self.catch_up()).await?;
                self.reply_to_extend(&message)?;
                self.is_streaming = true;
                // Without hooks, as under `--bare`, this is the first chance to keep a budget.
                if let Some(status) = self.host.reason_to_stop() {
                    self.stop(status).await;
                }
            }
            StreamEvent::ContentBlockDelta { delta } => {
                let progress =
                    delta.text.as_deref().map(Progress::Text).or(delta.thinking.as_deref().map(Progress::Thinking));
                progress.map_or(Ok(()), |progress| self.host.progress(progress))?;
            }
            StreamEvent::MessageDelta { delta, usage } => {
                if let Some(Reply { info, .. }) = &mut self.reply {
                    info.stop_reason = delta.stop_reason;
                    info.usage = usage.unwrap_or_default().over(info.usage);
                }
            }
            StreamEvent::MessageStop => {
                self.is_streaming = false;
                // A reply without a stop reason broke off. Claude Code asks for it again, unless qport interrupted it.
                if self.reply.as_ref().is_some_and(|reply| reply.info.stop_reason.is_some()) {
                    self.store_reply()?;
                }
            }
            StreamEvent::Other => {}
        }
        Ok(())
    }

    /// The reply that `message` is a part of. A new ID ends the one before.
    fn reply_to_extend(&mut self, message: &NativeMessage) -> Result<&mut Reply> {
        self.has_begun = true;
        self.price_factor = message.usage.and_then(UsageUpdate::price_factor).unwrap_or(self.price_factor);
        if self.reply.as_ref().is_some_and(|reply| reply.info.id != message.id) {
            self.store_reply()?;
            self.host.progress(Progress::Restarted)?;
        }
        Ok(self.reply.get_or_insert_with(|| {
            let mut reply = Reply::default();
            let info = &mut reply.info;
            info.id = message.id.clone();
            info.model = message.model.clone();
            info.backend = Some(BackendKind::Cli);
            info.usage = message.usage.unwrap_or_default().over(info.usage);
            reply
        }))
    }

    fn store_reply(&mut self) -> Result<()> {
        let Some(mut reply) = self.reply.take().filter(|reply| !reply.content.iter().all(Block::is_thinking)) else {
            return Ok(());
        };
        // The result line reports the turn's real cost later, so a price that qport does not know counts as zero here.
        let cost = self.task.models.cost(reply.info.model.as_deref().unwrap_or_default(), reply.info.usage);
        reply.info.cost_usd = Cost::from_usd(cost.usd().unwrap_or_default()).times(self.price_factor);
        redact_blocks(&mut reply.content, &self.task.redaction);
        self.host.reply(reply)
    }

    /// Of what Claude Code says as the user, only results and summaries count: the rest is its own prompting.
    async fn take_input(&mut self, message: NativeMessage, is_synthetic: bool) -> Result<()> {
        let mut blocks = message.content.map(Vec::from).unwrap_or_default();
        redact_blocks(&mut blocks, &self.task.redaction);
        if is_synthetic && std::mem::take(&mut self.awaits_summary) {
            self.has_compacted = true;
            self.controller.reminder = self.host.compacted(&Block::joined_text(&blocks)).await?;
        }
        for block in blocks {
            if let Block::ToolResult(result) = block {
                self.host.tool_result(result).await?;
            }
        }
        Ok(())
    }
}
