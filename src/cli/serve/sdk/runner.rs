//! Runs a client's messages as turns, one after another, and prints what happens.

use qport::io::unblock;
use qport::{Event, Prompt, QueryEnginePort, Store, TurnResult};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::permissions::{Asker, Steering};
use crate::cli::failure::{Exit, Failure};
use crate::cli::render::json::{self, Stream};
use crate::cli::render::notice;
use crate::cli::serve::peer::Peer;
use crate::cli::serve::turns;
use crate::cli::terminal;

/// A message that waits for its turn.
pub(super) struct Job {
    pub prompt: Result<Prompt, String>,
    pub line: Value,
    /// It is cancelled to stop the turn, and when the turn has ended.
    pub stop: CancellationToken,
}

pub(super) struct Runner {
    pub peer: Peer,
    pub steering: Steering,
    pub stream: Stream,
    pub store: Store,
    pub is_store_lasting: bool,
    /// It is given to the session after its first turn.
    pub title: Option<String>,
    pub asks_client: bool,
    pub replays: bool,
}

impl Runner {
    /// Returns the exit code of the last turn.
    pub(super) async fn run(mut self, mut engine: QueryEnginePort, mut queue: mpsc::UnboundedReceiver<Job>) -> Exit {
        let mut exit = Exit::Done;
        while let Some(Job { prompt, line, stop }) = queue.recv().await {
            let (result, failure) = match prompt {
                Ok(prompt) => self.turn(&mut engine, prompt, line, &stop).await,
                Err(cause) => (None, Some(Failure::usage(cause))),
            };
            stop.cancel();
            let title = self.title.take_if(|_| result.is_some());
            engine = turns::save(engine, self.store.clone(), title, self.is_store_lasting).await;
            match (&result, &failure) {
                (Some(result), _) => self.peer.output.send(&self.stream.result(result, failure.as_ref())),
                (None, Some(failure)) => {
                    self.peer.output.send(&json::failure_without_turn(failure, Some(engine.session_id())));
                }
                (None, None) => {}
            }
            exit = failure.map_or(Exit::Done, |failure| {
                failure.explain_briefly();
                failure.exit()
            });
        }
        unblock(move || drop(engine)).await;
        exit
    }

    async fn turn(
        &mut self,
        engine: &mut QueryEnginePort,
        prompt: Prompt,
        mut line: Value,
        stop: &CancellationToken,
    ) -> (Option<TurnResult>, Option<Failure>) {
        let asker = Asker { peer: self.peer.clone(), steering: self.steering.clone(), stop: stop.clone() };
        // Dropping these withdraws the questions that are still open.
        let mut questions = JoinSet::new();
        let mut result = None;
        self.stream.permission_mode = self.steering.controls.mode();
        let on_event = |event: Event| {
            if let Some(line) = self.stream.line(&event) {
                self.peer.output.send(&line);
            }
            if let Some(text) = notice(&event) {
                terminal::tell(&text);
            }
            match event {
                Event::Started(start) if self.replays => {
                    line["session_id"] = json!(start.session_id);
                    line["isReplay"] = json!(true);
                    self.peer.output.send(&line);
                }
                Event::Permission(request) if self.asks_client => drop(questions.spawn(asker.clone().permit(request))),
                Event::Questions(request) if self.asks_client => drop(questions.spawn(asker.clone().answer(request))),
                Event::Finished(finished) => result = Some(finished),
                _ => {}
            }
        };
        let turn = turns::run(engine, &self.store, prompt, stop, on_event).await;
        (result, turn.map_or_else(|error| Some(error.into()), |turn| Failure::of_status(turn.status)))
    }
}
