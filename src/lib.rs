//! A session engine for Claude: stop a session at any moment, come back a month later, and carry
//! on with nothing lost.
//!
//! A [`QueryEnginePort`] builds a session from a workspace, routes each prompt to matching commands
//! and tools, has Claude carry it out, compacts the context when it fills up, and stores each step
//! before it takes effect. The library never prints, exits or reads the environment: it takes a
//! [`Config`] and reports [`Event`]s. Its futures need a Tokio runtime with I/O and time enabled.
//!
//! | To | Start at |
//! |---|---|
//! | Run turns, and steer them | [`QueryEnginePort`], [`Event`], [`Controls`], [`turn`] |
//! | Add tools, hooks and MCP servers | [`HostTool`], [`HostHook`], [`HostServer`] |
//! | Answer with a model of your own, as in a test | [`model`] |
//! | List, search, read and export sessions | [`Store`], [`History`], [`history`] |
//! | See what a session did to files, and undo it | [`changes`] |
//! | Carry sessions to another machine | [`remote`] |
//! | Record Claude Code's own sessions | [`plugin`] |
//!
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

// The library never prints, exits or reads the environment. clippy.toml has the list.
#![cfg_attr(not(test), deny(clippy::disallowed_methods))]

#[cfg(not(unix))]
compile_error!("qport needs a Unix system; on Windows, build it in WSL");

/// Compiles the guide's Rust blocks with the other doc tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/guides/embedding.md")]
struct EmbeddingGuide;

mod backend;
mod config;
mod engine;
pub mod error;
mod policy;
mod record;
#[cfg(test)]
mod reference;
mod session;
mod system;
mod tools;
mod warning;
mod workspace;

pub use config::Config;
pub use engine::{Controls, Event, History, PermissionRequest, Prompt, QueryEnginePort, SavedSession, TurnResult};
pub use error::{Error, Result};
pub use policy::hooks::{HookAnswer, HookEvent, HookRequest, HostHook};
pub use policy::permission::{PermissionMode, Rule};
pub use record::store::Store;
pub use session::{SessionId, TurnStatus};
pub use tools::mcp::{HostServer, McpLogin};
pub use tools::{HostTool, ToolAccess, ToolContext};
pub use warning::{Warning, WarningKind};
// The crates whose types are in qport's signatures.
pub use {jiff, schemars, serde_json, tokio_util::sync::CancellationToken};

pub mod turn {
    //! What goes into a turn, and the details of its [events](crate::Event) and its [result](crate::TurnResult).

    pub use crate::engine::{
        CommandInfo, CompactionReport, Denial, Job, ModelMessage, Question, QuestionRequest, Subagent, Suggestion,
        ToolCall, ToolOutcome, TurnStart,
    };
    pub use crate::session::{CompactionMethod, Cost, Image, Todo, TodoStatus, Usage};
    pub use crate::tools::mcp::ServerState;
    pub use crate::tools::route::{MatchKind, RouteMatch, is_command_name};
    pub use crate::workspace::{Drift, DriftChange};
}

pub mod model {
    //! A model of your own in place of Claude, for [`Config::with_model`](crate::Config::with_model).

    pub use crate::engine::{Model, ModelError, Query, Reply, TextStream};
    pub use crate::session::ToolDefinition;
}

pub mod history {
    //! Stored sessions, as [`Store`](crate::Store) and [`History`](crate::History) list, read, import and export them.

    pub use crate::engine::{ExportFormat, Inspection, NextRequest, Overview};
    pub use crate::record::history::{Redacted, UsageBy, UsageReport, UsageRow};
    pub use crate::record::interop::{
        AgentKind, ImportableSession, Imported, Transcript, TranscriptItem, TranscriptTurn,
    };
    pub use crate::record::store::{
        IndexProgress, RankedHit, RankedQuery, RankedResults, Repair, SearchHit, SearchMode, SearchResults,
        SessionStatus, SessionSummary,
    };
}

pub mod html {
    //! The parts of the HTML export, for pages of your own. Users' and models' text is escaped in each.

    pub use crate::record::interop::html::{STYLE, header, item, patch};
}

pub mod changes {
    //! What sessions did to files: [diffs](crate::History::diff), [blame](crate::History::blame) and
    //! [rewinds](crate::History::plan_rewind).

    pub use crate::record::history::{
        AgentTrace, ApplyOptions, BlameLine, CommitLink, FilePlan, LeftFile, LeftReason, Reason, Rewind, RewindPlan,
        RewindTarget, SessionDiff, TurnDiff,
    };
    pub use crate::record::snapshot::Patch;
}

pub mod remote {
    //! Copies of sessions in git, a bucket or a folder, for other machines.

    pub use crate::record::remote::{Copying, Push, Remote, RemoteSession, Transfer, new_key};
}

pub mod settings {
    //! The values in a [`Config`](crate::Config), where they came from, and their declarations for a front end.

    pub use crate::config::{Flag, Form, IgnoredKey, LoadedSettings, SETTINGS, Setting, SettingField};
    pub use crate::engine::Rules;
    pub use crate::session::BackendKind;
    pub use crate::session::models::Effort;
    pub use crate::workspace::{SettingSource, Worktree};
}

pub mod doctor {
    //! Finds out whether qport can work here, and what to do if not.

    pub use crate::engine::{Check, Finding, check_live, diagnose, probe_claude};
}

pub mod claude_code {
    //! Claude Code outside a session: a prompt typed into its screen, and the protocol of its SDKs.

    pub use crate::backend::claude_code::{PipeOptions, PipeResult, ScreenRole, ScreenTurn, wire};
    pub use crate::engine::pipe;
}

pub mod plugin {
    //! qport as a plugin of Claude Code. Start with [`Config::plugin`](crate::Config::plugin).

    pub use crate::engine::plugin::{
        EarlierSession, HookReply, Installation, PluginScope, PluginState, RecallRequest, SyncRequest, answer_hook,
        earlier_sessions, sync,
    };
    pub use crate::record::recording::ResumableSession;
}

pub mod trim {
    //! Condenses a command's output as the `Bash` tool does. Start with [`Config::trimmer`](crate::Config::trimmer).

    pub use crate::policy::hooks::{HOOK_ARGUMENTS, is_own_hook};
    pub use crate::tools::{Trimmer, prefix_runners};
}

pub mod io {
    //! Reads and writes as qport does, so that a front end treats the same input in the same way.

    pub use crate::system::blocking::unblock;
    pub use crate::system::disk::read_regular;
    pub use crate::system::text::{decode, decode_checked, mend_surrogates, parse_json, unified_diff};
    pub use crate::workspace::replace_file;
}
