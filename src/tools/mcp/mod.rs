//! Tools from MCP servers.
//!
//! A server starts only when one of its tools is called. Its list of tools comes from a cache,
//! so a server that is slow or dead holds up nothing else.

mod connection;

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub(crate) use connection::ServerConfig;
use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use rmcp::model::{CallToolRequestParams, ContentBlock};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::connection::Connection;
use super::{CallResult, Context, Outcome};
use crate::session::{Block, Content, Digest, Extra, Image, ToolDefinition};
use crate::store::Store;
use crate::text::{cap, one_line};
use crate::workspace::Workspace;

pub(crate) const PREFIX: &str = "mcp__";
const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a turn waits for a server that has never been asked for its tools.
const FIRST_PATIENCE: Duration = Duration::from_secs(2);
const LISTING_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const MAX_NAME_LEN: usize = 64;

/// What a server said of its tools.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Listing {
    at: Timestamp,
    /// Each tool's own name and the definition that the model gets, or why there are none.
    tools: Result<Vec<(String, ToolDefinition)>, String>,
}

#[derive(Debug)]
pub(crate) struct Server {
    name: String,
    config: ServerConfig,
    workspace: Workspace,
    store: Store,
    listing: Mutex<Option<Listing>>,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

/// The servers of a workspace. Clones share their connections.
#[derive(Debug, Clone, Default)]
pub(crate) struct Servers(Vec<Arc<Server>>);

impl Servers {
    pub(crate) fn new(configs: &[(String, ServerConfig)], workspace: &Workspace, store: &Store) -> Self {
        let server = |(name, config): &(String, ServerConfig)| {
            let (name, config, workspace, store) = (name.clone(), config.clone(), workspace.clone(), store.clone());
            let server = Server {
                name,
                config,
                workspace,
                store,
                listing: Mutex::default(),
                connection: tokio::sync::Mutex::default(),
            };
            *server.listing() = server.store.read_cached(&server.cache_name());
            Arc::new(server)
        };
        Self(configs.iter().map(server).collect())
    }

    /// The tools as far as they are known. Nothing is started.
    pub(crate) fn definitions(&self) -> Vec<ToolDefinition> {
        self.0.iter().flat_map(|server| server.tools()).map(|(_, definition)| definition).collect()
    }

    /// Asks, in the background, the servers whose tools are unknown or long unchecked. Only for
    /// those that were never asked does it wait a little. Returns the trouble to tell of.
    pub(crate) async fn refresh_lazily(&self) -> Vec<String> {
        let is_fresh =
            |listing: &Listing| listing.tools.is_ok() && Timestamp::now().duration_since(listing.at) < LISTING_LIFETIME;
        let mut awaited = Vec::new();
        for server in self.0.iter().filter(|server| !server.listing().as_ref().is_some_and(is_fresh)) {
            let is_new = server.listing().is_none();
            if is_new {
                server.remember(Err("it did not answer in time".to_owned()));
            }
            let task = tokio::spawn(Arc::clone(server).refresh());
            awaited.extend(is_new.then_some(task));
        }
        let _ = tokio::time::timeout(FIRST_PATIENCE, join_all(awaited)).await;
        let trouble = |server: &Arc<Server>| {
            let cause = server.listing().clone()?.tools.err()?;
            Some(format!("the MCP server {} has no tools for now: {cause}; /mcp waits for it", server.name))
        };
        self.0.iter().filter_map(trouble).collect()
    }

    /// Asks every server and waits for it. Returns a line for each.
    pub(crate) async fn refresh(&self) -> Vec<String> {
        join_all(self.0.iter().cloned().map(Server::refresh)).await;
        let line = |server: &Arc<Server>| match server.listing().clone().map(|listing| listing.tools) {
            Some(Err(cause)) => format!("{}: {cause}", server.name),
            Some(Ok(tools)) => format!(
                "{}: {}",
                server.name,
                tools.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
            ),
            None => server.name.clone(),
        };
        self.0.iter().map(line).collect()
    }

