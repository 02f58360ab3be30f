//! Answers one hook of Claude Code's. Whatever goes wrong, it answers in time, and decides nothing but its own tool's permission.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::input::{HookEvent, HookInput, Start, StopInput};
use super::project::Project;
use super::reply::{HookReply, Specific, SyncRequest};
use super::{missed, recall, sync};
use crate::config::Config;
use crate::error::Input;
use crate::record::recording::{Entry, Event};
use crate::record::remote::Push;
use crate::record::store::{Journal, Mark, Source, Survives};
use crate::session::{SessionId, TurnStatus};
use crate::system::process::{Environment, ProcessId};
use crate::system::text::{Redaction, mend_surrogates};
use crate::{Error, Result};

/// A scan of the work tree is given up after this long. Only the first one of a very large tree comes near it.
const SCAN_TIMEOUT: Duration = Duration::from_secs(8);
/// What is still not done after this further time is left behind.
const GRACE: Duration = Duration::from_secs(2);
/// A long turn is taken into the store this often.
const SYNC_INTERVAL: SignedDuration = SignedDuration::from_secs(30);
/// Claude Code sets this under `--no-session-persistence`.
const SAVES_NOTHING: &str = "CLAUDE_CODE_STARTER_SAVES_NOTHING";

/// One hook at work.
pub(super) struct Hook<'a> {
    pub input: &'a HookInput,
    pub project: &'a Project,
    pub journal: Journal,
    pub redaction: Redaction,
    pub source: Source,
    pub at: Timestamp,
    pub cancel: CancellationToken,
    pub reply: &'a mut HookReply,
}

/// Records what the hook's `input` tells, and returns what to answer. `config` has the hook's environment.
///
/// It returns within ten seconds. If its work is stuck, that goes on in a thread, so the host should exit soon.
pub fn answer_hook(config: &Config, mut input: Vec<u8>) -> HookReply {
    let at = Timestamp::now();
    mend_surrogates(&mut input);
    let input = serde_json::from_slice::<HookInput>(&input);
    let session = input.as_ref().ok().map(|input| input.session_id.clone());
    let folder = project_folder(&config.env, input.as_ref().ok());
    let cancel = CancellationToken::new();
    let (sender, receiver) = mpsc::channel();
    let work = {
        let config = config.clone();
        let folder = folder.clone();
        let cancel = cancel.clone();
        move || {
            let mut reply = HookReply::default();
            let unknown = |error| Error::invalid(Input::File, format!("a hook's input is not as expected: {error}"));
            let outcome =
                input.map_err(unknown).and_then(|input| answer(config, &folder, &input, at, cancel, &mut reply));
            // Nobody listens once the time is up.
            let _ = sender.send((reply, outcome));
        }
    };
    let answered = std::thread::Builder::new().spawn(work).ok().and_then(|_| {
        receiver.recv_timeout(SCAN_TIMEOUT).ok().or_else(|| {
            cancel.cancel();
            receiver.recv_timeout(GRACE).ok()
        })
    });
    let (mut reply, cause) = match answered {
        Some((reply, Ok(()))) => return reply,
        Some((reply, Err(error))) => (reply, error.to_string()),
        None => (HookReply::default(), "a hook ran out of time".to_owned()),
    };
    if missed::note(&config.env, session, &folder) {
        reply.system_message = Some(format!(
            "qport: {cause}. The conversation will be recorded later, but its commands cannot be undone."
        ));
    }
    reply
}

/// The folder in which the session began. The working folder follows each `cd`.
fn project_folder(env: &Environment, input: Option<&HookInput>) -> PathBuf {
    env.get("CLAUDE_PROJECT_DIR").map(PathBuf::from).or_else(|| Some(input?.cwd.clone())).unwrap_or_default()
}

pub(super) fn claude_process(env: &Environment) -> ProcessId {
    env.get("CLAUDE_PID").and_then(|number| number.parse().ok()).map_or_else(ProcessId::parent, ProcessId::of)
}

fn answer(
    config: Config,
    folder: &Path,
    input: &HookInput,
    at: Timestamp,
    cancel: CancellationToken,
    reply: &mut HookReply,
) -> Result<()> {
    // The `cli` backend records its turns by itself.
    if input.session_id.is_native_copy() || input.is_of_side_agent() || matches!(input.event, HookEvent::Other) {
        return Ok(());
    }
    let project = &Project::open(&config, folder)?;
    if let HookEvent::PreToolUse(call) = &input.event {
        reply.hook_specific_output = recall::permission(call, &input.session_id, &project.config);
    }
    let journal = project.store.journal(input.session_id.clone());
    if !project.config.record && matches!(input.event, HookEvent::UserPromptSubmit { .. }) {
        project.store.leave_out(&journal.session_id());
    }
    if !project.config.records() || project.config.env.is_on(SAVES_NOTHING) {
        return Ok(());
    }
    let source = Source { process: claude_process(&project.config.env), transcript: input.transcript_path.clone() };
    Hook { input, project, journal, redaction: project.quick_redaction(), source, at, cancel, reply }.run()
}

