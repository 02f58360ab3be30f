//! What answers a prompt: a [model](model::ModelClient) that only replies, or an [`Agent`] that runs its own calls.

mod agent;
pub(crate) mod claude_code;
pub(crate) mod model;

pub(crate) use agent::{Agent, AgentGuards, AgentHost, AgentOutcome, AgentTask, Objection, Permit};
