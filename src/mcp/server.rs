//! One server: its cached list of tools, and its connection once it is needed.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rmcp::model::{CallToolRequestParams, CallToolResult};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::connection::{Connection, ServerConfig};
use super::error::ServerError;
use crate::blocking::unblock;
use crate::session::{Digest, Extra, ToolDefinition};
use crate::store::Store;
use crate::text::{cap, one_line};
use crate::workspace::Workspace;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const LISTING_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const MAX_NAME_LEN: usize = 64;

/// The server's own name for a tool, and the definition that the model gets.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct RemoteTool(pub String, pub ToolDefinition);

/// What a server last said of its tools.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Listing {
    at: Timestamp,
    /// The tools, or why there are none.
    tools: Result<Vec<RemoteTool>, String>,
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

impl Server {
    pub(super) fn new(name: &str, config: &ServerConfig, workspace: &Workspace, store: &Store) -> Self {
        Self {
            listing: Mutex::new(store.read_cached(&cache_name(name, config))),
            name: name.to_owned(),
            config: config.clone(),
            workspace: workspace.clone(),
            store: store.clone(),
            connection: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    fn listing(&self) -> MutexGuard<'_, Option<Listing>> {
        self.listing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The tools as far as they are known. Nothing is started.
    pub(super) fn tools(&self) -> Vec<RemoteTool> {
        self.listing().clone().and_then(|listing| listing.tools.ok()).unwrap_or_default()
    }

    /// Why the server has no tools, if asking it failed.
    pub(super) fn failure(&self) -> Option<String> {
        self.listing().as_ref()?.tools.as_ref().err().cloned()
    }

    pub(super) fn was_ever_asked(&self) -> bool {
        self.listing().is_some()
    }

    pub(super) fn has_fresh_listing(&self) -> bool {
        let is_fresh = |listing: &Listing| Timestamp::now().duration_since(listing.at) < LISTING_LIFETIME;
        self.listing().as_ref().is_some_and(|listing| listing.tools.is_ok() && is_fresh(listing))
    }

    pub(super) async fn remember(&self, tools: Result<Vec<RemoteTool>, ServerError>) {
        let listing = Listing { at: Timestamp::now(), tools: tools.map_err(|error| one_line(&error.to_string(), 300)) };
        *self.listing() = Some(listing.clone());
        let (store, name) = (self.store.clone(), cache_name(&self.name, &self.config));
        unblock(move || store.write_cached(&name, &listing)).await;
    }

    pub(super) async fn refresh(self: Arc<Self>) {
        // The tools that it once had stay known while it is down.
        if let Err(error) = self.connect().await
            && self.tools().is_empty()
        {
            self.remember(Err(error)).await;
        }
    }

    /// Calls a tool by the server's own name for it.
    pub(crate) async fn call(&self, tool: String, input: Extra) -> Result<CallToolResult, ServerError> {
        let mut params = CallToolRequestParams::new(tool);
        params.arguments = Some(input);
        let call = async { Ok(self.connect().await?.service.call_tool(params).await?) };
        timeout(CALL_TIMEOUT, call).await.map_err(|_| ServerError::CallTimeout)?
    }

    /// The running server. If need be, it is started and asked for its tools.
    async fn connect(&self) -> Result<Arc<Connection>, ServerError> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = slot.as_ref().filter(|connection| !connection.service.is_transport_closed()) {
            return Ok(Arc::clone(connection));
        }
        let start = async {
            let connection = Connection::open(&self.config, &self.workspace).await?;
            let tools = connection.service.list_all_tools().await?;
            Ok::<_, ServerError>((connection, tools))
        };
        let (connection, tools) = timeout(START_TIMEOUT, start).await.map_err(|_| ServerError::NoAnswer)??;
        let tools = tools.iter().map(|tool| RemoteTool(tool.name.to_string(), self.definition(tool)));
        self.remember(Ok(tools.collect())).await;
        Ok(Arc::clone(slot.insert(Arc::new(connection))))
    }

    fn definition(&self, tool: &rmcp::model::Tool) -> ToolDefinition {
        let exact = format!("mcp__{}__{}", self.name, tool.name);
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

fn cache_name(name: &str, config: &ServerConfig) -> String {
    format!("mcp-{}.json", Digest::of(json!([name, config]).to_string().as_bytes()).as_str())
}
