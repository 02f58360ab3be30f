//! Lets the user pick a session from a list that filters as they type.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::rc::Rc;

use console::{Alignment, pad_str, style};
use qport::history::{IndexProgress, RankedHit, RankedQuery, SessionSummary};
use qport::{Config, SessionId, Store};

use super::console::Console;
use super::editor::Editor;
use super::menu::{Choice, Menu};
use crate::cli::projects::InProject;
use crate::cli::render::Markdown;
use crate::cli::terminal::inert_line;
use crate::cli::wording::age;

const PREVIEW_LETTERS: usize = 500;
/// Three letters, or one Chinese character.
const MIN_SEARCH_BYTES: usize = 3;
const AGE_COLUMNS: usize = 14;
const BRANCH_COLUMNS: usize = 16;

/// A session to pick, with the settings that lead to its store.
pub(in crate::cli) type Candidate = InProject<(SessionSummary, Rc<Config>)>;

/// The sessions of a project that a user can go on with.
pub(in crate::cli) fn candidates(store: &Store, config: &Config) -> qport::Result<Vec<(SessionSummary, Rc<Config>)>> {
    let sessions = store.list()?;
    let config = Rc::new(config.clone());
    Ok(sessions.into_iter().filter(|session| !session.is_subagent).map(|session| (session, config.clone())).collect())
}

pub(in crate::cli) async fn pick_session<'a>(
    console: &mut Console,
    sessions: &'a [Candidate],
) -> Option<&'a Candidate> {
    let mut filter = Editor::default();
    let mut previews = HashMap::new();
    loop {
        let typed = filter.text().to_lowercase();
        let mut found: Vec<_> = sessions.iter().filter(|session| is_match(session, &typed)).collect();
        let mut passages = HashMap::new();
        for (session, hit) in about(filter.text(), sessions, console) {
            if !is_match(session, &typed) {
                found.push(session);
                passages.insert(&session.row.0.session_id, inert_line(&hit.hit.snippet));
            }
        }
        let mut menu = Menu::new(found.iter().map(|session| row(session)).collect());
        while filter.text().to_lowercase() == typed {
            let mut frame = filter.frame(&style("Type to filter: ").bold().to_string(), console.size().1, 1);
            frame.lines.extend(menu.lines(true));
            match found.get(menu.selected).map(|session| (&session.row.0.session_id, &session.row.1)) {
                Some((id, config)) => {
                    frame.lines.extend_from_slice(previews.entry(id).or_insert_with(|| preview(config, id)));
                    frame.lines.extend(passages.get(id).map(|passage| format!("  found: {passage}")));
                }
                None => frame.lines.push(style("  no session matches").dim().to_string()),
            }
            console.draw(frame);
            let input = console.next().await;
            match menu.press(&input) {
                Some(Choice::Row(row)) => return Some(found[row]),
                Some(Choice::Cancelled) => return None,
                None => filter.edit(&input),
            }
        }
    }
}

/// The sessions that a ranked search finds, best first. They follow those whose rows have the words.
fn about<'a>(text: &str, sessions: &'a [Candidate], console: &mut Console) -> Vec<(&'a Candidate, RankedHit)> {
    if text.trim().len() < MIN_SEARCH_BYTES {
        return Vec::new();
    }
    let mut searched = HashSet::new();
    let mut found = Vec::new();
    for InProject { row: (_, config), .. } in
        sessions.iter().filter(|session| searched.insert(Rc::as_ptr(&session.row.1)))
    {
        // The rows can be filtered without it.
        let results =
            config.store().and_then(|store| store.search_ranked(&RankedQuery::new(text), show_indexing(console)));
        for hit in results.unwrap_or_default().hits {
            let is_it = |session: &&Candidate| {
                Rc::ptr_eq(&session.row.1, config) && session.row.0.session_id == hit.hit.session_id
            };
            found.extend(sessions.iter().find(is_it).map(|session| (session, hit)));
        }
    }
    found.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
    found
}

/// Shows how far the index has come, if it takes more than one step.
pub(in crate::cli) fn show_indexing(console: &mut Console) -> impl FnMut(IndexProgress) -> ControlFlow<()> {
    |IndexProgress { done, total, .. }| {
        if done > 0 {
            console.draw(Editor::default().frame(&format!("indexing {done}/{total} sessions"), console.size().1, 1));
        }
        ControlFlow::Continue(())
    }
}

fn is_match(
    InProject { row: (SessionSummary { title, branch, session_id, .. }, _), project }: &Candidate,
    typed: &str,
) -> bool {
    let [branch, project] = [branch, project].map(|name| name.as_deref().unwrap_or_default());
    let text = format!("{title} {branch} {project} {session_id}").to_lowercase();
    typed.split_whitespace().all(|word| text.contains(word))
}

fn row(InProject { row: (session, _), project }: &Candidate) -> String {
    let branch = inert_line(session.branch.as_deref().unwrap_or_default());
    let branch = pad_str(&branch, BRANCH_COLUMNS, Alignment::Left, Some("…"));
    let project = project.as_ref().and_then(|path| path.rsplit('/').next()).map(|name| format!("{name}: "));
    let title = inert_line(&(project.unwrap_or_default() + &session.title));
    format!("{:<AGE_COLUMNS$} {branch} {title}", age(session.updated_at))
}

fn preview(config: &Config, id: &SessionId) -> Vec<String> {
    let start = |text: Option<String>| {
        let styled = Markdown::of(&text.unwrap_or_default().chars().take(PREVIEW_LETTERS).collect::<String>());
        console::strip_ansi_codes(&styled).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let lines = match config.history().and_then(|history| history.overview(id)) {
        Ok(overview) => [
            format!("{id} · {}", overview.cost),
            format!("> {}", start(overview.last_prompt)),
            start(overview.last_answer),
        ],
        Err(error) => [id.to_string(), inert_line(&error.to_string()), String::new()],
    };
    [String::new()].into_iter().chain(lines.map(|line| format!("  {}", style(line).dim()))).collect()
}
