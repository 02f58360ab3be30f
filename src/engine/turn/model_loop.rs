//! The loop of requests and tool calls, for a model that only answers.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::parts::{TaskCall, Turn};
use crate::Result;
use crate::context::{Request, note_block};
use crate::engine::budget::unknown_price;
use crate::engine::event::Event;
use crate::engine::gate::{Admission, Admitted};
use crate::engine::record::Recorder;
use crate::model::{Failure, Model, Query, Reply};
use crate::permission::{Access, leaves_sandbox};
use crate::session::{Block, Kind, Message, ReplyInfo, StopReason, ToolResult, ToolUse, Topic, TurnStatus, Withheld};
use crate::tools::{CallError, Context, Outcome, Subagents};

/// How often one request is compacted further because the server still finds it too long.
const MAX_OVERFLOWS: u32 = 4;
const MAX_PARALLEL_CALLS: usize = 8;

pub(super) async fn run(turn: &mut Turn<'_>, model: &Arc<dyn Model>) -> Result<TurnStatus> {
    let (mut has_hook_objected, mut has_lacked_call) = (false, false);
    let fallbacks = turn.setup.config.fallback_model.clone().unwrap_or_default();
    let mut fallbacks = fallbacks.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    loop {
        report_jobs(turn)?;
        let reply = match next_reply(turn, model.as_ref(), &mut fallbacks).await? {
            ControlFlow::Continue(reply) => reply,
            ControlFlow::Break(status) => return Ok(status),
        };
        let stop_reason = reply.info.stop_reason.clone();
        let calls = turn.recorder.store_reply(reply)?;
        let status = match stop_reason {
            Some(StopReason::MaxTokens | StopReason::ModelContextWindowExceeded | StopReason::ServerTimeout) => {
                TurnStatus::OutputLimit
            }
            // A refused reply is never sent again, so its calls need no results.
            Some(StopReason::Refusal | StopReason::SchemaEnforcementFailed) => return Ok(TurnStatus::Refusal),
            _ if !calls.is_empty() => {
                has_lacked_call = false;
                run_calls(turn, model, &calls).await?;
                continue;
            }
            Some(StopReason::PauseTurn | StopReason::Compaction) => continue,
            Some(StopReason::ToolUse) if !std::mem::replace(&mut has_lacked_call, true) => continue,
            Some(StopReason::ToolUse) => {
                turn.recorder.warn("the server twice announced a call and sent none, so the turn ends here");
                TurnStatus::Success
            }
            Some(StopReason::Other(reason)) => {
                turn.recorder.warn(format!("the reply stopped for a reason that qport does not know: {reason}"));
                TurnStatus::Success
            }
            Some(StopReason::EndTurn | StopReason::StopSequence) | None => TurnStatus::Success,
        };
        for call in calls {
            turn.recorder.store_result(ToolResult::error(call.id, "Not run: the reply was cut off."), None)?;
        }
        if status != TurnStatus::Success
            || !turn.hooks.objects_to_stopping(&mut turn.recorder, has_hook_objected).await?
        {
            // If qport exits now, the next turn could not tell how these ended.
            return report_jobs(turn).map(|()| status);
        }
        has_hook_objected = true;
    }
}

/// Tells the model of the background jobs that have ended.
fn report_jobs(turn: &mut Turn<'_>) -> Result<()> {
    let news = turn.setup.shell.take_job_news(&mut turn.recorder.settings.jobs);
    if !news.is_empty() {
        turn.recorder.append(Message::new(Kind::Note, vec![note_block(Topic::Job, &news.join("\n"))]))?;
    }
    turn.recorder.store_settings()
}

/// Sends the next request, and mends the context if the server refuses it. It breaks if the turn must stop first.
async fn next_reply(
    turn: &mut Turn<'_>,
    model: &dyn Model,
    fallbacks: &mut VecDeque<&str>,
) -> Result<ControlFlow<TurnStatus, Reply>> {
    let (mut overflows, mut withheld) = (0, Vec::new());
    loop {
        match turn.make_room(overflows).await? {
            Some(TurnStatus::Error) => return Err(unknown_price("a model that answered")),
            Some(status) => return Ok(ControlFlow::Break(status)),
            // It is counted at once, or subagents that run together could each take the last request.
            None => turn.budget.count_request(),
        }
        let request = turn.recorder.with_writer(|writer| Request::of(writer.session())).await;
        match send(turn, model, &request).await.inspect_err(|_| turn.budget.uncount_request()) {
            Ok(reply) => return Ok(reply.map_or(ControlFlow::Break(TurnStatus::Interrupted), ControlFlow::Continue)),
            Err(Failure::Unavailable(error)) if let Some(fallback) = fallbacks.pop_front() => {
                turn.switch_model(fallback)?;
                turn.recorder.warn(format!("{error}; {} takes over for this turn", turn.model));
                turn.compactor.learn_window(&mut turn.recorder).await;
            }
            Err(Failure::TooLong { window, .. }) if overflows < MAX_OVERFLOWS => {
                overflows += 1;
                turn.compactor.take_refusal(&mut turn.recorder, window).await?;
            }
            Err(Failure::Refuses { blocks, message }) if !withheld.contains(&blocks) && request.holds(blocks) => {
                withheld.push(blocks);
                let what = if blocks == Withheld::Images { "images" } else { "thinking" };
                turn.recorder.append(Message::of_text(Kind::Withhold { blocks }, &message))?;
                turn.recorder.warn(format!("{message}; earlier {what} will be left out of this session's requests"));
            }
            Err(failure) => return Err(failure.into()),
        }
    }
}

