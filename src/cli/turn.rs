//! Runs one turn for the commands that take a prompt.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use qport::{Config, Event, Image, Prompt, QueryEnginePort, SessionId, Store, TurnResult, TurnStatus};

use super::failure::{Exit, Failure, Kind, Outcome};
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

/// What a turn's session is to the work tree afterwards.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// Its current session.
    Chosen,
    /// The one that `-p --continue` goes on with.
    OneOff,
    /// What it was before.
    Unchanged,
}

pub(super) fn run(text: Option<&str>, flags: &TurnFlags, global: &Global, target: Target) -> Outcome {
    let config = flags.config(global)?;
    let text = if text == Some("-") { read_stdin()? } else { text.unwrap_or_default().to_owned() };
    let (prompt, renderer) = (with_images(text, flags, &config)?, Renderer::new(flags, global, &config, Style::Report));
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
    // The turn is safe in the journal either way, but the user should hear of a full disk.
    let folded = flush(&mut engine);
    let failure = match turn.and_then(|turn| folded.map(|()| turn.status)) {
        Ok(status) => Failure::of_status(status),
        Err(error) => Some(error.into()),
    };
    renderer.finish(failure.as_ref())?;
    Ok(failure.map_or(Exit::Done, |failure| failure.exit()))
}

/// Writes the finished turns to the session's file.
pub(super) fn flush(engine: &mut QueryEnginePort) -> qport::Result<()> {
    let folded = engine.flush_transcript(None);
    engine.take_warnings().iter().for_each(|warning| terminal::warn(warning));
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
    let (interrupter, mut output) = (engine.interrupter(), Ok(()));
    let on_event = |event| {
        if let Event::Started(start) = &event
            && let Err(error) = move_pointer(store, &start.session_id, role)
        {
            terminal::warn(&format!("the session did not become the current one: {error}"));
        }
        if output.is_ok() {
            output = renderer.event(event).inspect_err(|_| interrupter.interrupt());
        }
    };
    let listen = async {
        loop {
            signals.next().await;
            interrupter.interrupt();
        }
    };
    let turn = tokio::select! {
        turn = engine.stream_submit_message(prompt, on_event) => turn,
        never = listen => never,
    };
    output.map(|()| turn)
}

async fn open(config: Config, session: Option<SessionId>, signals: &mut Signals) -> Result<QueryEnginePort, Failure> {
    let Some(id) = session else { return Ok(QueryEnginePort::from_workspace(config)?) };
    if !config.wait {
        return Ok(QueryEnginePort::from_saved_session(config, &id)?);
    }
    tokio::select! {
        opened = tokio::task::spawn_blocking(move || QueryEnginePort::from_saved_session(config, &id)) => Ok(opened.map_err(io::Error::from)??),
        () = signals.next() => Err(Failure::new(Kind::Interrupted, format!("{} while waiting", TurnStatus::Interrupted), "the prompt was not stored")),
    }
}

/// Any turn uses up a hand-over.
fn move_pointer(store: &Store, id: &SessionId, role: Role) -> qport::Result<()> {
    match role {
        Role::Chosen => store.set_current(id),
        Role::OneOff => store.set_one_off(id),
        Role::Unchanged if store.current().as_ref() == Some(id) => store.set_current(id),
        Role::Unchanged => store.handed_over().map_or(Ok(()), |id| store.set_current(&id)),
    }
}

pub(super) fn with_images(text: String, flags: &TurnFlags, config: &Config) -> Result<Prompt, Failure> {
    let mut prompt = Prompt::from(text);
    for path in &flags.image {
        let bytes = read_image(&config.working_dir.join(path));
        let bytes =
            bytes.map_err(|error| Failure::usage(format!("cannot read the image {}: {error}", path.display())))?;
        prompt.images.push(Image::from_bytes(&path.display().to_string(), &bytes)?);
    }
    Ok(prompt)
}

/// Reads one byte more than the library takes, so that it can refuse the rest by name.
fn read_bounded(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn read_image(path: &Path) -> io::Result<Vec<u8>> {
    read_bounded(File::open(path)?, Image::MAX_BYTES)
}

pub(super) fn read_stdin() -> Result<String, Failure> {
    let bytes = read_bounded(io::stdin(), Prompt::MAX_BYTES as u64)?;
    if bytes.len() > Prompt::MAX_BYTES {
        return Err(Failure::usage("standard input is longer than 32 MiB; put it in a file and name that"));
    }
    let (text, has_errors) = qport::internal::decode_checked(&bytes);
    if has_errors {
        terminal::warn("standard input is not all UTF-8; the other bytes became U+FFFD");
    }
    Ok(text.replace("\r\n", "\n").trim_end().to_owned())
}
