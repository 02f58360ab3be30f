//! Gets an answer through Claude Code's interactive screen, for those who can run nothing else.

mod listener;
mod result;
mod run;
mod screen;
mod terminal;

pub use result::PipeResult;
pub(crate) use run::ClaudeTui;
pub use run::PipeOptions;
pub use screen::{ScreenRole, ScreenTurn};
