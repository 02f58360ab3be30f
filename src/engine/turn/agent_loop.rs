//! Has an agent run the turn, while the transcript and the gate stay qport's.

use std::collections::HashMap;
use std::path::PathBuf;

use async_trait::async_trait;

use super::news::follow_host;
use super::parts::Turn;
use crate::backend::claude_code::tools::{access_of, touched_by};
use crate::backend::model::{Progress, ProgressSink, Reply};
use crate::backend::{Agent, AgentHost, AgentOutcome, AgentTask, Objection, Permit};
use crate::engine::assembly::agent_guards;
use crate::engine::compact::Occasion;
use crate::engine::gate::{Admission, Admitted};
use crate::policy::permission::{Access, PermissionMode};
use crate::record::store::Writer;
use crate::session::context::{Request, RequestMessage, decisions, note_block, reminder};
use crate::session::{Block, Kind, Message, NativeSession, Role, StopReason, ToolResult, ToolUse, TurnStatus};
use crate::system::blocking::unblock;
use crate::tools::Outcome;
use crate::{Result, WarningKind};

/// An agent takes no message while it runs, so what was queued meanwhile starts it again.
pub(super) async fn run(turn: &mut Turn<'_>, agent: &mut dyn Agent) -> Result<TurnStatus> {
    loop {
        let status = run_to_end(turn, agent).await?;
        let prompts = turn.recorder.session().head.metadata.turn_count;
        if status == TurnStatus::Success && turn.recorder.has_queued() {
            follow_host(turn).await?;
        }
        if turn.recorder.session().head.metadata.turn_count == prompts {
            return Ok(status);
        }
    }
}

/// Starts the agent again as often as it has to be stopped in the middle of its work.
async fn run_to_end(turn: &mut Turn<'_>, agent: &mut dyn Agent) -> Result<TurnStatus> {
    let mut restart_note = None;
    loop {
        if let Some(status) = turn.make_room(0).await? {
            return Ok(status);
        }
        let (status, note) = run_once(turn, agent, restart_note).await?;
        if note.is_none() {
            return Ok(status);
        } else if let Some(status) = turn.reason_to_stop() {
            return Ok(status);
        }
        restart_note = note;
    }
}

/// Returns how the run ended, and its [`AgentOutcome::restart_note`].
async fn run_once(
    turn: &mut Turn<'_>,
    agent: &mut dyn Agent,
    restart_note: Option<String>,
) -> Result<(TurnStatus, Option<String>)> {
    if turn.setup.config.guards.sandbox.excludes_commands {
        turn.setup.permissions.require_rules_in_sandbox();
    }
    let messages = turn.recorder.with_writer(|writer| Request::portable_messages(writer.session())).await;
    let store = turn.setup.store.clone();
    let scratch_folder = turn.recorder.with_writer(move |writer| store.scratch_folder(writer.session().id())).await?;
    let mut task = task_for(turn, messages, scratch_folder);
    task.input.extend(restart_note.map(|note| note_block("restart", &note)));
    let before = turn.budget.spent();
    let budget = turn.budget.clone();
    let mut host = Host { turn, running: HashMap::new(), refusals: HashMap::new(), unrelayed: Vec::new() };
    let AgentOutcome { status, native, spent, restart_note } = budget.timed(agent.run_turn(task, &mut host)).await?;

    let recorder = &mut turn.recorder;
    recorder.is_answer_open = false;
    if let Some((usage, cost)) = spent {
        // The agent's total includes the replies, which have been charged one by one.
        let now = turn.budget.spent();
        recorder.spend(usage.less(now.usage.less(before.usage)), cost.less(now.cost.less(before.cost)))?;
    }
    recorder.with_writer(Writer::close_open_turn).await?;
    let last_message = recorder.session().head.metadata.message_count;
    let ends_in_reply = recorder.session().messages.last().is_some_and(|last| matches!(last.kind, Kind::Reply(_)));
    recorder.settings.native_session =
        native.filter(|_| ends_in_reply).map(|native| NativeSession { last_message, ..native });
    recorder.store_settings()?;
    Ok((status?, restart_note))
}

/// Splits the context into the history, which the agent resumes, and the input that it is to answer.
fn task_for(turn: &Turn<'_>, mut history: Vec<RequestMessage>, scratch_folder: PathBuf) -> AgentTask {
    let is_input = |message: &&RequestMessage| {
        message.role == Role::User && !matches!(message.content.first(), Some(Block::ToolResult(_)))
    };
    let input = history.split_off(history.len() - history.iter().rev().take_while(is_input).count());

    let session = turn.recorder.session();
    let shapes_history = |message: &Message| {
        matches!(message.kind, Kind::Reply(_) | Kind::ToolResult { .. }) || message.preamble.is_some()
    };
    let last_message = session.live().rfind(|(_, message)| shapes_history(message)).map(|(number, _)| number);
    AgentTask {
        session_id: session.id().clone(),
        scratch_folder,
        instructions: session.preamble().map(|preamble| preamble.system.clone()).unwrap_or_default(),
        history,
        native: turn
            .recorder
            .settings
            .native_session
            .clone()
            .filter(|native| Some(native.last_message) == last_message),
        input: input.into_iter().flat_map(|message| message.content).collect(),
        model: turn.model.id.clone(),
        models: turn.setup.models.clone(),
        effort: turn.model.effort(),
        is_planning: turn.setup.permissions.is_planning(),
        guards: agent_guards(turn.setup),
        max_turns: turn.setup.config.max_turns,
        redaction: turn.redaction.clone(),
        cancel: turn.cancel.clone(),
    }
}

