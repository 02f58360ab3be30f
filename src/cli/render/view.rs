//! A turn as a person watches it: lines that are finished, and below them a few that still change.

use console::style;
use qport::Event;
use qport::turn::{Todo, TodoStatus, ToolCall};

use super::calls::{FinishedCall, last_lines, todos_of};
use super::markdown::Markdown;
use super::questions::previews_diff;
use super::wrap::wrapped;
use crate::cli::terminal::{self, inert, inert_line};

const LIVE_LINES: usize = 5;

/// What the last finished lines were. An empty line separates unlike things.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Thinking,
    Answer,
    Call,
    Question,
}

struct Running {
    call: ToolCall,
    last_lines: String,
}

#[derive(Default)]
pub(in crate::cli) struct View {
    answer: Markdown,
    /// The unfinished row of the model's thinking.
    thinking: String,
    running: Vec<Running>,
    last_part: Option<Part>,
    /// The call whose diff the user has just been asked about.
    previewed: Option<String>,
    pub todos: Vec<Todo>,
}

impl View {
    /// Returns the lines that the event finishes.
    pub(in crate::cli) fn event(&mut self, event: &Event) -> String {
        match event {
            Event::Text(text) => {
                let lines = self.answer.push(&inert(text));
                self.end_thinking() + &self.part(Part::Answer, lines)
            }
            Event::Thinking(text) => self.think(text),
            Event::Retrying { .. } | Event::Subagent { .. } => String::new(),
            Event::Message(reply) if reply.is_cut_off() => String::new(),
            Event::ToolOutput { call, last_lines, .. } => {
                let running = self.running.iter_mut().find(|running| running.call == *call);
                if let Some(running) = running {
                    running.last_lines.clone_from(last_lines);
                }
                String::new()
            }
            Event::ToolStarted(call) => {
                self.running.push(Running { call: call.clone(), last_lines: String::new() });
                self.end_text()
            }
            Event::ToolFinished { call, is_error, output, diff, .. } => {
                self.running.retain(|running| running.call != *call);
                let summary = &call.summary;
                let input = &call.tool_input;
                let finished = FinishedCall { summary, input, output, is_error: *is_error, diff: diff.as_deref() };
                let lines = self.call_lines(call, &finished);
                self.end_text() + &self.part(Part::Call, lines)
            }
            Event::Permission(request) => {
                self.previewed = previews_diff(request).then(|| request.call.tool_use_id.clone());
                let rest = self.end_text();
                self.last_part = Some(Part::Question);
                rest
            }
            _ => self.end_text(),
        }
    }

    /// Returns what was left of a turn.
    pub(in crate::cli) fn end(&mut self) -> String {
        let rest = self.end_text();
        *self = Self { todos: std::mem::take(&mut self.todos), ..Self::default() };
        rest
    }

    /// The lines that are still changing. They may be wider than the terminal.
    pub(in crate::cli) fn live_lines(&self) -> Vec<String> {
        let mut lines = self.answer.pending();
        lines.extend((!self.thinking.is_empty()).then(|| dimmed(&self.thinking)));
        for Running { call, last_lines: output } in &self.running {
            lines.push(format!("{}{} {}", indent(call), style("•").cyan(), inert_line(&call.summary)));
            let shown = last_lines(output);
            // Only the end is known yet, so a count of the earlier lines would be wrong.
            lines.extend(shown.lines().skip(shown.lines().count().saturating_sub(LIVE_LINES)).map(str::to_owned));
        }
        lines
    }

    /// What the turn is doing, in a few words.
    pub(in crate::cli) fn activity(&self) -> String {
        let done = self.todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        match self.todos.iter().find(|todo| todo.status == TodoStatus::InProgress) {
            _ if !self.thinking.is_empty() => "Thinking".to_owned(),
            Some(todo) => format!("{} ({} of {})", inert_line(&todo.content), done + 1, self.todos.len()),
            None => "Working".to_owned(),
        }
    }

    fn call_lines(&mut self, call: &ToolCall, finished: &FinishedCall) -> String {
        let is_own = call.subagent.is_none();
        if let Some(todos) = todos_of(call).filter(|_| !finished.is_error) {
            self.todos = todos;
        }
        let was_previewed = self.previewed.take_if(|id| *id == call.tool_use_id).is_some() && !finished.is_error;
        let has_details = !was_previewed && (is_own || finished.diff.is_some());
        format!(
            "{}{}{}",
            indent(call),
            finished.heading(),
            if has_details { finished.details() } else { String::new() }
        )
    }

    fn think(&mut self, text: &str) -> String {
        self.thinking += &inert(text);
        let is_open_word = self.thinking.ends_with(' ');
        let mut rows: Vec<_> =
            self.thinking.split('\n').flat_map(|line| wrapped(line, "", terminal::width() - 1)).collect();
        self.thinking = rows.pop().unwrap_or_default();
        // A space that fell on the end of a row must still part the next word from the last.
        if is_open_word && !self.thinking.ends_with(' ') {
            self.thinking.push(' ');
        }
        self.part(Part::Thinking, rows.iter().map(|row| dimmed(row) + "\n").collect())
    }

    fn end_thinking(&mut self) -> String {
        if self.thinking.is_empty() { String::new() } else { self.think("\n") }
    }

    fn end_text(&mut self) -> String {
        let rest = self.answer.finish();
        self.end_thinking() + &self.part(Part::Answer, rest)
    }

    fn part(&mut self, part: Part, lines: String) -> String {
        let needs_gap = !lines.is_empty() && self.last_part.replace(part).is_some_and(|last| last != part);
        if needs_gap { format!("\n{lines}") } else { lines }
    }
}

fn dimmed(text: &str) -> String {
    style(text).dim().italic().to_string()
}

fn indent(call: &ToolCall) -> &'static str {
    if call.subagent.is_some() { "  ↳ " } else { "" }
}
