//! Coming back after the prompt cache has expired, when the whole context would be written to it again.

use jiff::{SignedDuration, Timestamp};

use super::blocks::compaction_blocks;
use super::compaction::Draft;
use super::plan::WindowPlan;
use super::tokens::TokenEstimate;
use crate::session::{Kind, Session};

const SHORT_LIFE: SignedDuration = SignedDuration::from_mins(5);
const LONG_LIFE: SignedDuration = SignedDuration::from_hours(1);
/// A smaller context costs too little to give up any of it.
const MIN_TOKENS: u64 = 50_000;
/// Nor is a compaction worth it that leaves more than this.
const MAX_LEFT_PERCENT: u64 = 80;
/// How much of the latest output stays whole.
pub(crate) const RECENT_OUTPUT_TOKENS: u64 = 4_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cache {
    Warm,
    /// There was no request yet, or its entry has probably expired.
    Doubtful,
    /// Even the longest-lived entry has expired.
    Cold,
}

impl Cache {
    pub(crate) fn of(session: &Session) -> Self {
        let last_reply = session.live().rev().find_map(|(_, message)| match &message.kind {
            Kind::Reply(reply) => Some((message.at, reply.usage)),
            _ => None,
        });
        let Some((at, usage)) = last_reply else { return Self::Doubtful };
        // Only an imported reply can lack its time.
        match at.map_or(SignedDuration::MAX, |at| Timestamp::now().duration_since(at)) {
            age if age > LONG_LIFE => Self::Cold,
            age if age > SHORT_LIFE && usage.cache_creation_1h_input_tokens == 0 => Self::Doubtful,
            _ if usage.prompt_tokens() == 0 => Self::Doubtful,
            _ => Self::Warm,
        }
    }
}

/// Whether the cache is cold, and the context may be large. It counts no tokens.
pub(crate) fn may_be_worthwhile(session: &Session) -> bool {
    Cache::of(session) == Cache::Cold && TokenEstimate::of_context(session).may_exceed(MIN_TOKENS)
}

/// About how many tokens stage one would leave of a context whose cache is cold, if it is worth running.
pub(crate) fn worthwhile_size(session: &Session, plan: WindowPlan) -> Option<u64> {
    let before = TokenEstimate::of_context(session).tokens_over(MIN_TOKENS)?;
    let preamble = session.preamble().cloned().unwrap_or_default();
    let mut draft = Draft::new(session, &preamble, plan, 0, true).ok()?;
    draft.trim_recent_output(session, RECENT_OUTPUT_TOKENS);
    let after = TokenEstimate::default().with_preamble(&preamble).with_blocks(&compaction_blocks(&draft.compaction));
    Some(after.tokens()).filter(|after| *after <= before / 100 * MAX_LEFT_PERCENT)
}
