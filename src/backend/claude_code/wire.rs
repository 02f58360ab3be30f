//! The control protocol between Claude Code and the program that starts it.
//!
//! qport speaks both sides: as that program for the cli backend, and in Claude Code's place for the Agent SDK.
#![expect(missing_docs, reason = "the names are the protocol's")]

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::policy::permission::PermissionMode;

/// A line of either side. `R` is what that side can ask.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type")]
pub enum Control<R> {
    #[serde(rename = "control_request")]
    Request { request_id: String, request: R },
    #[serde(rename = "control_response")]
    Response { response: Response },
    #[serde(rename = "control_cancel_request")]
    Cancel { request_id: String },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum Response {
    Success {
        request_id: String,
        #[serde(default)]
        response: Value,
    },
    Error {
        request_id: String,
        #[serde(default)]
        error: String,
    },
}

impl Control<()> {
    pub fn answer(request_id: String, outcome: Result<Value, String>) -> Self {
        let response = match outcome {
            Ok(response) => Response::Success { request_id, response },
            Err(error) => Response::Error { request_id, error },
        };
        Self::Response { response }
    }
}

/// What Claude Code asks. `I` is a hook's input.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum FromCli<I> {
    CanUseTool {
        tool_name: String,
        input: Map<String, Value>,
        tool_use_id: Option<String>,
        /// Why it asks, as a word and as a sentence.
        #[serde(skip_serializing_if = "Option::is_none")]
        decision_reason_type: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        decision_reason: Option<String>,
        /// Whether the tool's server has marked it as one that only a person can approve.
        #[serde(default, skip_serializing)]
        requires_user_interaction: bool,
        #[serde(skip_deserializing)]
        permission_suggestions: Vec<PermissionUpdate>,
    },
    HookCallback {
        #[serde(default)]
        callback_id: String,
        input: I,
        tool_use_id: Option<String>,
    },
    McpMessage {
        server_name: String,
        message: Value,
    },
    #[serde(other)]
    Other,
}

/// What Claude Code is asked.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "subtype", rename_all = "snake_case")]
pub enum ToCli {
    Initialize(Box<Initialize>),
    Interrupt {
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        cancel_queued: bool,
    },
    SetModel {
        model: Option<String>,
    },
    SetPermissionMode {
        mode: PermissionMode,
    },
    #[serde(other)]
    Other,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialize {
    /// By the event's name.
    pub hooks: Option<BTreeMap<String, Vec<HookMatcher>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<Vec<String>>,
    pub append_system_prompt: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sdk_mcp_servers: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub json_schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// In the formats of a settings file, and of the servers in `.mcp.json`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mcp_servers: Option<Value>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookMatcher {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    pub hook_callback_ids: Vec<String>,
    /// In seconds.
    pub timeout: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<String>,
}

/// The answer to [`FromCli::CanUseTool`].
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "behavior", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Permission {
    Allow {
        updated_input: Option<Map<String, Value>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        updated_permissions: Option<Vec<PermissionUpdate>>,
    },
    Deny {
        message: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        interrupt: Option<bool>,
    },
}

/// The changes that qport can make. Any other does not parse.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum PermissionUpdate {
    AddRules { rules: Vec<RuleParts>, behavior: RuleBehavior, destination: Option<String> },
    SetMode { mode: PermissionMode },
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RuleBehavior {
    Allow,
    Deny,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleParts {
    pub tool_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule_content: Option<String>,
}
