//! The loop of requests and tool calls, for a model that only answers.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::background;
use super::calls::run_calls;
use super::news::{follow_host, report_jobs, report_mode};
use super::parts::Turn;
use crate::backend::model::{CacheLife, Failure, ModelClient, Query, Reply};
use crate::engine::budget::unknown_price;
use crate::engine::recorder::Recorder;
use crate::session::context::Request;
use crate::session::{
    BackendKind, Block, Kind, Message, ReplyInfo, StopReason, ToolResult, Topic, TurnStatus, Withheld,
};
use crate::tools::STRUCTURED_OUTPUT;
use crate::{Error, Result, WarningKind};

/// How often one request is compacted further because the server still finds it too long.
const MAX_OVERFLOWS: u32 = 4;
/// How many replies in a row may be continued after they were cut off.
const MAX_CONTINUATIONS: u32 = 3;
const CONTINUE: &str = "Your reply was cut off at the output limit. Go on from that very point, without a preface. \
    Make a call that was cut off again, in smaller pieces.";

pub(super) async fn run(turn: &mut Turn<'_>, model: &Arc<dyn ModelClient>) -> Result<TurnStatus> {
    let mut has_hook_objected = false;
    let mut has_lacked_call = false;
    let mut continuations = 0;
    let mut owes_reminder = turn.setup.config.json_schema.is_some();
    let fallbacks = turn.setup.config.fallback_model.clone().unwrap_or_default();
    let mut fallbacks = fallbacks.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    if turn.setup.config.compact_when_cold && turn.reason_to_stop().is_none() {
        turn.compactor.compact_if_cold(&mut turn.recorder).await?;
    }
    loop {
        report_jobs(&turn.setup.shell, &mut turn.recorder)?;
        background::report_ended(turn).await?;
        follow_host(turn).await?;
        let reply = match next_reply(turn, model.as_ref(), &mut fallbacks).await? {
            ControlFlow::Continue(reply) => reply,
            ControlFlow::Break(status) => return Ok(status),
        };
        let stop_reason = reply.info.stop_reason.clone();
        let is_answer_open = turn.recorder.is_answer_open || !reply.text().trim().is_empty();
        let mut calls = turn.recorder.store_reply(reply)?;
        let status = match stop_reason {
            Some(StopReason::MaxTokens | StopReason::ModelContextWindowExceeded | StopReason::ServerTimeout) => {
                TurnStatus::OutputLimit
            }
            // A refused reply is never sent again, so its calls need no results.
            Some(StopReason::Refusal | StopReason::SchemaEnforcementFailed) => return Ok(TurnStatus::Refusal),
            _ if !calls.is_empty() => {
                has_lacked_call = false;
                continuations = 0;
                run_calls(turn, model, &std::mem::take(&mut calls)).await?;
                if turn.gate.structured_output.is_none() {
                    continue;
                }
                TurnStatus::Success
            }
            Some(StopReason::PauseTurn | StopReason::Compaction) => continue,
            Some(StopReason::ToolUse) if !std::mem::replace(&mut has_lacked_call, true) => continue,
            Some(StopReason::ToolUse) => {
                return Err(Error::backend("the server twice announced a call and sent none".to_owned()));
            }
            Some(StopReason::Other(reason)) => {
                turn.recorder.warn(
                    WarningKind::Model,
                    format!("the reply stopped for a reason that qport does not know: {reason}"),
                );
                TurnStatus::Success
            }
            Some(StopReason::EndTurn | StopReason::StopSequence) | None => TurnStatus::Success,
        };
        for call in calls {
            turn.recorder.store_result(ToolResult::error(call.id, "Not run: the reply was cut off."), None)?;
        }
        if status == TurnStatus::OutputLimit && continuations < MAX_CONTINUATIONS && turn.reason_to_stop().is_none() {
            continuations += 1;
            turn.recorder.append_note(Topic::Hints, CONTINUE)?;
            turn.recorder.is_answer_open = is_answer_open;
            continue;
        }
        if status == TurnStatus::Success && turn.background.is_running() {
            background::wait(turn).await?;
            turn.gate.structured_output = None;
            continue;
        }
        if status == TurnStatus::Success && turn.recorder.has_queued() {
            turn.gate.structured_output = None;
            continue;
        }
        if status == TurnStatus::Success && turn.gate.structured_output.is_none() && std::mem::take(&mut owes_reminder)
        {
            let reminder = format!("Give your answer by calling {STRUCTURED_OUTPUT}.");
            turn.recorder.append_note(Topic::Hints, &reminder)?;
            continue;
        }
        if status != TurnStatus::Success
            || !turn.hooks.objects_to_stopping(&mut turn.recorder, has_hook_objected).await?
        {
            // If qport exits now, the next turn could not tell how these ended.
            return report_jobs(&turn.setup.shell, &mut turn.recorder).map(|()| status);
        }
        has_hook_objected = true;
        turn.gate.structured_output = None;
    }
}

