//! A call as an editor shows it: its kind, its file and its diff.

use std::path::Path;

use agent_client_protocol_schema::v1::{
    Diff, ToolCall, ToolCallContent, ToolCallLocation, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use serde_json::Value;

use super::content::fenced;

/// A larger file that is replaced is shown as new.
const MAX_OLD_TEXT_BYTES: u64 = 1 << 20;

/// What is known of a call before it runs.
pub(super) struct Described<'a> {
    pub id: &'a str,
    pub tool: &'a str,
    pub summary: &'a str,
    pub input: &'a Value,
}

impl<'a> From<&'a qport::turn::ToolCall> for Described<'a> {
    fn from(call: &'a qport::turn::ToolCall) -> Self {
        Self { id: &call.tool_use_id, tool: &call.tool_name, summary: &call.summary, input: &call.tool_input }
    }
}

impl Described<'_> {
    fn kind(&self) -> ToolKind {
        match self.tool {
            "Read" => ToolKind::Read,
            "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => ToolKind::Edit,
            "Glob" | "Grep" | "Recall" => ToolKind::Search,
            "Bash" | "TaskOutput" | "TaskStop" => ToolKind::Execute,
            "WebFetch" | "WebSearch" => ToolKind::Fetch,
            "Task" | "Agent" | "TodoWrite" => ToolKind::Think,
            "ExitPlanMode" => ToolKind::SwitchMode,
            _ => ToolKind::Other,
        }
    }

    /// `is_upcoming` says that the file is still as the call will find it.
    pub(super) fn announcement(&self, folder: &Path, is_upcoming: bool) -> ToolCall {
        let text = |key: &str| self.input[key].as_str();
        let path = text("file_path").or(text("path")).map(|path| folder.join(path));
        let old_text = |path: &Path| {
            let bytes = qport::io::read_regular(path, MAX_OLD_TEXT_BYTES).ok()?;
            Some(qport::io::decode(&bytes).into_owned())
        };
        let content: Option<ToolCallContent> = match (self.tool, path.clone()) {
            ("Edit", Some(path)) => text("new_string")
                .map(|new| Diff::new(path, new).old_text(text("old_string").map(str::to_owned)).into()),
            ("Write", Some(path)) => text("content")
                .map(|new| Diff::new(&path, new).old_text(is_upcoming.then(|| old_text(&path)).flatten()).into()),
            ("ExitPlanMode", _) => text("plan").map(Into::into),
            _ => None,
        };
        ToolCall::new(self.id.to_owned(), self.summary)
            .kind(self.kind())
            .raw_input(self.input.clone())
            .locations(path.map(ToolCallLocation::new).into_iter().collect())
            .content(content.into_iter().collect())
    }
}

/// How a call has ended. One that `shows_change` keeps its diff, unless it has failed.
pub(super) fn ending(output: &str, is_error: bool, shows_change: bool) -> ToolCallUpdateFields {
    let fields =
        ToolCallUpdateFields::new().status(if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed });
    // An editor takes text for Markdown.
    if shows_change && !is_error { fields } else { fields.content(vec![fenced(output).into()]) }
}
