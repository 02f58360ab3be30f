//! How calls and messages are named, for people and for the model.

use serde_json::Value;

use super::block::ToolUse;
use crate::system::text::one_line;

/// A call on one line, such as `Bash(cargo test)`.
pub(crate) fn describe(call: &ToolUse) -> String {
    const MAIN_ARGUMENTS: [&str; 9] =
        ["command", "file_path", "pattern", "query", "url", "handle", "skill", "task_id", "description"];
    let argument = MAIN_ARGUMENTS.iter().find_map(|key| call.input.get(*key)?.as_str().map(str::to_owned));
    let argument = argument.unwrap_or_else(|| Value::Object(call.input.clone()).to_string());
    format!("{}({})", call.name, one_line(&argument, 160))
}

/// How the model names message `number`.
pub(crate) fn handle(number: usize) -> String {
    format!("m{number}")
}
