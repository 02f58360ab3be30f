//! What the record tells of the files and the cost: diffs, blame, rewinds, forks, exports and usage.

pub(crate) mod apply;
pub(crate) mod blame;
pub(crate) mod changes;
pub(crate) mod export;
#[cfg(test)]
mod fault_tests;
pub(crate) mod fork;
mod left;
mod other_trees;
mod overlap;
mod recorded;
pub(crate) mod redact;
pub(crate) mod rewind;
mod turns;
pub(crate) mod unfinished;
pub(crate) mod usage;

pub use apply::{ApplyOptions, FilePlan};
pub use blame::BlameLine;
pub use changes::TurnDiff;
pub use left::{LeftFile, LeftReason};
pub use redact::Redacted;
pub use rewind::{Rewind, RewindPlan};
pub use usage::{UsageBy, UsageReport, UsageRow};
