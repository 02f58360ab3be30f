//! The client for MCP servers.
//!
//! Once a server's tools are known they come from a cache, and it starts only when one of them is called.

mod config;
mod connection;
mod definition;
mod error;
mod host;
mod inbound;
mod listing;
mod login;
mod oauth;
mod server;
mod servers;

pub(crate) use config::{PLUGIN_SERVER_PREFIX, ServerConfig};
pub(crate) use connection::ALLOWLIST_ENV;
pub(crate) use definition::RemoteTool;
pub use host::HostServer;
pub use login::McpLogin;
pub(crate) use login::log_out;
pub(crate) use server::Server;
pub use servers::ServerState;
pub(crate) use servers::Servers;
