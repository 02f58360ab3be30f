//! The `AskUserQuestion` tool. The gate asks the user before it runs, so it only passes the answers on.

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, TypedTool};
use crate::policy::permission::Access;
use crate::session::context::decisions::ANSWERED;

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct AskUserQuestion {
    pub questions: Vec<AskedQuestion>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AskedQuestion {
    pub question: String,
    pub options: Vec<AskedOption>,
    #[serde(default)]
    pub multi_select: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct AskedOption {
    pub label: String,
    #[serde(default)]
    pub description: String,
}

impl TypedTool for AskUserQuestion {
    const NAME: &str = "AskUserQuestion";
    const DESCRIPTION: &str = "Ask the user to choose, when only they can decide.";
    const IS_ESSENTIAL: bool = false;
}

#[async_trait]
impl Call for AskUserQuestion {
    fn access(&self) -> Access {
        Access::AskUser
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let answers = context.answers.unwrap_or_default();
        Ok(Outcome::text(format!("{ANSWERED}{answers}")))
    }
}