/// Sends the next request, and mends the context if the server refuses it. It breaks if the turn must stop first.
async fn next_reply(
    turn: &mut Turn<'_>,
    model: &dyn ModelClient,
    fallbacks: &mut VecDeque<&str>,
) -> Result<ControlFlow<TurnStatus, Reply>> {
    let mut overflows = 0;
    let mut withheld = Vec::new();
    loop {
        match turn.make_room(overflows).await? {
            Some(TurnStatus::Error) => return Err(unknown_price("a model that answered")),
            Some(status) => return Ok(ControlFlow::Break(status)),
            // It is counted at once, or subagents that run together could each take the last request.
            None => turn.budget.count_request(),
        }
        report_mode(turn)?;
        let request = turn.recorder.with_writer(|writer| Request::of(writer.session())).await;
        match send(turn, model, &request, !fallbacks.is_empty()).await.inspect_err(|_| turn.budget.uncount_request()) {
            Ok(reply) => return Ok(reply.map_or(ControlFlow::Break(TurnStatus::Interrupted), ControlFlow::Continue)),
            Err(Failure::Unavailable(_)) if turn.budget.is_spent() => {}
            Err(Failure::Unavailable(error) | Failure::NoSuchModel(error))
                if let Some(fallback) = fallbacks.pop_front() =>
            {
                turn.model.switch(fallback, &mut turn.compactor, &mut turn.recorder)?;
                turn.recorder.warn(WarningKind::Model, format!("{error}; {} takes over for this turn", turn.model.id));
                turn.compactor.learn_window(&mut turn.recorder).await;
            }
            Err(Failure::NoSuchModel(error)) if let Some(older) = turn.model.successors().first() => {
                let notice = format!("{} cannot be used, so {older} takes over: {error}", turn.model.id);
                turn.model.replace(older, &mut turn.compactor, &mut turn.recorder)?;
                turn.recorder.warn(WarningKind::Model, notice);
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
                turn.recorder.warn(
                    WarningKind::Model,
                    format!("{message}; earlier {what} will be left out of this session's requests"),
                );
            }
            Err(failure) => return Err(failure.into()),
        }
    }
}

/// Streams one reply. `None` means that the turn was interrupted.
async fn send(
    turn: &mut Turn<'_>,
    model: &dyn ModelClient,
    request: &Request,
    has_fallback: bool,
) -> Result<Option<Reply>, Failure> {
    let query = Query {
        request,
        model: &turn.model.id,
        models: &turn.model.models,
        max_tokens: turn.compactor.plan().reply_tokens,
        effort: turn.model.effort(),
        cache: Some(if turn.setup.config.cache_one_hour { CacheLife::OneHour } else { CacheLife::FiveMinutes }),
        has_fallback,
        search: None,
    };
    let reply = turn.cancel.run_until_cancelled(model.respond(&query, &mut turn.recorder));
    let outcome = turn.budget.timed(reply).await.transpose();
    if !matches!(outcome, Ok(Some(_))) {
        store_cut_reply(&mut turn.recorder, &turn.model.id)?;
    }
    outcome
}

/// Keeps the text that was shown of a reply that never finished, and what its prompt cost.
fn store_cut_reply(recorder: &mut Recorder<'_>, model: &str) -> Result<()> {
    let (text, (usage, cost_usd)) = recorder.end_attempt();
    if text.is_empty() {
        return recorder.spend(usage, cost_usd);
    }
    let model = Some(model.to_owned());
    let info = ReplyInfo { model, backend: Some(BackendKind::Api), usage, cost_usd, ..ReplyInfo::default() };
    recorder.store_reply(Reply { content: vec![Block::text(text)], info, remarks: Vec::new() }).map(drop)
}
