//! Subagents that run beside the turn that started them. The turn does not end before they have.

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::parts::Turn;
use crate::Result;
use crate::engine::gate::{Admitted, Detached};
use crate::record::store::Writer;
use crate::session::context::subagent_report;
use crate::session::{JobMark, Topic, describe, handle};
use crate::tools::{CallError, Effect, MAX_RUNNING_JOBS, Outcome};

#[derive(Default)]
pub(super) struct Background {
    running: JoinSet<Ended>,
    stops: Vec<CancellationToken>,
}

struct Ended {
    mark: JobMark,
    subagent: Detached,
    outcome: Result<Outcome, CallError>,
}

impl Background {
    pub(super) fn is_running(&self) -> bool {
        !self.running.is_empty()
    }
}

/// Lets an admitted `Task` call go on by itself, and returns its result for now. `stop` ends it.
pub(super) fn start(
    turn: &mut Turn<'_>,
    admitted: &mut Admitted,
    stop: CancellationToken,
    running: impl Future<Output = Result<Outcome, CallError>> + Send + 'static,
) -> Outcome {
    let jobs = &turn.setup.shell.jobs;
    if jobs.running().len() >= MAX_RUNNING_JOBS {
        return Outcome::error(format!("{MAX_RUNNING_JOBS} jobs are running already. Stop one with TaskStop."));
    }
    let id = handle(turn.recorder.session().head.metadata.message_count + 1);
    let mark = JobMark { id: id.clone(), command: turn.redaction.apply(&describe(&admitted.call)) };
    let ending = jobs.track(&mark, stop.clone());
    let subagent = admitted.detach();
    turn.background.stops.push(stop);
    // If qport is killed, the next run tells the model that no report will come.
    let effect = Some(Effect::StartedJob(mark.clone()));
    turn.background.running.spawn(async move {
        let outcome = running.await;
        ending.send_replace(Some("Ended. Its report comes as a note.".to_owned()));
        Ended { mark, subagent, outcome }
    });
    let text = format!(
        "The subagent {id} runs in the background. Go on with other work, or end your reply: its report will wake you."
    );
    Outcome { effect, ..Outcome::text(text) }
}

/// Tells the model of those that have ended.
pub(super) async fn report_ended(turn: &mut Turn<'_>) -> Result<()> {
    turn.recorder.relay_pending();
    while let Some(ended) = turn.background.running.try_join_next() {
        report(turn, ended).await?;
    }
    Ok(())
}

/// Waits until one has ended, the user has sent a message, or the turn is interrupted.
pub(super) async fn wait(turn: &mut Turn<'_>) -> Result<()> {
    turn.recorder.sync().await?;
    let arrival = turn.setup.steering.get().arrival.clone();
    while !turn.recorder.has_queued() && !turn.cancel.is_cancelled() {
        let next = async {
            tokio::select! {
                ended = turn.background.running.join_next() => ended,
                () = arrival.notified() => None,
                () = turn.cancel.cancelled() => None,
            }
        };
        if let Some(ended) = turn.recorder.relaying(next).await {
            return report(turn, ended).await;
        }
    }
    Ok(())
}

/// Stops those that still run, and keeps what they have done.
pub(super) async fn stop_all(turn: &mut Turn<'_>) -> Result<()> {
    for stop in &turn.background.stops {
        stop.cancel();
    }
    while let Some(ended) = turn.recorder.relaying(turn.background.running.join_next()).await {
        report(turn, ended).await?;
    }
    Ok(())
}

async fn report(turn: &mut Turn<'_>, ended: Result<Ended, tokio::task::JoinError>) -> Result<()> {
    let Ended { mark, subagent, outcome } =
        ended.map_err(|error| crate::Error::backend_because("a subagent has failed", error))?;
    turn.recorder.relay_pending();
    let outcome = outcome.or_else(CallError::into_outcome)?;
    let report = turn.gate.complete_detached(&mut turn.recorder, subagent, outcome).await?;
    let note = subagent_report(&format!("{} ({})", mark.id, mark.command), &report);
    // If the turn has failed among its calls, their results must come first.
    turn.recorder.with_writer(Writer::close_open_turn).await?;
    turn.recorder.append_note(Topic::Job, &note)?;
    turn.recorder.settings.jobs.retain(|job| job.id != mark.id);
    turn.recorder.store_settings()
}
