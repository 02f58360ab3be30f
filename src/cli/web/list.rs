//! All projects' sessions: the newest, or the best for a query.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use maud::{Markup, html};
use qport::history::{RankedQuery, SessionStatus};
use serde::Deserialize;

use super::layout;
use super::viewer::{Page, Viewer, link, link_to_turn, short_name};
use crate::cli::projects::Project;
use crate::cli::wording::{counted, local_time};

const SESSIONS_ON_A_PAGE: usize = 100;
const MAX_HITS: usize = 30;

#[derive(Deserialize)]
pub(super) struct Query {
    #[serde(default)]
    q: String,
    #[serde(default)]
    from: usize,
}

pub(super) fn page(viewer: &Viewer, Query { q, from }: Query) -> Page {
    let body = html! {
        h1 { "Sessions" }
        form role="search" action="./" {
            input #search type="search" name="q" value=(q) placeholder="Search all projects (/)" aria-label="Search";
            button { "Search" }
        }
        @if q.trim().is_empty() { (newest(viewer, from)) } @else { (best(viewer, &q)) }
    };
    Ok(layout::page(if q.trim().is_empty() { "Sessions" } else { &q }, &body))
}

/// The rows of every project, each with that project's number; and why some projects have none.
fn gather<T>(
    viewer: &Viewer,
    mut read: impl FnMut(&Project) -> qport::Result<Vec<T>>,
) -> (Vec<(usize, T)>, Vec<String>) {
    let mut rows = Vec::new();
    let mut errors = Vec::new();
    for (number, project) in viewer.projects.iter().enumerate() {
        match read(project) {
            Ok(found) => rows.extend(found.into_iter().map(|row| (number, row))),
            Err(error) => errors.push(format!("{} is left out: {error}", project.name)),
        }
    }
    (rows, errors)
}

fn newest(viewer: &Viewer, from: usize) -> Markup {
    let (mut sessions, errors) = gather(viewer, |project| project.config.history()?.store().list());
    sessions.retain(|(_, session)| !session.is_subagent);
    sessions.sort_by_key(|(_, session)| Reverse(session.updated_at));
    let page_at = |start: usize| link("./", &[("from", &start)]);
    let next = from.saturating_add(SESSIONS_ON_A_PAGE);
    html! {
        (layout::problems(&errors))
        @if sessions.is_empty() { p { "No sessions yet. Start one with " code { "qport bootstrap PROMPT" } "." } }
        ol.sessions {
            @for (project, session) in sessions.iter().skip(from).take(SESSIONS_ON_A_PAGE) {
                li {
                    a href=(link_to_turn(*project, &session.session_id, 0)) { (title_or(&session.title, &session.session_id)) }
                    @if session.status != SessionStatus::Ready { " " span.status { (session.status) } }
                    p {
                        (short_name(&viewer.projects[*project]))
                        @if let Some(branch) = &session.branch { " · " (branch) }
                        " · " (local_time(session.updated_at)) " · " (counted(session.message_count, "message"))
                    }
                }
            }
        }
        (layout::pager(&[
            ("← Newer", (from > 0).then(|| page_at(from.saturating_sub(SESSIONS_ON_A_PAGE)))),
            ("Older →", (next < sessions.len()).then(|| page_at(next))),
        ]))
    }
}

fn best(viewer: &Viewer, text: &str) -> Markup {
    let mut query = RankedQuery::new(text);
    query.limit = MAX_HITS;
    let mut unread = Vec::new();
    let (mut hits, errors) = gather(viewer, |project| {
        let results = project.config.history()?.store().search_ranked(&query, |_| ControlFlow::Continue(()))?;
        unread.extend(results.errors);
        Ok(results.hits)
    });
    hits.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
    html! {
        (layout::problems(&errors)) (layout::problems(&unread))
        @if hits.is_empty() { p { "No session has any of these words." } }
        ol.sessions {
            @for (project, found) in hits.iter().take(MAX_HITS) {
                @let hit = &found.hit;
                @let [before, matched, after] = [0..hit.highlight.start, hit.highlight.clone(), hit.highlight.end..hit.snippet.len()]
                    .map(|part| hit.snippet.get(part).unwrap_or_default());
                li {
                    a href=(link_to_turn(*project, &hit.session_id, hit.turn)) { (title_or(&hit.title, &hit.session_id)) }
                    p { (short_name(&viewer.projects[*project])) @if hit.turn > 0 { " · turn " (hit.turn) } }
                    p.snippet { (before) mark { (matched) } (after) }
                }
            }
        }
    }
}

fn title_or<'a>(title: &'a str, id: &'a qport::SessionId) -> &'a str {
    if title.is_empty() { id.as_str() } else { title }
}
