//! The sandbox for commands: what they can reach, and what they are told when it stops them.

mod confine;
mod layout;

pub(super) use confine::Confined;
pub(crate) use confine::Sandbox;
pub(crate) use layout::SandboxSettings;
