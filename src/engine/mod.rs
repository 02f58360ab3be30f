//! The engine: one open session, the turns that run in it, and the parts that a turn is made of.

mod assembly;
mod briefing;
mod budget;
mod call_context;
mod compact;
mod controls;
mod doctor;
mod driver;
mod event;
mod gate;
mod history;
mod hook_runner;
mod host_model;
mod inbox;
mod live_check;
mod mcp_login;
mod message;
mod next_request;
mod overview;
mod permissions;
pub(crate) mod plugin;
mod port;
mod question;
mod recorder;
mod remote_sync;
mod scoped;
mod shell;
mod standalone;
mod state;
mod subagent;
#[cfg(test)]
mod test_session;
mod turn;

pub use controls::{Controls, Job, Rules};
pub use doctor::{Check, Finding, diagnose, probe_claude};
pub use event::{CompactionReport, Denial, Event, TurnResult, TurnStart};
pub use history::{ExportFormat, History, Inspection};
pub use host_model::{Model, ModelError, Query, Reply, TextStream};
pub use live_check::check_live;
pub use message::{ModelMessage, ToolOutcome};
pub use next_request::NextRequest;
pub use overview::Overview;
pub use port::{CommandInfo, QueryEnginePort, SavedSession};
pub use question::{PermissionRequest, Question, QuestionRequest, Subagent, Suggestion, ToolCall};
pub use standalone::pipe;
pub use turn::Prompt;
