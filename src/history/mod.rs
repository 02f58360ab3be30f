//! What can be done with stored sessions without running a turn.

mod changes;
mod fork;
mod rewind;
mod sessions;
mod turns;
mod usage;

pub use changes::{BlameLine, TurnDiff};
pub use rewind::{Rewind, RewindPlan};
pub use sessions::{ExportFormat, History, Inspection};
pub use usage::{UsageBy, UsageReport, UsageRow};
