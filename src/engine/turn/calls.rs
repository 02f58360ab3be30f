//! Runs the calls of one reply.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tracing::Instrument;

use super::parts::{TaskCall, Turn};
use super::searcher::ServerSearch;
use super::templates::load_skill;
use crate::Result;
use crate::backend::model::ModelClient;
use crate::engine::event::Event;
use crate::engine::gate::Admission;
use crate::engine::recorder::Recorder;
use crate::policy::permission::Access;
use crate::session::{ToolResult, ToolUse};
use crate::tools::{CallError, Context, Effect, Outcome};

const MAX_PARALLEL_CALLS: usize = 8;

/// Runs a reply's calls in order. Neighbours that only read run together, and so do subagents.
pub(super) async fn run_calls(turn: &mut Turn<'_>, model: &Arc<dyn ModelClient>, calls: &[ToolUse]) -> Result<()> {
    let tools = &turn.setup.tools;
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
async fn run_batch(turn: &mut Turn<'_>, model: &Arc<dyn ModelClient>, calls: &[ToolUse]) -> Result<()> {
    let (events, mut subagent_events) = mpsc::unbounded_channel();
    let mut runs = Vec::new();
    for call in calls {
        let tools = &turn.setup.tools;
        let inspect = |call: &ToolUse| tools.prepare(call).map(|prepared| (prepared.access(), prepared));
        let start = match turn.gate.admit(&mut turn.recorder, call, inspect).await? {
            Admission::Granted(admitted, prepared) => {
                let subagents = turn.subagents.zip(admitted.subagent.clone()).map(|(make, session_id)| {
                    let tool_use_id = call.id.clone();
                    let model = Arc::clone(model);
                    make(turn, TaskCall { tool_use_id, session_id, model, events: events.clone() })
                });
                let context = Context {
                    seen: admitted.seen.clone(),
                    subagents,
                    searcher: (admitted.access == Access::Search).then(|| ServerSearch::of(turn, model)),
                    ..turn.contexts.of(&admitted.call, &turn.recorder, turn.compactor.plan(), Some(&events))
                };
                Ok((admitted, prepared.run(context)))
            }
            Admission::Refused(refusal) => Err(ToolResult::error(&call.id, refusal.to_string())),
        };
        runs.push(async move {
            let (admitted, running) = start?;
            let span = tracing::debug_span!("call", tool = call.name, id = call.id);
            Ok((admitted, running.instrument(span).await))
        });
    }

    let mut finished = stream::iter(runs).buffered(MAX_PARALLEL_CALLS);
    while let Some(next) = forwarding(&mut subagent_events, &mut turn.recorder, finished.next()).await {
        let (admitted, outcome) = match next {
            Ok((admitted, Ok(Outcome { effect: Some(Effect::Skill { name, arguments }), .. }))) => {
                (admitted, load_skill(turn, name, &arguments).await?)
            }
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

/// Awaits `work`, and meanwhile passes on the events of the commands and subagents that it runs.
pub(super) async fn forwarding<T>(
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
