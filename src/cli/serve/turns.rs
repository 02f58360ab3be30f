//! Runs turns for a server, without ever blocking its other sessions.

use qport::io::unblock;
use qport::{Event, Prompt, QueryEnginePort, Store, TurnResult};
use tokio_util::sync::CancellationToken;

use crate::cli::failure::warn_of;
use crate::cli::{projects, terminal};

/// Runs a turn until it ends, or `stop` ends it. A turn that is stopped before it starts still stores its prompt.
pub(super) async fn run(
    engine: &mut QueryEnginePort,
    store: &Store,
    prompt: Prompt,
    stop: &CancellationToken,
    mut on_event: impl FnMut(Event) + Send,
) -> qport::Result<TurnResult> {
    let on_event = |event: Event| {
        // `qport -c` must find the session also if the server is killed in this turn. `save` reports a failure.
        if let Event::Started(start) = &event {
            let _ = store.set_one_off(&start.session_id);
        }
        on_event(event);
    };
    let controls = engine.controls();
    let interrupt = async {
        stop.cancelled().await;
        controls.interrupt();
        std::future::pending().await
    };
    tokio::select! {
        biased;
        never = interrupt => never,
        turn = engine.stream_submit_message(prompt, on_event) => turn,
    }
}

/// Writes the session's file after a turn, and makes it the one that `qport -c` continues.
/// The turn is stored either way, so a failure is a warning.
/// A store that `is_lasting` is listed among the user's projects.
pub(super) async fn save(
    mut engine: QueryEnginePort,
    store: Store,
    title: Option<String>,
    is_lasting: bool,
) -> QueryEnginePort {
    unblock(move || {
        // A prompt that was refused has left no session.
        if store.has(engine.session_id()) {
            let saved =
                engine.flush_transcript(title.as_deref()).and_then(|saved| store.set_one_off(&saved.session_id));
            if is_lasting {
                projects::remember(&store);
            }
            warn_of(&engine.take_warnings());
            if let Err(error) = saved {
                terminal::warn(&error.to_string());
            }
        }
        engine
    })
    .await
}