impl Hook<'_> {
    fn run(&mut self) -> Result<()> {
        match &self.input.event {
            HookEvent::SessionStart { source: Start::Compact } => self.remind(),
            HookEvent::SessionStart { source } => self.open(*source),
            HookEvent::UserPromptSubmit { prompt } => self.prompt(prompt),
            HookEvent::PreToolUse(call) if !call.is_of_mod() => self.before_call(call),
            HookEvent::PermissionRequest => self.journal.set_mark(Mark::Dialog, &self.at),
            HookEvent::CallWait { tool_use_id } => self.journal.set_mark(Mark::Waiting, tool_use_id),
            HookEvent::CallStart { tool_use_id } => self.look_again(tool_use_id),
            HookEvent::PostToolUse(call) | HookEvent::PostToolUseFailure(call) if !call.is_of_mod() => {
                self.after_call(call)
            }
            HookEvent::PostToolBatch { tool_calls } => self.after_batch(tool_calls).and_then(|()| self.sync_if_due()),
            HookEvent::Stop(stop) | HookEvent::SubagentStop(stop) => self.rest(Some(stop), TurnStatus::Success),
            HookEvent::StopFailure => self.rest(None, TurnStatus::Error),
            HookEvent::Interrupt => self.finish_interrupted().and(self.rest(None, TurnStatus::Interrupted)),
            // The summary is empty if the compaction was qport's.
            HookEvent::PostCompact { compact_summary: Some(summary) } if !summary.is_empty() => {
                self.add(Event::Compacted { summary: self.redaction.apply(summary) }, Survives::Kill)
            }
            HookEvent::SessionEnd { reason } => self.close(reason.as_deref() == Some("clear")),
            HookEvent::Compact { is_in_turn, window } => self.compact(*is_in_turn, *window),
            HookEvent::Rewind { line, step } => self.rewind(line, *step),
            _ => Ok(()),
        }
    }

    pub(super) fn add(&self, event: Event, survives: Survives) -> Result<()> {
        let is_of_turn = matches!(event, Event::Prompt { .. } | Event::Rest { .. }) && self.input.agent_id.is_none();
        let entry = Entry {
            agent: self.input.agent_id.clone(),
            title: self.input.session_title.as_ref().map(|title| self.redaction.apply(title)),
            checkout: is_of_turn.then(|| self.work_tree().checkout()).flatten(),
            ..Entry::new(self.at, self.source.clone(), event)
        };
        self.journal.add(&entry, entry.at, survives)
    }

    pub(super) fn tell_claude(&mut self, text: Option<String>) {
        self.reply.hook_specific_output = text.map(|additional_context| Specific::SessionStart { additional_context });
    }

    pub(super) fn request_sync(&mut self) -> &mut SyncRequest {
        let folder = self.project.workspace.cwd().to_owned();
        let session = self.input.session_id.to_string();
        self.reply.sync.insert(SyncRequest { folder, session, sweeps: false, is_urgent: false })
    }

    /// The name under which the end of a session tells the start of the next one in the same process.
    fn clearing(&self) -> String {
        format!("cleared-{}.json", self.source.process.number)
    }

    fn open(&mut self, start: Start) -> Result<()> {
        self.request_sync().sweeps = true;
        self.reply.system_message = sync::take_notice(&self.project.store);
        let cleared: Option<SessionId> =
            self.project.store.take_cached(&self.clearing()).filter(|_| start == Start::Clear);
        let told = match (start, &cleared) {
            (Start::Resume, _) => self.drift(),
            (_, Some(before)) => self.pins_of(before),
            _ => None,
        };
        self.tell_claude(told);
        self.add(Event::Opened { cleared }, Survives::Kill)?;
        self.journal.clear_mark(Mark::Job)
    }

    fn prompt(&mut self, prompt: &str) -> Result<()> {
        let id = self.input.prompt_id.clone();
        let is_queued = id.is_some() && self.journal.mark::<String>(Mark::Prompt) == id;
        let idle_pin = self.idle_pin(prompt);
        self.add(Event::Prompt { id: id.clone(), text: self.redaction.apply(prompt), is_queued }, Survives::PowerCut)?;
        self.reply.system_message = idle_pin.or_else(|| sync::take_notice(&self.project.store));
        self.tell_of_rewind();
        self.journal.set_mark(Mark::Prompt, &id)?;
        self.journal.set_mark(Mark::Synced, &self.at)
    }

    fn sync_if_due(&mut self) -> Result<()> {
        let config = &self.project.config;
        let is_recent = |last: Timestamp| self.at.duration_since(last).abs() < SYNC_INTERVAL;
        if self.journal.mark(Mark::Synced).is_some_and(is_recent)
            && (config.push != Push::Call || config.remote.is_none())
        {
            return Ok(());
        }
        self.request_sync();
        self.journal.set_mark(Mark::Synced, &self.at)
    }

    fn rest(&mut self, stop: Option<&StopInput>, status: TurnStatus) -> Result<()> {
        let answer = stop.and_then(|stop| stop.last_assistant_message.as_ref()).filter(|text| !text.trim().is_empty());
        let answer = answer.map(|text| self.redaction.apply(text));
        self.add(Event::Rest { prompt: self.input.prompt_id.clone(), answer, status: Some(status) }, Survives::Kill)?;
        self.request_sync();
        stop.map_or(Ok(()), |stop| self.abandon_calls(&stop.background_tasks))
    }

    fn close(&mut self, is_cleared: bool) -> Result<()> {
        self.add(Event::Closed, Survives::Kill)?;
        if is_cleared {
            self.project.store.write_cached(&self.clearing(), &self.journal.session_id());
        }
        let config = &self.project.config;
        let is_script = config.env.get("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"));
        let is_urgent = is_script && config.remote.is_some() && config.push != Push::Never;
        let request = self.request_sync();
        request.sweeps = true;
        request.is_urgent = is_urgent;
        self.abandon_calls(&[])
    }
}
