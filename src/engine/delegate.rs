//! Has an agent run the turn, and keeps the transcript and the permissions ours.

use std::collections::HashMap;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::compact::Occasion;
use super::marks::Stamps;
use super::relay::Relay;
use super::turn::Turn;
use super::{Event, Question, QuestionRequest, Suggestion, ToolCall};
use crate::Result;
use crate::claude_code::tools::{access_of, touched_by};
use crate::claude_code::{AgentHost, AgentOutcome, AgentTask, Permit};
use crate::context::{Request, RequestMessage, pins_block};
use crate::model::{Progress, ProgressSink, Reply};
use crate::permission::{Access, PermissionMode};
use crate::session::{Block, Extra, Kind, Message, NativeSession, Role, StopReason, ToolResult, ToolUse, TurnStatus};

impl Turn<'_> {
    pub(super) async fn delegate(&mut self) -> Result<TurnStatus> {
        if self.reason_to_stop().is_none() {
            self.compact_if_needed(0).await?;
        }
        if let Some(status) = self.reason_to_stop() {
            return Ok(status);
        }
        // Through the screen, qport does not see calls coming.
        if matches!(&self.engine.driver, super::Driver::Agent(agent) if !agent.asks_before_calls()) {
            self.checkpoint();
        }
        let task = self.task();
        let (usage_before, cost_before) = (self.result.usage, self.result.cost);
        // The backend leaves the engine while it runs, so that dropping this future ends its process.
        let mut driver = std::mem::take(&mut self.engine.driver);
        let super::Driver::Agent(agent) = &mut driver else { return Ok(TurnStatus::Offline) };
        let outcome = agent
            .run_turn(
                task,
                &mut Supervisor { turn: self, position: 0, running: HashMap::new(), cut_text: String::new() },
            )
            .await;
        self.engine.driver = driver;
        let AgentOutcome { status, native, spent } = outcome?;

        if let Some((usage, cost)) = spent {
            self.spend(
                usage.less(self.result.usage.less(usage_before)),
                cost.less(self.result.cost.less(cost_before)),
            )?;
        }
        self.engine.writer.close_open_turn()?;
        let last_message = self.session().head.metadata.message_count;
        let ends_in_reply = self.session().messages.last().is_some_and(|last| matches!(last.kind, Kind::Reply(_)));
        self.settings.native_session =
            native.filter(|_| ends_in_reply).map(|native| NativeSession { last_message, ..native });
        self.store_settings()?;
        status
    }

    fn task(&self) -> AgentTask {
        let (session, config) = (self.session(), &self.engine.config);
        let mut history = Request::portable_messages(session);
        let is_input = |message: &&RequestMessage| {
            message.role == Role::User && !matches!(message.content.first(), Some(Block::ToolResult(_)))
        };
        let input = history.split_off(history.len() - history.iter().rev().take_while(is_input).count());

        let shapes_history = |message: &Message| {
            matches!(message.kind, Kind::Reply(_) | Kind::ToolResult { .. }) || message.preamble.is_some()
        };
        let last_message = session.live().rfind(|(_, message)| shapes_history(message)).map(|(number, _)| number);
        AgentTask {
            instructions: session.preamble().map(|preamble| preamble.system.clone()).unwrap_or_default(),
            history,
            native: self.settings.native_session.clone().filter(|native| Some(native.last_message) == last_message),
            input: input.into_iter().flat_map(|message| message.content).collect(),
            model: self.model.clone(),
            effort: config.effort,
            is_planning: config.permission_mode == PermissionMode::Plan,
            max_turns: config.max_turns,
            redaction: self.redaction.clone(),
            cancel: self.cancel.clone(),
        }
    }
}

/// The turn, as an agent sees it.
struct Supervisor<'t, 'a> {
    turn: &'t mut Turn<'a>,
    /// The relay's place in the text that was shown.
    position: usize,
    /// The calls that were let through, with the files as they were before a command.
    running: HashMap<String, (ToolUse, Option<Stamps>)>,
    /// The start of an answer that hit the output limit. The agent asks for the rest by itself.
    cut_text: String,
}

