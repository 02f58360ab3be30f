//! Tokens and cost across sessions.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::record::store::{Scope, SessionSummary, Store};
use crate::session::{BackendKind, CompactionMethod, Cost, Kind, Message, ReplyInfo, SessionId, Usage};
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
    /// The day and the model's ID, with a space between them.
    DayAndModel,
}

/// The usage of one day, model or session.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct UsageRow {
    /// The day, the model or the session. It is `unknown` for requests whose day or model was not recorded.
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

/// What some requests used. Their day or their model may not be known.
struct Spending {
    day: Option<Date>,
    model: Option<String>,
    usage: Usage,
    cost: Cost,
}

/// A session that several of the stores have counts once, as the one with the longest transcript has it.
pub(crate) fn usage(stores: &[&Store], by: UsageBy) -> Result<UsageReport> {
    let mut rows = BTreeMap::<String, UsageRow>::new();
    let mut add = |id: &SessionId, Spending { day, model, usage, cost }| {
        let [day, model] =
            [day.map(|day| day.to_string()), model].map(|name| name.unwrap_or_else(|| "unknown".to_owned()));
        let key = match by {
            UsageBy::Day => day,
            UsageBy::Model => model,
            UsageBy::Session => id.to_string(),
            UsageBy::DayAndModel => format!("{day} {model}"),
        };
        if usage != Usage::default() {
            let row = rows.entry(key.clone()).or_insert(UsageRow { key, ..UsageRow::default() });
            row.usage += usage;
            row.cost_usd += cost;
            row.cache_hit_rate = row.usage.cache_hit_rate();
        }
    };

    // A session's total also holds its subagents and its broken attempts, which no message of its own accounts for.
    let mut totals = Vec::new();
    let mut counted = HashMap::<SessionId, (Usage, Cost)>::new();
    let mut count = |id: &SessionId, usage, cost| {
        let (all_usage, all_cost) = counted.entry(id.clone()).or_default();
        *all_usage += usage;
        *all_cost += cost;
    };
    let zone = TimeZone::system();
    let day_of = |at: Timestamp| zone.to_datetime(at).date();
    let mut errors = Vec::new();
    let mut requests = HashSet::new();
    let mut longest = BTreeMap::<SessionId, (&Store, SessionSummary)>::new();
    for store in stores {
        for summary in store.list()? {
            if longest.get(&summary.session_id).is_none_or(|(_, known)| known.message_count < summary.message_count) {
                longest.insert(summary.session_id.clone(), (store, summary));
            }
        }
    }
    for (store, summary) in longest.into_values() {
        let read = store.read(&summary.session_id, Scope::Whole);
        let Ok((session, _)) = read.map_err(|error| errors.push(error)) else { continue };
        let id = summary.session_id;
        let metadata = &session.head.metadata;
        let parent = metadata.settings.parent.as_ref();
        let own_messages = session.messages.get(parent.map_or(0, |parent| parent.messages)..).unwrap_or_default();
        for message in own_messages {
            if let Some(&ReplyInfo { id: ref request, ref model, usage, cost_usd: cost, .. }) = message.requests() {
                count(&id, usage, cost);
                // A file that was copied under another name has the same requests.
                if request.clone().zip(message.at).is_some_and(|request| !requests.insert(request)) {
                    continue;
                }
                let day = Some(day_of(message.at.unwrap_or(summary.updated_at)));
                add(&id, Spending { day, model: model.clone(), usage, cost });
            }
        }
        if let Some(parent) = parent.filter(|parent| parent.is_of_subagent()) {
            count(&parent.session_id, metadata.usage, metadata.total_cost_usd);
        }
        let day = only(own_messages.iter().filter_map(|message| message.at).map(day_of));
        let total =
            Spending { day, model: only_model(own_messages), usage: metadata.usage, cost: metadata.total_cost_usd };
        totals.push((id, total));
    }
    for (id, total) in totals {
        let (usage, cost) = counted.remove(&id).unwrap_or_default();
        add(&id, Spending { usage: total.usage.less(usage), cost: total.cost.less(cost), ..total });
    }
    Ok(UsageReport { rows: rows.into_values().collect(), errors })
}

/// The model that got all the requests behind these messages, if that is certain.
fn only_model(messages: &[Message]) -> Option<String> {
    let models = messages.iter().filter_map(|message| match (&message.kind, message.requests()) {
        // Claude Code also asks other models, for titles and in its subagents.
        (_, Some(requests)) => Some(requests.model.clone().filter(|_| requests.backend != Some(BackendKind::Cli))),
        (Kind::Compaction(compaction), None) if compaction.method == CompactionMethod::Summary => Some(None),
        _ => None,
    });
    only(models).flatten()
}

/// The value that all of them have.
fn only<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|other| other == *first))
}
