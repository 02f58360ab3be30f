//! Has a model fold old steps into the summary, or abridges them without one.
//!
//! This is stage two of compaction. It runs if stubs alone make too little room, or the user has named a focus.

use std::sync::Arc;

use crate::backend::model::{Failure, ModelClient, Progress, ProgressSink, Query};
use crate::engine::budget::Budget;
use crate::engine::recorder::Recorder;
use crate::record::store::Writer;
use crate::session::context::{WindowPlan, summary};
use crate::session::models::Models;
use crate::session::{CompactionMethod, Cost, ReplyInfo, Step, StopReason, TurnStatus, Usage};
use crate::system::blocking::unblock;
use crate::{Error, Result, WarningKind};

/// In a history many times the window, such as an imported one, only this many parts at its end go to the model.
const MAX_REQUESTS: usize = 12;

pub(super) struct Summariser {
    pub model: Option<Arc<dyn ModelClient>>,
    /// Each is tried if the server refuses the one before.
    pub model_ids: Vec<String>,
    pub models: Models,
    pub budget: Budget,
}

/// What is to be summarised.
pub(super) struct Material {
    /// The summary so far.
    pub earlier: String,
    pub steps: Vec<Step>,
    pub focus: String,
    pub plan: WindowPlan,
    /// The most tokens that the new summary may have.
    pub limit: u64,
}

impl Material {
    fn digest(&self, steps: usize) -> String {
        summary::digest(&self.earlier, &self.steps[..steps], self.limit)
    }
}

#[derive(Debug, thiserror::Error)]
enum NoSummary {
    #[error("the budget is used up")]
    Budget,
    #[error("the backend has no model to ask")]
    NoModel,
    #[error("the model wrote none")]
    Empty,
    #[error(transparent)]
    Request(Error),
    /// The turn cannot go on either.
    #[error(transparent)]
    Fatal(#[from] Error),
}

impl Summariser {
    /// The new summary, and how it was made. What its requests use is added to `requests`.
    pub(super) async fn summarise(
        &self,
        recorder: &mut Recorder<'_>,
        material: Material,
        requests: &mut ReplyInfo,
    ) -> Result<(CompactionMethod, String)> {
        let material = Arc::new(material);
        let limit = material.limit;
        let all = material.steps.len();
        requests.model = self.model_ids.first().cloned();
        Ok(match self.ask_model(recorder, &material, requests).await {
            Ok(text) if summary::has_sections(&text) => {
                (CompactionMethod::Summary, unblock(move || summary::within(&text, limit)).await)
            }
            Ok(text) => {
                recorder.warn(
                    WarningKind::Compaction,
                    "the model's summary lacks its sections, so a digest is kept beside it",
                );
                let both = move || {
                    format!(
                        "{}\n\n{}",
                        summary::within(&text, limit / 3),
                        summary::within(&material.digest(all), limit / 3 * 2)
                    )
                };
                (CompactionMethod::Summary, unblock(both).await)
            }
            Err(NoSummary::Fatal(error)) => return Err(error),
            Err(reason) => {
                recorder.warn(
                    WarningKind::Compaction,
                    format!("no summary could be had ({reason}), so the context is compacted without a model"),
                );
                (CompactionMethod::Digest, unblock(move || material.digest(all)).await)
            }
        })
    }

    async fn ask_model(
        &self,
        recorder: &mut Recorder<'_>,
        material: &Arc<Material>,
        requests: &mut ReplyInfo,
    ) -> Result<String, NoSummary> {
        let model = self.model.as_ref().ok_or(NoSummary::NoModel)?;
        let shared = Arc::clone(material);
        let originals = recorder.with_writer(move |writer| originals(writer, &shared.steps)).await?;
        let shared = Arc::clone(material);
        let (abridged, mut text, chunks) = unblock(move || {
            let mut chunks = summary::chunks(&originals, shared.plan, shared.limit);
            let abridged: usize =
                chunks.drain(..chunks.len().saturating_sub(MAX_REQUESTS)).map(|chunk| chunk.steps).sum();
            (abridged, if abridged == 0 { shared.earlier.clone() } else { shared.digest(abridged) }, chunks)
        })
        .await;
        if abridged > 0 {
            recorder.warn(
                WarningKind::Compaction,
                format!("the oldest {abridged} steps are abridged without a model before the rest is summarised"),
            );
        }
        let Material { focus, plan, limit, .. } = &**material;
        let mut model_ids = &self.model_ids[..];
        for chunk in chunks {
            if matches!(self.budget.limit_reached(), Some(TurnStatus::MaxBudget | TurnStatus::Error)) {
                return Err(NoSummary::Budget);
            }
            let limit = *limit;
            let request =
                summary::request(&unblock(move || summary::within(&text, limit)).await, &chunk.text, focus, limit);
            let query = |id| Query {
                request: &request,
                model: id,
                models: &self.models,
                max_tokens: plan.reply_tokens,
                effort: None,
                cache: None,
                has_fallback: false,
                search: None,
            };
            let mut bill = Bill { recorder, requests, attempt: Default::default() };
            let answered = loop {
                match model.respond(&query(&model_ids[0]), &mut bill).await {
                    Err(Failure::NoSuchModel(_)) if model_ids.len() > 1 => model_ids = &model_ids[1..],
                    answered => break answered,
                }
            };
            if answered.is_err() {
                bill.charge_attempt()?;
            }
            let reply = answered.map_err(|failure| match failure {
                // The turn's own request would be refused too, so a digest would lose text for nothing.
                Failure::Fatal(error @ Error::Unauthorized { .. }) => NoSummary::Fatal(error),
                other => NoSummary::Request(other.into()),
            })?;
            bill.charge(reply.info.usage, reply.info.cost_usd)?;
            requests.model = reply.info.model.clone().or(requests.model.take());
            text = reply.text();
            if text.trim().is_empty() || reply.info.stop_reason == Some(StopReason::Refusal) {
                return Err(NoSummary::Empty);
            }
        }
        Ok(text)
    }
}

/// The steps retold from their messages, also those that an earlier compaction has made stubs of.
fn originals(writer: &Writer, steps: &[Step]) -> Result<Vec<Step>> {
    let original = |step: &Step| {
        let stored = writer.stored_messages(step.message.saturating_sub(1)..step.message)?.pop();
        Ok(stored.map_or_else(|| step.clone(), |stored| summary::original(step, &stored.message)))
    };
    steps.iter().map(original).collect()
}

/// Charges for a request for a summary, and for its attempts that break. Their text is shown to nobody.
struct Bill<'r, 'a> {
    recorder: &'r mut Recorder<'a>,
    requests: &'r mut ReplyInfo,
    attempt: (Usage, Cost),
}

impl Bill<'_, '_> {
    fn charge_attempt(&mut self) -> Result<()> {
        let (usage, cost) = std::mem::take(&mut self.attempt);
        self.charge(usage, cost)
    }

    fn charge(&mut self, usage: Usage, cost: Cost) -> Result<()> {
        self.requests.usage += usage;
        self.requests.cost_usd += cost;
        self.recorder.spend(usage, cost)
    }
}

impl ProgressSink for Bill<'_, '_> {
    fn progress(&mut self, progress: Progress<'_>) -> Result<()> {
        match progress {
            Progress::Started(usage, cost) => self.attempt = (usage, cost),
            Progress::Retrying { .. } => self.charge_attempt()?,
            _ => {}
        }
        Ok(())
    }

    fn can_afford_retry(&mut self) -> Result<bool> {
        self.charge_attempt().and_then(|()| self.recorder.can_afford_retry())
    }
}
