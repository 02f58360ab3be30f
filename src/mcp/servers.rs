//! All the servers of a workspace.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::connection::ServerConfig;
use super::error::ServerError;
use super::server::{RemoteTool, Server};
use crate::store::Store;
use crate::workspace::Workspace;

/// How long a turn waits for a server that has never been asked for its tools.
const FIRST_LISTING_TIMEOUT: Duration = Duration::from_secs(2);

/// The configured servers. Clones share their connections.
#[derive(Debug, Clone, Default)]
pub(crate) struct Servers(Vec<Arc<Server>>);

impl Servers {
    pub(crate) fn new(configs: &[(String, ServerConfig)], workspace: &Workspace, store: &Store) -> Self {
        Self(configs.iter().map(|(name, config)| Arc::new(Server::new(name, config, workspace, store))).collect())
    }

    /// The tools as far as they are known, each with its server. Nothing is started.
    pub(crate) fn tools(&self) -> impl Iterator<Item = (Arc<Server>, RemoteTool)> {
        self.0.iter().flat_map(|server| server.tools().into_iter().map(|tool| (Arc::clone(server), tool)))
    }

    /// Asks, in the background, the servers whose tools are unknown or were listed long ago.
    /// It waits briefly for those that were never asked, and returns a warning for each that has no tools.
    pub(crate) async fn refresh_in_background(&self) -> Vec<String> {
        let mut awaited = Vec::new();
        for server in self.0.iter().filter(|server| !server.has_fresh_listing()) {
            let is_new = !server.was_ever_asked();
            if is_new {
                // Until it answers, this keeps later turns from waiting for it too.
                server.remember(Err(ServerError::NoAnswer)).await;
            }
            let task = tokio::spawn(Arc::clone(server).refresh());
            awaited.extend(is_new.then_some(task));
        }
        let _ = tokio::time::timeout(FIRST_LISTING_TIMEOUT, join_all(awaited)).await;
        let warning = |server: &Arc<Server>| {
            let cause = server.failure()?;
            Some(format!("the MCP server {} has no tools for now: {cause}; /mcp waits for it", server.name()))
        };
        self.0.iter().filter_map(warning).collect()
    }

    /// Asks every server and waits for it. Returns a line for each.
    pub(crate) async fn refresh(&self) -> Vec<String> {
        join_all(self.0.iter().cloned().map(Server::refresh)).await;
        let line = |server: &Arc<Server>| {
            let names = || server.tools().into_iter().map(|RemoteTool(name, _)| name).collect::<Vec<_>>().join(", ");
            format!("{}: {}", server.name(), server.failure().unwrap_or_else(names))
        };
        self.0.iter().map(line).collect()
    }
}
