//! The `Recall` tool: the model's way back to whatever has left its context.

use std::ops::ControlFlow;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::search::listing;
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::record::store::{RankedQuery, Scope, Store};
use crate::session::context::decisions::approved_plan;
use crate::session::{Content, Kind, Message, SessionId, handle};
use crate::system::blocking::unblock;
use crate::system::text::{Redaction, one_line};

const MAX_HITS: usize = 60;
const HITS_PER_MESSAGE: usize = 5;
const SNIPPET_BYTES: usize = 300;

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Recall {
    query: Option<String>,
    handle: Option<String>,
    /// Byte of the item to start at
    #[serde(default)]
    offset: usize,
    /// project ranks the other sessions by query
    scope: Option<Reach>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Reach {
    Session,
    Project,
}

/// What a recall searches, and how much it may show.
pub(crate) struct Archive<'a> {
    pub store: &'a Store,
    /// The session that asks. Without one, a query searches the project.
    pub session: Option<&'a SessionId>,
    pub redaction: &'a Redaction,
    /// Whether rules restrict reading. Another session may have read what this one's rules forbid.
    pub guards_files: bool,
    pub output_bytes: usize,
    pub cancel: &'a CancellationToken,
}

impl TypedTool for Recall {
    const NAME: &str = "Recall";
    const DESCRIPTION: &str = "Search this session's whole history, compacted messages and full logs included, for lines that hold \
        every word of query; or fetch one item by its handle, such as m12. With both, search that item.";
    const KEYWORDS: &str = "recall remember earlier previous forgot erinnern früher vorhin vergessen";
}

#[async_trait]
impl Call for Recall {
    fn access(&self) -> Access {
        Access::Harmless
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let cancel = context.cancel.clone();
        let recalled = cancel
            .run_until_cancelled(unblock(move || {
                let Context { store, session, redaction, policy, output_bytes, cancel, .. } = &context;
                let guards_files = policy.guarded_files().is_some();
                self.answer(&Archive {
                    store,
                    session: Some(session),
                    redaction,
                    guards_files,
                    output_bytes: *output_bytes,
                    cancel,
                })
            }))
            .await;
        recalled.ok_or_else(|| "Interrupted.".to_owned())?
    }
}

impl Recall {
    pub(crate) fn answer(&self, archive: &Archive) -> CallResult {
        let [query, wanted] =
            [&self.query, &self.handle].map(|text| text.as_deref().map(str::trim).filter(|text| !text.is_empty()));
        if let (Some(query), None) = (query, wanted)
            && (self.scope == Some(Reach::Project) || archive.session.is_none())
        {
            return search_project(query, archive);
        }
        let (id, wanted) = match wanted.and_then(|handle| handle.split_once('/')) {
            Some((id, handle)) => (id.parse::<SessionId>().map_err(|error| error.to_string())?, Some(handle)),
            None => {
                let unnamed = || "Give a query, or a handle with its session, such as sess_…/m12.".to_owned();
                (archive.session.ok_or_else(unnamed)?.clone(), wanted)
            }
        };
        let (session, _) = archive.store.read(&id, Scope::Whole).map_err(|error| error.to_string())?;
        let messages = &session.messages;
        let source = &Source { id, archive };
        let chosen = wanted.map(|handle| {
            let number = handle.trim_start_matches('m').parse::<usize>().ok();
            let found = number.and_then(|number| Some((number, messages.get(number.checked_sub(1)?)?)));
            found.ok_or_else(|| format!("There is no item {handle:?}. Handles run from m1 to m{}.", messages.len()))
        });
        match (query, chosen.transpose()?) {
            (None, None) => Err("Give a query or a handle.".to_owned().into()),
            (None, Some((number, message))) => {
                Ok(fetch(plan_approved_by(number, messages).unwrap_or(message), self.offset, source))
            }
            (Some(query), Some(item)) => Ok(search([item].into_iter(), query, MAX_HITS, source)),
            (Some(query), None) => {
                // Earlier searches would only find themselves.
                let recalls: std::collections::HashSet<_> = messages
                    .iter()
                    .flat_map(Message::calls)
                    .filter(|call| call.is_recall())
                    .map(|call| &call.id)
                    .collect();
                let is_original = |message: &Message| {
                    let mut ids =
                        message.results().map(|result| &result.tool_use_id).chain(message.calls().map(|call| &call.id));
                    !ids.any(|id| recalls.contains(id))
                };
                Ok(search(
                    (1..).zip(messages).filter(|(_, message)| is_original(message)),
                    query,
                    HITS_PER_MESSAGE,
                    source,
                ))
            }
        }
    }
}

/// The reply that proposed the plan which message `number` approves. `None` if the approval quotes the plan itself.
///
/// A compaction gives a plan the handle of its approval, so that handle must lead to the plan.
fn plan_approved_by(number: usize, messages: &[Message]) -> Option<&Message> {
    let approval = messages[number - 1].results().find(|result| !result.is_error)?;
    let reply = messages[..number].iter().rfind(|message| message.is_reply())?;
    let call = reply.calls().find(|call| call.id == approval.tool_use_id)?;
    (call.name == "ExitPlanMode" && approved_plan(&approval.content.text()).is_none()).then_some(reply)
}

