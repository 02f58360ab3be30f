//! Puts an answer together from the screen and from Claude Code's transcript.

use uuid::Uuid;

use super::screen::{ScreenTurn, View};
use crate::session::{Cost, Kind, Message, Usage};

/// What came of a run through the screen.
#[derive(Debug)]
#[non_exhaustive]
pub struct PipeResult {
    /// The answer, or as much as there is.
    pub answer: String,
    /// Whether the answer is the exact Markdown from Claude Code's transcript, not the screen's text.
    pub is_from_transcript: bool,
    /// Claude Code's ID for the session.
    pub session_id: String,
    /// The tokens and their cost, if there was a transcript.
    pub usage: Option<(Usage, Cost)>,
    /// The entries on the screen, from the prompt on.
    pub turns: Vec<ScreenTurn>,
    /// The last screen, with its scrollback.
    pub screen: String,
    /// Why the run stopped before the answer was finished, with the end of the screen.
    pub failure: Option<String>,
}

impl PipeResult {
    /// The answer is the best that starts with what was `shown`, which cannot be taken back.
    pub(super) fn new(
        id: Uuid,
        view: View,
        lines: &[String],
        messages: &[Message],
        shown: &str,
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
        let exact = Some(texts.join("\n\n"))
            .filter(|exact| failure.is_none() && ends_in_reply && !exact.is_empty() && exact.starts_with(shown));
        let on_screen = view.answer();
        let rest = || on_screen.lines().skip(shown.lines().count()).map(|line| format!("\n{line}")).collect::<String>();
        let on_screen = if on_screen.starts_with(shown) { on_screen.clone() } else { format!("{shown}{}", rest()) };
        let failure = failure.map(|cause| {
            format!("{cause}. Its screen:\n{}", lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"))
        });
        let session_id = id.to_string();
        let is_from_transcript = exact.is_some();
        Self {
            answer: exact.unwrap_or(on_screen),
            is_from_transcript,
            session_id,
            usage,
            turns: view.turns,
            screen: lines.join("\n"),
            failure,
        }
    }
}
