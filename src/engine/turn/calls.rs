//! Runs the calls of one reply.

use std::future::ready;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::background;
use super::parts::{TaskCall, Turn};
use super::searcher::ServerSearch;
use super::templates::load_skill;
use crate::Result;
use crate::backend::model::ModelClient;
use crate::engine::gate::{Admission, Admitted};
use crate::policy::permission::Access;
use crate::session::{ToolResult, ToolUse};
use crate::tools::{CallError, Context, Effect, Outcome};

const MAX_PARALLEL_CALLS: usize = 8;

/// Runs a reply's calls in order. Neighbours that only read run together, and so do subagents.
pub(super) async fn run_calls(turn: &mut Turn<'_>, model: &Arc<dyn ModelClient>, calls: &[ToolUse]) -> Result<()> {
    let tools = &turn.setup.tools;
    let access =
        |call: &ToolUse| tools.prepare(call).ok().filter(|_| !call.is_for_background()).map(|call| call.access());
    let run_together = |a: &ToolUse, b: &ToolUse| match [a, b].map(access) {
        [Some(Access::Subagent(_)), Some(Access::Subagent(_))] => true,
        accesses => accesses.iter().all(|access| matches!(access, Some(Access::Read(_) | Access::Fetch(_)))),
    };
    for batch in calls.chunk_by(run_together) {
        run_batch(turn, model, batch).await?;
    }
    turn.hooks.after_calls(&mut turn.recorder, calls).await
}

/// Admits all the calls, runs them together, and stores their results in their order.
async fn run_batch(turn: &mut Turn<'_>, model: &Arc<dyn ModelClient>, calls: &[ToolUse]) -> Result<()> {
    let mut runs = Vec::new();
    for call in calls {
        let tools = &turn.setup.tools;
        let inspect = |call: &ToolUse| tools.prepare(call).map(|prepared| (prepared.access(), prepared));
        let start = match turn.gate.admit(&mut turn.recorder, call, inspect).await? {
            Admission::Granted(mut admitted, prepared) => {
                let stop = turn.cancel.child_token();
                let mut running = prepared.run(context_for(turn, model, &admitted, &stop));
                if admitted.subagent.is_some() && turn.subagents.is_some() && admitted.call.is_for_background() {
                    running = Box::pin(ready(Ok(background::start(turn, &mut admitted, stop, running))));
                }
                Ok((admitted, running))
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
    while let Some(next) = turn.recorder.relaying(finished.next()).await {
        let (admitted, outcome) = match next {
            Ok((admitted, Ok(Outcome { effect: Some(Effect::Skill { name, arguments }), .. }))) => {
                let outcome = Box::pin(load_skill(turn, model, &admitted.call.id, name, &arguments)).await?;
                (admitted, outcome)
            }
            Ok((admitted, outcome)) => (admitted, outcome.or_else(CallError::into_outcome)?),
            Err(refused) => {
                turn.recorder.store_result(refused, None)?;
                continue;
            }
        };
        turn.gate.complete(&mut turn.recorder, *admitted, outcome, turn.compactor.plan().output_bytes).await?;
    }
    Ok(())
}

/// What an admitted call runs with. `stop` ends its subagent, if it has one.
pub(super) fn context_for(
    turn: &Turn<'_>,
    model: &Arc<dyn ModelClient>,
    admitted: &Admitted,
    stop: &CancellationToken,
) -> Context {
    let events = turn.recorder.relay();
    let subagents = turn.subagents.zip(admitted.subagent.clone()).map(|(make, session_id)| {
        let call = TaskCall {
            tool_use_id: admitted.call.id.clone(),
            session_id,
            model: Arc::clone(model),
            events: events.clone(),
            stop: stop.clone(),
        };
        make(turn, call)
    });
    Context {
        seen: admitted.seen.clone(),
        subagents,
        searcher: (admitted.access == Access::Search).then(|| ServerSearch::of(turn, model)),
        ..turn.contexts.of(&admitted.call, &turn.recorder, turn.compactor.plan(), Some(events))
    }
}
