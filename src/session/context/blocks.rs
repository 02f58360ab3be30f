//! What each kind of entry in a transcript says to the model.

use crate::session::{Block, Compaction, Kind, Message, Step, StepKind, StopReason, Topic, handle};

pub(super) const USER: &str = "User: ";
pub(super) const ASSISTANT: &str = "Assistant: ";
const EARLIER_PROMPTS: &str = "The user's earlier prompts and decisions, in their own words; Recall has any that are \
    left out. They hold until the user changes them";
/// Claude Code sets a longer reminder aside in a file.
const MAX_REMINDER_CHARS: usize = 10_000;
const REMINDER_TOKENS: u64 = 2_000;

/// Text from qport, marked so that the model does not take it for the user's.
pub(crate) fn note_block(topic: impl std::fmt::Display, text: &str) -> Block {
    // Text from a checkout must not be able to end the note and speak as the user.
    Block::text(format!(
        "<qport-note topic=\"{topic}\">\n{}\n</qport-note>",
        text.replace("</qport-note", "<\\/qport-note")
    ))
}

/// Whether a message is a note on `topic`, and nothing else.
pub(crate) fn is_note_on(topic: Topic, message: &Message) -> bool {
    message.kind == Kind::Note && message.text().starts_with(&format!("<qport-note topic=\"{topic}\">"))
}

/// What an entry has to say to the model.
pub(super) fn blocks_for_model(message: &Message) -> Vec<Block> {
    match &message.kind {
        Kind::Prompt(prompt) => {
            prompt.notes.iter().map(|note| note_block(note.topic, &note.text)).chain(message.content.clone()).collect()
        }
        Kind::Reply(reply) => match reply.stop_reason {
            Some(StopReason::Refusal | StopReason::SchemaEnforcementFailed) => Vec::new(),
            _ => message.content.clone(),
        },
        Kind::ToolResult { .. } | Kind::Note => message.content.clone(),
        Kind::Pin => vec![pins_block(&[message.text()])],
        Kind::Unpin => vec![note_block("pins", &format!("The user has withdrawn this pin:\n{}", message.text()))],
        Kind::Clear { pins } if !pins.is_empty() => vec![pins_block(pins)],
        Kind::Compaction(compaction) => compaction_blocks(compaction),
        Kind::Clear { .. }
        | Kind::Command
        | Kind::Local
        | Kind::Abandoned
        | Kind::Withhold { .. }
        | Kind::Rewind { .. } => Vec::new(),
    }
}

/// A step as the model reads it.
pub(super) fn step_line(step: &Step) -> String {
    match step.kind {
        // Quoted, so that no line of it can pass for a step of the user's.
        StepKind::Report | StepKind::Skill => {
            format!("[{}] {}\n", handle(step.message), step.text.replace('\n', "\n> "))
        }
        _ => format!("[{}] {}\n", handle(step.message), step.text),
    }
}

pub(super) fn history_text(compaction: &Compaction) -> String {
    let notes_of = |step: &Step| {
        let prompt = compaction.task.iter().rev().find_map(Block::as_text).unwrap_or_default();
        let rest = step.text.strip_prefix(USER).and_then(|text| text.strip_prefix(prompt));
        rest.unwrap_or_default().to_owned()
    };
    let line = |step: &Step| match step.message == compaction.task_message {
        true => step_line(&Step { text: format!("{USER}(the latest prompt; see below){}", notes_of(step)), ..*step }),
        false => step_line(step),
    };
    compaction.history.iter().map(line).collect()
}

fn pins_block(pins: &[String]) -> Block {
    note_block("pins", &format!("The user has pinned this. It holds for the whole session:\n\n{}", pins.join("\n\n")))
}

/// What an agent that has compacted by itself is told again: the pins, and the user's own words.
pub(crate) fn reminder(compaction: &Compaction) -> Option<String> {
    let budgets = (1..=8).rev().map(|eighths| REMINDER_TOKENS / 8 * eighths);
    let mut reminder = None;
    for tokens in budgets {
        reminder = reminder_within(compaction, tokens);
        if reminder.as_ref().is_none_or(|text| text.encode_utf16().count() <= MAX_REMINDER_CHARS) {
            break;
        }
    }
    reminder
}

fn reminder_within(compaction: &Compaction, tokens: u64) -> Option<String> {
    let words: String = super::prompts::fitted(compaction.prompts.clone(), tokens).iter().map(step_line).collect();
    let heading = "What the user has said and decided, in their own words. It holds until they change it:";
    let mut blocks = Vec::new();
    if !compaction.pins.is_empty() {
        blocks.push(pins_block(&compaction.pins));
    }
    if !words.is_empty() {
        blocks.push(note_block("compaction", &format!("{heading}\n{}", words.trim_end())));
    }
    (!blocks.is_empty()).then(|| Block::joined_text(&blocks))
}

/// A compaction as the model reads it.
pub(crate) fn compaction_blocks(compaction: &Compaction) -> Vec<Block> {
    // A skill that the latest prompt has loaded is in the task.
    let lines =
        |steps: &[Step]| steps.iter().filter(|step| step.message != compaction.task_message).map(step_line).collect();
    let sections = [
        ("Files changed", compaction.files_changed.join("\n")),
        ("Files read", compaction.files_read.join("\n")),
        (
            "Your todo list",
            compaction.todos.iter().map(|todo| format!("- [{}] {}\n", todo.status, todo.content)).collect(),
        ),
        (EARLIER_PROMPTS, compaction.earlier_prompts.clone()),
        ("The skills that you have loaded", lines(&compaction.skills)),
        ("The latest reports of your subagents", lines(&compaction.reports)),
        ("Summary", compaction.summary.clone()),
        ("Latest steps", history_text(compaction)),
    ];
    let mut past = include_str!("templates/compacted.md").to_owned();
    for (heading, text) in sections.iter().filter(|(_, text)| !text.is_empty()) {
        past += &format!("\n# {heading}\n{}\n", text.trim_end());
    }
    let mut blocks = vec![note_block("compaction", past.trim_end())];
    blocks.extend(compaction.fresh.iter().cloned());
    blocks.extend((!compaction.pins.is_empty()).then(|| pins_block(&compaction.pins)));
    if !compaction.task.is_empty() {
        let lead = format!(
            "The user's last prompt before the compaction ({}) follows. The steps after it are your work on it.",
            handle(compaction.task_message)
        );
        blocks.push(note_block("task", &lead));
        blocks.extend(compaction.task.iter().cloned());
    }
    blocks
}
