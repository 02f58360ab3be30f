//! Runs one turn for the commands that take a prompt.

use std::io;

use qport::{Config, Event, Prompt, QueryEnginePort, SessionId, Store, TurnResult, TurnStatus};

use super::failure::{Exit, Failure, Kind, Outcome, warn_of};
use super::input::{with_images, with_piped_input};
use super::render::{Renderer, Style};
use super::runtime::block_on;
use super::settings::{Global, TurnFlags};
use super::signals::Signals;
use super::terminal;

/// The session of a turn.
pub(super) struct Target {
    /// `None` starts a new one.
    pub session: Option<SessionId>,
    pub role: Role,
}

/// The settings and the session that the flags of `qport -p` lead to.
pub(super) struct Prepared {
    pub config: Config,
    /// `None` starts a new one.
    pub session: Option<SessionId>,
    /// The store of a run that is to leave nothing. Dropping this removes it.
    pub scratch: Option<tempfile::TempDir>,
}

/// How a turn changes which session the work tree is on.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// The turn's session becomes the current one.
    Chosen,
    /// It becomes the one that `--continue` takes, but not the current one.
    OneOff,
    /// The current session stays as it is.
    Unchanged,
}

pub(super) fn run(text: Option<&str>, flags: &TurnFlags, global: &Global, target: Target) -> Outcome {
    let config = flags.config(global)?;
    let text = with_piped_input(Some(text.unwrap_or_default()))?;
    let prompt = with_images(text, flags, &config)?;
    let renderer = Renderer::new(flags, global, &config, Style::Report);
    let session = flags.setup.session_for(target.session, &config)?;
    run_with(prompt, config, Target { session, ..target }, renderer)
}

pub(super) fn run_with(prompt: Prompt, mut config: Config, target: Target, renderer: Renderer) -> Outcome {
    config.reports_details = renderer.shows_details();
    block_on(converse(prompt, config, target, renderer))?
}

async fn converse(prompt: Prompt, config: Config, target: Target, mut renderer: Renderer) -> Outcome {
    let mut signals = Signals::listen()?;
    let store = config.store()?;
    let mut engine = open(config, target.session, &mut signals).await?;
    let turn = drive(&mut engine, prompt, &mut renderer, &mut signals, (&store, target.role)).await?;
    if !renderer.has_started() {
        return match turn?.status {
            TurnStatus::Interrupted => Err(Failure::new(Kind::Interrupted, "interrupted", "the prompt was not stored")),
            _ => Ok(Exit::Done),
        };
    }
    // The turn is stored either way, but the user should hear of a full disk.
    let folded = flush(&mut engine);
    let failure = match turn.and_then(|turn| folded.map(|()| turn.status)) {
        Ok(status) => Failure::of_status(status),
        Err(error) => Some(error.into()),
    };
    let failure = failure.map(|failure| failure.in_session(engine.session_id()));
    renderer.finish(failure.as_ref())?;
    Ok(failure.map_or(Exit::Done, |failure| failure.exit()))
}

/// Writes the finished turns to the session's file.
pub(super) fn flush(engine: &mut QueryEnginePort) -> qport::Result<()> {
    let folded = engine.flush_transcript(None);
    warn_of(&engine.take_warnings());
    folded.map(drop)
}

/// Runs a turn until it ends or a signal ends it. The outer error is the output's.
pub(super) async fn drive(
    engine: &mut QueryEnginePort,
    prompt: Prompt,
    renderer: &mut Renderer,
    signals: &mut Signals,
    (store, role): (&Store, Role),
) -> io::Result<qport::Result<TurnResult>> {
    let controls = engine.controls();
    let mut output = Ok(());
    let on_event = |event| {
        if let Event::Started(start) = &event
            && let Err(error) = move_pointer(store, &start.session_id, role)
        {
            terminal::warn(&format!("the session did not become the current one: {error}"));
        }
        if output.is_ok() {
            output = renderer.event(event).inspect_err(|_| controls.interrupt());
        }
    };
    let listen = async {
        loop {
            signals.next().await;
            controls.interrupt();
        }
    };
    let turn = tokio::select! {
        turn = engine.stream_submit_message(prompt, on_event) => turn,
        never = listen => never,
    };
    output.map(|()| turn)
}

/// Opens a stored session, or starts a new one.
pub(super) fn engine_for(config: Config, session: Option<&SessionId>) -> qport::Result<QueryEnginePort> {
    match session {
        Some(id) => QueryEnginePort::from_saved_session(config, id),
        None => QueryEnginePort::from_workspace(config),
    }
}

/// Like [`engine_for`], but a signal ends the wait for another writer.
async fn open(config: Config, session: Option<SessionId>, signals: &mut Signals) -> Result<QueryEnginePort, Failure> {
    if !config.wait || session.is_none() {
        return Ok(engine_for(config, session.as_ref())?);
    }
    tokio::select! {
        opened = qport::io::unblock(move || engine_for(config, session.as_ref())) => Ok(opened?),
        () = signals.next() => Err(Failure::new(Kind::Interrupted, "interrupted while waiting", "the prompt was not stored")),
    }
}

/// Updates the current session. Every role also cancels what `load-session` has offered to the next `bootstrap`.
fn move_pointer(store: &Store, id: &SessionId, role: Role) -> qport::Result<()> {
    match role {
        Role::Chosen => store.set_current(id),
        Role::OneOff => store.set_one_off(id),
        Role::Unchanged if store.current().as_ref() == Some(id) => store.set_current(id),
        Role::Unchanged => store.handed_over().map_or(Ok(()), |id| store.set_current(&id)),
    }
}