/// Streams one reply. `None` means that the turn was interrupted.
async fn send(turn: &mut Turn<'_>, model: &dyn Model, request: &Request) -> Result<Option<Reply>, Failure> {
    let query = Query {
        request,
        model: &turn.model,
        models: &turn.setup.models,
        max_tokens: turn.compactor.plan().reply_tokens,
        effort: turn.setup.config.effort,
        is_worth_caching: true,
    };
    let outcome = turn.cancel.run_until_cancelled(model.respond(&query, &mut turn.recorder)).await.transpose();
    if !matches!(outcome, Ok(Some(_))) {
        store_cut_reply(turn)?;
    }
    outcome
}

/// Keeps the text that was shown of a reply that never finished, and what its prompt cost.
fn store_cut_reply(turn: &mut Turn<'_>) -> Result<()> {
    let (text, (usage, cost_usd)) = turn.recorder.end_attempt();
    if text.is_empty() {
        return turn.recorder.spend(usage, cost_usd);
    }
    let info = ReplyInfo {
        model: Some(turn.model.clone()),
        backend: Some(turn.backend),
        usage,
        cost_usd,
        ..ReplyInfo::default()
    };
    turn.recorder.store_reply(Reply { content: vec![Block::text(text)], info, remarks: Vec::new() }).map(drop)
}

/// Runs a reply's calls in order. Neighbours that only read run together, and so do subagents.
async fn run_calls(turn: &mut Turn<'_>, model: &Arc<dyn Model>, calls: &[ToolUse]) -> Result<()> {
    let tools = turn.setup.tools.clone();
    let run_together = |a: &ToolUse, b: &ToolUse| match [a, b].map(|call| tools.prepare(call).map(|call| call.access()))
    {
        [Ok(Access::Subagent(_)), Ok(Access::Subagent(_))] => true,
        accesses => accesses.iter().all(|access| matches!(access, Ok(Access::Read(_) | Access::Fetch(_)))),
    };
    for batch in calls.chunk_by(run_together) {
        run_batch(turn, model, batch).await?;
    }
    turn.hooks.after_calls(&mut turn.recorder, calls).await
}

/// Admits all the calls, runs them together, and stores their results in their order.
async fn run_batch(turn: &mut Turn<'_>, model: &Arc<dyn Model>, calls: &[ToolUse]) -> Result<()> {
    let (events, mut subagent_events) = mpsc::unbounded_channel();
    let mut runs = Vec::new();
    for call in calls {
        let tools = &turn.setup.tools;
        let inspect = |call: &ToolUse| tools.prepare(call).map(|prepared| (prepared.access(), prepared));
        let start = match turn.gate.admit(&mut turn.recorder, call, inspect).await? {
            Admission::Granted(admitted, prepared) => {
                let subagents = turn.subagents.zip(admitted.subagent.clone()).map(|(make, session_id)| {
                    let (tool_use_id, model) = (call.id.clone(), Arc::clone(model));
                    make(turn, TaskCall { tool_use_id, session_id, model, events: events.clone() })
                });
                let context = context_for(turn, &admitted, subagents);
                Ok((admitted, prepared.run(context)))
            }
            Admission::Refused(refusal) => Err(ToolResult::error(&call.id, refusal.to_string())),
        };
        runs.push(async move {
            let (admitted, running) = start?;
            Ok((admitted, running.await))
        });
    }

    let mut finished = stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
    while let Some(next) = forwarding(&mut subagent_events, &mut turn.recorder, finished.next()).await {
        let (admitted, outcome) = match next {
            Ok((admitted, Ok(outcome))) => (admitted, outcome),
            Ok((admitted, Err(CallError::Failed(text)))) => (admitted, Outcome::error(text)),
            Ok((_, Err(CallError::Store(error)))) => return Err(error),
            Err(refused) => {
                turn.recorder.store_result(refused, None)?;
                continue;
            }
        };
        turn.gate.complete(&mut turn.recorder, *admitted, outcome, turn.compactor.plan().output_bytes).await?;
    }
    Ok(())
}

fn context_for(turn: &Turn<'_>, admitted: &Admitted, subagents: Option<Arc<dyn Subagents>>) -> Context {
    Context {
        workspace: turn.setup.workspace.clone(),
        folder: admitted.folder.clone(),
        shell_setup: turn.setup.shell.setup(),
        jobs: turn.setup.shell.jobs.clone(),
        policy: turn.setup.permissions.policy(),
        redaction: turn.redaction.clone(),
        store: turn.setup.store.clone(),
        session: turn.recorder.session().id().clone(),
        output_bytes: turn.compactor.plan().output_bytes,
        window: turn.compactor.plan().window,
        answers: admitted.call.input.get("answers").cloned(),
        cancel: turn.cancel.clone(),
        seen: admitted.seen.clone(),
        log: turn.recorder.log_for(&admitted.call.id),
        subagents,
        sandbox: turn.setup.sandbox.clone().filter(|_| !leaves_sandbox(&admitted.call)),
    }
}

/// Awaits `work`, and meanwhile passes on the events of the subagents that it runs.
async fn forwarding<T>(
    events: &mut UnboundedReceiver<Event>,
    recorder: &mut Recorder<'_>,
    work: impl Future<Output = T>,
) -> T {
    let mut work = std::pin::pin!(work);
    let output = loop {
        tokio::select! {
            biased;
            Some(event) = events.recv() => recorder.emit(event),
            output = &mut work => break output,
        }
    };
    while let Ok(event) = events.try_recv() {
        recorder.emit(event);
    }
    output
}
