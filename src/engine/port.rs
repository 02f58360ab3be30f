//! The engine as an embedder uses it.

use std::path::PathBuf;

use serde::Serialize;
use tokio::sync::mpsc;

use super::budget::Budget;
use super::controls::Controls;
use super::driver::Driver;
use super::event::{CompactionReport, Event, EventSink, TurnResult};
use super::inbox::{Inbox, Interrupter, QueueRequest};
use super::overview::Overview;
use super::permissions::TurnRules;
use super::state::{OpenSession, Setup};
use super::subagent;
use super::turn::{self, Prompt, Turn};
use crate::config::Config;
use crate::error::Input;
use crate::record::store::{Change, Scope, Writer};
use crate::session::SessionId;
use crate::system::text::one_line;
use crate::tools::route::{Catalogue, RouteMatch};
use crate::{Error, Result, Warning};

const MAX_TITLE_BYTES: usize = 500;

/// One open session.
///
/// The engine is the session's only writer until it is dropped. Every turn is on disk when it
/// returns, and in the session's file.
///
/// A turn never blocks the runtime, so one thread can serve many engines. Opening, flushing and
/// dropping an engine do block while they use the disk, as its other plain methods do.
#[derive(Debug)]
pub struct QueryEnginePort {
    /// Chosen by the first turn. It is dropped before the session, so that its process has ended when the lock is free.
    driver: Driver,
    session: OpenSession,
    interrupter: Interrupter,
    /// The budget of the last prompt. A turn that a background job wakes draws on it too.
    budget: Budget,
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

/// A command or a skill that a prompt can start with.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CommandInfo {
    /// Its name, without the slash.
    pub name: String,
    /// What it does.
    pub description: String,
}

impl QueryEnginePort {
    /// Starts a new session in the configured workspace. Nothing is stored until a turn or a flush.
    pub fn from_workspace(config: Config) -> Result<Self> {
        let setup = Setup::new(config)?;
        let writer = setup.store.create_writer(setup.store.unused_id(setup.config.session_id.as_ref())?);
        Self::new(setup, writer)
    }

    /// Opens a stored session to continue it, and closes a turn that a crash cut off.
    ///
    /// [`Store::resolve`](crate::Store::resolve) finds the ID for a prefix or a title.
    pub fn from_saved_session(config: Config, id: &SessionId) -> Result<Self> {
        let setup = Setup::new(config)?;
        setup.config.take_in_recordings(&setup.workspace, &setup.store);
        let mut writer = setup.store.open_writer(id, setup.config.wait, Scope::Live)?;
        // With a remote, an open turn may have ended on another machine, which the next turn's pull will show.
        if setup.config.remote.is_none() {
            writer.close_open_turn()?;
        }
        Self::new(setup, writer)
    }

    fn new(setup: Setup, writer: Writer) -> Result<Self> {
        let budget = Budget::new(&setup.config);
        let title = checked_title(setup.config.title.as_deref(), &setup.config)?;
        let mut session = OpenSession::new(setup, writer);
        session.title = title;
        Ok(Self { driver: Driver::Offline, session, interrupter: Interrupter::default(), budget })
    }

    fn catalogue(&self) -> Catalogue {
        Catalogue::load(&self.session.setup.workspace, &self.session.setup.tools, &mut Vec::new())
    }

    /// The session's ID. It changes if another machine has gone on with the session, and this engine continues in a fork.
    pub fn session_id(&self) -> &SessionId {
        self.session.writer.id()
    }

    /// A handle that can stop a turn, send it a message, and change the model, the mode and the rules.
    pub fn controls(&self) -> Controls {
        Controls::of(&self.session.setup, &self.interrupter)
    }

    /// Where the session stands.
    pub fn overview(&self) -> Overview {
        let Setup { config, steering, .. } = &self.session.setup;
        Overview::of(&self.session.writer.session(), config, steering.get().model.clone())
    }

