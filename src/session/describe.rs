//! How calls and messages are named, for people and for the model.

use serde::Deserialize;
use serde_json::Value;

use super::block::ToolUse;
use crate::system::text::one_line;

/// A call on one line, such as `Bash(cargo test)`.
pub(crate) fn describe(call: &ToolUse) -> String {
    const MAIN_ARGUMENTS: [&str; 10] = [
        "command",
        "file_path",
        "notebook_path",
        "pattern",
        "query",
        "url",
        "handle",
        "skill",
        "task_id",
        "description",
    ];
    let argument = MAIN_ARGUMENTS.iter().find_map(|key| call.input.get(*key)?.as_str().map(str::to_owned));
    let first_line = |text: String| text.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']).to_owned();
    let argument = argument.or_else(|| words_to_user(call).map(first_line));
    let argument = argument.unwrap_or_else(|| Value::Object(call.input.clone()).to_string());
    format!("{}({})", call.name, one_line(&argument, 160))
}

/// The plan or the questions that a call puts to the user, as Markdown.
pub(crate) fn words_to_user(call: &ToolUse) -> Option<String> {
    match call.name.as_str() {
        "ExitPlanMode" => call.input.get("plan")?.as_str().map(|plan| plan.trim().to_owned()),
        "AskUserQuestion" => {
            let questions = Vec::<Question>::deserialize(call.input.get("questions")?).ok()?;
            Some(questions.iter().map(Question::as_markdown).collect::<Vec<_>>().join("\n\n"))
        }
        _ => None,
    }
}

#[derive(Deserialize)]
struct Question {
    question: String,
    #[serde(default)]
    options: Vec<Choice>,
}

#[derive(Deserialize)]
struct Choice {
    label: String,
    #[serde(default)]
    description: String,
}

impl Question {
    fn as_markdown(&self) -> String {
        let item = |Choice { label, description }: &Choice| match description.as_str() {
            "" => format!("\n- {label}"),
            _ => format!("\n- {label}: {description}"),
        };
        format!("{}\n{}", self.question, self.options.iter().map(item).collect::<String>())
    }
}

/// How the model names message `number`.
pub(crate) fn handle(number: usize) -> String {
    format!("m{number}")
}
