//! What a turn can use: one file for each built-in tool, the tools of MCP servers, and the routing of a prompt to
//! commands and tools.

mod ask_user;
mod command_output;
mod context;
mod edit;
mod exit_plan_mode;
mod files;
mod glob;
mod grep;
mod host;
mod jobs;
mod matching;
pub(crate) mod mcp;
mod mcp_tool;
mod notebook;
mod notebook_edit;
mod outcome;
mod path_lock;
#[cfg(feature = "pdf")]
mod pdf;
mod read;
mod recall;
pub(crate) mod route;
mod running;
mod search;
mod set;
mod shell;
mod skill;
mod structured_output;
mod task;
mod todo_write;
mod tool;
mod tool_search;
#[cfg(feature = "web-fetch")]
mod web;
mod web_search;
mod write;

pub(crate) use ask_user::{AskUserQuestion, AskedQuestion};
pub use command_output::{Trimmer, prefix_runners};
pub(crate) use context::{Context, Subagents, TaskRequest};
pub(crate) use files::{PLACEHOLDER_REFUSAL, read_file};
pub use host::{HostTool, ToolAccess, ToolContext};
pub(crate) use jobs::{JobState, Jobs, MAX_RUNNING_JOBS};
pub(crate) use outcome::{CallError, Effect, Outcome, Touch};
pub(crate) use recall::{Archive, Recall};
pub(crate) use set::{InvalidCall, ToolSet};
pub(crate) use shell::{NO_OUTPUT, Profile};
pub(crate) use structured_output::STRUCTURED_OUTPUT;
pub(crate) use tool::input_schema;
pub(crate) use web_search::{Searcher, WebSearch};
