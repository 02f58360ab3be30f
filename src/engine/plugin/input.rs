//! What Claude Code passes to a hook, and what the plugin's mod passes in the same way.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::record::interop::claude_transcript::places::SAVED_TO;
use crate::session::{ClaudeId, Content, Extra, ToolUse};

#[derive(Debug, Deserialize)]
pub(super) struct HookInput {
    pub session_id: ClaudeId,
    #[serde(default)]
    pub transcript_path: PathBuf,
    pub cwd: PathBuf,
    pub prompt_id: Option<String>,
    pub agent_id: Option<ClaudeId>,
    agent_type: Option<String>,
    pub session_title: Option<String>,
    #[serde(flatten)]
    pub event: HookEvent,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "hook_event_name")]
pub(super) enum HookEvent {
    SessionStart {
        source: Start,
    },
    UserPromptSubmit {
        prompt: String,
    },
    PreToolUse(CallInput),
    PermissionRequest,
    PostToolUse(CallInput),
    PostToolUseFailure(CallInput),
    PostToolBatch {
        tool_calls: Vec<CallInput>,
    },
    Stop(StopInput),
    StopFailure,
    Interrupt,
    SubagentStop(StopInput),
    PostCompact {
        compact_summary: Option<String>,
    },
    SessionEnd {
        reason: Option<String>,
    },
    /// From the mod: a call has to wait for permission.
    CallWait {
        tool_use_id: String,
    },
    /// From the mod: a call that had to wait for permission is about to run.
    CallStart {
        tool_use_id: String,
    },
    /// From the mod: Claude Code is about to compact.
    Compact {
        is_in_turn: bool,
        window: Option<u64>,
    },
    /// From the mod: the user has gone back to before this line.
    Rewind {
        line: String,
        step: RewindStep,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Start {
    Resume,
    Clear,
    Compact,
    #[serde(other)]
    Startup,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RewindStep {
    Plan,
    Conversation,
    ConversationAndFiles,
}

#[derive(Debug, Deserialize)]
pub(super) struct CallInput {
    pub tool_name: String,
    #[serde(default)]
    pub tool_input: Extra,
    pub tool_use_id: String,
    pub mcp_server: Option<McpServer>,
    /// Each tool has a shape of its own.
    #[serde(default)]
    tool_response: Value,
    pub error: Option<String>,
    pub duration_ms: Option<f64>,
}

#[derive(Debug, Deserialize)]
pub(super) struct McpServer {
    pub name: String,
    pub source: Option<String>,
}

#[derive(Debug, Deserialize)]
pub(super) struct StopInput {
    pub last_assistant_message: Option<String>,
    #[serde(default)]
    pub background_tasks: Vec<BackgroundTask>,
}

#[derive(Debug, Deserialize)]
pub(super) struct BackgroundTask {
    #[serde(default)]
    pub id: String,
    #[serde(default, rename = "type")]
    kind: String,
}

impl BackgroundTask {
    pub(super) fn is_subagent(&self) -> bool {
        self.kind == "subagent"
    }
}

impl HookInput {
    /// Claude Code runs agents of its own, as for a summary. Those have no type, and no transcript.
    pub(super) fn is_of_side_agent(&self) -> bool {
        self.agent_id.is_some() && self.agent_type.as_deref() == Some("")
    }
}

impl CallInput {
    pub(super) fn call(&self) -> ToolUse {
        ToolUse::new(&self.tool_use_id, &self.tool_name, self.tool_input.clone())
    }

    /// A mod asks its questions through a call, of which the model never hears.
    pub(super) fn is_of_mod(&self) -> bool {
        self.tool_use_id.starts_with("toolu_plugin_")
    }

    pub(super) fn starts_job(&self) -> bool {
        self.tool_response["backgroundTaskId"].is_string() || self.tool_name == "Monitor"
    }

    /// What the call gave, as near as possible to what the model gets.
    pub(super) fn output(&self) -> Content {
        let response = &self.tool_response;
        let text = |key: &str| response[key].as_str().filter(|text| !text.is_empty());
        if let Some(error) = &self.error {
            Content::Text(error.clone())
        } else if let Ok(content) =
            Content::deserialize(response).or_else(|_| Content::deserialize(&response["content"]))
            && response["filePath"].is_null()
        {
            content
        } else if response["stdout"].is_string() {
            let saved = text("persistedOutputPath").map(|path| format!("{SAVED_TO}{path}"));
            let parts: Vec<_> = [text("stdout"), text("stderr"), saved.as_deref()].into_iter().flatten().collect();
            Content::Text(parts.join("\n"))
        } else if let Some(path) = text("filePath") {
            // The rest is the file before and after.
            Content::Text(format!("{path} was written."))
        } else if response["file"].is_object() {
            Content::Text(response["file"]["content"].as_str().unwrap_or("The file was read.").to_owned())
        } else {
            Content::Text(response.to_string())
        }
    }

    /// Whether its result only names the file that has the output.
    pub(super) fn is_stub(&self) -> bool {
        self.tool_response.as_str().is_some_and(|text| text.starts_with("<persisted-output>"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_shape_of_a_response_gives_its_text() {
        for (response, text) in [
            (json!("plain"), "plain"),
            (json!([{"type": "text", "text": "blocks"}]), "blocks"),
            (json!({"content": [{"type": "text", "text": "report"}], "status": "completed"}), "report"),
            (json!({"stdout": "out", "stderr": "err"}), "out\nerr"),
            (json!({"stdout": "", "stderr": ""}), ""),
            (json!({"filePath": "/a", "content": "new", "originalFile": "old"}), "/a was written."),
            (json!({"type": "text", "file": {"content": "read"}}), "read"),
            (json!({"type": "image", "file": {"base64": "AAAA"}}), "The file was read."),
            (json!({"count": 2}), r#"{"count":2}"#),
        ] {
            let input = json!({"tool_name": "Any", "tool_use_id": "a", "tool_response": response});
            assert_eq!(CallInput::deserialize(input).unwrap().output().text(), text);
        }
    }
}
