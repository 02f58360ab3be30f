//! Reads the sessions of other agents. Their formats are theirs to change, so whatever is unknown is skipped and reported.

mod builder;
mod codex;
mod opencode;
mod pi;
mod reading;

pub use reading::AgentKind;
pub(super) use reading::{folder_of, parse, read};
