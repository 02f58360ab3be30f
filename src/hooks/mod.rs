//! Command hooks, with Claude Code's protocol: JSON in, and an exit code or JSON out.

mod answer;
mod event;
mod hook;

pub(crate) use answer::{Decision, HookOutcome};
pub(crate) use event::{CompactTrigger, HookEvent, HookInput, StartSource, ToolResponse};
pub(crate) use hook::{Hook, Matcher};
