//! Puts questions to the user, and waits for the answers.

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::ruling::Approval;
use crate::engine::event::{Denial, Event};
use crate::engine::hook_runner::HookRunner;
use crate::engine::permissions::Permissions;
use crate::engine::question::{Answer, PermissionRequest, Question, QuestionRequest, Suggestion, ToolCall};
use crate::engine::recorder::Recorder;
use crate::policy::hooks::{Decision, HookInput};
use crate::policy::permission::Rule;
use crate::session::context::decisions;
use crate::session::{Extra, ToolUse};
use crate::system::text::Redaction;
use crate::tools::{AskUserQuestion, AskedQuestion, InvalidCall, PLACEHOLDER_REFUSAL};

/// Why a call does not run. The text is what the model is told.
#[derive(Debug, thiserror::Error)]
pub(in crate::engine) enum Refusal {
    #[error("Not run: the turn was interrupted first.")]
    Interrupted,
    #[error(transparent)]
    Invalid(#[from] InvalidCall),
    #[error("{PLACEHOLDER_REFUSAL}")]
    Placeholder,
    #[error("{0}")]
    Futile(String),
    #[error("{start}{0}.", start = decisions::DENIED)]
    Denied(String),
}

/// Reports a denial to the host. `allowed_by` are the rules that would have let the call run.
pub(super) fn deny(recorder: &mut Recorder<'_>, call: &ToolUse, reason: &str, allowed_by: Vec<Rule>) -> Refusal {
    recorder.emit(Event::Denied(Denial { call: ToolCall::of(call), reason: reason.to_owned(), allowed_by }));
    Refusal::Denied(reason.to_owned())
}

/// Who has let a call run.
pub(super) enum Approved {
    ByHook,
    ByUser,
    /// The user, who has given it another input.
    Changed(Extra),
}

/// The user, as far as the host lets a turn reach them.
pub(super) struct Approver {
    pub permissions: Permissions,
    pub hooks: HookRunner,
    pub redaction: Redaction,
    pub cancel: CancellationToken,
}

impl Approver {
    /// Asks whether a call may run: first the hooks that answer for the user, and then the user.
    #[tracing::instrument(name = "approval", level = "debug", skip_all, fields(tool = call.name, id = call.id))]
    pub(super) async fn approve(
        &self,
        recorder: &mut Recorder<'_>,
        call: &ToolUse,
        approval: Approval,
    ) -> Result<Approved, Refusal> {
        let Approval { preview, rules, reason } = approval;
        let hooks = self.hooks.run(recorder, HookInput::PermissionRequest(call.into())).await;
        if let Some(reason) = hooks.block_reason() {
            return Err(deny(recorder, call, &format!("a hook refused it: {reason}"), Vec::new()));
        } else if hooks.decision == Some(Decision::Allow) && reason.is_none() {
            return Ok(Approved::ByHook);
        }
        // Subagents run together, and the user can answer only one at a time.
        let attention = self.cancel.run_until_cancelled(self.permissions.attention());
        let _only_question = recorder.relaying(attention).await.ok_or(Refusal::Interrupted)?;
        let (answer, answered) = oneshot::channel();
        let request = PermissionRequest {
            call: ToolCall::of(call),
            preview,
            rules: rules.clone(),
            reason: reason.clone(),
            answer,
        };
        if self.permissions.policy().may_ask() {
            recorder.emit(Event::Permission(request));
        } else {
            drop(request);
        }
        match self.cancel.run_until_cancelled(answered).await.ok_or(Refusal::Interrupted)? {
            Ok(Answer::Once) => {}
            Ok(Answer::Changed(input)) => return Ok(Approved::Changed(input)),
            Ok(Answer::Always) => self.permissions.allow(rules),
            Ok(Answer::No(reason)) => {
                let reason = match reason {
                    Some(said) => format!("{}{}", decisions::REFUSED, self.redaction.apply(&said)),
                    None => "the user refused".to_owned(),
                };
                return Err(deny(recorder, call, &reason, rules));
            }
            Err(_) => {
                let because = reason.map(|reason| format!(" because {reason}")).unwrap_or_default();
                let reason = format!("it needs permission{because}, and nobody can be asked");
                deny(recorder, call, &reason, rules);
                return Err(Refusal::Denied(format!("{reason}. {}", self.way_on())));
            }
        }
        Ok(Approved::ByUser)
    }

    /// What the model can still do when nobody can be asked.
    fn way_on(&self) -> String {
        let more = self.permissions.policy().allowances().map(|all| format!("; {all}")).unwrap_or_default();
        self.redaction.apply(&format!(
            "What runs without permission: reading inside the workspace{more}. \
             Do what you can with that, and say in your answer what was left out"
        ))
    }

    /// Asks the questions in a call's input. Returns the answers, keyed by the text of each question.
    #[tracing::instrument(name = "questions", level = "debug", skip_all)]
    pub(super) async fn ask_questions(&self, recorder: &mut Recorder<'_>, call: &ToolUse) -> Result<Value, Refusal> {
        let asked = AskUserQuestion::deserialize(&call.input)
            .map_err(|source| InvalidCall::Input { tool: call.name.clone(), source })?;
        let question = |asked: AskedQuestion| Question {
            text: asked.question,
            options: asked
                .options
                .into_iter()
                .map(|option| Suggestion { label: option.label, description: option.description })
                .collect(),
            allows_several: asked.multi_select,
        };
        let questions: Vec<_> = asked.questions.into_iter().map(question).collect();
        let (answers, answered) = oneshot::channel();
        let request = QuestionRequest { questions: questions.clone(), call: ToolCall::of(call), answers };
        if self.permissions.policy().may_ask() {
            recorder.emit(Event::Questions(request));
        } else {
            drop(request);
        }
        let Ok(answers) = self.cancel.run_until_cancelled(answered).await.ok_or(Refusal::Interrupted)? else {
            return Err(deny(recorder, call, "nobody can be asked", Vec::new()));
        };
        let keyed = |(question, chosen): (Question, Vec<String>)| {
            (question.text, if question.allows_several { json!(chosen) } else { json!(chosen.join(", ")) })
        };
        Ok(Value::Object(questions.into_iter().zip(answers).map(keyed).collect()))
    }
}
