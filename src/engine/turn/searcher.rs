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
use crate::session::{Block, Cost, Preamble, Role, Usage};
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
        let mut bill = Bill::default();
        let answered = self.budget.timed(self.cancel.run_until_cancelled(self.client.respond(&query, &mut bill))).await;
        let reply = match answered {
            Some(Ok(reply)) => {
                bill.attempt = (reply.info.usage, reply.info.cost_usd);
                Ok(reply.content)
            }
            Some(Err(failure)) => Err(format!("The search failed: {}", Error::from(failure))),
            None => Err("Interrupted.".to_owned()),
        };
        bill.close_attempt();
        self.budget.charge(bill.total.0, bill.total.1);
        (reply, bill.total)
    }
}

/// What the attempts at one request have cost.
#[derive(Default)]
struct Bill {
    total: (Usage, Cost),
    attempt: (Usage, Cost),
}

impl Bill {
    fn close_attempt(&mut self) {
        let (usage, cost) = std::mem::take(&mut self.attempt);
        self.total.0 += usage;
        self.total.1 += cost;
    }
}

impl ProgressSink for Bill {
    fn progress(&mut self, progress: Progress<'_>) -> crate::Result<()> {
        match progress {
            Progress::Started(usage, cost) => self.attempt = (usage, cost),
            Progress::Retrying { .. } => self.close_attempt(),
            _ => {}
        }
        Ok(())
    }
}
