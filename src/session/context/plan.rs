//! How a context window is shared out.

use crate::session::Limits;

/// Every size that depends on the window.
#[derive(Debug, Clone, Copy)]
pub(crate) struct WindowPlan {
    pub window: u64,
    /// A request's `max_tokens`.
    pub reply_tokens: u64,
    /// The largest request that is sent without compacting first.
    pub prompt_tokens: u64,
    /// The most that one tool result may hold.
    pub output_bytes: usize,
}

impl WindowPlan {
    pub(crate) fn new(Limits { window, max_output }: Limits) -> Self {
        let reply_tokens = (window / 6).min(max_output).max(1);
        Self {
            window,
            reply_tokens,
            // A tenth is kept back for the error in estimates.
            prompt_tokens: window.saturating_sub(reply_tokens) / 10 * 9,
            output_bytes: (window / 2).clamp(1000, 60_000) as usize,
        }
    }
}
