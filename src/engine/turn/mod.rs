//! One turn, from its prompt to its result.

mod agent_loop;
mod aside;
mod background;
mod calls;
mod commands;
mod forked;
mod model_choice;
mod model_loop;
mod news;
mod own_command;
mod parts;
mod prompt;
mod reports;
mod searcher;
mod storing;
mod templates;

pub(super) use own_command::run_own_command;
pub(super) use parts::{TaskCall, Turn};
pub(super) use prompt::run;
pub use storing::Prompt;
