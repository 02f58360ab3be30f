//! One session, a page at a time, and the parts that its page loads later.

use maud::{Markup, PreEscaped, html};
use qport::history::{SessionStatus, Transcript, TranscriptItem, TranscriptTurn};
use qport::{History, SessionId};
use serde::Deserialize;

use super::layout;
use super::viewer::{Page, Viewer, link, link_to_turn};
use crate::cli::failure::Failure;
use crate::cli::wording::counted;

const ENTRIES_ON_A_PAGE: usize = 200;
/// Of more turns than these, the contents name every second, third and so on.
const MAX_LISTED_TURNS: usize = 1000;
const PROMPT_CHARS: usize = 100;

#[derive(Deserialize)]
pub(super) struct Query {
    #[serde(default)]
    project: usize,
    id: SessionId,
    /// The first entry to show.
    from: Option<usize>,
    turn: Option<usize>,
}

/// One row of the page. A running session only adds to them, and changes the last few.
enum Entry<'a> {
    Item {
        item: &'a TranscriptItem,
        is_rewound: bool,
    },
    /// What a finished turn with calls did to the files.
    Changes {
        turn: usize,
    },
}

impl Query {
    fn history(&self, viewer: &Viewer) -> Result<History, Failure> {
        Ok(viewer.project(self.project)?.config.history()?)
    }

    fn link(&self, page: &str, more: &[(&str, &dyn ToString)]) -> String {
        link(page, &[&[("project", &self.project as &dyn ToString), ("id", &self.id)], more].concat())
    }
}

fn is_running(transcript: &Transcript) -> bool {
    transcript.summary.status == SessionStatus::Running
}

fn entries_of(transcript: &Transcript) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for TranscriptTurn { number: turn, is_rewound, items, .. } in transcript.turns() {
        entries.extend(items.iter().map(|item| Entry::Item { item, is_rewound }));
        let has_calls = items.iter().any(|item| matches!(item, TranscriptItem::ToolCall { .. }));
        entries.extend((has_calls && turn > 0).then_some(Entry::Changes { turn }));
    }
    // A chat keeps its session open between turns, so an answer at the end is the sign that one is over.
    if is_running(transcript) && matches!(transcript.items.last(), Some(TranscriptItem::ToolCall { .. })) {
        entries.pop();
    }
    entries
}

pub(super) fn page(viewer: &Viewer, query: Query) -> Page {
    let transcript = query.history(viewer)?.transcript(&query.id)?;
    let entries = entries_of(&transcript);
    let prompts: Vec<_> = (entries.iter().enumerate())
        .filter_map(|(place, entry)| match entry {
            Entry::Item { item: TranscriptItem::Prompt { turn, text, .. }, .. } => Some((place, *turn, text)),
            _ => None,
        })
        .collect();
    let last_page = entries.len().saturating_sub(ENTRIES_ON_A_PAGE);
    let of_turn = prompts.iter().find(|(_, turn, _)| Some(*turn) == query.turn).map(|(place, ..)| *place);
    let from = query.from.or(of_turn).unwrap_or(if is_running(&transcript) { last_page } else { 0 }).min(last_page);
    let page_at = |start: usize| query.link("session", &[("from", &start)]);
    let is_last = from == last_page;
    let pager = layout::pager(&[
        ("⇤ Start", (from > 0).then(|| page_at(0))),
        ("← Earlier", (from > 0).then(|| page_at(from.saturating_sub(ENTRIES_ON_A_PAGE)))),
        ("Later →", (!is_last).then(|| page_at(from + ENTRIES_ON_A_PAGE))),
        ("End ⇥", (!is_last).then(|| page_at(last_page) + "#end")),
    ]);
    let body = html! {
        (PreEscaped(qport::html::header(&transcript)))
        (layout::problems(&transcript.warnings))
        @if let Some(parent) = &transcript.parent {
            p { @if transcript.summary.is_subagent { "A subagent of " } @else { "A fork of " }
                a href=(link_to_turn(query.project, parent, 0)) { (parent) } }
        }
        details.contents {
            summary { (counted(prompts.len(), "turn")) }
            ol { @for (_, turn, text) in prompts.iter().step_by(prompts.len().div_ceil(MAX_LISTED_TURNS).max(1)) {
                li value=(turn) { a href=(link_to_turn(query.project, &query.id, *turn)) { (text.chars().take(PROMPT_CHARS).collect::<String>()) } }
            } }
        }
        div data-load=(query.link("commits", &[])) {}
        div data-load=(query.link("subagents", &[])) {}
        (pager)
        div #entries data-follow=[is_last.then(|| query.link("entries", &[]))] { (rows(&query, &entries, from)) }
        p #end .status role="status" { @if is_running(&transcript) { "running" } }
        (pager)
    };
    Ok(layout::page(&transcript.summary.title, &body))
}

