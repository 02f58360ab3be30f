//! Stores what happens in a turn, and then announces it.

mod recorder;
mod shared_writer;
#[cfg(test)]
mod tests;

pub(super) use recorder::Recorder;
pub(super) use shared_writer::SharedWriter;
