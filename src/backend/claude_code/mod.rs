//! Claude Code as an agent that runs whole turns.

mod args;
mod cli;
mod guards;
pub(crate) mod probe;
mod program;
mod project_agents;
pub(crate) mod tools;
mod tui;
pub mod wire;

pub(crate) use args::checked_args;
pub(crate) use cli::ClaudeCli;
pub(crate) use program::Program;
pub(crate) use project_agents::project_agents;
pub(crate) use tui::ClaudeTui;
pub use tui::{PipeOptions, PipeResult, ScreenRole, ScreenTurn};
