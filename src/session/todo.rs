//! The model's list of what is left to do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ToolUse;

pub(crate) const TODO_TOOL: &str = "TodoWrite";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Todo {
    pub content: String,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// The list that a call sets, if it sets one.
pub(super) fn set_by(call: &ToolUse) -> Option<Vec<Todo>> {
    Vec::deserialize(call.input.get("todos").filter(|_| call.name == TODO_TOOL)?).ok()
}
