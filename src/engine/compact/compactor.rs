//! Decides when to compact, and stores the compaction.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::summariser::{Material, Summariser};
use super::window::Window;
use crate::backend::model::ModelClient;
use crate::engine::briefing::{Brief, Briefing};
use crate::engine::budget::Budget;
use crate::engine::event::{CompactionReport, Event};
use crate::engine::hook_runner::HookRunner;
use crate::engine::recorder::Recorder;
use crate::policy::hooks::{CompactTrigger, HookInput};
use crate::session::context::compaction::Draft;
use crate::session::context::tokens::TokenEstimate;
use crate::session::context::{WindowPlan, compaction_blocks, returning, visuals};
use crate::session::models::Models;
use crate::session::{Compaction, CompactionMethod, Kind, Message, ReplyInfo};
use crate::system::blocking::unblock;
use crate::{Result, WarningKind};

/// No window is guessed to be smaller than this.
const SMALLEST_GUESS: u64 = 8000;

/// Why a compaction runs.
#[derive(Clone, Copy)]
pub(in crate::engine) enum Occasion<'a> {
    /// The next request would not fit. The server has refused it `overflows` times.
    Full { overflows: u32 },
    /// The prompt cache has expired, so a smaller context is cheaper at once.
    Returning,
    /// The user typed `/compact`.
    Asked { focus: &'a str },
    /// Claude Code has compacted its own copy, with this summary.
    Mirrored { summary: &'a str },
}

pub(in crate::engine) struct Compactor {
    window: Window,
    summariser: Summariser,
    briefing: Briefing,
    hooks: HookRunner,
    cancel: CancellationToken,
}

impl Compactor {
    pub(in crate::engine) fn new(
        window: Window,
        model: Option<Arc<dyn ModelClient>>,
        models: &Models,
        budget: &Budget,
        briefing: &Briefing,
        hooks: &HookRunner,
        cancel: &CancellationToken,
    ) -> Self {
        let summariser =
            Summariser { model, model_ids: window.models(), models: models.clone(), budget: budget.clone() };
        Self { window, summariser, briefing: briefing.clone(), hooks: hooks.clone(), cancel: cancel.clone() }
    }

    /// Goes on with another model.
    pub(in crate::engine) fn set_window(&mut self, window: Window) {
        self.summariser.model_ids = window.models();
        self.window = window;
    }

    pub(in crate::engine) fn plan(&self) -> WindowPlan {
        self.window.plan()
    }

    /// Finds out the size of the window, if that is not known.
    pub(in crate::engine) async fn learn_window(&mut self, recorder: &mut Recorder<'_>) {
        let learning = self.window.learn(self.summariser.model.as_deref(), &mut recorder.settings);
        tokio::select! {
            biased;
            () = learning => {}
            () = self.cancel.cancelled() => {}
        }
    }

    /// Takes in that the server found a request too long. If it `named` no window, the request's size is the guess.
    pub(in crate::engine) async fn take_refusal(
        &mut self,
        recorder: &mut Recorder<'_>,
        named: Option<u64>,
    ) -> Result<()> {
        let size = TokenEstimate::of_context(&recorder.session());
        let window = unblock(move || named.unwrap_or_else(|| size.tokens().max(SMALLEST_GUESS))).await;
        if self.window.shrink(window, named.is_some(), &mut recorder.settings) {
            recorder.warn(
                WarningKind::Compaction,
                format!("the server refused the request as too long; taking its window to be {window} tokens"),
            );
        }
        recorder.store_settings()
    }

    /// Compacts if the next request would not fit, or the server has refused it `overflows` times.
    pub(in crate::engine) async fn compact_if_needed(
        &mut self,
        recorder: &mut Recorder<'_>,
        overflows: u32,
    ) -> Result<Option<CompactionReport>> {
        let size = TokenEstimate::of_context(&recorder.session());
        let limit = self.plan().prompt_tokens;
        let mut is_needed = overflows > 0 || visuals::has_too_many_images(&recorder.session());
        if !is_needed && size.may_exceed(limit) {
            let counting = unblock(move || size.tokens_over(limit).is_some());
            is_needed = self.cancel.run_until_cancelled(counting).await.unwrap_or(false);
        }
        if is_needed { self.compact(recorder, Occasion::Full { overflows }).await } else { Ok(None) }
    }

    /// Compacts without a model if the cache is cold, and that saves enough.
    pub(in crate::engine) async fn compact_if_cold(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        if !returning::may_be_worthwhile(&recorder.session()) {
            return Ok(());
        }
        let session = recorder.session().clone();
        let plan = self.plan();
        let sizing = unblock(move || returning::worthwhile_size(&session, plan));
        if self.cancel.run_until_cancelled(sizing).await.flatten().is_some() {
            self.compact(recorder, Occasion::Returning).await?;
        }
        Ok(())
    }

    /// Compacts for `/compact`, unless nothing has happened since the last compaction.
    pub(in crate::engine) async fn compact_on_request(
        &mut self,
        recorder: &mut Recorder<'_>,
        focus: &str,
    ) -> Result<Option<CompactionReport>> {
        let is_new = |message: &Message| match message.kind {
            Kind::Compaction(_) => !focus.is_empty(),
            _ => matches!(message.kind, Kind::Prompt(_) | Kind::Reply(_)),
        };
        if !recorder.session().live().any(|(_, message)| is_new(message)) {
            return Ok(None);
        }
        self.learn_window(recorder).await;
        self.compact(recorder, Occasion::Asked { focus }).await
    }

    /// Appends a compaction, unless the turn is interrupted first.
    #[tracing::instrument(name = "compaction", level = "debug", skip_all)]
    pub(in crate::engine) async fn compact(
        &mut self,
        recorder: &mut Recorder<'_>,
        occasion: Occasion<'_>,
    ) -> Result<Option<CompactionReport>> {
        let (trigger, custom_instructions) = match occasion {
            Occasion::Asked { focus } => (CompactTrigger::Manual, focus),
            _ => (CompactTrigger::Auto, ""),
        };
        self.hooks.run(recorder, HookInput::PreCompact { trigger, custom_instructions }).await;
        recorder.ensure_stored().await?;
        let Some(made) = self.cancel.run_until_cancelled(self.make(recorder, occasion)).await else { return Ok(None) };
        let (compaction, brief) = made?;

        let Compaction { method, tokens_before, tokens_after, .. } = compaction;
        let was_cache_cold = matches!(occasion, Occasion::Returning);
        let report = CompactionReport { method, tokens_before, tokens_after, was_cache_cold };
        let message = Message::of_text(Kind::Compaction(Box::new(compaction)), Compaction::NOTICE);
        recorder.report(brief.warnings);
        recorder.append(message.with_preamble(brief.preamble))?;
        brief.receipt.store(recorder)?;
        recorder.emit(Event::Compacted(report));
        self.hooks.after_compaction(recorder).await?;
        Ok(Some(report))
    }

    /// Works out the compaction and the new context's preamble. Counting tokens is slow, so it is done on a copy of the session.
    async fn make(&self, recorder: &mut Recorder<'_>, occasion: Occasion<'_>) -> Result<(Compaction, Brief)> {
        let (overflows, focus, is_in_turn, mirrored) = match occasion {
            Occasion::Full { overflows } => (overflows, "", true, None),
            Occasion::Returning => (0, "", true, None),
            Occasion::Asked { focus } => (0, focus, false, None),
            Occasion::Mirrored { summary } => (0, "", true, Some(self.briefing.redaction.apply(summary))),
        };
        let is_returning = matches!(occasion, Occasion::Returning);
        let session = recorder.session().clone();
        let briefing = self.briefing.clone();
        let plan = self.plan();
        let focus = focus.to_owned();
        let (mut compaction, mut brief, preamble, stage_two) = unblock(move || -> Result<_> {
            // The prompt cache is lost anyway, so this is the moment to bring the preamble up to date.
            let mut brief = Brief::default();
            let preamble = briefing.new_preamble(&session.head.metadata.settings, plan.window, &mut brief);
            let mut draft = Draft::new(&session, &preamble, plan, overflows, is_in_turn)?;
            draft.compaction.tokens_before = TokenEstimate::of_context(&session).tokens();
            let mut stage_two = None;
            if let Some(summary) = mirrored {
                draft.adopt_summary(summary);
            } else if is_returning {
                draft.trim_recent_output(&session, returning::RECENT_OUTPUT_TOKENS);
            } else if !draft.is_small_enough() || !focus.is_empty() {
                let fitting_stubs = draft.is_small_enough().then(|| draft.compaction.clone());
                let steps = draft.take_old_steps(is_in_turn);
                let limit = draft.summary_tokens();
                let earlier = std::mem::take(&mut draft.compaction.summary);
                stage_two = Some((Material { earlier, steps, focus, plan, limit }, fitting_stubs));
            }
            Ok((draft.compaction, brief, preamble, stage_two))
        })
        .await?;

        let mut requests = ReplyInfo::default();
        if let Some((material, fitting_stubs)) = stage_two {
            compaction = match (self.summariser.summarise(recorder, material, &mut requests).await?, fitting_stubs) {
                // A digest loses text, so it is no substitute for stubs that fit.
                ((CompactionMethod::Digest, _), Some(stubs)) => stubs,
                ((method, summary), _) => Compaction { method, summary, ..compaction },
            };
        }
        compaction.summary_requests = (requests.usage.total_tokens() > 0).then_some(requests);
        let size = TokenEstimate::default().with_preamble(&preamble).with_blocks(&compaction_blocks(&compaction));
        compaction.tokens_after = unblock(move || size.tokens()).await;
        brief.preamble = Some(preamble);
        Ok((compaction, brief))
    }
}
