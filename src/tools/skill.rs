//! The `Skill` tool. The engine fills the skill in, since its commands must pass the gate.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::{CallResult, Effect, Outcome};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct Skill {
    skill: String,
    #[serde(default)]
    args: String,
}

impl TypedTool for Skill {
    const NAME: &str = "Skill";
    const DESCRIPTION: &str = "Load a skill that the system prompt lists, before you start a task that it describes.";
}

impl Skill {
    fn name(&self) -> String {
        self.skill.trim().trim_start_matches('/').to_owned()
    }
}

#[async_trait]
impl Call for Skill {
    fn access(&self) -> Access {
        Access::Skill(self.name())
    }

    async fn run(self: Box<Self>, _: Context) -> CallResult {
        Ok(Outcome { effect: Some(Effect::Skill { name: self.name(), arguments: self.args }), ..Outcome::default() })
    }
}
