//! The tools that the model can call: a trait, a set, and one file for each tool.

mod bash;
mod command_output;
mod context;
mod describe;
mod edit;
mod files;
mod glob;
mod grep;
mod mcp;
mod outcome;
mod read;
mod recall;
mod sandbox;
mod search;
mod set;
mod task;
mod tool;
mod write;

pub(crate) use bash::NO_OUTPUT;
pub use command_output::{Trimmer, prefix_runners};
pub(crate) use context::{Context, Subagents, TaskRequest};
pub(crate) use describe::{describe, handle};
pub(crate) use files::{PLACEHOLDER_REFUSAL, read_file};
pub(crate) use outcome::{CallError, Outcome, Touch};
pub(crate) use sandbox::{Sandbox, SandboxSettings};
pub(crate) use set::{InvalidCall, ToolSet};
