//! One open session: a task that owns its engine, and takes the editor's requests for it in order.

use agent_client_protocol_schema::v1::{
    AvailableCommand, AvailableCommandsUpdate, Error, NewSessionResponse, PromptResponse, SessionUpdate, StopReason,
};
use qport::io::unblock;
use qport::{Config, Prompt, QueryEnginePort, Store, TurnStatus};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::options::Options;
use super::rpc::{Editor, error_of, respond};
use super::updates::{self, Reporter};
use crate::cli::serve::turns;

/// A request, with the ID to answer it under.
pub(super) struct Job(pub Value, pub Work);

pub(super) enum Work {
    /// Answers `session/new`, `session/resume` or, with a replay, `session/load`.
    Introduce {
        is_new: bool,
        replays: bool,
    },
    Prompt(Prompt, CancellationToken),
    Close,
}

pub(super) struct Session {
    pub editor: Editor,
    pub options: Options,
    pub config: Config,
    pub store: Store,
}

impl Session {
    /// Runs until it is closed, or no job can come any more.
    pub(super) async fn run(self, mut engine: QueryEnginePort, mut jobs: mpsc::UnboundedReceiver<Job>) {
        let mut closing = None;
        while let Some(Job(id, work)) = jobs.recv().await {
            match work {
                Work::Introduce { is_new, replays } => engine = self.introduce(engine, &id, is_new, replays).await,
                Work::Prompt(prompt, stop) => {
                    let mut reporter = Reporter::new(&self.editor, &self.options, &self.config.working_dir);
                    let turn = turns::run(&mut engine, &self.store, prompt, &stop, |event| reporter.event(event)).await;
                    reporter.finish().await;
                    engine = turns::save(engine, self.store.clone(), None, true).await;
                    updates::send_standing(&self.editor, &engine.overview());
                    let reason = if stop.is_cancelled() {
                        Ok(StopReason::Cancelled)
                    } else {
                        turn.map(|turn| stop_reason(turn.status))
                    };
                    respond(&self.editor.peer, &id, reason.map(PromptResponse::new).map_err(error_of));
                }
                Work::Close => closing = Some(id),
            }
        }
        // The editor hears of it only when the session's lock is free.
        unblock(move || drop(engine)).await;
        if let Some(id) = &closing {
            respond(&self.editor.peer, id, Ok(json!({})));
        }
    }

    async fn introduce(&self, engine: QueryEnginePort, id: &Value, is_new: bool, replays: bool) -> QueryEnginePort {
        let config = self.config.clone();
        let store = self.store.clone();
        let (engine, commands, transcript) = unblock(move || {
            let is_stored = store.has(engine.session_id());
            let transcript = (replays && is_stored).then(|| config.history()?.transcript(engine.session_id()));
            let commands = engine.commands();
            (engine, commands, transcript.transpose())
        })
        .await;
        let overview = engine.overview();
        match transcript {
            Ok(Some(transcript)) => {
                updates::replay(&self.editor, &self.config.working_dir, transcript.items, &overview.todos).await
            }
            Ok(None) => {}
            Err(error) => {
                respond(&self.editor.peer, id, Err::<(), Error>(error_of(error)));
                return engine;
            }
        }
        // `session/load` and `session/resume` get the answer of `session/new`, without the session's ID.
        let mut answer = json!(
            NewSessionResponse::new(self.editor.session.clone())
                .modes(self.options.modes())
                .config_options(self.options.menus())
        );
        answer.as_object_mut().filter(|_| !is_new).map(|fields| fields.shift_remove("sessionId"));
        respond(&self.editor.peer, id, Ok(answer));
        let commands = commands.into_iter().map(|command| AvailableCommand::new(command.name, command.description));
        self.editor.update(SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(commands.collect())));
        if !is_new {
            updates::send_standing(&self.editor, &overview);
        }
        engine
    }
}

fn stop_reason(status: TurnStatus) -> StopReason {
    match status {
        TurnStatus::MaxTurns | TurnStatus::MaxBudget => StopReason::MaxTurnRequests,
        TurnStatus::OutputLimit => StopReason::MaxTokens,
        TurnStatus::Refusal => StopReason::Refusal,
        TurnStatus::Interrupted => StopReason::Cancelled,
        _ => StopReason::EndTurn,
    }
}
