//! Tokens and cost across sessions.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::session::{Cost, Kind, SessionId, Usage};
use crate::store::{Scope, Store};
use crate::{Error, Result};

/// How to group usage.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum UsageBy {
    /// The day, in the system's time zone.
    Day,
    /// The model's ID.
    Model,
    /// The session's ID.
    Session,
}

/// The usage of one day, model or session.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UsageRow {
    /// The day, the model or the session.
    pub key: String,
    /// Its tokens.
    #[serde(flatten)]
    pub usage: Usage,
    /// The share of prompt tokens that came from the cache, from 0 to 1.
    pub cache_hit_rate: f64,
    /// Its cost.
    pub cost_usd: Cost,
}

/// The usage of a workspace's sessions.
#[derive(Debug)]
#[non_exhaustive]
pub struct UsageReport {
    /// The groups, sorted by key.
    pub rows: Vec<UsageRow>,
    /// Why some sessions could not be counted.
    pub errors: Vec<Error>,
}

struct Spending {
    at: Timestamp,
    model: Option<String>,
    usage: Usage,
    cost: Cost,
}

pub(super) fn usage(store: &Store, by: UsageBy) -> Result<UsageReport> {
    let (mut rows, zone) = (BTreeMap::<String, UsageRow>::new(), TimeZone::system());
    let mut add = |id: &SessionId, Spending { at, model, usage, cost }| {
        let key = match by {
            UsageBy::Day => zone.to_datetime(at).date().to_string(),
            UsageBy::Model => model.unwrap_or_else(|| "unknown".to_owned()),
            UsageBy::Session => id.to_string(),
        };
        if usage != Usage::default() {
            let row = rows.entry(key.clone()).or_insert(UsageRow { key, ..UsageRow::default() });
            row.usage += usage;
            row.cost_usd += cost;
            row.cache_hit_rate = row.usage.cache_hit_rate();
        }
    };

    // A session's total also holds its summaries and subagents, which are no replies of its own.
    let (mut totals, mut counted) = (Vec::new(), HashMap::<SessionId, (Usage, Cost)>::new());
    let mut count = |id: &SessionId, usage, cost| {
        let (all_usage, all_cost) = counted.entry(id.clone()).or_default();
        *all_usage += usage;
        *all_cost += cost;
    };
    let mut errors = Vec::new();
    for summary in store.list()? {
        let read = store.read(&summary.session_id, Scope::Whole);
        let Ok((session, _)) = read.map_err(|error| errors.push(error)) else { continue };
        let (id, metadata) = (summary.session_id, session.head.metadata);
        let parent = metadata.settings.parent.as_ref();
        for message in session.messages.into_iter().skip(parent.map_or(0, |parent| parent.messages)) {
            if let Kind::Reply(reply) = message.kind {
                count(&id, reply.usage, reply.cost_usd);
                add(
                    &id,
                    Spending {
                        at: message.at.unwrap_or(summary.updated_at),
                        model: reply.model,
                        usage: reply.usage,
                        cost: reply.cost_usd,
                    },
                );
            }
        }
        parent
            .filter(|parent| parent.turn.is_none())
            .inspect(|parent| count(&parent.session_id, metadata.usage, metadata.total_cost_usd));
        totals.push((
            id,
            Spending {
                at: summary.updated_at,
                model: metadata.settings.model,
                usage: metadata.usage,
                cost: metadata.total_cost_usd,
            },
        ));
    }
    for (id, total) in totals {
        let (usage, cost) = counted.remove(&id).unwrap_or_default();
        add(&id, Spending { usage: total.usage.less(usage), cost: total.cost.less(cost), ..total });
    }
    Ok(UsageReport { rows: rows.into_values().collect(), errors })
}
