//! One turn, from its prompt to its result.

mod agent_loop;
mod aside;
mod calls;
mod commands;
mod model_loop;
mod parts;
mod prompt;
mod templates;

pub(super) use parts::{TaskCall, Turn};
pub use prompt::Prompt;
pub(super) use prompt::run;
