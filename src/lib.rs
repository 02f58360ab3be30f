//! A session engine for Claude: stop a session at any moment, come back a month later, and carry
//! on with nothing lost.
//!
//! A [`QueryEnginePort`] builds a session from a workspace, routes each prompt to matching commands
//! and tools, has Claude carry it out, compacts the context when it fills up, and keeps everything
//! in one JSON file. The library never prints, exits or reads the environment: it takes a
//! [`Config`] and reports [`Event`]s. Its futures need a Tokio runtime with I/O and time enabled.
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

mod backend;
mod context;
mod engine;
mod error;
mod interop;
mod output;
mod route;
mod session;
mod store;
mod tools;
mod workspace;

pub use backend::{Effort, PipeOptions, PipeResult, ScreenRole, ScreenTurn};
pub use engine::{
    BlameLine, Check, CompactionReport, Config, Denial, Event, ExportFormat, Finding, History, Inspection, Interrupter,
    LoadedSettings, ModelMessage, PermissionRequest, Prompt, QueryEnginePort, Question, QuestionRequest, Rewind,
    RewindPlan, SavedSession, Setting, TurnDiff, TurnResult, TurnStart, UsageBy, UsageRow,
};
pub use error::{Error, Result};
pub use interop::{ClaudeSession, Imported, Item, Transcript};
pub use route::{MatchKind, RouteMatch};
pub use session::{BackendKind, CompactionMethod, Cost, Image, SessionId, TurnStatus, Usage};
pub use store::{Repair, SearchHit, SessionStatus, SessionSummary, Store};
pub use tools::{PermissionMode, Rule, Trimmer, prefix_runners};
pub use workspace::{Change, Drift};
