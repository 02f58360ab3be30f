//! The chat's loop: read a line, and have the engine or a command carry it out.

use std::ops::ControlFlow;

use qport::turn::Image;
use qport::{Config, Event, History, Prompt, QueryEnginePort, SessionId, Store, TurnStatus, Warning, WarningKind};
use tokio::sync::mpsc;

use super::command::{self, Command, Line};
use super::completion::Completion;
use super::footer::Footer;
use super::history::Sent;
use super::ui::{Ui, Wish};
use super::watch::Watch;
use super::{steering, welcome};
use crate::cli::failure::{Exit, Failure, Outcome, warning_text};
use crate::cli::projects;
use crate::cli::terminal::Label;

/// Jobs end by themselves, and the footer lists them. The end of one wakes the model.
const IDLE_TICK: std::time::Duration = std::time::Duration::from_secs(1);

pub(super) struct Conversation {
    pub ui: Ui,
    pub engine: QueryEnginePort,
    pub store: Store,
    pub history: History,
    engine_commands: Vec<String>,
    /// They go with the first prompt.
    images: Vec<Image>,
    /// Whether the end of a job starts a turn. It does not after a turn that failed, or that the user stopped.
    may_wake: bool,
}

/// What the idle chat goes on with.
enum Next {
    Line(String),
    JobEnded,
}

impl Conversation {
    pub(super) fn open(engine: QueryEnginePort, mut config: Config, images: Vec<Image>) -> Result<Self, Failure> {
        // A chosen ID and title are for the first session alone.
        config.session_id = None;
        config.title = None;
        let store = config.store()?;
        let history = config.history()?;
        let ui = Ui::open(config, engine.controls(), Footer::of(&engine.overview()))?;
        let mut chat = Self { ui, engine, store, history, engine_commands: Vec::new(), images, may_wake: false };
        chat.adopt_engine();
        chat.welcome();
        Ok(chat)
    }

    pub(super) async fn run(mut self, first_prompt: Option<String>) -> Outcome {
        if let Some(prompt) = first_prompt {
            self.ui.draft.sent.push(&prompt);
            self.ui.waiting.push_back(prompt);
        }
        while let Some(next) = self.read().await {
            let outcome = match next {
                Next::Line(text) => self.carry_out(&text).await,
                Next::JobEnded => self.wake().await.map(ControlFlow::Continue),
            };
            match outcome {
                Ok(ControlFlow::Break(())) => break,
                Ok(ControlFlow::Continue(())) => {}
                Err(failure) => self.ui.explain(&failure),
            }
        }
        let id = self.engine.session_id();
        if self.store.has(id) {
            self.ui.console.print_line(console::style(format!("\n`qport chat {id}` goes on here.")).dim());
        }
        Ok(if self.ui.console.is_closed() { Exit::Interrupted } else { Exit::Done })
    }

    async fn read(&mut self) -> Option<Next> {
        while !self.ui.console.is_closed() {
            if let Some(text) = self.ui.waiting.pop_front() {
                return Some(Next::Line(text));
            }
            self.ui.draw();
            let Ok(input) = tokio::time::timeout(IDLE_TICK, self.ui.console.next()).await else {
                // What the user has left in the queue is theirs to send.
                if self.may_wake && self.ui.queued.is_empty() && self.engine.has_job_news() {
                    return Some(Next::JobEnded);
                }
                continue;
            };
            match self.ui.press(&input).await {
                Some(Wish::Send) => return Some(Next::Line(self.ui.draft.take())),
                Some(Wish::Leave) => return None,
                Some(Wish::Withdraw) => {
                    let withdrawn = self.engine.withdraw_queued().await;
                    self.ui.take_back(withdrawn);
                }
                Some(Wish::Stop) | None => {}
            }
        }
        None
    }

