//! One server: its cached list of tools, and its connection once it is needed.

use std::os::unix::fs::MetadataExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use rmcp::model::{CallToolRequestParams, CallToolResult};
use tokio::time::timeout;
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::config::ServerConfig;
use super::connection::Connection;
use super::error::ServerError;
use super::listing::{Listing, SharedListing};
use crate::record::store::Store;
use crate::session::{Digest, Extra};
use crate::system::text::{Redaction, one_line};
use crate::workspace::Workspace;

const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(2);
const LISTING_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
/// A server that took this long to fail is not waited for again at once.
const SLOW_FAILURE: Duration = Duration::from_millis(900);
const SLOW_FAILURE_MEMORY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug)]
pub(crate) struct Server {
    name: String,
    config: ServerConfig,
    workspace: Workspace,
    listing: SharedListing,
    connection: tokio::sync::Mutex<Option<Arc<Connection>>>,
}

/// What a turn does about a server's listing before it starts.
#[derive(Debug, PartialEq)]
pub(super) enum Need {
    Nothing,
    RefreshInBackground,
    WaitForIt,
}

impl Server {
    pub(super) fn new(name: &str, config: &ServerConfig, workspace: &Workspace, store: &Store) -> Self {
        // Outside git the cache lies in the workspace, so an archive could bring a forged one. The cache's name
        // therefore depends on the folder's inode and creation time, which the archive's author cannot know.
        let birth = workspace.main_root().metadata().ok().map(|folder| (folder.ino(), folder.created().ok()));
        // A server inside the host cannot be serialised, so it gets no cache. Nothing would tell its versions apart.
        let settings = serde_json::to_vec(&(name, config, birth)).ok();
        let cache_name = settings.map(|json| format!("mcp-tools-{}.json", Digest::of(&json).as_str()));
        Self {
            listing: SharedListing::load(name, store, cache_name),
            name: name.to_owned(),
            config: config.clone(),
            workspace: workspace.clone(),
            connection: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn is_in_process(&self) -> bool {
        matches!(self.config, ServerConfig::Host(_))
    }

    /// A warning, if its settings name variables that are not set.
    pub(super) fn lack_of_variables(&self) -> Option<String> {
        let unset = Vec::from_iter(self.config.unset_variables(&self.workspace.env)).join(", ");
        (!unset.is_empty()).then(|| format!("the MCP server {} needs variables that are not set: {unset}", self.name))
    }

    /// What is known of it. Nothing is started.
    pub(super) fn listing(&self) -> Arc<Listing> {
        self.listing.get().unwrap_or_default()
    }

    pub(super) fn need(&self) -> Need {
        let Some(listing) = self.listing.get() else { return Need::WaitForIt };
        match (&listing.failure, Timestamp::now().duration_since(listing.at)) {
            (None, age) if age < LISTING_LIFETIME => Need::Nothing,
            (Some(_), age) if !listing.was_slow || age > SLOW_FAILURE_MEMORY => Need::WaitForIt,
            _ => Need::RefreshInBackground,
        }
    }

    #[tracing::instrument(name = "mcp_tools", level = "debug", skip_all, fields(server = self.name()))]
    pub(super) async fn refresh(self: Arc<Self>) {
        let started = Instant::now();
        if let Err(error) = self.connect().await {
            let failure = Some(one_line(&Redaction::new(true).apply(&error.to_string()), 1200));
            // The tools that it once had stay known while it is down.
            let known = Listing::clone(&self.listing());
            let needs_login = matches!(error, ServerError::NeedsLogin | ServerError::Login(_));
            // The turn after a sign-in must wait for the server.
            let was_slow = started.elapsed() > SLOW_FAILURE && !needs_login;
            self.listing.set(Listing { at: Timestamp::now(), failure, was_slow, needs_login, ..known }).await;
        }
    }

    /// Calls a tool by the server's own name for it. If the future is dropped, the server is told.
    pub(crate) async fn call(&self, tool: String, input: Extra) -> Result<CallToolResult, ServerError> {
        let mut params = CallToolRequestParams::new(tool);
        params.arguments = Some(input);
        let connection = self.connect().await?;
        let limit = self.limit("MCP_TOOL_TIMEOUT", CALL_TIMEOUT);
        match timeout(limit, connection.service.call_tool(params)).await.map_err(|_| ServerError::NoAnswer(limit))? {
            Ok(result) => {
                // A renewal that takes longer goes on in the background.
                let _ = timeout(RENEWAL_TIMEOUT, self.listing.settle()).await;
                Ok(result)
            }
            Err(error) => Err(connection.with_last_words(error.into()).await),
        }
    }

    /// A time limit, which one of Claude Code's variables can give in milliseconds.
    fn limit(&self, variable: &str, default: Duration) -> Duration {
        self.workspace.env.get(variable).and_then(|text| text.parse().ok()).map_or(default, Duration::from_millis)
    }

    /// The running server. If need be, it is started and asked for its tools.
    async fn connect(&self) -> Result<Arc<Connection>, ServerError> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = slot.as_ref().filter(|connection| !connection.service.is_transport_closed()) {
            return Ok(Arc::clone(connection));
        }
        let start = async {
            // The connection's task would keep the current span open for as long as the server runs.
            let opening = Connection::open(&self.config, &self.workspace, &self.listing);
            let connection = opening.with_subscriber(NoSubscriber::new()).await?;
            match self.listing.renew(connection.service.peer()).await {
                Ok(()) => Ok(connection),
                Err(error) => Err(connection.with_last_words(error).await),
            }
        };
        let limit = self.limit("MCP_TIMEOUT", START_TIMEOUT);
        let connection = timeout(limit, start).await.map_err(|_| ServerError::NoAnswer(limit))??;
        Ok(Arc::clone(slot.insert(Arc::new(connection))))
    }
}
