//! The engine: one open session, and the turns that run in it.

mod briefing;
mod calls;
mod checkpoints;
mod commands;
mod compact;
mod converse;
mod delegate;
pub(crate) mod doctor;
mod driver;
mod event;
mod failure_tracker;
mod history;
mod hooks;
mod interrupter;
mod marks;
mod placeholders;
mod prompt;
mod relay;
pub(crate) mod standalone;
mod subagent;
mod turn;

use std::path::PathBuf;

pub use event::{
    CompactionReport, Denial, Event, ModelMessage, PermissionRequest, Question, QuestionRequest, Suggestion, ToolCall,
    TurnResult, TurnStart,
};
pub use history::{
    BlameLine, ExportFormat, History, Inspection, Rewind, RewindPlan, TurnDiff, UsageBy, UsageReport, UsageRow,
};
pub use interrupter::Interrupter;
pub use prompt::Prompt;
use serde::Serialize;

use self::driver::Driver;
use self::turn::Turn;
use crate::config::Config;
use crate::mcp::Servers;
use crate::route::{Catalogue, RouteMatch};
use crate::session::{Checkout, SessionId};
use crate::store::{Change, Scope, Store, Writer};
use crate::text::one_line;
use crate::tools::ToolSet;
use crate::workspace::Workspace;
use crate::{Error, Result};

const MAX_TITLE_BYTES: usize = 500;

/// One open session.
///
/// The engine is the session's only writer until it is dropped. Every turn is on disk when it
/// returns; dropping the engine, or [`Self::flush_transcript`], folds the turns into the session's
/// file. The store's writes block the calling task briefly.
#[derive(Debug)]
pub struct QueryEnginePort {
    config: Config,
    workspace: Workspace,
    store: Store,
    /// Set up by the first turn; stays `None` offline. Before the writer, so that a backend's
    /// process has ended by the time the lock is free.
    driver: Driver,
    writer: Writer,
    interrupter: Interrupter,
    tools: ToolSet,
    /// Whether a prompt has been through this engine.
    has_started: bool,
    subagent: Option<subagent::Subagent>,
}

/// Where a session was saved, and what it holds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SavedSession {
    /// The session's ID.
    pub session_id: SessionId,
    /// Its title.
    pub title: String,
    /// Its file.
    pub path: PathBuf,
    /// The number of entries in its transcript.
    pub message_count: usize,
    /// The size of the file.
    pub size_bytes: u64,
}

impl QueryEnginePort {
    /// Starts a new session in the configured workspace. Nothing is stored until a turn or a flush.
    pub fn from_workspace(config: Config) -> Result<Self> {
        let (workspace, store) = config.locate()?;
        Ok(Self::new(config, workspace, store.create_writer(), store))
    }

    /// Opens a stored session to continue it, and closes a turn that a crash cut off.
    ///
    /// [`Store::resolve`](crate::Store::resolve) finds the ID for a prefix or a title.
    pub fn from_saved_session(config: Config, id: &SessionId) -> Result<Self> {
        let (workspace, store) = config.locate()?;
        let writer = store.open_writer(id, config.wait, Scope::Live)?;
        Ok(Self::new(config, workspace, writer, store))
    }

    fn new(config: Config, workspace: Workspace, writer: Writer, store: Store) -> Self {
        let tools = ToolSet::new(Servers::new(&config.servers, &workspace, &store));
        Self {
            config,
            workspace,
            store,
            writer,
            driver: Driver::Offline,
            interrupter: Interrupter::new(),
            tools,
            has_started: false,
            subagent: None,
        }
    }

    /// The session's ID.
    pub fn session_id(&self) -> &SessionId {
        self.writer.session().id()
    }

    /// A handle that can stop this engine's turns.
    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// What was wrong with the session's files when they were opened. If nobody takes these, the
    /// next turn reports them as [`Event::Warning`].
    pub fn take_warnings(&mut self) -> Vec<String> {
        self.writer.take_warnings()
    }

    /// The commands and tools that a prompt would be routed to, best first. Nothing is run.
    pub fn route_prompt(&self, prompt: &str) -> Result<Vec<RouteMatch>> {
        let catalogue = Catalogue::load(&self.workspace, &self.tools, &mut Vec::new());
        Ok(catalogue.rank(prompt, self.config.route_limit)?.into_iter().map(|(_, found)| found).collect())
    }

    /// The names of the commands that a prompt can start with, without their slash.
    pub fn command_names(&self) -> Vec<String> {
        Catalogue::load(&self.workspace, &self.tools, &mut Vec::new())
            .commands()
            .map(|entry| entry.name.clone())
            .collect()
    }

    /// Runs one turn to its end. A call that needs permission is denied, since nobody can be asked.
    pub async fn submit_message(&mut self, prompt: impl Into<Prompt>) -> Result<TurnResult> {
        self.stream_submit_message(prompt, drop).await
    }

    /// Runs one turn, and reports what happens as it happens.
    ///
    /// A turn that stops early is `Ok`, with the reason in its [status](TurnResult::status). After
    /// an error, or if the future is dropped, the session keeps what there was and can go on.
    pub async fn stream_submit_message(
        &mut self,
        prompt: impl Into<Prompt>,
        mut on_event: impl FnMut(Event) + Send,
    ) -> Result<TurnResult> {
        let prompt = prompt.into();
        let outcome = async { Turn::new(self, &mut on_event).await?.run(prompt).await }.await;
        self.interrupter.reset();
        outcome
    }

    /// Compacts the context if the next request would not fit.
    ///
    /// Turns do this by themselves before every request; calling it only moves the work earlier.
    pub async fn compact_messages_if_needed(&mut self) -> Result<Option<CompactionReport>> {
        let outcome = async { Turn::new(self, &mut drop).await?.compact_between_turns().await }.await;
        self.interrupter.reset();
        outcome
    }

    /// Writes the whole session to its file, under a new title if one is given.
    pub fn flush_transcript(&mut self, title: Option<&str>) -> Result<SavedSession> {
        if let Some(title) = title.filter(|title| !title.trim().is_empty()) {
            if title.len() > MAX_TITLE_BYTES {
                return Err(Error::Invalid(format!(
                    "the title has {} bytes; shorten it to {MAX_TITLE_BYTES}",
                    title.len()
                )));
            }
            let title = self.config.redaction().apply(title);
            self.writer.record(Change::Title(one_line(&title, usize::MAX)))?;
        }
        if self.writer.session().head.workspace_context.checkout.root.is_empty() {
            self.record_checkout()?;
        }
        let path = self.writer.fold()?;
        let size_bytes = path.metadata().map_err(Error::io("read", &path))?.len();
        let head = &self.writer.session().head;
        Ok(SavedSession {
            session_id: head.session_id.clone(),
            title: head.title.clone(),
            path,
            message_count: head.metadata.message_count,
            size_bytes,
        })
    }

    /// Takes what is checked out now as the state to measure drift from.
    fn record_checkout(&mut self) -> Result<()> {
        let known = &self.writer.session().head.workspace_context.checkout;
        let root = self.workspace.root().display().to_string();
        let now = self.workspace.checkout().unwrap_or_else(|| Checkout { root, ..known.clone() });
        if now == *known { Ok(()) } else { self.writer.record(Change::Checkout(now)) }
    }
}
