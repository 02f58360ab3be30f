//! Stage two of compaction: the requests for a summary, and the digest that stands in for one.

use super::blocks::{ASSISTANT, step_line};
use super::compaction::count_fitting;
use super::plan::WindowPlan;
use super::request::{Request, RequestMessage};
use super::retell::{self, Detail};
use super::sentences::excerpt;
use super::tokens::{TokenEstimate, estimate, fit};
use crate::session::{Block, Message, Preamble, Role, Step, handle};
use crate::system::text::one_line;

const INSTRUCTIONS: &str = include_str!("templates/summariser.md");
const DIGEST_LINE_BYTES: usize = 300;

/// Some steps, retold for one request.
pub(crate) struct Chunk {
    pub text: String,
    pub steps: usize,
}

/// A step as a summariser reads it: from its message, with excerpts in place of stubs.
pub(crate) fn original(step: &Step, message: &Message) -> Step {
    // A decision is whole already, and marked as the user's.
    let detailed = retell::step(step.message, message, Detail::Excerpts).filter(|_| !step.kind.is_decision());
    detailed.unwrap_or_else(|| step.clone())
}

/// A summary in at most about `limit` tokens, of whole sentences.
pub(crate) fn within(summary: &str, limit: u64) -> String {
    match TokenEstimate::default().with_text(summary).tokens_over(limit) {
        Some(tokens) => excerpt(summary, (summary.len() as u64 * limit / tokens) as usize),
        None => summary.to_owned(),
    }
}

/// The steps as texts that each fit one request, beside a summary of `summary_tokens`.
pub(crate) fn chunks(steps: &[Step], plan: WindowPlan, summary_tokens: u64) -> Vec<Chunk> {
    // A failed summary costs more than a further request, so a chunk stays well inside the window.
    let limit = plan.prompt_tokens.saturating_sub(summary_tokens + estimate(INSTRUCTIONS)) / 10 * 7;
    let mut chunks = Vec::<Chunk>::new();
    let mut room = 0;
    for step in steps {
        let line = fit(&step_line(step), limit);
        let size = estimate(&line);
        match chunks.last_mut() {
            Some(chunk) if size <= room => {
                chunk.text += &line;
                chunk.steps += 1;
            }
            _ => {
                chunks.push(Chunk { text: line, steps: 1 });
                room = limit;
            }
        }
        room = room.saturating_sub(size);
    }
    // With no new steps, the summary is only rewritten for its focus.
    if chunks.is_empty() { vec![Chunk { text: String::new(), steps: 0 }] } else { chunks }
}

pub(crate) fn request(summary: &str, chunk: &str, focus: &str, summary_tokens: u64) -> Request {
    let mut text = format!("<summary>\n{summary}\n</summary>\n\n<history>\n{chunk}</history>\n\n");
    text += &format!("Write the updated summary, in at most {} words.", summary_tokens / 2);
    if !focus.is_empty() {
        text += &format!(" The user wants it to focus on: {focus}");
    }
    Request {
        preamble: Preamble { system: INSTRUCTIONS.to_owned(), ..Preamble::default() },
        messages: vec![RequestMessage { role: Role::User, content: vec![Block::text(text)] }],
    }
}

/// Whether a text is the summary that was asked for, and so can replace the one before.
pub(crate) fn has_sections(summary: &str) -> bool {
    let summary = summary.to_lowercase();
    INSTRUCTIONS
        .lines()
        .filter_map(|line| line.strip_prefix("## "))
        .all(|heading| summary.contains(&heading.to_lowercase()))
}

/// Abridges `steps` without a model: the start of the latest answers. The user's prompts are kept apart.
pub(crate) fn digest(earlier: &str, steps: &[Step], limit: u64) -> String {
    let earlier = within(earlier, limit / 2);
    let answers = steps.iter().rev().filter(|step| step.text.starts_with(ASSISTANT));
    let abridged = |step: &Step| one_line(&excerpt(&step.text, DIGEST_LINE_BYTES), usize::MAX);
    let lines = answers.map(|step| step_line(&Step { text: abridged(step), ..*step }));
    let count = count_fitting(lines.clone().map(|line| estimate(&line)), limit.saturating_sub(estimate(&earlier)));
    let kept: Vec<_> = lines.take(count).collect();
    let Some((first, last)) = steps.first().zip(steps.last()) else { return earlier };
    let lines: String = kept.into_iter().rev().collect();
    format!("{earlier}\n\nAbridged from {} to {}:\n{lines}", handle(first.message), handle(last.message))
        .trim()
        .to_owned()
}
