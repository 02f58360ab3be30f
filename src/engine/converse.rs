//! The loop of requests and tool calls, on a backend that only answers.

use super::QueryEnginePort;
use super::relay::Relay;
use super::turn::Turn;
use crate::Result;
use crate::context::{Request, WindowPlan};
use crate::model::{Failure, Query, Reply, table};
use crate::session::{Block, Kind, Message, ReplyInfo, StopReason, TurnStatus, Usage, Withheld};

/// How often one request is compacted further because the server still finds it too long.
const MAX_OVERFLOWS: u32 = 4;

impl Turn<'_> {
    pub(super) async fn converse(&mut self) -> Result<TurnStatus> {
        let mut has_hook_objected = false;
        loop {
            let reply = match self.next_reply().await? {
                Ok(reply) => reply,
                Err(status) => return Ok(status),
            };
            let stop_reason = reply.info.stop_reason.clone();
            let calls = self.store_reply(reply)?;
            let status = match stop_reason {
                Some(StopReason::MaxTokens | StopReason::ModelContextWindowExceeded | StopReason::ServerTimeout) => {
                    TurnStatus::OutputLimit
                }
                Some(StopReason::Refusal | StopReason::SchemaEnforcementFailed) => TurnStatus::Refusal,
                _ if !calls.is_empty() => {
                    self.run_calls(&calls).await?;
                    continue;
                }
                Some(StopReason::PauseTurn | StopReason::Compaction | StopReason::ToolUse) => continue,
                Some(StopReason::Other(reason)) => {
                    self.warn(format!("the reply stopped for a reason that qport does not know: {reason}"));
                    TurnStatus::Success
                }
                Some(StopReason::EndTurn | StopReason::StopSequence) | None => TurnStatus::Success,
            };
            if status != TurnStatus::Refusal {
                self.skip_calls(&calls, "Not run: the reply was cut off.")?;
            }
            if status != TurnStatus::Success || !self.stop_hooks(has_hook_objected).await? {
                return Ok(status);
            }
            has_hook_objected = true;
        }
    }

    /// Sends the next request, mending the context if the server refuses it.
    async fn next_reply(&mut self) -> Result<Result<Reply, TurnStatus>> {
        let (mut overflows, mut withheld) = (0, Vec::new());
        loop {
            if self.reason_to_stop().is_none() {
                self.compact_if_needed(overflows).await?;
            }
            if let Some(status) = self.reason_to_stop() {
                return Ok(Err(status));
            }
            let request = Request::of(self.session());
            match self.send(&request).await {
                Ok(reply) => {
                    self.result.requests += 1;
                    return Ok(reply.ok_or(TurnStatus::Interrupted));
                }
                Err(Failure::TooLong { window, .. }) if overflows < MAX_OVERFLOWS => {
                    overflows += 1;
                    self.learn_window(window)?;
                }
                Err(Failure::Refuses { blocks, message }) if !withheld.contains(&blocks) && request.holds(blocks) => {
                    withheld.push(blocks);
                    let what = if blocks == Withheld::Images { "images" } else { "thinking" };
                    self.engine.writer.append(Message::of_text(Kind::Withhold { blocks }, &message))?;
                    self.warn(format!("{message}; earlier {what} will be left out of this session's requests"));
                }
                Err(failure) => return Err(failure.into()),
            }
        }
    }

    /// Streams one reply. `None` means that the turn was interrupted.
    async fn send(&mut self, request: &Request) -> Result<Option<Reply>, Failure> {
        let WindowPlan { reply_tokens, .. } = self.budget();
        let QueryEnginePort { driver: super::Driver::Model(backend), writer, config, .. } = &mut *self.engine else {
            return Ok(None);
        };
        let query = Query {
            request,
            model: &self.model,
            max_tokens: reply_tokens,
            effort: config.effort,
            is_worth_caching: true,
        };
        let mut relay = Relay::new(writer, self.emit);
        let outcome = self.cancel.run_until_cancelled(backend.respond(&query, &mut relay)).await.transpose();
        if let Ok(Some(reply)) = &outcome {
            relay.conclude(&reply.text())?;
        } else {
            let usage = relay.usage;
            self.store_cut_reply(usage)?;
        }
        outcome
    }

    /// Keeps the text that was shown of a reply that never finished, and what its prompt cost.
    fn store_cut_reply(&mut self, usage: Usage) -> Result<()> {
        let cost_usd = table::cost(&self.model, usage);
        match self.engine.writer.partial_text() {
            "" => self.spend(usage, cost_usd),
            text => {
                let (model, backend) = (Some(self.model.clone()), Some(self.result.backend));
                let info = ReplyInfo { model, backend, usage, cost_usd, ..ReplyInfo::default() };
                self.store_reply(Reply { content: vec![Block::text(text)], info, remarks: Vec::new() }).map(drop)
            }
        }
    }
}
