//! Reads a session of the pi coding agent. Its entries form a tree, and the conversation is the way to the last one.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value;

use super::builder::{Builder, COMPACTION, INJECTED, REASONING, Words};
use crate::record::interop::claude_transcript::Draft;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    id: String,
    parent_id: Option<String>,
    timestamp: String,
    cwd: String,
    name: String,
    summary: String,
    message: Said,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Said {
    role: String,
    /// Its shape depends on the role.
    content: Value,
    model: Option<String>,
    tool_call_id: String,
    is_error: bool,
    command: String,
    output: String,
    exclude_from_context: bool,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum ReplyPart {
    Text { text: String },
    Thinking {},
    ToolCall { id: String, name: String, arguments: Value },
}

pub(super) fn parse(text: &str) -> Draft {
    let mut builder = Builder::default();
    let entries: Vec<(_, Entry)> = builder.lines(text);
    let is_on_the_way = way_to_last(&entries);
    for ((number, entry), is_on_the_way) in entries.into_iter().zip(is_on_the_way) {
        builder.position = number;
        builder.at = entry.timestamp.parse().ok();
        match entry.kind.as_str() {
            "session" => {
                builder.draft.id = entry.id;
                builder.draft.folder = entry.cwd;
            }
            "session_info" => builder.draft.title = entry.name,
            "model_change" | "thinking_level_change" | "label" | "custom" => {}
            _ if !is_on_the_way => builder.remark("a branch that was abandoned was left out"),
            "message" => take_message(&mut builder, entry.message),
            "branch_summary" => builder.note(format!("[Summary of an abandoned branch]\n{}", entry.summary)),
            "compaction" => builder.remark(COMPACTION),
            "custom_message" => builder.remark(INJECTED),
            unknown => builder.skip_unknown(unknown),
        }
    }
    builder.finish()
}

/// For each entry, whether the last one descends from it. Where a parent is lost, the entry before stands in for it.
fn way_to_last(entries: &[(usize, Entry)]) -> Vec<bool> {
    let places: HashMap<_, _> =
        entries.iter().enumerate().map(|(index, (_, entry))| (entry.id.as_str(), index)).collect();
    let parent_of = |index: &usize| match &entries[*index].1 {
        Entry { parent_id: Some(parent), .. } => {
            places.get(parent.as_str()).copied().filter(|parent| parent < index).or(index.checked_sub(1))
        }
        // The first version of the format has no IDs.
        entry => index.checked_sub(1).filter(|_| entry.id.is_empty()),
    };
    let mut is_on_the_way = vec![false; entries.len()];
    for index in std::iter::successors(entries.len().checked_sub(1), parent_of) {
        is_on_the_way[index] = true;
    }
    is_on_the_way
}

fn take_message(builder: &mut Builder, said: Said) {
    let texts = |builder: &mut Builder| builder.texts(Words::deserialize(&said.content).ok());
    match said.role.as_str() {
        "user" => {
            let texts = texts(builder);
            builder.prompt(&texts);
        }
        "assistant" => {
            builder.model = said.model;
            for part in said.content.as_array().into_iter().flatten() {
                match ReplyPart::deserialize(part) {
                    Ok(ReplyPart::Text { text }) => builder.say(text),
                    Ok(ReplyPart::Thinking {}) => builder.remark(REASONING),
                    Ok(ReplyPart::ToolCall { id, name, arguments }) => builder.call(id, name, &arguments),
                    Err(_) => builder.skip_unknown(part["type"].as_str().unwrap_or_default()),
                }
            }
        }
        "toolResult" => {
            let text = texts(builder).join("\n");
            builder.result(&said.tool_call_id, text, said.is_error);
        }
        "bashExecution" if said.exclude_from_context => {
            builder.remark("a command that was kept from the model was left out")
        }
        "bashExecution" => builder.note(format!("[The user ran: {}]\n{}", said.command, said.output)),
        "system" | "custom" => builder.remark(INJECTED),
        unknown => builder.skip_unknown(unknown),
    }
}
