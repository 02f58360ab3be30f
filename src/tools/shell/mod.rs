//! The tools that run commands, in the foreground and in the background.

mod bash;
mod profile;
mod task_output;
mod task_stop;

pub(super) use bash::Bash;
pub(crate) use bash::NO_OUTPUT;
pub(crate) use profile::Profile;
pub(super) use task_output::TaskOutput;
pub(super) use task_stop::TaskStop;
