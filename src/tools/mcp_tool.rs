//! A tool of an MCP server.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};

use super::context::Context;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, Tool};
use crate::policy::permission::Access;
use crate::session::{Block, Content, Extra, Image, ToolDefinition};
use crate::system::blocking::unblock;
use crate::system::text::one_line;
use crate::tools::mcp::{RemoteTool, Server};

const NOTICE_TIME: Duration = Duration::from_millis(20);

#[derive(Debug, Clone)]
pub(super) struct McpTool {
    pub server: Arc<Server>,
    pub remote: Arc<RemoteTool>,
}

impl Tool for McpTool {
    fn name(&self) -> &str {
        &self.remote.definition.name
    }

    fn definition(&self) -> ToolDefinition {
        self.remote.definition.clone()
    }

    fn summary(&self) -> String {
        one_line(&self.remote.definition.description, 200)
    }

    fn keywords(&self) -> String {
        Some(self.summary()).filter(|summary| !summary.is_empty()).unwrap_or_else(|| self.remote.name_on_server.clone())
    }

    fn is_from_host(&self) -> bool {
        self.server.is_in_process()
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
        Access::Remote {
            name: format!("mcp__{}__{}", self.tool.server.name(), self.tool.remote.name_on_server),
            needs_user: self.tool.remote.needs_user,
        }
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let McpTool { server, remote } = self.tool;
        match context.cancel.run_until_cancelled(server.call(remote.name_on_server.clone(), self.input)).await {
            Some(Ok(result)) => Ok(unblock(move || outcome_of(result, &remote.definition.name, &context)).await),
            Some(Err(error)) => {
                let cause = one_line(&context.redaction.apply(&error.to_string()), context.output_bytes);
                Err(format!("The MCP server {} failed: {cause}", server.name()).into())
            }
            None => {
                // The notice to the server is sent by another task, and qport may be about to exit.
                tokio::time::sleep(NOTICE_TIME).await;
                Err("Interrupted: the call may have had effects.".to_owned().into())
            }
        }
    }
}

fn left_out(what: &str, base64: &str) -> String {
    format!("[Binary data is left out: {what}, about {} bytes]", base64.len() / 4 * 3)
}

fn outcome_of(result: CallToolResult, tool: &str, context: &Context) -> Outcome {
    let mut texts = Vec::new();
    let mut images = Vec::new();
    for block in result.content {
        match block {
            ContentBlock::Text(content) => texts.push(content.text),
            ContentBlock::Image(content) => match Image::from_base64(tool, &content.data) {
                Ok(image) => images.push(Block::Image(image)),
                Err(error) => texts.push(error.to_string()),
            },
            ContentBlock::Audio(content) => texts.push(left_out(&content.mime_type, &content.data)),
            ContentBlock::Resource(content) => texts.push(match content.resource {
                ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
                ResourceContents::BlobResourceContents { uri, blob, .. } => left_out(&uri, &blob),
                other => json!(other).to_string(),
            }),
            other => texts.push(json!(other).to_string()),
        }
    }
    // A server should repeat its structured content as text, but not all do.
    let is_repeated = |value: &Value| {
        texts.iter().any(|text| {
            serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
                || *value == json!({"result": text})
        })
    };
    let structured = result.structured_content.filter(|value| !is_repeated(value));
    texts.extend(structured.map(|value| value.to_string()));
    let text = context.fit(&texts.join("\n"));
    let content = Content::with_visuals(text, images);
    Outcome { content, is_error: result.is_error.unwrap_or(false), ..Outcome::default() }
}
