//! Lets the user pick a session from a list that filters as they type.

use std::collections::HashMap;
use std::rc::Rc;

use console::{Alignment, pad_str, style};
use qport::history::SessionSummary;
use qport::{Config, SessionId, Store};

use super::console::Console;
use super::editor::Editor;
use super::menu::{Choice, Menu};
use crate::cli::projects::InProject;
use crate::cli::render::Markdown;
use crate::cli::terminal::inert_line;
use crate::cli::wording::age;

const PREVIEW_LETTERS: usize = 500;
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
        let found: Vec<_> = sessions.iter().filter(|session| is_match(session, &typed)).collect();
        let mut menu = Menu::new(found.iter().map(|session| row(session)).collect());
        while filter.text().to_lowercase() == typed {
            let mut frame = filter.frame(&style("Type to filter: ").bold().to_string(), console.size().1, 1);
            frame.lines.extend(menu.lines(true));
            match found.get(menu.selected).map(|session| (&session.row.0.session_id, &session.row.1)) {
                Some((id, config)) => {
                    frame.lines.extend_from_slice(previews.entry(id).or_insert_with(|| preview(config, id)))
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
