//! Tool calls as the host sees them, and the questions that a turn waits on.

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::policy::permission::Rule;
use crate::session::{Extra, SessionId, ToolUse, describe};

/// A call of a tool by the model.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool's name.
    pub tool_name: String,
    /// The ID of the call.
    pub tool_use_id: String,
    /// Its input.
    pub tool_input: Value,
    /// The call on one line, such as `Bash(cargo test)`.
    pub summary: String,
    /// The subagent that made the call, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subagent: Option<Subagent>,
}

/// A subagent, as the events of its parent's turn name it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Subagent {
    /// The subagent's own session.
    pub session_id: SessionId,
    /// The ID of the `Task` call that started it.
    pub tool_use_id: String,
}

impl ToolCall {
    pub(in crate::engine) fn of(call: &ToolUse) -> Self {
        let tool_name = call.name.clone();
        let tool_use_id = call.id.clone();
        Self { tool_name, tool_use_id, tool_input: call.input.clone().into(), summary: describe(call), subagent: None }
    }
}

/// A question to the user: may this call run?
#[derive(Debug)]
#[non_exhaustive]
pub struct PermissionRequest {
    /// The call.
    pub call: ToolCall,
    /// The command, the diff or the path.
    pub preview: String,
    /// The rules that would allow the call, and others like it.
    pub rules: Vec<Rule>,
    /// Why it is asked whatever the rules allow, if so.
    pub reason: Option<String>,
    pub(super) answer: oneshot::Sender<Answer>,
}

#[derive(Debug)]
pub(super) enum Answer {
    Once,
    Always,
    Changed(Extra),
    /// With what the user says to it.
    No(Option<String>),
}

impl PermissionRequest {
    /// Runs the call.
    pub fn allow(self) {
        self.reply(Answer::Once);
    }

    /// Runs the call, and adds [`Self::rules`] to the allowed ones for as long as the engine lives.
    pub fn allow_always(self) {
        self.reply(Answer::Always);
    }

    /// Runs the call with another input, unless a rule or a hook forbids that one.
    pub fn allow_with(self, input: serde_json::Map<String, Value>) {
        let is_same = self.call.tool_input.as_object() == Some(&input);
        self.reply(if is_same { Answer::Once } else { Answer::Changed(input) });
    }

    /// Tells the model that the user refused.
    pub fn deny(self) {
        self.reply(Answer::No(None));
    }

    /// Tells the model that the user refused, and why.
    pub fn deny_because(self, reason: impl Into<String>) {
        self.reply(Answer::No(Some(reason.into())));
    }

    fn reply(self, answer: Answer) {
        // The turn may have been interrupted meanwhile.
        let _ = self.answer.send(answer);
    }
}

/// Questions from the model, which are answered together.
#[derive(Debug)]
#[non_exhaustive]
pub struct QuestionRequest {
    /// The questions, in order.
    pub questions: Vec<Question>,
    /// The call that asks them.
    pub call: ToolCall,
    pub(super) answers: oneshot::Sender<Vec<Vec<String>>>,
}

/// A question with suggested answers.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// What the model asks.
    pub text: String,
    /// The answers that it suggests.
    pub options: Vec<Suggestion>,
    /// Whether more than one can be chosen.
    pub allows_several: bool,
}

/// A suggested answer to a [`Question`].
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Suggestion {
    /// The answer itself.
    pub label: String,
    /// What choosing it means.
    pub description: String,
}

impl QuestionRequest {
    /// Answers each question with the chosen labels, or with the user's own words.
    pub fn answer(self, answers: Vec<Vec<String>>) {
        // The turn may have been interrupted meanwhile.
        let _ = self.answers.send(answers);
    }
}
