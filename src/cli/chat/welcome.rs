//! What a chat shows first: where its session stands.

use console::style;
use qport::SessionId;
use qport::history::Overview;
use qport::turn::{Drift, TodoStatus};

use super::ui::Ui;
use crate::cli::render::{Markdown, todo_lines};
use crate::cli::terminal::{inert, inert_line};
use crate::cli::wording::age;

const ANSWER_LINES: usize = 15;

pub(super) fn greet(ui: &mut Ui, id: &SessionId) {
    ui.console.print_line(format_args!("{} {}", style("qport").bold(), style(id).dim()));
}

pub(super) fn welcome_back(ui: &mut Ui, id: &SessionId, overview: &Overview, drift: Option<&Drift>) {
    let facts = style(format!("{id} · {}", age(overview.updated_at))).dim();
    ui.console.print_line(format_args!("{}\n{facts}", style(inert_line(&overview.title)).bold()));
    if let Some(prompt) = &overview.last_prompt {
        ui.echo(prompt);
    }

    let answer = Markdown::of(overview.last_answer.as_deref().unwrap_or_default());
    let skipped = answer.lines().count().saturating_sub(ANSWER_LINES);
    if skipped > 0 {
        ui.console.print_line(style("…").dim());
    }
    for line in answer.lines().skip(skipped) {
        ui.console.print_line(line);
    }

    let open: Vec<_> = overview.todos.iter().filter(|todo| todo.status != TodoStatus::Completed).cloned().collect();
    if !open.is_empty() {
        ui.console.print(&format!("\n{}\n{}", style("Open todos").bold(), todo_lines(&open)));
    }
    if let Some(drift) = drift {
        let changes = inert(&drift.to_string()).replace('\n', "\n    ");
        ui.console.print_line(format_args!("\n{}\n    {changes}", style("Changed since").bold()));
    }
    if !overview.queued.is_empty() {
        ui.console.print_line(style("\nEnter sends what is queued.").dim());
    }
}
