//! The `TaskStop` tool.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::permission::Access;
use crate::system::blocking::unblock;
use crate::tools::context::Context;
use crate::tools::outcome::{CallResult, Outcome};
use crate::tools::tool::{Call, TypedTool};

const LAST_OUTPUT_BYTES: usize = 2000;

#[derive(Debug, Deserialize, JsonSchema)]
pub(in crate::tools) struct TaskStop {
    #[serde(alias = "shell_id")]
    task_id: String,
}

impl TypedTool for TaskStop {
    const NAME: &str = "TaskStop";
    const DESCRIPTION: &str = "Kill a background job.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for TaskStop {
    fn access(&self) -> Access {
        Access::Harmless
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        context.jobs.stop(&self.task_id);
        context.cancel.run_until_cancelled(context.jobs.wait_for(&self.task_id)).await;
        Ok(Outcome::text(unblock(move || context.jobs.report(&self.task_id, LAST_OUTPUT_BYTES)).await?))
    }
}