    async fn carry_out(&mut self, text: &str) -> Result<ControlFlow<()>, Failure> {
        #[cfg(debug_assertions)]
        assert!(std::env::var_os("QPORT_TEST_PANIC").is_none(), "a test has asked for this panic");
        let line = Line::parse(text, &self.engine_commands);
        if matches!(line, Line::Own(..) | Line::Shell(_)) {
            self.ui.echo(text);
        }
        match line {
            Line::Own(Command::Exit, _) => return Ok(ControlFlow::Break(())),
            Line::Own(Command::Model, name) => steering::model(&mut self.ui, name).await?,
            Line::Own(Command::Effort, name) => steering::effort(&mut self.ui, name).await?,
            Line::Own(Command::Permissions, rules) => steering::permissions(&mut self.ui, rules)?,
            Line::Own(Command::Plan, "") => steering::plan(&mut self.ui)?,
            Line::Own(Command::Plan, prompt) => {
                steering::plan(&mut self.ui)?;
                self.converse(prompt).await?;
            }
            Line::Own(Command::AddDir, folder) => steering::add_folder(&mut self.ui, folder)?,
            Line::Own(Command::Jobs, argument) => steering::jobs(&mut self.ui, argument)?,
            Line::Own(Command::Copy, _) => self.copy()?,
            Line::Own(Command::Title, title) => self.title(title)?,
            Line::Own(Command::Resume, query) => self.resume(query).await?,
            Line::Own(Command::Fork, title) => self.fork(title)?,
            Line::Own(Command::Search, text) => self.search(text)?,
            Line::Own(Command::Export, name) => self.export(name)?,
            Line::Own(Command::Rewind, argument) => self.rewind(argument).await?,
            Line::Shell(line) => self.run_command(line).await?,
            Line::Message if text.trim().is_empty() && self.ui.queued.is_empty() => {}
            Line::Routed | Line::Message => {
                if line == Line::Message {
                    self.ui.echo_queue();
                }
                if !text.trim().is_empty() {
                    self.ui.echo(text);
                }
                self.converse(text).await?;
                if text.trim() == "/help" {
                    self.ui.console.print(&command::help());
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    async fn wake(&mut self) -> Result<(), Failure> {
        self.ui.console.print_line(console::style("\nA background job has ended.").dim());
        self.converse("").await
    }

    /// Runs a turn, and further ones for as long as messages come too late for it.
    async fn converse(&mut self, text: &str) -> Result<(), Failure> {
        let mut prompt = Prompt::from(text.trim_end());
        prompt.images = std::mem::take(&mut self.images);
        prompt.images.extend(self.ui.pasted_images.take_from(text));
        loop {
            self.may_wake = false;
            let status = self.run_turn(prompt).await?;
            self.may_wake = status == TurnStatus::Success;
            if let Some(failure) = Failure::of_status(status) {
                self.ui.explain(&failure);
            }
            if status != TurnStatus::Success || self.ui.queued.is_empty() || self.ui.console.is_closed() {
                return Ok(());
            }
            prompt = Prompt::from("");
        }
    }

    async fn run_turn(&mut self, prompt: Prompt) -> Result<TurnStatus, Failure> {
        let (sender, events) = mpsc::unbounded_channel();
        let store = &self.store;
        let mut has_started = false;
        let on_event = {
            let has_started = &mut has_started;
            move |event| {
                if let Event::Started(start) = &event {
                    *has_started = true;
                    let warning = |error| {
                        Event::Warning(Warning::new(
                            WarningKind::Store,
                            format!("the session did not become the current one: {error}"),
                        ))
                    };
                    if let Err(error) = store.set_current(&start.session_id) {
                        drop(sender.send(warning(error)));
                    }
                }
                // The screen listens until this sender is gone.
                drop(sender.send(event));
            }
        };
        let watch = Watch { ui: &mut self.ui, engine_commands: &self.engine_commands }.run(events);
        let (turn, ()) = tokio::join!(self.engine.stream_submit_message(prompt, on_event), watch);
        if has_started {
            self.save();
        }
        Ok(turn?.status)
    }

    async fn run_command(&mut self, line: &str) -> Result<(), Failure> {
        let (sender, events) = mpsc::unbounded_channel();
        let watch = Watch { ui: &mut self.ui, engine_commands: &self.engine_commands }.run(events);
        let (ran, ()) = tokio::join!(self.engine.run_command(line, move |event| drop(sender.send(event))), watch);
        self.save();
        Ok(ran?)
    }

    fn save(&mut self) {
        // Draw first, so that the answer shows before the slow write.
        self.ui.draw();
        if let Err(error) = self.engine.flush_transcript(None) {
            self.ui.explain(&error.into());
        }
        projects::remember(&self.store);
        self.show_warnings();
        let overview = self.engine.overview();
        self.ui.queued = overview.queued.into();
        self.ui.footer.model = overview.model;
    }

    /// Goes on in a stored session, with all that the user has set in this chat.
    pub(super) fn switch_to(&mut self, id: &SessionId) -> Result<(), Failure> {
        let mut config = self.ui.config.clone();
        config.wait = false;
        let opened = QueryEnginePort::from_saved_session(config, id).map(|engine| self.engine = engine);
        let old = self.ui.controls.clone();
        let new = self.engine.controls();
        let known = new.rules();
        let added: Vec<_> = old.rules().allowed.into_iter().filter(|rule| !known.allowed.contains(rule)).collect();
        new.forbid(old.rules().disallowed.into_iter().filter(|rule| !known.disallowed.contains(rule)).collect());
        new.set_mode(old.mode())?;
        if !added.is_empty() {
            new.allow(added)?;
        }
        if let Some(effort) = old.effort() {
            new.set_effort(effort);
        }
        if let Some(model) = &self.ui.chosen_model {
            new.set_model(model)?;
        }
        self.adopt_engine();
        opened?;
        Ok(self.store.set_current(id)?)
    }

    fn show_warnings(&mut self) {
        for warning in self.engine.take_warnings() {
            self.ui.tell(Label::Warning, &warning_text(&warning));
        }
    }

    fn adopt_engine(&mut self) {
        let overview = self.engine.overview();
        let ui = &mut self.ui;
        self.engine_commands = self.engine.commands().into_iter().map(|command| command.name).collect();
        let names = self.engine_commands.iter().cloned().chain(command::names()).collect();
        ui.draft.completion = Completion::new(names, ui.config.working_dir.clone());
        ui.controls = self.engine.controls();
        ui.footer = Footer::of(&overview);
        ui.queued = overview.queued.into();
        ui.view.todos = overview.todos;

        ui.draft.sent = Sent::before(self.engine.session_id().clone(), ui.config.clone());
    }

    pub(super) fn welcome(&mut self) {
        let id = self.engine.session_id().clone();
        let overview = self.engine.overview();
        match self.history.inspect(&id) {
            Ok(inspection) => welcome::welcome_back(&mut self.ui, &id, &overview, inspection.drift.as_ref()),
            Err(_) => welcome::greet(&mut self.ui, &id),
        }
        self.show_warnings();
    }
}
