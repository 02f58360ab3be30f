//! Claude Code's own tools, by their names.

use std::path::PathBuf;

use serde_json::Value;

use crate::permission::Access;
use crate::session::ToolUse;

/// What a call to one of Claude Code's tools would do.
pub(crate) fn access_of(call: &ToolUse) -> Access {
    /// These act on the conversation alone; what a subagent does is judged call by call.
    const HARMLESS: [&str; 14] = [
        "Agent",
        "EnterPlanMode",
        "ListAgents",
        "ReportFindings",
        "Skill",
        "Task",
        "TaskCreate",
        "TaskGet",
        "TaskList",
        "TaskOutput",
        "TaskStop",
        "TaskUpdate",
        "TodoWrite",
        "ToolSearch",
    ];
    let text = |key: &str| call.input.get(key).and_then(Value::as_str);
    let path = |key| text(key).map(PathBuf::from);
    let access = match call.name.as_str() {
        "Bash" => text("command").map(|command| Access::Run(command.to_owned())),
        "Read" => path("file_path").map(Access::Read),
        "Write" | "Edit" | "MultiEdit" => path("file_path").map(Access::Write),
        "NotebookEdit" => path("notebook_path").map(Access::Write),
        // In Claude Code, a pattern can name a folder of its own.
        "Glob" if text("pattern").is_some_and(|pattern| pattern.starts_with(['/', '~']) || pattern.contains("..")) => {
            path("pattern").map(Access::Read)
        }
        "Glob" | "Grep" => Some(Access::Read(path("path").unwrap_or_else(|| ".".into()))),
        name => HARMLESS.contains(&name).then_some(Access::Session),
    };
    access.unwrap_or(Access::Unknown)
}
