//! Lets the user pick a session from a list that filters as they type.

use std::collections::HashMap;

use console::{Alignment, pad_str, style};
use qport::{History, SessionId, SessionSummary};

use super::console::Console;
use super::editor::Editor;
use super::menu::{Choice, Menu};
use crate::cli::render::Markdown;
use crate::cli::terminal::{age, inert_line};

const PREVIEW_LETTERS: usize = 500;
const AGE_COLUMNS: usize = 14;
const BRANCH_COLUMNS: usize = 16;

pub(in crate::cli) async fn pick_session(
    console: &mut Console,
    sessions: &[SessionSummary],
    history: &History,
) -> Option<SessionId> {
    let (mut filter, mut previews) = (Editor::default(), HashMap::new());
    loop {
        let typed = filter.text().to_lowercase();
        let found: Vec<_> = sessions.iter().filter(|session| is_match(session, &typed)).collect();
        let mut menu = Menu::new(found.iter().map(|session| row(session)).collect());
        while filter.text().to_lowercase() == typed {
            let mut frame = filter.frame(&style("Type to filter: ").bold().to_string(), console.size().1, 1);
            frame.lines.extend(menu.lines(true));
            match found.get(menu.selected).map(|session| &session.session_id) {
                Some(id) => frame.lines.extend_from_slice(previews.entry(id).or_insert_with(|| preview(history, id))),
                None => frame.lines.push(style("  no session matches").dim().to_string()),
            }
            console.draw(frame);
            let input = console.next().await;
            match menu.press(&input) {
                Some(Choice::Row(row)) => return Some(found[row].session_id.clone()),
                Some(Choice::Cancelled) => return None,
                None => filter.edit(&input),
            }
        }
    }
}

fn is_match(SessionSummary { title, branch, session_id, .. }: &SessionSummary, typed: &str) -> bool {
    let text = format!("{title} {} {session_id}", branch.as_deref().unwrap_or_default()).to_lowercase();
    typed.split_whitespace().all(|word| text.contains(word))
}

fn row(session: &SessionSummary) -> String {
    let branch = inert_line(session.branch.as_deref().unwrap_or_default());
    let branch = pad_str(&branch, BRANCH_COLUMNS, Alignment::Left, Some("…"));
    format!("{:<AGE_COLUMNS$} {branch} {}", age(session.updated_at), inert_line(&session.title))
}

fn preview(history: &History, id: &SessionId) -> Vec<String> {
    let start = |text: Option<String>| {
        let styled = Markdown::of(&text.unwrap_or_default().chars().take(PREVIEW_LETTERS).collect::<String>());
        console::strip_ansi_codes(&styled).split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let lines = match history.overview(id) {
        Ok(overview) => [
            format!("{id} · {}", overview.cost),
            format!("> {}", start(overview.last_prompt)),
            start(overview.last_answer),
        ],
        Err(error) => [id.to_string(), inert_line(&error.to_string()), String::new()],
    };
    [String::new()].into_iter().chain(lines.map(|line| format!("  {}", style(line).dim()))).collect()
}
