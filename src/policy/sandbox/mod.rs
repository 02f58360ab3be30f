//! The sandbox for commands: what they can reach, and what they are told when it stops them.

mod confine;
mod layout;
mod search;

pub(crate) use confine::{Confined, Sandbox};
pub(crate) use layout::SandboxSettings;
