//! Asks the user on the terminal. Answers are read on a thread of their own, so that Ctrl-C still
//! ends the turn. Without a terminal a request is dropped, which declines it.

use console::style;
use qport::turn::{Question, QuestionRequest, Suggestion};
use qport::{PermissionRequest, Rule};

use super::calls::with_lone_returns;
use crate::cli::answers::read_answer;
use crate::cli::terminal::{self, can_ask, inert, inert_line};

pub(in crate::cli) fn joined(rules: &[Rule]) -> String {
    rules.iter().map(Rule::to_string).collect::<Vec<_>>().join(",")
}

/// A command can start like a diff too.
pub(in crate::cli) fn previews_diff(request: &PermissionRequest) -> bool {
    request.call.tool_name != "Bash" && request.preview.starts_with("--- ")
}

/// Says who asks and why. `subject` names the call.
pub(in crate::cli) fn permission_heading(request: &PermissionRequest, subject: &str) -> String {
    let whose = if request.call.subagent.is_some() { "A subagent's " } else { "" };
    let because = request.reason.as_ref().map(|reason| format!(", because {reason}")).unwrap_or_default();
    inert_line(&format!("{whose}{subject} needs your permission{because}:"))
}

pub(super) fn ask_permission(request: PermissionRequest) {
    if !can_ask() {
        return;
    }
    terminal::tell(style(permission_heading(&request, &request.call.tool_name)).bold().for_stderr());
    let is_diff = previews_diff(&request);
    // A carriage return is part of a command, though it would not show.
    for line in
        inert(&if is_diff { with_lone_returns(&request.preview) } else { request.preview.replace('\r', "␍") }).lines()
    {
        let line = if is_diff { terminal::diff_line(line) } else { style(line) };
        terminal::tell(format_args!("  {}", line.for_stderr()));
    }
    let always = if request.rules.is_empty() {
        String::new()
    } else {
        format!(", [a]lways {} in this run", joined(&request.rules))
    };
    std::thread::spawn(move || {
        match read_answer(&format!("Allow? [y]es, [N]o{always}: ")).unwrap_or_default().to_lowercase().as_str() {
            "y" | "yes" => request.allow(),
            "a" | "always" => request.allow_always(),
            _ => request.deny(),
        }
    });
}

pub(super) fn ask_questions(request: QuestionRequest) {
    if can_ask() {
        std::thread::spawn(move || {
            if let Some(answers) = request.questions.iter().map(ask_question).collect() {
                request.answer(answers);
            }
        });
    }
}

/// `None` if the question was withdrawn.
fn ask_question(question: &Question) -> Option<Vec<String>> {
    terminal::tell(style(inert(&question.text)).bold().for_stderr());
    for (number, Suggestion { label, description, .. }) in (1..).zip(&question.options) {
        terminal::tell(format_args!(
            "  {number}. {} {}",
            inert_line(label),
            style(inert_line(description)).dim().for_stderr()
        ));
    }
    let answer = read_answer(if question.allows_several {
        "Numbers, or your own words: "
    } else {
        "A number, or your own words: "
    })?;
    let label = |number: &str| Some(question.options.get(number.parse::<usize>().ok()?.checked_sub(1)?)?.label.clone());
    let chosen: Option<_> = answer.split([',', ' ']).filter(|word| !word.is_empty()).map(label).collect();
    Some(chosen.unwrap_or_else(|| vec![answer]))
}
