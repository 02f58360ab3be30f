//! What each kind of entry in a transcript says to the model.

use crate::session::{Block, Compaction, Kind, Message, Step, StopReason, handle};

pub(super) const USER: &str = "User: ";
pub(super) const ASSISTANT: &str = "Assistant: ";
const EARLIER_PROMPTS: &str = "The user's earlier prompts, in their own words; some may be shortened or left out. \
    Their rules hold until a later prompt changes them";

/// Text from qport, marked so that the model does not take it for the user's.
pub(crate) fn note_block(topic: impl std::fmt::Display, text: &str) -> Block {
    // Text from a checkout must not be able to end the note and speak as the user.
    Block::text(format!(
        "<qport-note topic=\"{topic}\">\n{}\n</qport-note>",
        text.replace("</qport-note", "<\\/qport-note")
    ))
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
    format!("[{}] {}\n", handle(step.message), step.text)
}

pub(super) fn history_text(compaction: &Compaction) -> String {
    let line = |step: &Step| match step.message == compaction.task_message {
        true => step_line(&Step { text: format!("{USER}(the latest prompt; see below)"), ..*step }),
        false => step_line(step),
    };
    compaction.history.iter().map(line).collect()
}

pub(crate) fn pins_block(pins: &[String]) -> Block {
    note_block("pins", &format!("The user has pinned this. It holds for the whole session:\n\n{}", pins.join("\n\n")))
}

/// A compaction as the model reads it.
pub(crate) fn compaction_blocks(compaction: &Compaction) -> Vec<Block> {
    let sections = [
        ("Files changed", compaction.files_changed.join("\n")),
        ("Files read", compaction.files_read.join("\n")),
        (
            "Your todo list",
            compaction.todos.iter().map(|todo| format!("- [{}] {}\n", todo.status, todo.content)).collect(),
        ),
        (EARLIER_PROMPTS, compaction.earlier_prompts.clone()),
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
