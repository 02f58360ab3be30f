//! Counts what a turn uses, and says when a limit is reached.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::Error;
use crate::config::Config;
use crate::error::Input;
use crate::session::{Cost, TurnStatus, Usage};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spent {
    pub usage: Usage,
    pub cost: Cost,
    /// The replies that were asked for, summaries aside.
    pub requests: u32,
    pub waited: Duration,
}

#[derive(Debug, Clone, Default)]
struct Meter(Arc<Mutex<Spent>>);

impl Meter {
    fn get(&self) -> MutexGuard<'_, Spent> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The limits of a turn, and what has been used of them. Clones and subagents draw on the same limits.
#[derive(Debug, Clone)]
pub(super) struct Budget {
    max_requests: u32,
    max_tokens: Option<u64>,
    max_usd: Option<f64>,
    whole_turn: Meter,
    /// A meter for each [`Self::part`] that led to this budget, outermost first. A charge goes to all of them.
    parts: Vec<Meter>,
    max_own_requests: Option<u32>,
}

impl Budget {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            max_requests: config.max_turns,
            max_tokens: config.max_budget_tokens,
            max_usd: config.max_budget_usd,
            whole_turn: Meter::default(),
            parts: Vec::new(),
            max_own_requests: None,
        }
    }

    /// The same limits, for a subagent or for a turn that a job has woken.
    pub(super) fn part(&self, max_own_requests: Option<u32>) -> Self {
        let parts = [&self.parts[..], &[Meter::default()]].concat();
        Self { parts, max_own_requests, ..self.clone() }
    }

    fn meters(&self) -> impl Iterator<Item = MutexGuard<'_, Spent>> {
        self.parts.iter().chain([&self.whole_turn]).map(Meter::get)
    }

    pub(super) fn charge(&self, usage: Usage, cost: Cost) {
        for mut spent in self.meters() {
            spent.usage += usage;
            spent.cost += cost;
        }
    }

    /// Runs a request, and counts its time.
    pub(super) async fn timed<T>(&self, request: impl Future<Output = T>) -> T {
        let started = Instant::now();
        let output = request.await;
        for mut spent in self.meters() {
            spent.waited += started.elapsed();
        }
        output
    }

    pub(super) fn count_request(&self) {
        for mut spent in self.meters() {
            spent.requests += 1;
        }
    }

    /// Takes back the count of a request that brought no reply.
    pub(super) fn uncount_request(&self) {
        for mut spent in self.meters() {
            spent.requests -= 1;
        }
    }

    /// What the holder of this budget has used, with its subagents.
    pub(super) fn spent(&self) -> Spent {
        *self.parts.last().unwrap_or(&self.whole_turn).get()
    }

    /// Whether the tokens or the dollars are used up.
    pub(super) fn is_spent(&self) -> bool {
        self.limit_reached() == Some(TurnStatus::MaxBudget)
    }

    /// Why no further request may be sent, if so.
    /// It is [`TurnStatus::Error`] if there is a budget in dollars and the cost so far is unknown.
    pub(super) fn limit_reached(&self) -> Option<TurnStatus> {
        let spent = *self.whole_turn.get();
        let is_out_of_tokens = self.max_tokens.is_some_and(|limit| spent.usage.total_tokens() >= limit);
        let is_out_of_money = self.max_usd.zip(spent.cost.usd()).is_some_and(|(limit, usd)| usd >= limit);
        let is_out_of_requests = spent.requests >= self.max_requests
            || self.max_own_requests.is_some_and(|limit| self.spent().requests >= limit);
        if is_out_of_tokens || is_out_of_money {
            Some(TurnStatus::MaxBudget)
        } else if self.max_usd.is_some() && spent.cost.usd().is_none() {
            Some(TurnStatus::Error)
        } else {
            is_out_of_requests.then_some(TurnStatus::MaxTurns)
        }
    }
}

/// The error for a budget in dollars that cannot be kept.
pub(super) fn unknown_price(model: &str) -> Error {
    Error::invalid(
        Input::Setting,
        format!(
            "the price of {model} is unknown, so a budget in dollars cannot be kept; give one in tokens, or add the price to the setting `models`"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subagents_use_up_one_budget_and_each_knows_its_own_part() {
        let mut config = Config::new(".");
        config.max_budget_usd = Some(1.0);
        let parent = Budget::new(&config);
        let first = parent.part(None);
        let second = parent.part(None);
        first.charge(Usage::default(), Cost::from_usd(0.75));
        assert_eq!(second.limit_reached(), None);
        second.charge(Usage::default(), Cost::from_usd(0.25));
        assert_eq!(first.limit_reached(), Some(TurnStatus::MaxBudget));
        assert_eq!([&parent, &first, &second].map(|budget| budget.spent().cost.usd()), [1.0, 0.75, 0.25].map(Some));
    }
}
