//! Decides whether a call runs, is refused, or needs the user's approval.
//!
//! A rule that allows is read narrowly, and one that forbids or asks is read widely.

mod access;
mod command_pattern;
mod domain;
mod edits;
#[cfg(test)]
mod edits_tests;
mod expansion;
mod file_programs;
mod mode;
mod named_files;
mod path_pattern;
#[cfg(test)]
mod paths_tests;
mod policy;
mod possible_commands;
mod protected;
mod reads;
#[cfg(test)]
mod reads_tests;
mod removal;
mod rule;
pub(crate) mod shell;
mod subject;
mod suggestion;
#[cfg(test)]
mod tests;
mod unasked;
mod wildcard;
mod word;
mod wrappers;

pub(crate) use access::Access;
pub use mode::PermissionMode;
pub(crate) use path_pattern::{PathSet, path_glob};
pub(crate) use policy::{Confinement, Judgement, Policy, Restrictions, Verdict, leaves_sandbox};
pub(crate) use possible_commands::possible_commands;
pub(crate) use protected::PROTECTED_NAMES;
pub use rule::Rule;
pub(crate) use subject::Subject;
pub(crate) use unasked::unasked_programs;
pub(crate) use wildcard::fits_wildcard;
