//! The user's and the host's hooks, with Claude Code's protocol: JSON in, and an exit code or JSON out.

mod answer;
mod definition;
mod event;
mod hook;
mod host;
mod matcher;
mod plugin_variables;

pub(crate) use answer::{Decision, HookOutcome};
pub(crate) use definition::{Defined, parse_hooks};
pub use definition::{HOOK_ARGUMENTS, is_own_hook};
pub use event::HookEvent;
pub(crate) use event::{CompactTrigger, HookInput, StartSource, ToolResponse};
pub(crate) use hook::Hook;
pub use host::{HookAnswer, HookRequest, HostHook};
pub(crate) use plugin_variables::{fill_options, fill_variables, is_option_variable, option_variable};