/// The rows from `from` on, and the totals, for a page that follows its session.
pub(super) fn entries(viewer: &Viewer, query: Query) -> Page {
    let transcript = query.history(viewer)?.transcript(&query.id)?;
    let rows = rows(&query, &entries_of(&transcript), query.from.unwrap_or(0));
    Ok(
        html! { div data-status=[is_running(&transcript).then_some("running")] { (rows) } (PreEscaped(qport::html::header(&transcript))) },
    )
}

fn rows(query: &Query, entries: &[Entry<'_>], from: usize) -> Markup {
    let to_turn = |turn| link_to_turn(query.project, &query.id, turn);
    html! {
        @for (place, entry) in entries.iter().enumerate().skip(from).take(ENTRIES_ON_A_PAGE) {
            @match entry {
                Entry::Item { item, is_rewound } => div.rewound[*is_rewound] data-place=(place) {
                    (PreEscaped(qport::html::item(item, to_turn)))
                    @if let Some(id) = subagent_of(item) { a.subagent href=(link_to_turn(query.project, &id, 0)) { "The subagent's session" } }
                },
                Entry::Changes { turn } => div data-place=(place) data-load=(query.link("changes", &[("turn", turn)])) {},
            }
        }
    }
}

/// The result of a subagent's call ends with its ID.
fn subagent_of(item: &TranscriptItem) -> Option<SessionId> {
    let TranscriptItem::ToolCall { tool_name, output: Some(output), .. } = item else { return None };
    let (_, rest) = output.rsplit_once("[Subagent ").filter(|_| ["Task", "Skill"].contains(&tool_name.as_str()))?;
    rest.split([' ', ']']).next()?.parse().ok()
}

pub(super) fn changes(viewer: &Viewer, query: Query) -> Page {
    let diff = match query.history(viewer)?.diff(&query.id, query.turn) {
        Err(qport::Error::Checkpoint { .. }) => {
            return Ok(html! { p.faint { "This turn's changes to files are not on this machine." } });
        }
        diff => diff?,
    };
    Ok(html! {
        @for turn in diff.turns.iter().filter(|turn| !turn.files.is_empty()) {
            details.changes {
                summary { "Changed " (turn.files.join(", ")) }
                p.files { "Blame:" @for file in &turn.files { " " a href=(link("blame", &[("project", &query.project), ("file", file)])) { (file) } } }
                (PreEscaped(qport::html::patch(&turn.patch.readable())))
            }
        }
    })
}

pub(super) fn commits(viewer: &Viewer, query: Query) -> Page {
    let commits = query.history(viewer)?.commits_of(&query.id)?;
    Ok(html! {
        @if !commits.is_empty() {
            details.contents {
                summary { (counted(commits.len(), "commit")) " with its changes" }
                ul { @for commit in &commits { li {
                    code { (format!("{:.10}", commit.commit)) } " " (commit.subject)
                    @for turn in &commit.turns { " · " a href=(link_to_turn(query.project, &query.id, *turn)) { "turn " (turn) } }
                } } }
            }
        }
    })
}

pub(super) fn subagents(viewer: &Viewer, query: Query) -> Page {
    let subagents = query.history(viewer)?.subagents(&query.id)?;
    Ok(html! {
        @if !subagents.is_empty() {
            details.contents {
                summary { (counted(subagents.len(), "subagent")) }
                ol { @for one in &subagents { li { a href=(link_to_turn(query.project, &one.session_id, 0)) { (one.title) } } } }
            }
        }
    })
}
