//! Tells which commands only read inside the workspace, and so run unasked.
//!
//! A command counts only if its program is in a table, and all of its arguments are understood.

mod files;
mod git;
mod judge;
mod programs;

pub(super) use files::Readable;
pub(super) use judge::reading_commands;
