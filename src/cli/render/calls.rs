//! A finished call as a terminal shows it: its diff, the end of its output, or its todo list.

use console::style;
use qport::turn::{Todo, TodoStatus, ToolCall};
use serde::Deserialize;
use serde_json::Value;

use super::wrap::cut;
use crate::cli::terminal::{self, inert, inert_line};
use crate::cli::wording::counted;

const OUTPUT_LINES: usize = 5;
const DIFF_LINES: usize = 60;

pub(in crate::cli) struct FinishedCall<'a> {
    pub summary: &'a str,
    pub input: &'a Value,
    pub output: &'a str,
    pub is_error: bool,
    /// Without one, an edit's diff is made from its input, and has no line numbers.
    pub diff: Option<&'a str>,
}

/// The parts of a call's input that are shown.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    old_string: String,
    #[serde(alias = "content")]
    new_string: String,
    run_in_background: bool,
    todos: Option<Vec<Todo>>,
}

/// The session's new todo list, if the call sets it. A subagent has a list of its own.
pub(in crate::cli) fn todos_of(call: &ToolCall) -> Option<Vec<Todo>> {
    let sets_list = call.tool_name == "TodoWrite" && call.subagent.is_none();
    sets_list.then(|| Shown::deserialize(&call.tool_input).ok()?.todos)?
}

impl FinishedCall<'_> {
    pub(in crate::cli) fn heading(&self) -> String {
        let mark = if self.is_error { style("✗").red() } else { style("✓").green() };
        let (tool, argument) = self.summary.split_once('(').unwrap_or((self.summary, ""));
        if tool == "TodoWrite" {
            return format!("{mark} {}\n", style("Todos").bold());
        }
        let exit = match self.exit_code() {
            _ if self.has_started_job() => " in the background".to_owned(),
            Some(code) => format!(" exit {code}"),
            None => self.lines_read().unwrap_or_default(),
        };
        let call = format!("{}({}", style(inert_line(tool)).bold(), inert_line(argument));
        let call = cut(&call, terminal::width().saturating_sub(exit.len() + 5));
        format!("{mark} {call}{}\n", if self.is_error { style(exit).red() } else { style(exit).dim() })
    }

    pub(in crate::cli) fn details(&self) -> String {
        let input = Shown::deserialize(self.input).unwrap_or_default();
        match (self.summary.split('(').next(), self.diff) {
            _ if self.has_started_job() => String::new(),
            (Some("Bash"), _) => last_lines(self.stated_exit().map_or(self.output, |(_, rest)| rest)),
            _ if self.is_error => last_lines(self.output),
            (_, Some(diff)) => diff_lines(diff, DIFF_LINES),
            (Some("Edit" | "Write"), None) => {
                // The texts are pieces of a file, so the numbers of their lines would mislead.
                let diff = qport::io::unified_diff(&input.old_string, &input.new_string, u16::MAX);
                let lines = diff.lines().filter(|line| !line.starts_with('@'));
                diff_lines(&lines.collect::<Vec<_>>().join("\n"), DIFF_LINES)
            }
            (Some("TodoWrite"), None) => todo_lines(&input.todos.unwrap_or_default()),
            _ => String::new(),
        }
    }

    /// The range of lines that a `Read` has shown.
    fn lines_read(&self) -> Option<String> {
        (self.summary.starts_with("Read(") && !self.is_error).then_some(())?;
        let mut numbers = self.output.lines().map_while(|line| line.split_once('\t')?.0.trim().parse::<usize>().ok());
        let first = numbers.next()?;
        Some(numbers.last().map_or(format!(" line {first}"), |last| format!(" lines {first}-{last}")))
    }

    fn has_started_job(&self) -> bool {
        !self.is_error && Shown::deserialize(self.input).is_ok_and(|input| input.run_in_background)
    }

    fn exit_code(&self) -> Option<i32> {
        self.summary.starts_with("Bash(").then_some(())?;
        if self.is_error { self.stated_exit().map(|(code, _)| code) } else { Some(0) }
    }

    /// A command's result starts with its exit code, unless that is 0 and the output is whole.
    fn stated_exit(&self) -> Option<(i32, &str)> {
        let (first, rest) = self.output.split_once('\n').unwrap_or((self.output, ""));
        Some((first.strip_prefix("Exit code ")?.parse().ok()?, rest))
    }
}

pub(super) fn last_lines(output: &str) -> String {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let skipped = lines.len().saturating_sub(OUTPUT_LINES);
    let width = terminal::width().saturating_sub(5);
    let gap = (skipped > 0).then(|| format!("… {}", counted(skipped, "earlier line")));
    let shown = gap.into_iter().chain(lines[skipped..].iter().map(|line| cut(&inert(line), width)));
    shown.map(|line| format!("    {}\n", style(line).dim())).collect()
}

/// A unified diff in colour, with the lines' numbers in place of its headers.
pub(in crate::cli) fn diff_lines(diff: &str, limit: usize) -> String {
    let diff = inert(&with_lone_returns(diff));
    let mut numbers = None;
    let mut shown = Vec::new();
    for line in diff.lines().skip(if diff.starts_with("--- ") { 2 } else { 0 }) {
        if let Some(starts) = hunk_starts(line) {
            shown.extend(numbers.replace(starts).map(|_| format!("{}\n", style("    ⋮").dim())));
        } else if !line.starts_with('\\') {
            let number = numbers.as_mut().map(|(old, new)| {
                let number = if line.starts_with('-') { *old } else { *new };
                *old += usize::from(!line.starts_with('+'));
                *new += usize::from(!line.starts_with('-'));
                format!("{number:>5} ")
            });
            let margin = style(number.unwrap_or_else(|| "    ".to_owned())).dim();
            shown.push(format!("{margin}{}\n", terminal::diff_line(&line.replace('\t', "    "))));
        }
    }
    let more = shown.len().saturating_sub(limit);
    shown.truncate(limit);
    shown.extend((more > 0).then(|| format!("    {}\n", style(format!("… {}", counted(more, "more line"))).dim())));
    shown.concat()
}

/// Makes visible the carriage returns that end no line. Python reads one as a line break, so it could hide code in a diff.
pub(super) fn with_lone_returns(diff: &str) -> String {
    diff.replace("\r\n", "\n").replace('\r', "␍")
}

/// The first old and new line of `@@ -3,7 +3,8 @@`.
fn hunk_starts(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    Some((start(old)?, start(new)?))
}

pub(in crate::cli) fn todo_lines(todos: &[Todo]) -> String {
    let line = |todo: &Todo| {
        let text = inert_line(&todo.content);
        match todo.status {
            TodoStatus::Completed => style(format!("[x] {text}")).dim(),
            TodoStatus::InProgress => style(format!("[>] {text}")).bold(),
            _ => style(format!("[ ] {text}")),
        }
    };
    todos.iter().map(|todo| format!("    {}\n", line(todo))).collect()
}
