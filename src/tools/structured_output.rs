//! The `StructuredOutput` tool, whose input is the turn's result in the shape that the host asked for.

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::Error as _;
use serde_json::Value;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, Tool};
use crate::error::Input;
use crate::policy::permission::Access;
use crate::session::{Extra, ToolDefinition};
use crate::system::text::{Schema, one_line};
use crate::{Error, Result};

pub(crate) const STRUCTURED_OUTPUT: &str = "StructuredOutput";
const DESCRIPTION: &str = "Give your final answer. Call it once, when the work is done: it ends the turn.";
const MAX_FAULT_BYTES: usize = 2000;

pub(super) struct StructuredOutput {
    definition: ToolDefinition,
    schema: Schema,
}

impl StructuredOutput {
    pub(super) fn of(schema: &Value) -> Result<Arc<Self>> {
        let invalid = |cause: &str| {
            Error::invalid(
                Input::Tool,
                format!("cannot use the JSON schema: {}; correct it", one_line(cause, MAX_FAULT_BYTES)),
            )
        };
        let definition = ToolDefinition {
            name: STRUCTURED_OUTPUT.to_owned(),
            description: DESCRIPTION.to_owned(),
            input_schema: schema.clone(),
        };
        let schema = Schema::compile(schema).map_err(|cause| invalid(&cause))?;
        definition.fault().map_or(Ok(()), |cause| Err(invalid(&cause)))?;
        Ok(Arc::new(Self { definition, schema }))
    }
}

impl std::fmt::Debug for StructuredOutput {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.definition.fmt(f)
    }
}

impl Tool for StructuredOutput {
    fn name(&self) -> &str {
        STRUCTURED_OUTPUT
    }

    fn definition(&self) -> ToolDefinition {
        self.definition.clone()
    }

    fn summary(&self) -> String {
        DESCRIPTION.to_owned()
    }

    fn keywords(&self) -> String {
        String::new()
    }

    fn prepare(&self, input: &Extra) -> serde_json::Result<Box<dyn Call>> {
        let checked = self.schema.check(&input.clone().into());
        checked.map_err(|fault| serde_json::Error::custom(one_line(&fault, MAX_FAULT_BYTES)))?;
        Ok(Box::new(Accepted))
    }
}

/// The gate takes the answer from the call, for either backend.
struct Accepted;

#[async_trait]
impl Call for Accepted {
    fn access(&self) -> Access {
        Access::Harmless
    }

    async fn run(self: Box<Self>, _: Context) -> CallResult {
        Ok(Outcome::text("The answer is recorded.".to_owned()))
    }
}
