//! The client for MCP servers.
//!
//! A server starts only when one of its tools is called. Its list of tools comes from a cache,
//! so a server that is slow or dead holds up nothing else.

mod connection;
mod error;
mod server;
mod servers;

pub(crate) use connection::ServerConfig;
pub(crate) use server::{RemoteTool, Server};
pub(crate) use servers::Servers;
