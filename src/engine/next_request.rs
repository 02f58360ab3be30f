//! What it would cost to go on with a session now.

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::assembly::Assembly;
use super::briefing::Brief;
use super::overview::Overview;
use super::state::Setup;
use crate::Result;
use crate::config::Config;
use crate::session::context::WindowPlan;
use crate::session::context::returning::{self, Cache};
use crate::session::context::tokens::TokenEstimate;
use crate::session::models::{Models, table};
use crate::session::{Cost, Limits, Preamble, Session, Usage};

/// An estimate of the next request, without the prompt and the answer.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct NextRequest {
    /// About how many tokens it sends.
    pub tokens: u64,
    /// What those cost at list price.
    pub cost_usd: Cost,
    /// Whether they are likely to come from the prompt cache.
    pub is_cached: bool,
    /// The size of the context now, if the `api` backend would compact it first.
    pub compacted_from: Option<u64>,
}

impl NextRequest {
    pub(super) fn of(session: &Session, config: &Config) -> Result<Self> {
        let Overview { model, context_window: window, .. } = Overview::of(session, config, None);
        let cache = Cache::of(session);
        let may_compact = config.compact_when_cold && !config.capabilities().builds_requests;
        let plan = WindowPlan::new(Limits { window, ..table::ASSUMED_LIMITS });
        let compacted =
            (may_compact && cache == Cache::Cold).then(|| returning::worthwhile_size(session, plan)).flatten();
        let mut size = TokenEstimate::of_context(session);
        if session.preamble().is_none() {
            size = size.with_preamble(&coming_preamble(session, config, window)?);
        }
        let tokens = compacted.unwrap_or_else(|| size.rough_tokens());
        let usage = match cache {
            Cache::Warm => Usage { cache_read_input_tokens: tokens, ..Usage::default() },
            Cache::Doubtful | Cache::Cold => Usage {
                cache_creation_input_tokens: tokens,
                cache_creation_1h_input_tokens: if config.cache_one_hour { tokens } else { 0 },
                ..Usage::default()
            },
        };
        let cost_usd = Models::new(&config.models, &config.env).cost(&model, usage);
        Ok(Self { tokens, cost_usd, is_cached: cache == Cache::Warm, compacted_from: compacted.map(|_| size.tokens()) })
    }
}

/// The preamble that the next turn would give a session which has none, as after `/clear`.
fn coming_preamble(session: &Session, config: &Config, window: u64) -> Result<Preamble> {
    let setup = Setup::new(config.clone())?;
    let briefing = Assembly::new(&setup, config.capabilities(), CancellationToken::new()).briefing();
    Ok(briefing.new_preamble(&session.head.metadata.settings, window, &mut Brief::default()))
}
