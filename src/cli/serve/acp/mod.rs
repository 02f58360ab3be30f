//! The Agent Client Protocol, version 1: JSON-RPC with an editor, for many sessions at once.

mod calls;
mod content;
mod listing;
mod options;
mod questions;
mod rpc;
mod server;
mod session;
mod updates;

pub(in crate::cli) use server::serve;
