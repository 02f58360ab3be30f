//! The gate through which every tool call passes, whichever backend made it.

mod admission;
mod approval;
mod checkpointer;
mod completion;
mod failure_tracker;
mod file_tracker;
mod placeholders;
mod ruling;
#[cfg(test)]
mod tests;
mod write_order;

pub(super) use admission::{Admission, Admitted, Detached, Gate, GateParts};
pub(super) use checkpointer::Checkpointer;
pub(super) use failure_tracker::FailureTracker;
pub(super) use ruling::Judge;
pub(super) use write_order::WriteOrder;