impl Supervisor<'_, '_> {
    fn relay(&mut self, act: impl FnOnce(&mut Relay<'_>) -> Result<()>) -> Result<()> {
        let mut relay = Relay::new(&mut self.turn.engine.writer, self.turn.emit);
        relay.position = self.position;
        let outcome = act(&mut relay);
        self.position = relay.position;
        outcome
    }

    async fn judge(&mut self, call: &ToolUse) -> Result<Extra, String> {
        let access = access_of(call, &self.turn.engine.workspace);
        match call.name.as_str() {
            "AskUserQuestion" => return self.ask_questions(call).await,
            "ExitPlanMode" => {
                let plan = call.input.get("plan").and_then(Value::as_str).unwrap_or_default();
                self.turn.ask(call, plan.to_owned(), Vec::new()).await?;
                // Approval ends the planning. Each step still needs its own permission.
                let mode = &mut self.turn.engine.config.permission_mode;
                if *mode == PermissionMode::Plan {
                    *mode = PermissionMode::Default;
                }
            }
            _ => self.turn.judge(call, &access, None).await?,
        }
        Ok(call.input.clone())
    }

    /// The call's input with `answers`, keyed by the text of each question.
    async fn ask_questions(&mut self, call: &ToolUse) -> Result<Extra, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Asked {
            question: String,
            options: Vec<Suggestion>,
            #[serde(default)]
            multi_select: bool,
        }
        let asked = Vec::<Asked>::deserialize(call.input.get("questions").unwrap_or_default())
            .map_err(|error| error.to_string())?;
        let question = |asked: Asked| Question {
            text: asked.question,
            options: asked.options,
            allows_several: asked.multi_select,
        };
        let questions: Vec<_> = asked.into_iter().map(question).collect();
        let (answers, answered) = oneshot::channel();
        (self.turn.emit)(Event::Questions(QuestionRequest { questions: questions.clone(), answers }));
        let Some(Ok(answers)) = self.turn.cancel.run_until_cancelled(answered).await else {
            return Err(self.turn.deny(call, "nobody can be asked".to_owned(), Vec::new()));
        };
        let keyed = |(question, chosen): (Question, Vec<String>)| {
            (question.text, if question.allows_several { json!(chosen) } else { json!(chosen.join(", ")) })
        };
        let mut answers = Value::Object(questions.into_iter().zip(answers).map(keyed).collect());
        self.turn.redaction.apply_within(&mut answers);
        Ok(call.input.clone().into_iter().chain([("answers".to_owned(), answers)]).collect())
    }
}

impl ProgressSink for Supervisor<'_, '_> {
    fn progress(&mut self, progress: Progress<'_>) -> Result<()> {
        self.relay(|relay| relay.progress(progress))
    }
}

#[async_trait]
impl AgentHost for Supervisor<'_, '_> {
    fn reply(&mut self, reply: Reply) -> Result<()> {
        let (text, is_cut) = (reply.text(), reply.info.stop_reason == Some(StopReason::MaxTokens));
        // What was shown may hold a secret that the stored reply does not.
        if self.turn.redaction.stream().preview(self.turn.engine.writer.partial_text()) != text {
            self.relay(|relay| relay.conclude(&text))?;
        }
        self.position = 0;
        self.turn.result.requests += 1;
        self.turn.store_reply(reply)?;
        if !text.trim().is_empty() {
            self.turn.result.text.insert_str(0, &self.cut_text);
        }
        self.cut_text = if is_cut { self.turn.result.text.clone() } else { String::new() };
        Ok(())
    }

    async fn tool_result(&mut self, result: ToolResult) -> Result<()> {
        let (running, is_error) = (self.running.remove(&result.tool_use_id), result.is_error);
        self.turn.store_message(Message::of_result(result, None))?;
        self.turn.report_redactions();
        let Some((call, stamps)) = running else { return Ok(()) };
        (self.turn.emit)(Event::ToolFinished { call: ToolCall::of(&call), is_error });
        let workspace = &self.turn.engine.workspace;
        if let Some(touch) = touched_by(&call.name, &access_of(&call, workspace), workspace).filter(|_| !is_error) {
            self.turn.mark(touch)?;
        }
        stamps.map_or(Ok(()), |stamps| self.turn.absorb_effects(&stamps))
    }

    async fn compacted(&mut self, summary: &str) -> Result<Option<String>> {
        self.turn.compact(Occasion::Mirrored { summary }).await?;
        let pins = self.turn.session().pins();
        Ok(pins_block(&pins).as_text().filter(|_| !pins.is_empty()).map(str::to_owned))
    }

    async fn permit(&mut self, call: &ToolUse) -> Result<Permit> {
        self.turn.engine.writer.sync()?;
        let verdict = self.judge(call).await;
        if verdict.is_ok() {
            if !access_of(call, &self.turn.engine.workspace).is_read_only() {
                self.turn.checkpoint();
            }
            let may_change_files = !matches!(access_of(call, &self.turn.engine.workspace), Access::Read(_));
            self.running.insert(call.id.clone(), (call.clone(), may_change_files.then(|| self.turn.file_stamps())));
            (self.turn.emit)(Event::ToolStarted(ToolCall::of(call)));
        }
        Ok(verdict.map_or_else(Permit::Refused, Permit::Granted))
    }

    fn reason_to_stop(&self) -> Option<TurnStatus> {
        self.turn.reason_to_stop()
    }

    fn warn(&mut self, warning: String) {
        self.turn.warn(warning);
    }
}
