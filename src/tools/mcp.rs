//! A tool of an MCP server.

use std::sync::Arc;

use async_trait::async_trait;
use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::json;

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, Tool};
use crate::blocking::unblock;
use crate::mcp::{RemoteTool, Server};
use crate::permission::Access;
use crate::session::{Block, Content, Extra, Image, ToolDefinition};
use crate::text::{cap, one_line};

#[derive(Debug, Clone)]
pub(super) struct McpTool {
    server: Arc<Server>,
    name_on_server: String,
    definition: ToolDefinition,
}

impl McpTool {
    pub(super) fn new(server: Arc<Server>, RemoteTool(name_on_server, definition): RemoteTool) -> Self {
        Self { server, name_on_server, definition }
    }
}

impl Tool for McpTool {
    fn name(&self) -> &str {
        &self.definition.name
    }

    fn definition(&self) -> ToolDefinition {
        self.definition.clone()
    }

    fn summary(&self) -> String {
        one_line(&self.definition.description, 200)
    }

    fn keywords(&self) -> String {
        Some(self.summary()).filter(|summary| !summary.is_empty()).unwrap_or_else(|| self.name_on_server.clone())
    }

    /// Only the server can check the input.
    fn prepare(&self, input: &Extra) -> serde_json::Result<Box<dyn Call>> {
        Ok(Box::new(McpCall { tool: self.clone(), input: input.clone() }))
    }
}

struct McpCall {
    tool: McpTool,
    input: Extra,
}

#[async_trait]
impl Call for McpCall {
    fn access(&self) -> Access {
        Access::Remote(format!("mcp__{}__{}", self.tool.server.name(), self.tool.name_on_server))
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let McpTool { server, name_on_server, definition } = self.tool;
        match context.cancel.run_until_cancelled(server.call(name_on_server, self.input)).await {
            Some(Ok(result)) => Ok(unblock(move || outcome_of(result, &definition.name, &context)).await),
            Some(Err(error)) => {
                let cause = one_line(&context.redaction.apply(&error.to_string()), context.output_bytes);
                Err(format!("The MCP server {} failed: {cause}", server.name()).into())
            }
            None => Err("Interrupted: the call may have had effects.".to_owned().into()),
        }
    }
}

fn outcome_of(result: CallToolResult, tool: &str, context: &Context) -> Outcome {
    let (mut texts, mut images) = (Vec::new(), Vec::new());
    for block in result.content {
        match block {
            ContentBlock::Text(content) => texts.push(content.text),
            ContentBlock::Image(content) => match Image::from_base64(tool, &content.data) {
                Ok(image) => images.push(Block::Image(image)),
                Err(error) => texts.push(error.to_string()),
            },
            other => texts.push(json!(other).to_string()),
        }
    }
    texts.extend(result.structured_content.filter(|_| texts.is_empty()).map(|value| value.to_string()));
    let text = cap(&context.redaction.apply(&texts.join("\n")), context.output_bytes);
    let content = if images.is_empty() {
        Content::Text(text)
    } else {
        Content::Blocks([vec![Block::text(text)], images].concat())
    };
    Outcome { content, is_error: result.is_error.unwrap_or(false), ..Outcome::default() }
}
