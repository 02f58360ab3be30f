//! What can be done with stored sessions without running a turn.

mod blame;
mod bring;
mod changes;
mod export;
#[cfg(test)]
mod fault_tests;
mod fork;
mod left;
mod next_request;
mod other_trees;
mod overlap;
mod recorded;
mod redact;
mod rewind;
mod sessions;
mod turns;
mod usage;

pub use blame::BlameLine;
pub use bring::{Bring, FilePlan};
pub use changes::TurnDiff;
pub use left::{LeftFile, LeftReason};
pub use next_request::NextRequest;
pub use redact::Redacted;
pub use rewind::{Rewind, RewindPlan};
pub use sessions::{ExportFormat, History, Inspection};
pub use usage::{UsageBy, UsageReport, UsageRow};
