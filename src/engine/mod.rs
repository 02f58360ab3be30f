//! The engine: one open session, the turns that run in it, and the parts that a turn is made of.

mod assembly;
mod briefing;
mod budget;
mod call_context;
mod compact;
mod controls;
pub(crate) mod doctor;
mod driver;
mod event;
mod gate;
mod history;
mod hook_runner;
mod inbox;
mod next_request;
mod overview;
mod permissions;
mod port;
mod question;
mod recorder;
mod remote_sync;
mod scoped;
mod shell;
pub(crate) mod standalone;
mod state;
mod subagent;
#[cfg(test)]
mod test_session;
mod turn;

pub use controls::Controls;
pub(crate) use driver::{NO_API_CREDENTIALS, claude_program, messages_api, provider, tui};
pub use event::{CompactionReport, Denial, Event, ModelMessage, TurnResult, TurnStart};
pub use history::{ExportFormat, History, Inspection};
pub use inbox::Interrupter;
pub use next_request::NextRequest;
pub use overview::Overview;
pub use port::{QueryEnginePort, SavedSession};
pub use question::{PermissionRequest, Question, QuestionRequest, Subagent, Suggestion, ToolCall};
pub use turn::Prompt;
