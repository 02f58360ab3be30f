//! The `TodoWrite` tool. The list lives in the transcript, so a fork or a rewind has the one of its time.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::session::{TODO_TOOL, Todo};

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct TodoWrite {
    todos: Vec<Todo>,
}

impl TypedTool for TodoWrite {
    const NAME: &str = TODO_TOOL;
    const DESCRIPTION: &str = "Replace your todo list. Keep one for a task of several steps; it outlasts compaction.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for TodoWrite {
    fn access(&self) -> Access {
        Access::Harmless
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        // Every compaction carries the list whole.
        let bytes = self.todos.iter().map(|todo| todo.content.len() + 16).sum::<usize>();
        let limit = context.output_bytes / 2;
        if bytes > limit {
            return Err(format!("The list has about {bytes} bytes. Shorten it to {limit}.").into());
        }
        Ok(Outcome::text("The list is updated.".to_owned()))
    }
}
