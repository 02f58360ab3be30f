//! The `cli` backend: Claude Code, driven over stream-json and its control protocol.
//!
//! Our transcript is the one authority. Claude Code's own copy is resumed while it is up to date,
//! and is written anew from ours when it is not, or is gone.

mod agent;
mod control;
mod follower;
mod one_shot;
mod process;
mod protocol;

pub(crate) use agent::ClaudeCli;
