//! The tools that the model can call: a trait, a set, and one file for each tool.

mod command_output;
mod context;
mod describe;
mod edit;
mod files;
mod glob;
mod grep;
mod jobs;
mod mcp;
mod outcome;
mod read;
mod recall;
mod running;
mod sandbox;
mod search;
mod set;
mod shell;
mod task;
mod tool;
mod write;

pub use command_output::{Trimmer, prefix_runners};
pub(crate) use context::{Context, Subagents, TaskRequest};
pub(crate) use describe::{describe, handle};
pub(crate) use files::{PLACEHOLDER_REFUSAL, read_file};
pub(crate) use jobs::{JobState, Jobs};
pub(crate) use outcome::{CallError, Effect, Outcome, Touch};
pub(crate) use sandbox::{Sandbox, SandboxSettings};
pub(crate) use set::{InvalidCall, ToolSet};
pub(crate) use shell::NO_OUTPUT;
