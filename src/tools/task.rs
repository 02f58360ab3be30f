//! The `Task` tool.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::{Context, TaskRequest};
use super::outcome::CallResult;
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct Task(TaskRequest);

impl TypedTool for Task {
    const NAME: &str = "Task";
    const DESCRIPTION: &str = "Have a subagent do a job in a context of its own, and get only its summary. Use it for \
        searches that would fill yours. It sees nothing but prompt. Several in one reply run in parallel.";
    const KEYWORDS: &str = "subagent delegate agent investigate delegieren untersuchen";
}

#[async_trait]
impl Call for Task {
    fn access(&self) -> Access {
        Access::of_subagent(self.0.subagent_type.as_deref())
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let subagents = context.subagents.ok_or_else(|| "A subagent cannot start another.".to_owned())?;
        subagents.run(self.0).await
    }
}