    /// What was wrong with the session's files when they were opened. If nobody takes these, the
    /// next turn reports them as [`Event::Warning`].
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        self.session.writer.get_mut().take_warnings()
    }

    /// The commands and tools that a prompt would be routed to, best first. Nothing is run.
    pub fn route_prompt(&self, prompt: &str) -> Result<Vec<RouteMatch>> {
        let catalogue = self.catalogue();
        Ok(catalogue.rank(prompt, self.session.setup.config.route_limit)?.into_iter().map(|(_, found)| found).collect())
    }

    /// The commands that a prompt can start with.
    pub fn commands(&self) -> Vec<CommandInfo> {
        let catalogue = self.catalogue();
        let entries = catalogue.commands();
        entries.map(|entry| CommandInfo { name: entry.name.clone(), description: entry.description.clone() }).collect()
    }

    /// Whether a background job has ended since the last turn, and that turn's budget allows another request.
    ///
    /// An empty prompt then tells the model, which goes on within that budget.
    pub fn has_job_news(&self) -> bool {
        let session = self.session.writer.session();
        self.session.setup.shell.has_job_news(&session.head.metadata.settings.jobs)
            && self.budget.limit_reached().is_none()
    }

    /// Takes back the last message that is still [queued](crate::history::Overview::queued) after its turn.
    pub async fn withdraw_queued(&mut self) -> Result<Option<String>> {
        self.session.writer.queue_handle().withdraw(|| false).await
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
        let inbox = Inbox::open(&self.interrupter);
        let (sender, mut queue) = mpsc::unbounded_channel();
        let queue_handle = self.session.writer.queue_handle();
        let steering = self.session.setup.steering.clone();
        steering.get().queue = Some(sender);
        steering.get().is_dequeuing = false;
        if !prompt.text.trim().is_empty() || !self.has_job_news() {
            self.budget = Budget::new(&self.session.setup.config);
        }
        let budget = self.budget.part(None);
        let mut turn = start_turn(&mut self.session, &mut self.driver, &inbox, budget, &mut on_event).await?;
        turn.subagents = Some(subagent::runner);
        let store_queued = async {
            while let Some(request) = queue.recv().await {
                // The sender may have stopped waiting.
                match request {
                    QueueRequest::Add(text, stored) => drop(stored.send(queue_handle.queue(text).await)),
                    QueueRequest::Withdraw(reply) => {
                        drop(reply.send(queue_handle.withdraw(|| steering.get().is_dequeuing).await));
                    }
                }
                steering.get().arrival.notify_one();
            }
            std::future::pending().await
        };
        tokio::select! {
            biased;
            // A turn's future is large, and the host's stack may be small.
            result = Box::pin(turn::run(turn, &mut self.driver, prompt)) => result,
            never = store_queued => never,
        }
    }

    /// Runs a command of the user's own, and stores its output to go with the next prompt.
    ///
    /// It is no call of the model's: no rule, hook or sandbox applies, and a rewind leaves what it changes.
    pub async fn run_command(&mut self, line: &str, mut on_event: impl FnMut(Event) + Send) -> Result<()> {
        let inbox = Inbox::open(&self.interrupter);
        let budget = Budget::new(&self.session.setup.config);
        let turn =
            Turn::start(&mut self.session, &Driver::Offline, budget, inbox.cancellation(), &mut on_event).await?;
        turn::run_own_command(turn, line).await
    }

    /// Compacts the context if the next request would not fit.
    ///
    /// Turns do this by themselves before every request; calling it only moves the work earlier.
    pub async fn compact_messages_if_needed(&mut self) -> Result<Option<CompactionReport>> {
        let inbox = Inbox::open(&self.interrupter);
        let mut warnings = Vec::new();
        let mut keep_warning = |event| {
            if let Event::Warning(warning) = event {
                warnings.push(warning);
            }
        };
        let compacting = async {
            let budget = Budget::new(&self.session.setup.config);
            let mut turn = start_turn(&mut self.session, &mut self.driver, &inbox, budget, &mut keep_warning).await?;
            if !*turn.has_prompted {
                turn.prepare_servers().await;
            }
            turn.compactor.learn_window(&mut turn.recorder).await;
            let report = turn.compactor.compact_if_needed(&mut turn.recorder, 0).await?;
            turn.recorder.sync().await.map(|()| report)
        };
        let report = compacting.await;
        // Nobody listens here, so the next turn reports them.
        self.session.warnings.extend(warnings);
        report
    }

    /// Writes the whole session to its file, under a new title if one is given.
    pub fn flush_transcript(&mut self, title: Option<&str>) -> Result<SavedSession> {
        let Setup { config, workspace, .. } = &self.session.setup;
        let mut writer = self.session.writer.get_mut();
        if let Some(title) = checked_title(title, config)?.or(self.session.title.take()) {
            writer.record(Change::Title(title))?;
        }
        let known = &writer.session().head.workspace_context.checkout;
        if known.root.is_empty()
            && let Some(checkout) = workspace.new_checkout(known)
        {
            writer.record(Change::Checkout(checkout))?;
        }
        let path = writer.save_copy()?;
        let size_bytes = path.metadata().map_err(Error::io("read", &path))?.len();
        let head = &writer.session().head;
        Ok(SavedSession {
            session_id: head.session_id.clone(),
            title: head.title.clone(),
            path,
            message_count: head.metadata.message_count,
            size_bytes,
        })
    }
}

/// The title as it is stored. `None` for a blank one.
fn checked_title(title: Option<&str>, config: &Config) -> Result<Option<String>> {
    let Some(title) = title.filter(|title| !title.trim().is_empty()) else { return Ok(None) };
    if title.len() > MAX_TITLE_BYTES {
        let cause = format!("the title has {} bytes; shorten it to {MAX_TITLE_BYTES}", title.len());
        return Err(Error::invalid(Input::Title, cause));
    }
    Ok(Some(one_line(&config.redaction().apply(title), usize::MAX)))
}

async fn start_turn<'a>(
    session: &'a mut OpenSession,
    driver: &mut Driver,
    inbox: &Inbox,
    budget: Budget,
    emit: EventSink<'a>,
) -> Result<Turn<'a>> {
    let cancel = inbox.cancellation();
    // An engine without a model looks again with each turn, since the user may have signed in meanwhile.
    if matches!(driver, Driver::Offline) {
        let has_run_in_claude_code =
            session.writer.run(|writer| writer.session().head.metadata.settings.native_session.is_some()).await;
        *driver =
            Driver::connect(&session.setup.config, &session.setup.workspace, has_run_in_claude_code, &cancel).await?;
    }
    *session.setup.permissions.for_turn() = TurnRules::default();
    Turn::start(session, driver, budget, cancel, emit).await
}
