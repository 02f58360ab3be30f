//! Reads the editor's lines, and hands each to its session. Nothing here waits for a session or for the disk.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{self as acp, Error, ErrorCode, McpServer};
use qport::io::unblock;
use qport::{Config, QueryEnginePort, Store};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::options::{MODE, Options};
use super::rpc::{self, Editor, Message, error, error_of, parse, respond};
use super::session::{Job, Session, Work};
use super::{content, listing};
use crate::cli::failure::{Exit, Failure, Outcome};
use crate::cli::lookup;
use crate::cli::serve::peer::Peer;
use crate::cli::serve::stdio::{self, Output};
use crate::cli::settings::TurnFlags;
use crate::cli::signals::Signals;

/// What `session/new`, `session/load` and `session/resume` have in common.
/// The schema's own types would skip a server or a folder that they cannot read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Opening {
    session_id: Option<acp::SessionId>,
    cwd: PathBuf,
    #[serde(default)]
    mcp_servers: Vec<McpServer>,
    #[serde(default)]
    additional_directories: Vec<String>,
}

/// An engine that has been opened for the request with this ID, or why it could not be.
struct Opened(Job, Result<(acp::SessionId, QueryEnginePort, Config, Store), Failure>);

/// The way to a session's task.
struct Handle {
    jobs: mpsc::UnboundedSender<Job>,
    options: Options,
    editor: Editor,
    folder: PathBuf,
    /// Stops the prompts that have come so far.
    stop: CancellationToken,
}

struct Server {
    /// Without any settings loaded: those depend on each session's folder.
    base: Config,
    flags: Arc<TurnFlags>,
    peer: Peer,
    shows_notices: bool,
    sessions: HashMap<acp::SessionId, Handle>,
    openings: JoinSet<Opened>,
    tasks: JoinSet<()>,
}

pub(in crate::cli) async fn serve(base: Config, flags: TurnFlags) -> Outcome {
    let mut signals = Signals::listen()?;
    let mut lines = stdio::read_lines();
    let output = Output::open();
    let mut server = Server {
        base,
        flags: Arc::new(flags),
        peer: Peer::new(output.clone(), rpc::withdrawal),
        shows_notices: false,
        sessions: HashMap::new(),
        openings: JoinSet::new(),
        tasks: JoinSet::new(),
    };
    loop {
        tokio::select! {
            line = lines.recv() => match line {
                Some(line) => server.take(line),
                None => break,
            },
            Some(Ok(opened)) = server.openings.join_next() => server.adopt(opened),
            Some(_) = server.tasks.join_next() => {}
            () = output.gone.cancelled() => break,
            () = signals.next() => break,
        }
    }
    while let Some(Ok(opened)) = server.openings.join_next().await {
        server.adopt(opened);
    }
    for (_, handle) in server.sessions.drain() {
        handle.stop.cancel();
    }
    server.peer.end_input();
    while server.tasks.join_next().await.is_some() {}
    output.drain().await;
    Ok(Exit::Done)
}

impl Server {
    fn take(&mut self, line: Result<Value, String>) {
        match Message::of(line) {
            Ok(Message::Call { id: Some(id), method, params }) => {
                if let Some(outcome) = self.request(&id, &method, params).transpose() {
                    respond(&self.peer, &id, outcome);
                }
            }
            Ok(Message::Call { id: None, method, params }) => {
                let cancelled = parse::<acp::CancelNotification>(params).ok().filter(|_| method == "session/cancel");
                if let Some(handle) = cancelled.and_then(|cancelled| self.sessions.get_mut(&cancelled.session_id)) {
                    std::mem::take(&mut handle.stop).cancel();
                }
            }
            Ok(Message::Answer { id, answer }) => self.peer.answer(&id, answer),
            Err((id, error)) => respond(&self.peer, &id, Err::<(), _>(error)),
        }
    }

    fn session(&self, id: &acp::SessionId) -> Result<&Handle, Error> {
        self.sessions
            .get(id)
            .ok_or_else(|| error(ErrorCode::ResourceNotFound, format!("the session {id} is not open; load it first")))
    }

    /// The answer, or `None` if a task will give it.
    fn request(&mut self, id: &Value, method: &str, params: Value) -> Result<Option<Value>, Error> {
        let invalid = |failure: Failure| error(ErrorCode::InvalidParams, failure.to_string());
        match method {
            "initialize" => {
                let request: acp::InitializeRequest = parse(params)?;
                self.shows_notices =
                    request.client_capabilities.session.is_some_and(|session| session.notices.is_some());
                return Ok(Some(json!(introduction())));
            }
            "session/new" | "session/load" | "session/resume" => {
                let work = Work::Introduce { is_new: method == "session/new", replays: method == "session/load" };
                self.open(parse(params)?, Job(id.clone(), work)).map_err(invalid)?;
            }
            // The next prompt looks for credentials anew, and says if there still are none.
            "authenticate" => return Ok(Some(json!({}))),
            "session/list" => {
                let request = parse(params)?;
                let base = self.base.clone();
                let peer = self.peer.clone();
                let id = id.clone();
                self.tasks.spawn(async move {
                    respond(&peer, &id, unblock(|| listing::list(base, request)).await.map_err(error_of))
                });
            }
            "session/prompt" => {
                let request: acp::PromptRequest = parse(params)?;
                let handle = self.session(&request.session_id)?;
                let prompt = content::prompt_of(request.prompt).map_err(invalid)?;
                handle.send(Job(id.clone(), Work::Prompt(prompt, handle.stop.clone())));
            }
            "session/close" => {
                let request: acp::CloseSessionRequest = parse(params)?;
                let handle = self.session(&request.session_id)?;
                handle.stop.cancel();
                handle.send(Job(id.clone(), Work::Close));
                self.sessions.remove(&request.session_id);
            }
            "session/set_mode" => {
                let request: acp::SetSessionModeRequest = parse(params)?;
                self.session(&request.session_id)?.set(MODE, &request.mode_id.0).map_err(invalid)?;
                return Ok(Some(json!({})));
            }
            "session/set_config_option" => {
                let request: acp::SetSessionConfigOptionRequest = parse(params)?;
                let handle = self.session(&request.session_id)?;
                let value = request.value.as_value_id().map(ToString::to_string);
                handle.set(&request.config_id.0, &value.unwrap_or_default()).map_err(invalid)?;
                return Ok(Some(json!(acp::SetSessionConfigOptionResponse::new(handle.options.menus()))));
            }
            _ => return Err(error(ErrorCode::MethodNotFound, format!("qport does not support the method {method}"))),
        }
        Ok(None)
    }

