//! All the servers of a workspace.

use std::sync::Arc;

use futures_util::future::join_all;

use super::config::ServerConfig;
use super::definition::RemoteTool;
use super::server::{Need, Server};
use crate::record::store::Store;
use crate::workspace::Workspace;
use crate::{Warning, WarningKind};

/// The configured servers. Clones share their connections.
#[derive(Debug, Clone, Default)]
pub(crate) struct Servers(Vec<Arc<Server>>);

/// How an MCP server is doing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerState {
    /// Its name in the settings.
    pub name: String,
    /// Whether it answered when it was last asked for its tools.
    pub is_up: bool,
}

impl Servers {
    pub(crate) fn new(configs: &[(String, ServerConfig)], workspace: &Workspace, store: &Store) -> Self {
        Self(configs.iter().map(|(name, config)| Arc::new(Server::new(name, config, workspace, store))).collect())
    }

    /// The tools as far as they are known, each with its server. Nothing is started.
    pub(crate) fn tools(&self) -> impl Iterator<Item = (Arc<Server>, Arc<RemoteTool>)> {
        let all = self
            .0
            .iter()
            .flat_map(|server| server.listing().tools.clone().into_iter().map(|tool| (Arc::clone(server), tool)));
        // The servers `a.b` and `a_b` give their tools the same names.
        let mut names = std::collections::HashSet::new();
        all.filter(move |(_, tool)| names.insert(tool.definition.name.clone()))
    }

    pub(crate) fn states(&self) -> Vec<ServerState> {
        let state = |server: &Arc<Server>| ServerState {
            name: server.name().to_owned(),
            is_up: server.listing().failure.is_none(),
        };
        self.0.iter().map(state).collect()
    }

    /// What the servers have to say to the model, each after its name.
    pub(crate) fn instructions(&self) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().filter_map(|server| Some((server.name(), server.listing().instructions.clone()?)))
    }

    /// Waits for the servers whose tools are unknown, and asks in the background those that were listed long ago.
    /// Returns a warning for each whose tools are missing.
    pub(crate) async fn prepare(&self) -> Vec<Warning> {
        let mut awaited = Vec::new();
        for (server, need) in
            self.0.iter().map(|server| (server, server.need())).filter(|(_, need)| *need != Need::Nothing)
        {
            let task = tokio::spawn(Arc::clone(server).refresh());
            awaited.extend((need == Need::WaitForIt).then_some(task));
        }
        join_all(awaited).await;
        let warning = |server: &Arc<Server>| {
            let name = server.name();
            let listing = server.listing();
            let left_out = (!listing.left_out.is_empty())
                .then(|| format!("tools of the MCP server {name} are left out: {}", listing.left_out.join(", ")));
            let of_tool = |message: String| Warning::new(WarningKind::Tool, message);
            let failure = listing.failure.as_ref().map(|cause| match listing.needs_login {
                true => Warning::new(
                    WarningKind::NeedsLogin(name.to_owned()),
                    format!("the MCP server {name} is closed: {cause}"),
                ),
                false => of_tool(format!("the MCP server {name} is down for now: {cause}; /mcp tries it again")),
            });
            [server.lack_of_variables().map(of_tool), failure.or(left_out.map(of_tool))]
        };
        self.0.iter().flat_map(warning).flatten().collect()
    }

    /// Asks every server and waits for it. Returns a line for each.
    pub(crate) async fn refresh(&self) -> Vec<String> {
        join_all(self.0.iter().cloned().map(Server::refresh)).await;
        let line = |server: &Arc<Server>| {
            let listing = server.listing();
            let left_out = listing.left_out.iter().map(|tool| format!("left out: {tool}"));
            let names: Vec<_> = listing.tools.iter().map(|tool| tool.name_on_server.clone()).chain(left_out).collect();
            format!("{}: {}", server.name(), listing.failure.clone().unwrap_or_else(|| names.join(", ")))
        };
        self.0.iter().map(line).collect()
    }
}
