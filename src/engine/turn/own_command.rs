//! A command that the user runs, whose output goes with the next prompt.

use super::parts::Turn;
use crate::config::Search;
use crate::engine::event::Event;
use crate::engine::question::ToolCall;
use crate::engine::shell::move_to;
use crate::error::Input;
use crate::session::{Extra, ToolUse, Topic};
use crate::system::blocking::unblock;
use crate::tools::{CallError, Context, Effect, ToolSet};
use crate::{Error, Result};

pub(in crate::engine) async fn run_own_command(mut turn: Turn<'_>, line: &str) -> Result<()> {
    let input = Extra::from_iter([("command".to_owned(), line.into())]);
    let call = ToolUse::new("user", "Bash", input);
    let prepared =
        ToolSet::built_in().prepare(&call).map_err(|error| Error::invalid(Input::Command, error.to_string()))?;
    let config = turn.setup.config.clone();
    let workspace = turn.setup.workspace.clone();
    unblock(move || config.learn_secrets(&workspace, Search::Whole)).await;
    turn.recorder.ensure_stored().await?;
    turn.recorder.emit(Event::ToolStarted(ToolCall::of(&call)));

    let events = Some(turn.recorder.relay());
    let context = Context { sandbox: None, ..turn.contexts.of(&call, &turn.recorder, turn.compactor.plan(), events) };
    let recorder = &mut turn.recorder;
    let outcome = recorder.relaying(prepared.run(context)).await.or_else(CallError::into_outcome)?;
    let log = outcome.log.as_ref().map(|_| recorder.log_for(&call.id).path());
    if log.is_none() {
        recorder.log_for(&call.id).discard();
    }
    if let Some(Effect::MovedTo(folder)) = &outcome.effect {
        move_to(folder, &mut recorder.settings, &turn.setup.workspace);
    }
    let output = outcome.content.text();
    let text = format!("The user ran this command:\n{}\nIts output:\n{output}", turn.redaction.apply(line));
    recorder.append_note(Topic::Command, &text)?;
    recorder.store_settings()?;
    recorder.sync().await?;
    recorder.emit(Event::ToolFinished {
        call: ToolCall::of(&call),
        is_error: outcome.is_error,
        output,
        diff: None,
        log,
    });
    recorder.report_redactions();
    Ok(())
}
