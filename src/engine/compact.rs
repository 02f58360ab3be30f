//! Keeps a turn's requests inside the window: finds the limits, and drives compaction.

use serde_json::json;

use super::turn::Turn;
use super::{CompactionReport, Event};
use crate::context::compaction::{self, Draft};
use crate::context::tokens::{TokenEstimate, fit};
use crate::context::{WindowPlan, summary};
use crate::hooks::HookEvent;
use crate::model::{Failure, Query, Unwatched, table};
use crate::session::{CompactionMethod, Kind, Limits, Message, Step, StopReason, TurnStatus};
use crate::{Error, Result};

/// A history many times the window, such as an imported one, is abridged up to these last parts.
const MAX_SUMMARY_REQUESTS: usize = 12;
const SMALLEST_GUESS: u64 = 8000;

/// Why a compaction runs.
#[derive(Clone, Copy)]
pub(super) enum Occasion<'a> {
    /// The next request would not fit. The server has refused it `overflows` times.
    Full {
        overflows: u32,
    },
    Asked {
        focus: &'a str,
    },
    /// Claude Code has compacted its own copy, with this summary.
    Mirrored {
        summary: &'a str,
    },
}

impl Turn<'_> {
    /// Names this model at this server. The address is hashed, since it may hold a password.
    fn limits_key(&self) -> String {
        format!("{}@{:.8}", self.model, self.endpoint.as_str())
    }

    fn known_limits(&self) -> Option<Limits> {
        self.settings.learned_limits.get(&self.limits_key()).copied().or_else(|| table::limits(&self.model))
    }

    pub(super) fn budget(&self) -> WindowPlan {
        let limits = self.known_limits().unwrap_or(table::ASSUMED_LIMITS);
        WindowPlan::new(Limits { window: self.window.unwrap_or(limits.window), ..limits })
    }

    fn remember_window(&mut self, window: u64) {
        let limits = Limits { window, ..self.known_limits().unwrap_or(table::ASSUMED_LIMITS) };
        self.settings.learned_limits.insert(self.limits_key(), limits);
    }

    /// Takes the window from the settings, or asks the server about a model that is not known.
    pub(super) async fn learn_limits(&mut self) {
        let (key, is_known) = (self.limits_key(), self.known_limits().is_some());
        if let Some(window) = self.window {
            self.remember_window(window);
        } else if let Some(backend) = self.engine.driver.model().filter(|_| !is_known)
            && let Some(limits) = self.cancel.run_until_cancelled(backend.limits(&self.model)).await
        {
            self.settings.learned_limits.insert(key, limits.unwrap_or(table::ASSUMED_LIMITS));
        }
    }

    /// Remembers the window that a server named in a refusal. If it named none, the refused
    /// request's size is a guess that holds for this turn only: the cause may have been another.
    pub(super) fn learn_window(&mut self, named: Option<u64>) -> Result<()> {
        let assumed = self.budget().window;
        let window = named.unwrap_or_else(|| TokenEstimate::of_context(self.session()).tokens().max(SMALLEST_GUESS));
        if window < assumed {
            self.window = Some(window);
            named.into_iter().for_each(|window| self.remember_window(window));
            self.warn(format!("the server refused the request as too long; taking its window to be {window} tokens"));
        }
        self.store_settings()
    }

    pub(super) async fn compact_if_needed(&mut self, overflows: u32) -> Result<Option<CompactionReport>> {
        let session = self.session();
        let is_full = TokenEstimate::of_context(session).tokens_over(self.budget().prompt_tokens).is_some();
        if overflows == 0 && !is_full && !compaction::has_too_many_images(session) {
            return Ok(None);
        }
        self.compact(Occasion::Full { overflows }).await
    }

    pub(super) async fn compact_between_turns(mut self) -> Result<Option<CompactionReport>> {
        self.learn_limits().await;
        let report = self.compact_if_needed(0).await?;
        self.engine.writer.sync().map(|()| report)
    }

    pub(super) async fn compact_on_request(&mut self, focus: &str) -> Result<Option<CompactionReport>> {
        let is_new = |message: &Message| match message.kind {
            Kind::Compaction(_) => !focus.is_empty(),
            _ => matches!(message.kind, Kind::Prompt(_) | Kind::Reply(_)),
        };
        if !self.session().live().any(|(_, message)| is_new(message)) {
            return Ok(None);
        }
        self.learn_limits().await;
        self.compact(Occasion::Asked { focus }).await
    }

    /// Appends a compaction, unless the turn is interrupted first.
    pub(super) async fn compact(&mut self, occasion: Occasion<'_>) -> Result<Option<CompactionReport>> {
        let (trigger, instructions) =
            if let Occasion::Asked { focus } = occasion { ("manual", focus) } else { ("auto", "") };
        self.run_hooks(
            HookEvent::PreCompact,
            Some(trigger),
            || json!({"trigger": trigger, "custom_instructions": instructions}),
        )
        .await;
        let tokens_before = TokenEstimate::of_context(self.session()).tokens();
        // The cache is lost anyway, so this is the moment to bring the preamble up to date.
        let (settings, mut changes) = (self.settings.clone(), Vec::new());
        let preamble = self.new_preamble(&mut changes);
        let settings = std::mem::replace(&mut self.settings, settings);

        let (overflows, focus, is_in_turn) = match occasion {
            Occasion::Full { overflows } => (overflows, "", true),
            Occasion::Asked { focus } => (0, focus, false),
            Occasion::Mirrored { .. } => (0, "", true),
        };
        let mut draft = Draft::new(self.session(), &preamble, self.budget(), overflows, is_in_turn)?;
        if let Occasion::Mirrored { summary } = occasion {
            draft.adopt_summary(self.redaction.apply(summary));
        } else if !draft.is_small_enough() || !focus.is_empty() {
            let stubs = draft.is_small_enough().then(|| draft.compaction.clone());
            let steps = draft.take_old_steps(is_in_turn);
            self.summarise(&mut draft, &steps, focus).await?;
            // A digest loses text, so it is no substitute for stubs that fit.
            if let Some(stubs) = stubs.filter(|_| draft.compaction.method == CompactionMethod::Digest) {
                draft.compaction = stubs;
            }
        }
        if self.cancel.is_cancelled() {
            return Ok(None);
        }

        let mut compaction = draft.compaction;
        let tokens_after = TokenEstimate::default()
            .with_preamble(&preamble)
            .with_blocks(&crate::context::compaction_blocks(&compaction))
            .tokens();
        (compaction.tokens_before, compaction.tokens_after) = (tokens_before, tokens_after);
        let report = CompactionReport { method: compaction.method, tokens_before, tokens_after };
        let message = Message::of_text(Kind::Compaction(Box::new(compaction)), "The context was compacted.");
        self.engine.writer.append(message.with_preamble(Some(preamble)))?;
        changes.into_iter().try_for_each(|change| self.engine.writer.record(change))?;
        self.settings = settings;
        self.store_settings()?;
        (self.emit)(Event::Compacted(report));
        self.compacted_hooks().await?;
        Ok(Some(report))
    }

    /// Stage two: folds `steps` into the draft's summary, or failing that into a digest.
    async fn summarise(&mut self, draft: &mut Draft, steps: &[Step], focus: &str) -> Result<()> {
        let limit = draft.summary_tokens();
        let earlier = std::mem::take(&mut draft.compaction.summary);
        let digest = || summary::digest(&earlier, steps, limit);
        (draft.compaction.method, draft.compaction.summary) = match self
            .ask_for_summary(&earlier, steps, focus, limit)
            .await?
        {
            Ok(text) if summary::has_sections(&text) => (CompactionMethod::Summary, fit(&text, limit)),
            Ok(text) => {
                self.warn("the model's summary lacks its sections, so a digest is kept beside it");
                (CompactionMethod::Summary, format!("{}\n\n{}", fit(&text, limit / 3), fit(&digest(), limit / 3 * 2)))
            }
            Err(_) if self.cancel.is_cancelled() => return Ok(()),
            Err(reason) => {
                self.warn(format!("no summary could be had ({reason}), so the context is compacted without a model"));
                (CompactionMethod::Digest, digest())
            }
        };
        Ok(())
    }

    /// The updated summary, or why there is none.
    async fn ask_for_summary(
        &mut self,
        earlier: &str,
        steps: &[Step],
        focus: &str,
        limit: u64,
    ) -> Result<Result<String, String>> {
        let budget = self.budget();
        let chunks = summary::chunks(self.session(), steps, budget, limit);
        let (skipped, chunks) = chunks.split_at(chunks.len().saturating_sub(MAX_SUMMARY_REQUESTS));
        let mut text = match skipped.iter().map(|chunk| chunk.steps).sum() {
            0 => earlier.to_owned(),
            count => {
                self.warn(format!(
                    "the oldest {count} steps are abridged without a model before the rest is summarised"
                ));
                summary::digest(earlier, &steps[..count], limit)
            }
        };
        for chunk in chunks {
            if self.reason_to_stop() == Some(TurnStatus::MaxBudget) {
                return Ok(Err("the budget is used up".to_owned()));
            }
            let Some(backend) = self.engine.driver.model() else {
                return Ok(Err("the backend is offline".to_owned()));
            };
            let request = summary::request(&fit(&text, limit), &chunk.text, focus, limit);
            let query = Query {
                request: &request,
                model: &self.model,
                max_tokens: budget.reply_tokens,
                effort: None,
                is_worth_caching: false,
            };
            let reply = match self.cancel.run_until_cancelled(backend.respond(&query, &mut Unwatched)).await {
                Some(Ok(reply)) => reply,
                // The turn's own request would fail the same way, and a digest would be a loss for nothing.
                Some(Err(Failure::Fatal(error @ Error::Unauthorized(_)))) => return Err(error),
                Some(Err(failure)) => return Ok(Err(Error::from(failure).to_string())),
                None => return Ok(Err("interrupted".to_owned())),
            };
            self.spend(reply.info.usage, reply.info.cost_usd)?;
            text = reply.text();
            if text.trim().is_empty() || reply.info.stop_reason == Some(StopReason::Refusal) {
                return Ok(Err("the model wrote none".to_owned()));
            }
        }
        Ok(Ok(text))
    }
}
