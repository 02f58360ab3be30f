//! `qport chat`

use std::io;

use console::style;
use qport::{Config, Image, Prompt, QueryEnginePort, TranscriptItem, TurnResult};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;

use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::render::{Renderer, Style};
use crate::cli::settings::{Global, OutputFormat, TurnFlags};
use crate::cli::signals::Signals;
use crate::cli::{terminal, turn};

const EXIT_COMMANDS: [&str; 2] = ["/exit", "/quit"];

#[derive(Debug, clap::Args)]
pub(in crate::cli) struct Args {
    /// The session to continue; without one, the one just loaded, or else a new one
    #[arg(conflicts_with = "session")]
    id: Option<String>,
    #[command(flatten)]
    turn: TurnFlags,
}

/// Completes the names of slash commands.
struct Commands(Vec<String>);

impl Completer for Commands {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &rustyline::Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = line.get(..end).filter(|typed| typed.starts_with('/'));
        Ok((0, self.0.iter().filter(|name| typed.is_some_and(|typed| name.starts_with(typed))).cloned().collect()))
    }
}

impl rustyline::hint::Hinter for Commands {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Commands {}
impl rustyline::validate::Validator for Commands {}
impl rustyline::Helper for Commands {}

type Editor = rustyline::Editor<Commands, DefaultHistory>;

impl Args {
    pub(super) fn run(self, global: &Global) -> Outcome {
        if self.turn.format(global) != OutputFormat::Text {
            return Err(Failure::usage("chat is for people; for JSON, use `qport send`"));
        }
        let (config, store) = (self.turn.config(global)?, global.store()?);
        let named =
            self.id.as_ref().or(self.turn.target.session.as_ref()).map(|query| store.resolve(query)).transpose()?;
        let chosen = named.or_else(|| store.handed_over().filter(|_| self.turn.setup.session_id.is_none()));
        let (engine, earlier) = match self.turn.setup.session_for(chosen, &config)? {
            Some(id) => {
                (QueryEnginePort::from_saved_session(config.clone(), &id)?, config.history()?.transcript(&id)?.items)
            }
            None => (QueryEnginePort::from_workspace(config.clone())?, Vec::new()),
        };
        let settings = rustyline::Config::builder()
            .completion_type(rustyline::CompletionType::List)
            .auto_add_history(true)
            .build();
        let mut editor = Editor::with_config(settings).map_err(io::Error::other)?;
        let names = engine.command_names().into_iter().map(|name| format!("/{}", terminal::inert_line(&name)));
        editor.set_helper(Some(Commands(names.chain(EXIT_COMMANDS.map(str::to_owned)).collect())));
        // The session's own prompts are the history, so no second file holds what was typed.
        for item in &earlier {
            if let TranscriptItem::Prompt { text, .. } = item {
                editor.add_history_entry(terminal::inert(text)).map_err(io::Error::other)?;
            }
        }
        terminal::tell(
            style(format!("{} · /help lists the commands · Ctrl-D leaves", engine.session_id())).dim().for_stderr(),
        );
        let images = turn::with_images(String::new(), &self.turn, &config)?.images;
        turn::block_on(self.converse(engine, editor, images, &config, global))?
    }

    async fn converse(
        &self,
        mut engine: QueryEnginePort,
        mut editor: Editor,
        mut images: Vec<Image>,
        config: &Config,
        global: &Global,
    ) -> Outcome {
        let (mut signals, store) = (Signals::listen()?, global.store()?);
        loop {
            let reading = tokio::task::spawn_blocking(move || (editor.readline("> "), editor));
            let line;
            (line, editor) = tokio::select! {
                read = reading => read.map_err(io::Error::from)?,
                () = signals.termination() => return Ok(Exit::Interrupted),
            };
            let mut prompt = match line {
                Ok(line) if EXIT_COMMANDS.contains(&line.trim()) => return Ok(Exit::Done),
                Ok(line) if !line.trim().is_empty() => Prompt::from(line),
                Ok(_) | Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(Exit::Done),
                Err(error) => return Err(io::Error::other(error).into()),
            };
            prompt.images = std::mem::take(&mut images);

            let mut renderer = Renderer::new(&self.turn, global, config, Style::Chat);
            let outcome =
                turn::drive(&mut engine, prompt, &mut renderer, &mut signals, (&store, turn::Role::Chosen)).await?;
            terminal::withdraw_question();
            if renderer.has_started()
                && let Err(error) = turn::flush(&mut engine)
            {
                Failure::of(&error).explain_briefly();
            }
            outcome
                .as_ref()
                .map_or_else(|error| Some(Failure::of(error)), |turn| Failure::of_status(turn.status))
                .inspect(Failure::explain_briefly);
            if signals.is_terminated() {
                return Ok(Exit::Interrupted);
            }
            outcome.iter().for_each(|turn| terminal::tell(style(status_line(turn)).dim().for_stderr()));
        }
    }
}

fn status_line(turn: &TurnResult) -> String {
    let percent = turn.context_tokens.saturating_mul(100) / turn.context_window.max(1);
    format!(
        "context {} of {} tokens ({percent}%) · turn {} · session {}\n",
        turn.context_tokens, turn.context_window, turn.cost, turn.session_cost
    )
}
