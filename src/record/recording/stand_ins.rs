//! Makes messages from the journal's entries, for what the transcript lacks.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::entry::{Effects, Entry, Event, Watched};
use super::known::is_same_compaction;
use crate::record::interop::claude_transcript::kind_of_input;
use crate::session::{
    BackendKind, Block, ClaudeIds, Compaction, CompactionMethod, Kind, Message, ReplyInfo, StopReason, ToolResult,
    ToolUse,
};

/// A line may have an earlier time than its hook, by less than this.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

/// A call comes with its result, so that nothing can get between the two.
#[derive(Debug)]
pub(super) struct StandIn {
    pub at: Timestamp,
    pub is_queued: bool,
    pub messages: Vec<Message>,
}

/// The result of each call that has one.
pub(super) fn results_in<'a>(entries: &[&'a Entry]) -> HashMap<&'a str, ToolResult> {
    let mut results = HashMap::<_, ToolResult>::new();
    for entry in entries {
        if let Event::Call { call, result: Some(result) } = &entry.event {
            let known = results.entry(call.id.as_str()).or_insert_with(|| result.clone());
            known.content.clone_from(&result.content);
        }
    }
    results
}

/// What the entries of one agent show, and the `present` messages lack.
pub(super) fn stand_ins(entries: &[&Entry], present: &[&Message]) -> Vec<StandIn> {
    let mut calls: HashSet<_> = present.iter().flat_map(|message| message.calls()).map(|call| &call.id).collect();
    let mut results = results_in(entries);
    for result in present.iter().flat_map(|message| message.results()) {
        results.remove(result.tool_use_id.as_str());
    }
    let mut found = Vec::<StandIn>::new();
    for Entry { at, event, .. } in entries {
        let mut messages = Vec::new();
        match event {
            Event::Prompt { is_queued: true, .. } if has_turn_ended_without(*at, entries, present) => {}
            Event::Prompt { id, text, is_queued } => {
                messages.extend(prompt(id.clone().filter(|_| !is_queued), text, *at, present));
            }
            Event::Call { call, .. } | Event::Effects(Effects { watched: Some(Watched { call, .. }), .. }) => {
                messages.extend(calls.insert(&call.id).then(|| call_of(call)));
                messages.extend(results.remove(call.id.as_str()).map(|result| Message::of_result(result, None)));
            }
            Event::Rest { prompt, answer: Some(text), .. } if !has_answer(prompt, text, *at, present, found.last()) => {
                let answer = reply(StopReason::EndTurn, Block::text(text));
                messages.push(Message { claude_ids: of_prompt(prompt.clone()), ..answer });
            }
            Event::Compacted { summary } if !present.iter().any(|message| is_same_compaction(message, *at)) => {
                let method = CompactionMethod::ClaudeCode;
                let compaction = Compaction { method, summary: summary.clone(), ..Compaction::default() };
                messages.push(Message::of_text(Kind::Compaction(Box::new(compaction)), Compaction::NOTICE));
            }
            _ => {}
        }
        for message in &mut messages {
            message.at = Some(*at);
            message.claude_ids.get_or_insert_default();
        }
        let is_queued = matches!(event, Event::Prompt { is_queued: true, .. });
        found.extend((!messages.is_empty()).then_some(StandIn { at: *at, is_queued, messages }));
    }
    found
}

fn of_prompt(prompt: Option<String>) -> Option<Box<ClaudeIds>> {
    Some(Box::new(ClaudeIds { line: None, prompt }))
}

fn is_of_prompt(message: &Message, id: &Option<String>) -> bool {
    id.is_some() && message.claude_ids.as_ref().is_some_and(|ids| ids.prompt == *id)
}

/// Whether the transcript has all of the turn during which a prompt was queued. If it lacks the prompt, that was withdrawn.
fn has_turn_ended_without(queued_at: Timestamp, entries: &[&Entry], present: &[&Message]) -> bool {
    let is_later_line = |message: &&Message| message.claude_line().is_some() && message.at > Some(queued_at);
    present.iter().rev().any(|message| message.is_answer() && is_later_line(message))
        && entries.iter().any(|entry| entry.at > queued_at && matches!(entry.event, Event::Rest { .. }))
}

fn prompt(id: Option<String>, text: &str, at: Timestamp, present: &[&Message]) -> Option<Message> {
    let inputs =
        || present.iter().rev().filter(|message| matches!(message.kind, Kind::Prompt(_) | Kind::Note | Kind::Command));
    let is_recent = |message: &Message| message.at.is_some_and(|own| own >= at - CLOCK_SLACK);
    let has_same_text = |message: &Message| {
        let lacks_id = id.is_none() || message.claude_ids.as_ref().is_some_and(|ids| ids.prompt.is_none());
        lacks_id && is_recent(message) && message.typed().trim() == text.trim()
    };
    if inputs().any(|message| is_of_prompt(message, &id) || has_same_text(message)) {
        return None;
    }
    Some(Message { claude_ids: of_prompt(id), ..Message::of_text(kind_of_input(text, true)?, text) })
}

fn has_answer(
    prompt: &Option<String>,
    text: &str,
    at: Timestamp,
    present: &[&Message],
    last: Option<&StandIn>,
) -> bool {
    let is_it = |message: &Message| message.is_answer() && (message.claude_line().is_some() || message.text() == text);
    let is_spoken = |message: &&&Message| message.is_reply() || message.is_prompt();
    // A subagent's lines keep the ID of the prompt that started it.
    let last_before = present.iter().rev().filter(is_spoken).find(|message| message.at <= Some(at));
    present.iter().rev().any(|message| is_of_prompt(message, prompt) && is_it(message))
        || last_before.is_some_and(|message| {
            is_it(message) && message.text().contains(text) && last.is_none_or(|last| Some(last.at) < message.at)
        })
}

fn call_of(call: &ToolUse) -> Message {
    reply(StopReason::ToolUse, Block::ToolUse(call.clone()))
}

/// Hooks are not told what a request used, so its cost is unknown.
fn reply(stop_reason: StopReason, block: Block) -> Message {
    let info = ReplyInfo {
        backend: Some(BackendKind::Cli),
        stop_reason: Some(stop_reason),
        cost_usd: crate::session::Cost::UNKNOWN,
        ..ReplyInfo::default()
    };
    Message::new(Kind::Reply(info), vec![block])
}
