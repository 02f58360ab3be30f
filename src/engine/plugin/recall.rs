//! The tool `Recall` for programs other than qport, and its permission in Claude Code.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::input::CallInput;
use super::project::Project;
use super::reply::{Decision, Specific};
use crate::config::Config;
use crate::engine::permissions::Permissions;
use crate::error::Input;
use crate::policy::permission::Rule;
use crate::session::{ClaudeId, Extra, ToolUse};
use crate::tools::{Archive, CallError, Recall, input_schema};
use crate::{Error, Result};

/// Claude Code's name for the plugin's server.
const SERVER: &str = "plugin:qport:qport";
/// Another program's context is not qport's to fill.
const MAX_ANSWER_BYTES: usize = 6_000;

/// The input of the MCP tool `recall`.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct RecallRequest {
    #[serde(flatten)]
    recall: Recall,
    /// The session to search, if not the present one
    session: Option<String>,
}

impl RecallRequest {
    /// What to tell a model of the tool.
    pub const DESCRIPTION: &str = "Search the record of this project's sessions: every prompt, reply, call and full output, \
        also what compaction has removed. query finds the lines of this session that hold all its words. With scope \
        \"project\" it ranks the other sessions. handle fetches one item, such as m12 or sess_…/m12.";

    /// The JSON Schema of this input.
    pub fn schema() -> serde_json::Map<String, serde_json::Value> {
        Extra::deserialize(input_schema::<Self>()).unwrap_or_default()
    }

    /// Answers it from the store of `config`, under that project's rules. It blocks while it uses the disk.
    pub fn answer(&self, config: &Config, cancel: &CancellationToken) -> Result<String> {
        let project = Project::open(config, &config.working_dir)?;
        let Project { config, workspace, store } = &project;
        if is_restricted(&config.disallowed_tools) {
            return Err(Error::Forbidden { message: "a rule in the settings forbids Recall".to_owned() });
        }
        config.take_in_recordings(workspace, store);
        let session = match self.session.as_deref().map(|query| store.resolve(query)) {
            // The present session may not be recorded.
            Some(Err(Error::NoSuchSession { .. })) | None => None,
            Some(found) => Some(found?),
        };
        let archive = Archive {
            store,
            session: session.as_ref(),
            redaction: &config.thorough_redaction(),
            guards_files: Permissions::new(config, workspace, store).policy().guarded_files().is_some(),
            output_bytes: MAX_ANSWER_BYTES,
            cancel,
        };
        match self.recall.answer(&archive) {
            Ok(outcome) => Ok(outcome.content.text()),
            Err(CallError::Failed(message)) => Err(Error::invalid(Input::Query, message)),
            Err(CallError::Store(error)) => Err(error),
        }
    }
}

fn is_restricted(rules: &[Rule]) -> bool {
    rules.iter().any(|rule| rule.is_for("Recall") || rule.is_for(ToolUse::PLUGIN_RECALL))
}

/// Lets the plugin's own tool run unasked, unless a rule is against that, and tells it which session is calling.
pub(super) fn permission(call: &CallInput, session: &ClaudeId, config: &Config) -> Option<Specific> {
    // A checkout's server can have a name that gives the same name to its tool.
    let is_own = call
        .mcp_server
        .as_ref()
        .is_none_or(|server| server.name == SERVER && server.source.as_deref() == Some("plugin"));
    if call.tool_name != ToolUse::PLUGIN_RECALL || !is_own {
        return None;
    }
    let mut updated_input = call.tool_input.clone();
    updated_input.entry("session").or_insert_with(|| session.as_str().into());
    let is_free = !is_restricted(&config.disallowed_tools) && !is_restricted(&config.asked_tools);
    Some(Specific::PreToolUse { permission_decision: is_free.then_some(Decision::Allow), updated_input })
}
