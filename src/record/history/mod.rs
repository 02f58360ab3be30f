//! What the record tells of the files and the cost: diffs, blame, rewinds, forks, exports and usage.

mod apply;
mod authorship;
mod changes;
mod export;
#[cfg(test)]
mod fault_tests;
mod fork;
mod left;
mod other_trees;
mod overlap;
mod recorded;
mod redact;
mod rewind;
mod turns;
mod unfinished;
mod usage;

pub use apply::{ApplyOptions, FilePlan};
pub(crate) use apply::{ensure_applied, plan_files};
pub(crate) use authorship::{AUTHORSHIP_INDEX, agent_trace, blame, commits_of, reasons, sessions_of};
pub use authorship::{AgentTrace, BlameLine, CommitLink, Reason};
pub use changes::{SessionDiff, TurnDiff};
pub(crate) use changes::{diff, has_touched};
pub(crate) use export::Censor;
pub(crate) use fork::{fork, fork_head};
pub use left::{LeftFile, LeftReason};
pub use redact::Redacted;
pub(crate) use redact::redact;
pub use rewind::{Rewind, RewindPlan, RewindTarget};
pub(crate) use rewind::{plan_rewind, take_rewound_files};
pub(crate) use unfinished::close_unfinished;
pub(crate) use usage::usage;
pub use usage::{UsageBy, UsageReport, UsageRow};
