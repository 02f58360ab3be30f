//! The `ExitPlanMode` tool. It runs only once the user has approved the plan, which ends plan mode.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct ExitPlanMode {
    plan: String,
}

impl TypedTool for ExitPlanMode {
    const NAME: &str = "ExitPlanMode";
    const DESCRIPTION: &str = "In plan mode, show the user your plan in Markdown. Their approval ends the mode.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for ExitPlanMode {
    fn access(&self) -> Access {
        Access::ProposePlan(self.plan.clone())
    }

    async fn run(self: Box<Self>, _: Context) -> CallResult {
        Ok(Outcome::text("The user has approved the plan, and plan mode is off. Carry it out.".to_owned()))
    }
}
