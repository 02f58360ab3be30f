//! Finds the commands and tools that a prompt calls for.

mod agents;
mod builtin;
mod catalogue;
mod custom;
mod entry;
mod rank;
pub(crate) mod reports;
mod sources;
mod template;

pub(crate) use agents::{AgentDefinition, AgentLimits, agents, agents_with_faults};
pub(crate) use catalogue::Catalogue;
pub use catalogue::is_command_name;
pub(crate) use custom::{command_requests, skill, skill_list};
pub(crate) use entry::{Action, Control, Entry, Report};
pub use entry::{MatchKind, RouteMatch};
pub(crate) use template::{Piece, Template};
