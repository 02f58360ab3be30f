//! A file's lines, each beside the turn that wrote it.

use maud::{Markup, html};
use qport::changes::BlameLine;
use serde::Deserialize;

use super::layout;
use super::viewer::{Page, Viewer, link_to_turn, short_name};

#[derive(Deserialize)]
pub(super) struct Query {
    #[serde(default)]
    project: usize,
    #[serde(default)]
    file: String,
}

pub(super) fn page(viewer: &Viewer, Query { project, file }: Query) -> Page {
    let history = viewer.project(project)?.config.history()?;
    let lines = (!file.trim().is_empty()).then(|| history.blame(file.trim().as_ref()));
    let body = html! {
        h1 { "Blame" }
        form action="blame" {
            select name="project" aria-label="Project" {
                @for (number, one) in viewer.projects.iter().enumerate() {
                    option value=(number) selected[number == project] title=(one.name) { (short_name(one)) }
                }
            }
            input #search name="file" value=(file) placeholder="A file's path in the project (/)" aria-label="File" required;
            button { "Show" }
        }
        @match lines {
            Some(Ok(lines)) => div.blame {
                @for run in lines.chunk_by(|a, b| (&a.session_id, a.turn) == (&b.session_id, b.turn)) { (lines_of_one_turn(project, run)) }
            },
            Some(Err(error)) => (layout::problems(&[error])),
            None => p.faint { "Name a file, to see which turn wrote each of its lines." },
        }
    };
    Ok(layout::page(if file.is_empty() { "Blame" } else { &file }, &body))
}

fn lines_of_one_turn(project: usize, run: &[BlameLine]) -> Markup {
    let BlameLine { session_id, turn, prompt, .. } = &run[0];
    let origin = session_id.as_ref().zip(*turn).map(|(id, turn)| (link_to_turn(project, id, turn), turn));
    html! {
        section.written[origin.is_some()] {
            p { @if let Some((link, turn)) = &origin { a href=(link) title=[prompt] { "Turn " (turn) ": " (prompt.as_deref().unwrap_or_default()) } } }
            div {
                // The keyboard stops only at the link above, and not at every line.
                @for line in run {
                    a.line id={ "L" (line.line) } href=[origin.as_ref().map(|(link, _)| link)] tabindex="-1" { span { (line.line) } code { (line.text) } }
                }
            }
        }
    }
}
