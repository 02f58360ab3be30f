//! Stands in for Claude Code under the Agent SDK: many turns of one session, over stream-json and the control protocol.

mod flags;
mod input;
mod permissions;
mod runner;
mod server;
mod setup;

pub(in crate::cli) use flags::{SdkFlags, take_own_servers};
pub(in crate::cli) use server::{Launch, refuse_to_start, serve};
