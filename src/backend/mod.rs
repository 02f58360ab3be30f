//! What answers a prompt: a model behind the Messages API, or Claude Code as an agent that runs its own calls.

pub(crate) mod claude_code;
pub(crate) mod model;
