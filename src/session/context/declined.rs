//! Leaves the turns that the model declined out of what it is sent. Each later request would be declined for them too.

use std::borrow::Cow;

use super::blocks::note_block;
use crate::session::{Compaction, Kind, Message, Session, StopReason};

const NOTICE: &str =
    "A prompt that was declined is left out here, with the work on it. Files may have changed meanwhile.";

/// The live context as it is sent, each message with its number.
pub(super) fn without_declined(session: &Session) -> Vec<(usize, Cow<'_, Message>)> {
    let mut kept = Vec::new();
    let mut is_declined = false;
    for (number, message) in session.live().rev() {
        is_declined |= matches!(&message.kind, Kind::Reply(reply) if reply.stop_reason == Some(StopReason::Refusal));
        let notice = || vec![note_block("declined", NOTICE)];
        let sent = match &message.kind {
            _ if !is_declined => Cow::Borrowed(message),
            Kind::Reply(_) | Kind::ToolResult { .. } | Kind::Note => continue,
            // The notes beside the prompt stay, since the model counts as told.
            Kind::Prompt(_) => Cow::Owned(Message { content: notice(), ..message.clone() }),
            Kind::Compaction(compaction) => {
                let mut compaction = Compaction { task: notice(), fresh: Vec::new(), ..(**compaction).clone() };
                let Compaction { history, prompts, reports, skills, task_message, .. } = &mut compaction;
                for steps in [history, prompts, reports, skills] {
                    steps.retain(|step| step.message < *task_message);
                }
                Cow::Owned(Message { kind: Kind::Compaction(Box::new(compaction)), ..message.clone() })
            }
            _ => Cow::Borrowed(message),
        };
        is_declined &= !message.is_prompt();
        kept.push((number, sent));
    }
    kept.reverse();
    kept
}
