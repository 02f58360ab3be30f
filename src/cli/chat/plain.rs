//! A chat without a screen: each line of the input is a prompt.

use std::io::{self, IsTerminal, Write};

use console::style;
use qport::turn::Image;
use qport::{Config, Prompt, QueryEnginePort, TurnResult};

use crate::cli::failure::{Exit, Failure, Kind, Outcome};
use crate::cli::render::{Renderer, Style};
use crate::cli::settings::{Global, TurnFlags};
use crate::cli::signals::Signals;
use crate::cli::{answers, input, terminal, turn};

const EXIT_COMMANDS: [&str; 2] = ["/exit", "/quit"];

pub(super) async fn converse(
    mut engine: QueryEnginePort,
    mut images: Vec<Image>,
    config: &Config,
    (flags, global): (&TurnFlags, &Global),
) -> Outcome {
    let greeting = format!("{} · /help lists the commands · Ctrl-D leaves", engine.session_id());
    terminal::tell(style(greeting).dim().for_stderr());
    let mut signals = Signals::listen()?;
    let store = global.store()?;
    // A person has seen each failure. A script has only the exit code, which is that of the last turn to fail.
    let mut exit = Exit::Done;
    loop {
        let line = tokio::select! {
            // A Ctrl-C that comes together with the line was typed before it.
            biased;
            () = signals.termination() => return Ok(Exit::Interrupted),
            line = qport::io::unblock(read_line) => line?,
        };
        let mut prompt = match line {
            Some(line) if line.trim().is_empty() => continue,
            Some(line) if !EXIT_COMMANDS.contains(&line.trim()) => Prompt::from(line),
            _ => return Ok(if io::stdin().is_terminal() { Exit::Done } else { exit }),
        };
        if terminal::has_lost_reader() {
            return Err(Failure::new(
                Kind::Io,
                "nobody reads the answers any more",
                "the remaining prompts were not sent",
            ));
        }
        prompt.images = std::mem::take(&mut images);

        let mut renderer = Renderer::new(flags, global, config, Style::Chat);
        let outcome =
            turn::drive(&mut engine, prompt, &mut renderer, &mut signals, (&store, turn::Role::Chosen)).await?;
        answers::withdraw_question();
        if renderer.has_started()
            && let Err(error) = turn::flush(&mut engine)
        {
            Failure::of(&error).explain_briefly();
        }
        let failure =
            outcome.as_ref().map_or_else(|error| Some(Failure::of(error)), |turn| Failure::of_status(turn.status));
        if let Some(failure) = failure {
            failure.explain_briefly();
            exit = failure.exit();
        }
        if signals.is_terminated() {
            return Ok(Exit::Interrupted);
        }
        if let Ok(turn) = &outcome {
            terminal::tell(style(status_line(turn)).dim().for_stderr());
        }
    }
}

fn read_line() -> Result<Option<String>, Failure> {
    if io::stdin().is_terminal() {
        io::stderr().write_all(b"> ")?;
    }
    input::read_line()
}

fn status_line(turn: &TurnResult) -> String {
    let percent = turn.context_tokens.saturating_mul(100) / turn.context_window.max(1);
    format!(
        "context {} of {} tokens ({percent}%) · turn {} · session {}\n",
        turn.context_tokens, turn.context_window, turn.cost, turn.session_cost
    )
}