/// The turn, as an agent sees it.
struct Host<'t, 'a> {
    turn: &'t mut Turn<'a>,
    /// The calls that were admitted and have no result yet, by their IDs.
    running: HashMap<String, Box<Admitted>>,
    /// The results of calls that the user has refused with a reason, by their IDs. The agent would wrap them in its own words.
    refusals: HashMap<String, ToolResult>,
    /// The user's reasons for refusing calls of the agent's own subagents. The next subagent's report takes them along.
    unrelayed: Vec<String>,
}

impl Host<'_, '_> {
    fn refuse(&mut self, call: &ToolUse, told: String) -> Permit {
        let Some(decision) = decisions::in_refusal(call, &told) else { return Permit::Refused(told) };
        let session = self.turn.recorder.session();
        if session.live().any(|(_, message)| message.calls().any(|own| own.id == call.id)) {
            self.refusals.insert(call.id.clone(), ToolResult::error(&call.id, &told));
        } else {
            self.unrelayed.push(decision);
        }
        Permit::Refused(told)
    }
}

impl ProgressSink for Host<'_, '_> {
    fn progress(&mut self, progress: Progress<'_>) -> Result<()> {
        self.turn.recorder.progress(progress)
    }
}

#[async_trait]
impl AgentHost for Host<'_, '_> {
    fn reply(&mut self, reply: Reply) -> Result<()> {
        let recorder = &mut self.turn.recorder;
        let has_text = recorder.is_answer_open || !reply.text().trim().is_empty();
        let is_cut = reply.info.stop_reason == Some(StopReason::MaxTokens);
        self.turn.budget.count_request();
        recorder.store_reply(reply)?;
        // The agent asks for the rest by itself.
        recorder.is_answer_open = is_cut && has_text;
        Ok(())
    }

    fn shell_is_in(&mut self, folder: PathBuf) {
        self.turn.gate.agent_folder = Some(folder);
    }

    async fn permit(&mut self, call: &ToolUse) -> Result<Permit> {
        let Turn { gate, recorder, setup, .. } = &mut *self.turn;
        Ok(match gate.admit(recorder, call, |call| Ok((access_of(call, &setup.workspace), ()))).await? {
            Admission::Granted(admitted, ()) => {
                let input = admitted.call.input.clone();
                self.running.insert(call.id.clone(), admitted);
                Permit::Granted(input)
            }
            Admission::Refused(refusal) => self.refuse(call, refusal.to_string()),
        })
    }

    async fn confirm(&mut self, call: &ToolUse, objection: Objection) -> Permit {
        let Objection { reason, holds_in_every_mode } = objection;
        let is_bypassed = self.turn.setup.permissions.policy().mode == PermissionMode::BypassPermissions;
        let is_confirmed = self
            .running
            .get(&call.id)
            .is_some_and(|admitted| admitted.is_confirmed && admitted.call.input == call.input);
        if is_confirmed || (is_bypassed && !holds_in_every_mode) {
            return Permit::Granted(call.input.clone());
        }
        match self.turn.gate.confirm(&mut self.turn.recorder, call, reason).await {
            Ok(()) => Permit::Granted(call.input.clone()),
            Err(refusal) => {
                if let Some(admitted) = self.running.get_mut(&call.id) {
                    admitted.was_refused = true;
                }
                self.refuse(call, refusal.to_string())
            }
        }
    }

    async fn subagent_call_ended(&mut self, id: &str) {
        if let Some(admitted) = self.running.remove(id) {
            self.turn.gate.release(&mut self.turn.recorder, *admitted).await;
        }
    }

    async fn tool_result(&mut self, result: ToolResult) -> Result<()> {
        let result = self.refusals.remove(&result.tool_use_id).unwrap_or(result);
        let Turn { gate, recorder, setup, compactor, .. } = &mut *self.turn;
        let Some(admitted) = self.running.remove(&result.tool_use_id) else {
            recorder.store_result(result, None)?;
            recorder.report_redactions();
            return Ok(());
        };
        let mut outcome = Outcome { content: result.content, is_error: result.is_error, ..Outcome::default() };
        if matches!(admitted.access, Access::Subagent(_)) {
            outcome.decisions = std::mem::take(&mut self.unrelayed);
        }
        if !outcome.is_error {
            let tool = admitted.call.name.clone();
            let access = admitted.access.clone();
            let workspace = setup.workspace.clone();
            outcome.touched.extend(unblock(move || touched_by(&tool, &access, &workspace)).await);
        }
        gate.complete(recorder, *admitted, outcome, compactor.plan().output_bytes).await.map(drop)
    }

    async fn compacted(&mut self, summary: &str) -> Result<Option<String>> {
        self.turn.compactor.compact(&mut self.turn.recorder, Occasion::Mirrored { summary }).await?;
        let opening = self.turn.recorder.session().live().next().map(|(_, message)| message.kind.clone());
        let Some(Kind::Compaction(compaction)) = opening else { return Ok(None) };
        Ok(unblock(move || reminder(&compaction)).await)
    }

    fn reason_to_stop(&self) -> Option<TurnStatus> {
        self.turn.reason_to_stop().filter(|status| matches!(status, TurnStatus::MaxBudget | TurnStatus::StoppedByHook))
    }

    fn warn(&mut self, warning: String) {
        self.turn.recorder.warn(WarningKind::Model, warning);
    }
}