    fn open(
        &mut self,
        Opening { session_id, cwd, mcp_servers, additional_directories }: Opening,
        job: Job,
    ) -> Result<(), Failure> {
        let is_new = matches!(job.1, Work::Introduce { is_new: true, .. });
        if !cwd.is_absolute() {
            return Err(Failure::usage("cwd must be an absolute path"));
        } else if session_id.is_some() == is_new {
            return Err(Failure::usage("a stored session needs a sessionId, and a new one takes none"));
        }
        if let Some(handle) = session_id.as_ref().and_then(|id| self.sessions.get(id)) {
            if handle.folder != cwd {
                return Err(Failure::usage(format!(
                    "the session is open in {}; close it first",
                    handle.folder.display()
                )));
            }
            handle.send(job);
            return Ok(());
        }
        let mut config = self.base.clone();
        let flags = Arc::clone(&self.flags);
        config.working_dir = cwd;
        config.allow_offline = false;
        config.mcp_configs.extend(content::servers_json(mcp_servers)?);
        let open = move || {
            let mut config = flags.configure(config)?;
            config.additional_directories.extend(additional_directories);
            let store = config.store()?;
            let engine = match &session_id {
                Some(id) => open_when_free(config.clone(), &lookup::resolve(&store, &id.0, || Some(config.clone()))?),
                None => QueryEnginePort::from_workspace(config.clone()),
            }?;
            // The editor goes on with the name that it has used, which may be a title or a prefix.
            let name = session_id.unwrap_or_else(|| acp::SessionId::new(engine.session_id().as_str()));
            Ok((name, engine, config, store))
        };
        self.openings.spawn_blocking(move || Opened(job, open()));
        Ok(())
    }

    fn adopt(&mut self, Opened(job, opened): Opened) {
        let (session, engine, config, store) = match opened {
            Ok(opened) => opened,
            Err(failure) => return respond(&self.peer, &job.0, Err::<(), _>(error_of(failure))),
        };
        let editor = Editor { peer: self.peer.clone(), session: session.clone(), shows_notices: self.shows_notices };
        let options = Options::new(engine.controls(), engine.overview().model);
        let (jobs, queue) = mpsc::unbounded_channel();
        let folder = config.working_dir.clone();
        self.tasks
            .spawn(Session { editor: editor.clone(), options: options.clone(), config, store }.run(engine, queue));
        let handle = Handle { jobs, options, editor, folder, stop: CancellationToken::new() };
        handle.send(job);
        self.sessions.insert(session, handle);
    }
}

impl Handle {
    fn send(&self, job: Job) {
        if let Err(mpsc::error::SendError(Job(id, _))) = self.jobs.send(job) {
            respond(
                &self.editor.peer,
                &id,
                Err::<(), _>(error(ErrorCode::InternalError, "the session has ended; close it and load it again")),
            );
        }
    }

    fn set(&self, option: &str, value: &str) -> Result<(), Failure> {
        self.options.set(option, value).map(|()| self.options.report_mode(&self.editor))
    }
}

/// The editor may just have closed the session, whose last turn then takes a moment to end.
fn open_when_free(config: Config, id: &qport::SessionId) -> qport::Result<QueryEnginePort> {
    let deadline = Instant::now() + Duration::from_secs(2);
    loop {
        match QueryEnginePort::from_saved_session(config.clone(), id) {
            Err(qport::Error::Busy { .. }) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20))
            }
            opened => return opened,
        }
    }
}

fn introduction() -> acp::InitializeResponse {
    let sessions = acp::SessionCapabilities::new()
        .list(acp::SessionListCapabilities::new())
        .resume(acp::SessionResumeCapabilities::new())
        .close(acp::SessionCloseCapabilities::new())
        .additional_directories(acp::SessionAdditionalDirectoriesCapabilities::new());
    let capabilities = acp::AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
        .mcp_capabilities(acp::McpCapabilities::new().http(true))
        .session_capabilities(sessions);
    acp::InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .auth_methods(vec![acp::AuthMethod::Agent(
            acp::AuthMethodAgent::new("credentials", "Use an API key, or Claude Code's sign-in").description(
                "Set ANTHROPIC_API_KEY in this agent's settings and start it again, or run `claude auth login`",
            ),
        )])
        .agent_info(acp::Implementation::new("qport", env!("CARGO_PKG_VERSION")))
}