    pub(super) async fn call(&self, name: &str, input: Extra, context: &Context) -> CallResult {
        let own_name =
            |server: &Arc<Server>| server.tools().into_iter().find(|(_, tool)| tool.name == name).map(|(own, _)| own);
        let (server, own) = self
            .0
            .iter()
            .find_map(|server| Some((server, own_name(server)?)))
            .ok_or_else(|| format!("No server offers {name} any more."))?;
        let call = async {
            let mut params = CallToolRequestParams::new(own);
            params.arguments = Some(input);
            let result = server.connect().await?.service.call_tool(params).await;
            result.map_err(|error| error.to_string())
        };
        let finished = context.cancel.run_until_cancelled(tokio::time::timeout(CALL_TIMEOUT, call)).await;
        let result = finished
            .ok_or("Interrupted: the call may have had effects.")?
            .unwrap_or_else(|_| Err("the call timed out".to_owned()));
        let result = result
            .map_err(|cause| context.redaction.apply(&format!("The MCP server {} failed: {cause}", server.name)))?;

        let (mut texts, mut images) = (Vec::new(), Vec::new());
        for block in result.content {
            match block {
                ContentBlock::Text(content) => texts.push(content.text),
                ContentBlock::Image(content) => match Image::from_base64(name, &content.data) {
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
        Ok(Outcome { content, is_error: result.is_error.unwrap_or(false), ..Outcome::default() })
    }
}

impl Server {
    fn listing(&self) -> std::sync::MutexGuard<'_, Option<Listing>> {
        self.listing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tools(&self) -> Vec<(String, ToolDefinition)> {
        self.listing().clone().and_then(|listing| listing.tools.ok()).unwrap_or_default()
    }

    fn cache_name(&self) -> String {
        format!("mcp-{}.json", Digest::of(json!([self.name, self.config]).to_string().as_bytes()).as_str())
    }

    fn remember(&self, tools: Result<Vec<(String, ToolDefinition)>, String>) {
        let listing = Listing { at: Timestamp::now(), tools };
        self.store.write_cached(&self.cache_name(), &listing);
        *self.listing() = Some(listing);
    }

    async fn refresh(self: Arc<Self>) {
        // The tools that it once had stay known while it is down.
        if let Err(cause) = self.connect().await
            && self.tools().is_empty()
        {
            self.remember(Err(cause));
        }
    }

    /// The running server, which is started, and asked for its tools, if need be.
    async fn connect(&self) -> Result<Arc<Connection>, String> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = slot.as_ref().filter(|connection| !connection.service.is_transport_closed()) {
            return Ok(Arc::clone(connection));
        }
        let start = async {
            let connection = Connection::open(&self.config, &self.workspace).await?;
            let tools = connection.service.list_all_tools().await.map_err(|error| error.to_string())?;
            Ok::<_, String>((connection, tools))
        };
        let started = tokio::time::timeout(START_TIMEOUT, start)
            .await
            .unwrap_or_else(|_| Err("it did not answer in time".to_owned()));
        let (connection, tools) = started.map_err(|cause| one_line(&cause, 300))?;
        self.remember(Ok(tools.into_iter().map(|tool| (tool.name.to_string(), self.definition(&tool))).collect()));
        Ok(Arc::clone(slot.insert(Arc::new(connection))))
    }

    fn definition(&self, tool: &rmcp::model::Tool) -> ToolDefinition {
        let exact = format!("{PREFIX}{}__{}", self.name, tool.name);
        let mut name = exact.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        // The API takes only short, plain names, and no two alike.
        if name.len() > MAX_NAME_LEN || !name.ends_with(&*tool.name) {
            name = format!("{name:.55}_{:.8}", Digest::of(exact.as_bytes()).as_str());
        }
        let mut schema = (*tool.input_schema).clone();
        schema.insert("type".to_owned(), "object".into());
        ToolDefinition {
            name,
            description: cap(tool.description.as_deref().unwrap_or_default(), 2000),
            input_schema: schema.into(),
        }
    }
}
