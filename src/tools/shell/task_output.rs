//! The `TaskOutput` tool.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::permission::Access;
use crate::system::blocking::unblock;
use crate::tools::command_output::MAX_RESULT_BYTES;
use crate::tools::context::Context;
use crate::tools::outcome::{CallResult, Outcome};
use crate::tools::tool::{Call, TypedTool};

const DEFAULT_BLOCK: Duration = Duration::from_secs(30);
const MAX_WAIT: Duration = Duration::from_secs(600);

#[derive(Debug, Deserialize, JsonSchema)]
pub(in crate::tools) struct TaskOutput {
    #[serde(alias = "bash_id", alias = "shell_id")]
    task_id: String,
    /// Milliseconds to wait for its end
    timeout: Option<u64>,
    /// Claude Code's way to say whether to wait.
    #[schemars(skip)]
    block: Option<bool>,
}

impl TypedTool for TaskOutput {
    const NAME: &str = "TaskOutput";
    const DESCRIPTION: &str = "Get a background job's state and new output.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for TaskOutput {
    fn access(&self) -> Access {
        Access::Harmless
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let wait = match (self.block, self.timeout) {
            (Some(false), _) | (None, None) => Duration::ZERO,
            (_, timeout) => timeout.map_or(DEFAULT_BLOCK, Duration::from_millis).min(MAX_WAIT),
        };
        context.cancel.run_until_cancelled(tokio::time::timeout(wait, context.jobs.wait_for(&self.task_id))).await;
        let report = unblock(move || context.jobs.report(&self.task_id, context.output_bytes.min(MAX_RESULT_BYTES)));
        Ok(Outcome::text(report.await?))
    }
}
