//! Tells which commands only read inside the workspace, and so run unasked.
//!
//! A command counts only if its program is in a table, and all of its arguments are understood.

mod files;
mod git;
mod judge;
mod listed;
mod programs;
mod system;

pub(super) use files::{Readable, holds_none};
pub(super) use judge::{reading_commands, reading_program_names};
pub(super) use programs::is_plain_sed_script;
