//! An MCP server with one tool, which searches the record.

use qport::Config;
use qport::plugin::RecallRequest;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult, MetaObject,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::cli::failure::Failure;

const TOOL: &str = "recall";

struct Server(Config);

/// Serves until the client closes its end.
pub(in crate::cli) async fn serve(config: Config) -> Result<(), Failure> {
    match Server(config).serve(rmcp::transport::stdio()).await {
        Ok(running) => running.waiting().await.map(drop).map_err(|error| std::io::Error::other(error).into()),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Failure::usage(format!("{error}; start this command from an MCP client"))),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("qport", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // Claude Code would hide the tool behind its tool search.
        let meta = MetaObject([("anthropic/alwaysLoad".to_owned(), true.into())].into_iter().collect());
        let tool = Tool::new(TOOL, RecallRequest::DESCRIPTION, RecallRequest::schema())
            .with_annotations(ToolAnnotations::new().read_only(true).open_world(false))
            .with_meta(meta);
        Ok(ListToolsResult::with_all_items(vec![tool]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name != TOOL {
            return Err(ErrorData::invalid_params(format!("there is no tool {:?}; call {TOOL}", request.name), None));
        }
        let config = self.0.clone();
        let answer = match serde_json::from_value::<RecallRequest>(request.arguments.unwrap_or_default().into()) {
            Ok(input) => {
                qport::io::unblock(move || input.answer(&config, &context.ct)).await.map_err(|error| error.to_string())
            }
            Err(error) => Err(format!("The input is not valid: {error}")),
        };
        Ok(match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }
        .into())
    }
}
