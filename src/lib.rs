//! A session engine for Claude: stop a session at any moment, come back a month later, and carry
//! on with nothing lost.
//!
//! A [`QueryEnginePort`] builds a session from a workspace, routes each prompt to matching commands
//! and tools, has Claude carry it out, compacts the context when it fills up, and keeps everything
//! in one JSON file. The library never prints, exits or reads the environment: it takes a
//! [`Config`] and reports [`Event`]s. Its futures need a Tokio runtime with I/O and time enabled.
//!
//! [`Store`] lists, searches and deletes sessions, and [`History`] reads, forks, rewinds and exports
//! them. Times are [`jiff`]'s, and free-form JSON is [`serde_json`]'s.
//! Turn off the default features to build without the command line's dependencies.
//!
//! ```
//! use qport::{Config, QueryEnginePort, TurnStatus};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! // Without credentials no model is called; add `.with_env(std::env::vars_os())` for one.
//! let config = Config::new(folder.path());
//!
//! let mut engine = QueryEnginePort::from_workspace(config.clone())?;
//! let turn = engine.submit_message("Analyse the project").await?;
//! assert_eq!(turn.status, TurnStatus::Offline);
//! let saved = engine.flush_transcript(Some("Code analysis"))?;
//! drop(engine);
//!
//! let mut engine = QueryEnginePort::from_saved_session(config, &saved.session_id)?;
//! engine.submit_message("And the tests?").await?;
//! # Ok(())
//! # }
//! ```

#[cfg(not(unix))]
compile_error!("qport needs a Unix system; on Windows, build it in WSL");

mod backend;
mod config;
mod engine;
mod error;
mod policy;
mod record;
mod session;
mod system;
mod tools;
mod warning;
mod workspace;

pub use config::{Config, IgnoredKey, LoadedSettings};
pub use engine::{
    CompactionReport, Controls, Denial, Event, ExportFormat, History, Inspection, Interrupter, ModelMessage,
    NextRequest, Overview, PermissionRequest, Prompt, QueryEnginePort, Question, QuestionRequest, SavedSession,
    Subagent, Suggestion, ToolCall, TurnResult, TurnStart,
};
pub use error::{Error, Input, Result, SnapshotFault};
pub use policy::hooks::{HookAnswer, HookEvent, HookRequest, HostHook};
pub use policy::permission::{PermissionMode, Rule};
pub use record::history::{
    ApplyOptions, BlameLine, FilePlan, LeftFile, LeftReason, Redacted, Rewind, RewindPlan, TurnDiff, UsageBy,
    UsageReport, UsageRow,
};
pub use record::interop::{AgentKind, ImportableSession, Imported, Transcript, TranscriptItem};
pub use record::remote::{Push, Remote, RemoteSession, Transfer};
pub use record::store::{Repair, SearchHit, SearchResults, SessionStatus, SessionSummary, Store};
pub use session::models::Effort;
pub use session::{BackendKind, CompactionMethod, Cost, Image, SessionId, Todo, TodoStatus, TurnStatus, Usage};
pub use tools::mcp::HostServer;
pub use tools::route::{MatchKind, RouteMatch};
pub use tools::{HostTool, ToolAccess};
pub use warning::{Warning, WarningKind};
pub use workspace::{Drift, DriftChange, SettingSource};

/// What only the `qport` binary needs. It is no part of the API, and any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::backend::claude_code::{PipeOptions, PipeResult, ScreenRole, ScreenTurn, wire};
    pub use crate::config::{Flag, Form, SETTINGS, Setting, SettingField};
    pub use crate::engine::doctor::{Check, Finding, diagnose, probe_claude};
    pub use crate::engine::standalone::{edit_file, pipe, push_briefly, start_command, trimmer};
    pub use crate::policy::hooks::{HOOK_ARGUMENTS, is_own_hook};
    pub use crate::system::blocking::unblock;
    pub use crate::system::disk::read_regular;
    pub use crate::system::process::run_as_init;
    pub use crate::system::text::{decode, decode_checked, mend_surrogates, parse_json};
    pub use crate::tools::route::is_command_name;
    pub use crate::tools::{Trimmer, prefix_runners};
    pub use crate::workspace::DEFAULT_DIRECTORY;
    pub use crate::workspace::replace_file;
}
