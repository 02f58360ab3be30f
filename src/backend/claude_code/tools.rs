//! Claude Code's own tools, by their names.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::policy::permission::Access;
use crate::session::ToolUse;
use crate::tools::Touch;
use crate::workspace::{Workspace, digest_of_file};

/// What a call to one of Claude Code's tools would do.
pub(crate) fn access_of(call: &ToolUse, workspace: &Workspace) -> Access {
    /// These act on the conversation alone.
    const HARMLESS: [&str; 12] = [
        "EnterPlanMode",
        "ListAgents",
        "ReportFindings",
        "StructuredOutput",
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
        "Bash" | "Monitor" => text("command").map(|command| Access::Run(command.to_owned())),
        "Agent" | "Task" => Some(Access::of_subagent(text("subagent_type"))),
        "Skill" => text("skill").map(|name| Access::Skill(name.trim().trim_start_matches('/').to_owned())),
        "WebFetch" => text("url").and_then(|url| url.parse().ok()).map(|url| Access::of_url(&url)),
        "WebSearch" => Some(Access::Search),
        "AskUserQuestion" => Some(Access::AskUser),
        "ExitPlanMode" => Some(Access::ProposePlan(text("plan").unwrap_or_default().to_owned())),
        "Read" => path("file_path").map(Access::Read),
        "Write" | "Edit" | "MultiEdit" => path("file_path").map(Access::Write),
        "NotebookEdit" => path("notebook_path").map(Access::Write),
        // In Claude Code, a pattern can name a folder of its own.
        "Glob" if text("pattern").is_some_and(|pattern| pattern.starts_with(['/', '~']) || pattern.contains("..")) => {
            path("pattern").map(Access::Read)
        }
        "Glob" | "Grep" => Some(Access::Read(path("path").unwrap_or_else(|| ".".into()))),
        name => HARMLESS.contains(&name).then_some(Access::Harmless),
    };
    match access {
        Some(Access::Write(path)) if is_plan_file(&path, workspace) => Access::PlanFile,
        other => other.unwrap_or(Access::Unknown),
    }
}

fn is_plan_file(path: &Path, workspace: &Workspace) -> bool {
    let plans = workspace.env.claude_dir().map(|folder| workspace.resolve(&folder.join("plans")));
    plans.is_some_and(|plans| workspace.resolve(path).starts_with(plans))
}

/// The file whose content the model knows after a call that succeeded. It reads that file.
pub(crate) fn touched_by(tool: &str, access: &Access, workspace: &Workspace) -> Option<Touch> {
    let (path, touch): (_, fn(_, _) -> _) = match access {
        Access::Read(path) if tool == "Read" => (path, Touch::Read),
        Access::Write(path) => (path, Touch::Written),
        _ => return None,
    };
    let path = workspace.resolve(path);
    digest_of_file(&path).map(|digest| touch(path, digest))
}