fn search_project(query: &str, archive: &Archive) -> CallResult {
    let query =
        RankedQuery { is_said_only: archive.guards_files, except: archive.session.cloned(), ..RankedQuery::new(query) };
    let go_on = |_| if archive.cancel.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    let mut lines = Vec::new();
    for found in archive.store.search_ranked(&query, go_on).map_err(|error| error.to_string())?.hits {
        let hit = found.hit;
        lines.push(format!("# {}", hit.title));
        lines.push(format!("{}/{} at {}: {}", hit.session_id, handle(hit.message.max(1)), hit.offset, hit.snippet));
        if let Some(files) = found.changed_files.filter(|files| !files.is_empty()) {
            lines.push(one_line(
                &format!("Changed since, so it may be out of date: {}", files.join(", ")),
                SNIPPET_BYTES,
            ));
        }
    }
    Ok(listing(lines.iter().map(|line| archive.redaction.apply(line)), MAX_HITS, archive.output_bytes, archive.cancel))
}

fn search<'a>(
    items: impl Iterator<Item = (usize, &'a Message)>,
    query: &str,
    per_item: usize,
    source: &Source,
) -> Outcome {
    let archive = source.archive;
    let query = query.to_lowercase();
    let words: Vec<_> = query.split_whitespace().collect();
    // Lines with the words in a row come first; the rest only fill up.
    let mut exact = Vec::new();
    let mut loose = Vec::new();
    for (number, message) in items.take_while(|_| !archive.cancel.is_cancelled()) {
        let text = source.text_of(message);
        let exact_end = exact.len() + per_item;
        let loose_end = (loose.len() + per_item).min(MAX_HITS + 1);
        for line in text.lines() {
            let lower = line.to_lowercase();
            let (hits, at) = match lower.find(query.trim()) {
                Some(at) if exact.len() < exact_end => (&mut exact, at),
                None if loose.len() < loose_end && words.iter().all(|word| lower.contains(word)) => (&mut loose, 0),
                _ => continue,
            };
            let start = line.floor_char_boundary(at.saturating_sub(SNIPPET_BYTES / 2));
            let offset = line.as_ptr().addr() - text.as_ptr().addr() + start;
            hits.push(format!("{} at {offset}: {}", handle(number), one_line(&line[start..], SNIPPET_BYTES)));
        }
        if exact.len() > MAX_HITS {
            break;
        }
    }
    listing(exact.into_iter().chain(loose), MAX_HITS, archive.output_bytes, archive.cancel)
}

fn fetch(message: &Message, offset: usize, source: &Source) -> Outcome {
    let text = source.text_of(message);
    let archive = source.archive;
    let start = text.floor_char_boundary(offset);
    let end = text.floor_char_boundary(offset.saturating_add(archive.output_bytes));
    let mut page = text[start..end].to_owned();
    if end < text.len() {
        page += &format!("\n[The item has {} bytes. Continue with offset {end}.]", text.len());
    } else if page.trim().is_empty() {
        page = format!("[The item has {} bytes of text.]", text.len());
    }
    let blocks = message.content.iter().chain(message.results().flat_map(|result| result.content.blocks()));
    let images: Vec<_> =
        blocks.filter(|block| offset == 0 && block.is_visual() && !source.hides_output()).cloned().collect();
    Outcome { content: Content::with_visuals(page, images), ..Outcome::default() }
}

/// The session that items come from.
struct Source<'a> {
    id: SessionId,
    archive: &'a Archive<'a>,
}

impl Source<'_> {
    fn hides_output(&self) -> bool {
        Some(&self.id) != self.archive.session && self.archive.guards_files
    }

    /// All that a message says to the model. Another session may have been stored without redaction.
    fn text_of(&self, message: &Message) -> String {
        let text = self.stored_text_of(message);
        if Some(&self.id) == self.archive.session { text } else { self.archive.redaction.apply(&text) }
    }

    fn stored_text_of(&self, message: &Message) -> String {
        let notes = match &message.kind {
            Kind::Prompt(_) | Kind::Reply(_) if self.hides_output() => return message.text(),
            _ if self.hides_output() => {
                return "Rules restrict reading here, so other sessions' output is hidden.".to_owned();
            }
            Kind::Compaction(compaction) => return compaction.summary.clone(),
            Kind::Prompt(prompt) => prompt.notes.as_slice(),
            _ => &[],
        };
        // The notes come last, so that a search of the whole store gives the same offsets.
        let own = self.archive.store.full_text(&self.id, message);
        [own].into_iter().chain(notes.iter().map(|note| note.text.clone())).collect::<Vec<_>>().join("\n")
    }
}
