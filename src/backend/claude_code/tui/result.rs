//! Puts an answer together from Claude Code's transcript, its hooks and its screen.

use uuid::Uuid;

use super::listener::Heard;
use super::screen::{ScreenRole, ScreenTurn, View};
use crate::session::{Block, Cost, Kind, Message, Usage, describe};

/// What came of a run through the screen.
#[derive(Debug)]
#[non_exhaustive]
pub struct PipeResult {
    /// The answer, or as much as there is.
    pub answer: String,
    /// Whether the answer is the exact Markdown from Claude Code's transcript, not the screen's text.
    pub is_from_transcript: bool,
    /// Whether it is the exact Markdown from its hooks, where the transcript did not have that.
    pub is_from_hooks: bool,
    /// Claude Code's ID for the session.
    pub session_id: String,
    /// The tokens and their cost, if there was a transcript.
    pub usage: Option<(Usage, Cost)>,
    /// The entries from the prompt on: those of the transcript, or else those on the screen.
    pub turns: Vec<ScreenTurn>,
    /// The last screen, with its scrollback.
    pub screen: String,
    /// Why the run stopped before the answer was finished, with the end of the screen.
    pub failure: Option<String>,
}

impl PipeResult {
    /// Takes the answer from the transcript, or else from the hooks, or else from the screen.
    /// It must start with what was `heard`, since the caller may have been given that text already.
    pub(super) fn new(
        id: Uuid,
        view: View,
        lines: &[String],
        messages: &[Message],
        heard: Heard,
        failure: Option<String>,
    ) -> Self {
        const SHOWN_LINES: usize = 40;
        let mut usage = None;
        let mut texts = Vec::new();
        for message in messages {
            if let Kind::Reply(reply) = &message.kind {
                let (tokens, cost) = usage.get_or_insert((Usage::default(), Cost::default()));
                *tokens += reply.usage;
                *cost += reply.cost_usd;
                texts.extend(Some(message.text()).filter(|text| !text.trim().is_empty()));
            }
        }
        let ends_in_reply =
            messages.last().is_some_and(|last| matches!(last.kind, Kind::Reply(_)) && last.calls().next().is_none());
        let is_recorded = failure.is_none() && ends_in_reply;
        let exact =
            Some(texts.join("\n\n")).filter(|exact| is_recorded && !exact.is_empty() && exact.starts_with(&heard.text));
        let from_hooks = Some(heard.text).filter(|text| !text.is_empty());
        let failure = failure.map(|cause| {
            format!("{cause}. Its screen:\n{}", lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"))
        });
        let session_id = id.to_string();
        let is_from_transcript = exact.is_some();
        Self {
            is_from_hooks: !is_from_transcript && from_hooks.is_some(),
            answer: exact.or(from_hooks).unwrap_or_else(|| view.answer()),
            is_from_transcript,
            session_id,
            usage,
            turns: if is_recorded { messages.iter().flat_map(turns_in).collect() } else { view.turns },
            screen: lines.join("\n"),
            failure,
        }
    }
}

fn turns_in(message: &Message) -> Vec<ScreenTurn> {
    let entry = |block: &Block| match (block, &message.kind) {
        (Block::Text { text, .. }, Kind::Reply(_)) if !text.trim().is_empty() => {
            Some((ScreenRole::Assistant, text.clone()))
        }
        (Block::ToolUse(call), _) => Some((ScreenRole::ToolCall, describe(call))),
        (Block::ToolResult(result), _) => Some((ScreenRole::ToolResult, result.content.text())),
        _ => None,
    };
    let prompt = matches!(message.kind, Kind::Prompt(_)).then(|| (ScreenRole::User, message.typed()));
    let entries = prompt.into_iter().chain(message.content.iter().filter_map(entry));
    entries.map(|(role, text)| ScreenTurn { role, text: text.trim_end().to_owned() }).collect()
}
