//! Sends the request behind a `WebSearch` call, and charges the turn for it.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::parts::Turn;
use crate::Error;
use crate::backend::model::{ModelClient, Progress, ProgressSink, Query, SearchTool};
use crate::engine::budget::Budget;
use crate::session::context::{Request, RequestMessage};
use crate::session::models::{Effort, Models};
use crate::session::{Block, Cost, Preamble, Role, StopReason, Usage};
use crate::tools::{Searcher, WebSearch};

const ROLE: &str = "Search the web for the user's query. Report briefly what the results say, with citations.";
/// Each search is billed.
const MAX_SEARCHES: u32 = 5;

pub(super) struct ServerSearch {
    client: Arc<dyn ModelClient>,
    model: String,
    models: Models,
    max_tokens: u64,
    budget: Budget,
    cancel: CancellationToken,
}

impl ServerSearch {
    pub(super) fn of(turn: &Turn<'_>, client: &Arc<dyn ModelClient>) -> Arc<dyn Searcher> {
        Arc::new(Self {
            client: Arc::clone(client),
            model: turn.model.id.clone(),
            models: turn.model.models.clone(),
            max_tokens: turn.compactor.plan().reply_tokens,
            budget: turn.budget.clone(),
            cancel: turn.cancel.clone(),
        })
    }
}

#[async_trait]
impl Searcher for ServerSearch {
    async fn search(&self, search: &WebSearch) -> (Result<Vec<Block>, String>, (Usage, Cost)) {
        if self.budget.is_spent() {
            return (Err("Not run: the budget is used up.".to_owned()), Default::default());
        }
        let request = Request {
            preamble: Preamble { system: ROLE.to_owned(), ..Preamble::default() },
            messages: vec![RequestMessage {
                role: Role::User,
                content: vec![Block::text(format!("Query: {}", search.query))],
            }],
        };
        let WebSearch { allowed_domains, blocked_domains, .. } = search;
        let query = Query {
            request: &request,
            model: &self.model,
            models: &self.models,
            max_tokens: self.max_tokens,
            effort: Some(Effort::Low),
            cache: None,
            // The turn's model can do without the search, so an outage is not sat out here.
            has_fallback: true,
            search: Some(SearchTool { allowed_domains, blocked_domains, max_uses: MAX_SEARCHES }),
        };
        let mut bill = Bill { budget: &self.budget, total: Default::default(), attempt: Default::default() };
        let answered = self.budget.timed(self.cancel.run_until_cancelled(self.client.respond(&query, &mut bill))).await;
        let reply = match answered {
            Some(Ok(reply)) => {
                bill.attempt = (reply.info.usage, reply.info.cost_usd);
                let is_whole = reply.info.stop_reason == Some(StopReason::EndTurn);
                let notice = (!is_whole).then(|| Block::text("\n[The search ended early, so this is incomplete.]"));
                Ok(reply.content.into_iter().chain(notice).collect())
            }
            Some(Err(failure)) => Err(format!("The search failed: {}", Error::from(failure))),
            None => Err("Interrupted.".to_owned()),
        };
        bill.close_attempt();
        (reply, bill.total)
    }
}

/// What the attempts at one request have cost.
struct Bill<'a> {
    budget: &'a Budget,
    total: (Usage, Cost),
    attempt: (Usage, Cost),
}

impl Bill<'_> {
    fn close_attempt(&mut self) {
        let (usage, cost) = std::mem::take(&mut self.attempt);
        self.budget.charge(usage, cost);
        self.total.0 += usage;
        self.total.1 += cost;
    }
}

impl ProgressSink for Bill<'_> {
    fn progress(&mut self, progress: Progress<'_>) -> crate::Result<()> {
        if let Progress::Started(usage, cost) = progress {
            self.attempt = (usage, cost);
        }
        Ok(())
    }

    fn can_afford_retry(&mut self) -> crate::Result<bool> {
        self.close_attempt();
        Ok(!self.budget.is_spent())
    }
}
