//! Finds the commands and tools that a prompt calls for.

mod builtin;
mod catalogue;
mod custom;
mod entry;
mod rank;
pub(crate) mod reports;
mod template;

pub(crate) use catalogue::Catalogue;
pub(crate) use custom::{AgentDefinition, agents};
pub(crate) use entry::{Action, Control, Entry, Report};
pub use entry::{MatchKind, RouteMatch};
pub(crate) use template::expand;
