//! Answers a client's lines, during its turns too.

use std::collections::VecDeque;

use qport::claude_code::wire::{Control, Initialize, ToCli};
use qport::io::unblock;
use qport::{Config, PermissionMode};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::flags::SdkFlags;
use super::input::Input;
use super::permissions::Steering;
use super::runner::{Job, Runner};
use super::setup;
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::render::json::{self, Stream};
use crate::cli::serve::peer::Peer;
use crate::cli::serve::stdio::{self, Output};
use crate::cli::settings::MODELS;
use crate::cli::signals::Signals;
use crate::cli::terminal;
use crate::cli::turn::{self, Prepared};

type Prepare = dyn FnOnce(Config) -> Result<Prepared, Failure> + Send;

/// What the command line has asked for.
pub(in crate::cli) struct Launch {
    /// Without any settings loaded: the client may have more to add.
    pub base: Config,
    /// Loads them, applies the flags and finds the session. It is used up by the one session.
    pub prepare: Option<Box<Prepare>>,
    /// The MCP servers that run inside the client.
    pub own_servers: Vec<String>,
    pub has_partial_messages: bool,
    pub flags: SdkFlags,
}

/// The session, once the client has said how to set it up.
struct Opened {
    steering: Steering,
    jobs: mpsc::UnboundedSender<Job>,
    runner: JoinHandle<Exit>,
    _scratch: Option<tempfile::TempDir>,
}

struct Server {
    launch: Launch,
    peer: Peer,
    opened: Option<Opened>,
    /// The ID and the token of each message whose turn may not have ended, oldest first.
    unfinished: VecDeque<(Value, CancellationToken)>,
    /// Stops every turn.
    shutdown: CancellationToken,
}

/// Tells a client, in its protocol, why there will be no session.
pub(in crate::cli) fn refuse_to_start(failure: &Failure) -> Exit {
    // There is nowhere left to report a failure to print.
    let _ = terminal::print_json(&json::failure_without_turn(failure, None));
    failure.report(false)
}

pub(in crate::cli) async fn serve(launch: Launch) -> Outcome {
    let mut signals = Signals::listen()?;
    let mut lines = stdio::read_lines();
    let output = Output::open();
    let shutdown = output.gone.child_token();
    let on_signal = shutdown.clone();
    tokio::spawn(async move {
        signals.next().await;
        on_signal.cancel();
    });
    let peer = Peer::new(output.clone(), |request_id| json!(Control::<()>::Cancel { request_id }));
    let mut server = Server { launch, peer, opened: None, unfinished: VecDeque::new(), shutdown: shutdown.clone() };
    let mut exit = Exit::Done;
    while let Some(line) = shutdown.run_until_cancelled(lines.recv()).await.flatten() {
        if let Err(failure) = server.take(line.and_then(Input::of)).await {
            output.send(&json::failure_without_turn(&failure, None));
            exit = failure.report(false);
            break;
        }
    }
    // The end of the input stops no turn: a client may close it right after its prompt.
    server.peer.end_input();
    if let Some(Opened { jobs, runner, _scratch, .. }) = server.opened {
        drop(jobs);
        exit = runner.await.map_err(std::io::Error::from)?;
    }
    output.drain().await;
    Ok(exit)
}

impl Server {
    /// An error means that the session cannot be opened as the client wants it.
    async fn take(&mut self, input: Result<Input, String>) -> Result<(), Failure> {
        match input {
            Ok(Input::Request { id, request }) if self.opened.is_none() && request["subtype"] == "initialize" => {
                let request =
                    Initialize::deserialize(&request).map_err(|error| Failure::usage(format!("initialize: {error}")));
                let opened = async {
                    let mut request = request?;
                    request.other.remove("subtype");
                    self.open(request).await
                };
                let opened = opened.await;
                self.peer.output.send(&Control::answer(id, opened.as_ref().cloned().map_err(Failure::to_string)));
                opened?;
            }
            Ok(Input::Request { id, request }) => {
                self.open_plainly().await?;
                let answer = self.control(&request);
                self.peer.output.send(&Control::answer(id, answer));
            }
            Ok(Input::Message { prompt, line }) => {
                self.open_plainly().await?;
                let stop = self.shutdown.child_token();
                self.unfinished.retain(|(_, stop)| !stop.is_cancelled());
                self.unfinished.push_back((line["uuid"].clone(), stop.clone()));
                // The runner lives until this sender is dropped.
                if let Some(opened) = &self.opened {
                    let _ = opened.jobs.send(Job { prompt, line, stop });
                }
            }
            Ok(Input::Answer { id, answer }) => self.peer.answer(&id, answer),
            Ok(Input::Nothing) => {}
            Err(error) => {
                terminal::error(&error);
                self.peer.output.send(&json!({"type": "system", "subtype": "input_error", "error": error}));
            }
        }
        Ok(())
    }

