//! The model's list of what is left to do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ToolUse;

pub(crate) const TODO_TOOL: &str = "TodoWrite";

/// One item of the model's todo list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = without_comments)]
#[non_exhaustive]
pub struct Todo {
    /// What is to be done.
    pub content: String,
    /// How far that has come.
    pub status: TodoStatus,
}

/// Those comments are for programmers, and every request would carry them.
fn without_comments(schema: &mut schemars::Schema) {
    schema.remove("description");
    schemars::transform::transform_subschemas(&mut without_comments, schema);
}

/// The state of a [`Todo`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "the names say it all")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

/// The list that a call sets, if it sets one.
pub(super) fn set_by(call: &ToolUse) -> Option<Vec<Todo>> {
    Vec::deserialize(call.input.get("todos").filter(|_| call.name == TODO_TOOL)?).ok()
}
