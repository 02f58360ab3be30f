//! Stores what happens in a turn, and then announces it.

mod recorder;
#[cfg(test)]
mod tests;

pub(super) use recorder::Recorder;