    fn control(&mut self, request: &Value) -> Result<Value, String> {
        let steering = &self.opened.as_ref().ok_or("there is no session")?.steering;
        let name = request["subtype"].as_str().unwrap_or_default();
        match ToCli::deserialize(request).map_err(|error| format!("{name}: {error}"))? {
            ToCli::Initialize(_) => Err("initialize must come first, and once".to_owned()),
            ToCli::Interrupt { cancel_queued } => {
                self.unfinished.retain(|(_, stop)| !stop.is_cancelled());
                let count = if cancel_queued { self.unfinished.len() } else { self.unfinished.len().min(1) };
                for (_, stop) in self.unfinished.drain(..count) {
                    stop.cancel();
                }
                Ok(
                    json!({"still_queued": self.unfinished.iter().filter_map(|(id, _)| id.as_str()).collect::<Vec<_>>()}),
                )
            }
            ToCli::SetModel { model } => {
                let chosen = steering.controls.set_model(model.as_deref().unwrap_or("default"));
                chosen.map(|model| json!({"model": model})).map_err(|error| error.to_string())
            }
            ToCli::SetPermissionMode { mode } => steering.set_mode(mode).map(|()| json!({"mode": mode})),
            ToCli::Other => Err(format!("qport does not support the request {name}")),
        }
    }

    /// A client need not send `initialize`.
    async fn open_plainly(&mut self) -> Result<(), Failure> {
        if self.opened.is_some() { Ok(()) } else { self.open(Initialize::default()).await.map(drop) }
    }

    /// Returns the answer to `initialize`.
    async fn open(&mut self, request: Initialize) -> Result<Value, Failure> {
        let prepare = self.launch.prepare.take().ok_or_else(|| Failure::usage("the session is open already"))?;
        let Launch { base, own_servers, has_partial_messages, flags, .. } = &self.launch;
        let mut base = base.clone();
        let title = request.title.clone();
        // A refusal must come before `prepare`, which may store a fork.
        setup::before_loading(&request, own_servers, &mut base, &self.peer).map_err(Failure::usage)?;
        let Prepared { mut config, session, scratch } = unblock(|| prepare(base)).await?;
        setup::after_loading(request, &mut config);
        let stream = Stream::new(*has_partial_messages, &config);
        let store = config.store()?;
        let may_bypass =
            flags.allow_dangerously_skip_permissions || config.permission_mode == PermissionMode::BypassPermissions;
        let engine = unblock(move || turn::engine_for(config, session.as_ref())).await?;
        let describe = |qport::turn::CommandInfo { name, description, .. }| json!({"name": name, "description": description, "argumentHint": ""});
        let commands: Vec<_> = engine.commands().into_iter().map(describe).collect();
        let steering = Steering { controls: engine.controls(), may_bypass };
        let (jobs, queue) = mpsc::unbounded_channel();
        let runner = Runner {
            peer: self.peer.clone(),
            steering: steering.clone(),
            stream,
            store,
            is_store_lasting: scratch.is_none(),
            title,
            asks_client: flags.permission_prompt_tool.is_some(),
            replays: flags.replay_user_messages,
        };
        self.opened =
            Some(Opened { steering, jobs, runner: tokio::spawn(runner.run(engine, queue)), _scratch: scratch });
        let models = MODELS.map(|name| json!({"value": name, "displayName": name, "description": ""}));
        Ok(json!({
            "commands": commands, "models": models, "agents": [], "account": {},
            "output_style": "default", "available_output_styles": ["default"],
            "hooks_applied": true, "settings_applied": true, "mcp_servers_applied": true, "hook_on_failure_supported": true,
        }))
    }
}
