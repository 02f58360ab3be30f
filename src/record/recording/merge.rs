//! Appends to a session in memory what Claude Code's transcript and the journal have beyond it.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::entry::Entry;
use super::horizon::{Horizon, Stage};
use super::known::numbers_in;
use super::stand_ins::{results_in, stand_ins};
use crate::record::interop::claude_transcript::places::saved_output;
use crate::record::interop::claude_transcript::{Anchor, ClaudeTranscript};
use crate::record::store::{Log, MAX_LOG_BYTES};
use crate::session::context::compaction::what_lasts;
use crate::session::{Block, Compaction, Kind, Message, Session, ToolResult, redact_message};
use crate::system::disk::read_regular;
use crate::system::text::{Redaction, decode, placeholder_count};

/// The plugin's commands.
const PIN: &str = "/qport:pin";
const UNPIN: &str = "/qport:unpin";

pub(super) struct Merge<'a> {
    /// The whole session, not only its live context.
    pub session: &'a mut Session,
    pub redaction: &'a Redaction,
    /// Where Claude Code keeps long outputs.
    pub outputs: &'a Path,
    /// The logs of the new messages, by name.
    pub logs: BTreeMap<String, String>,
}

impl Merge<'_> {
    /// Takes the messages out of `transcript`. The `entries` are those of its agent.
    pub(super) fn run(&mut self, transcript: &mut ClaudeTranscript, entries: &[&Entry], stage: Stage) -> Horizon {
        let messages = std::mem::take(&mut transcript.draft.messages);
        let mut numbers = numbers_in(self.session, &messages);
        let first_prompt = messages.iter().position(Message::is_prompt);
        let mut new: Vec<_> = messages.into_iter().enumerate().filter(|(index, _)| numbers[*index].is_none()).collect();
        let results = results_in(entries);
        for (_, message) in &mut new {
            redact_message(message, self.redaction);
            keep_placeholders(message, &results);
        }

        let present: Vec<_> = self.session.messages.iter().chain(new.iter().map(|(_, message)| message)).collect();
        let mut stand_ins = stand_ins(entries, &present);
        let horizon = Horizon::find(stage, entries, &stand_ins, &mut new);
        stand_ins.retain(|stand_in| horizon.has_passed(stand_in.at, stand_in.is_queued));
        let mut stand_ins = stand_ins.into_iter().peekable();

        for (index, mut message) in new {
            let is_result = matches!(message.kind, Kind::ToolResult { .. });
            while let Some(stand_in) = stand_ins.next_if(|stand_in| !is_result && Some(stand_in.at) < message.at) {
                self.push_stand_in(stand_in.messages);
            }
            let follows = match transcript.anchors[index] {
                _ if is_result || message.is_reply() => None,
                Anchor::Message(earlier) => numbers[earlier],
                // A file that was started anew has a first line too.
                Anchor::Start => first_prompt.filter(|first| *first < index).map(|_| 0),
                Anchor::Unknown => None,
            };
            if let Some(number) = follows {
                self.go_back_to(number, &message);
            }
            if let Kind::Compaction(compaction) = &mut message.kind {
                for step in &mut compaction.history {
                    step.message = numbers[step.message - 1].unwrap_or_default();
                }
            }
            numbers[index] = Some(self.push(message));
        }
        for stand_in in stand_ins {
            self.push_stand_in(stand_in.messages);
        }
        horizon
    }

    /// Redacts the messages again, since the hook that saw them had time to look for only some secrets.
    fn push_stand_in(&mut self, messages: Vec<Message>) {
        for mut message in messages {
            redact_message(&mut message, self.redaction);
            self.push(message);
        }
    }

    /// Returns the message's number.
    fn push(&mut self, mut message: Message) -> usize {
        let number = self.session.messages.len() + 1;
        let long_output = message.results().find_map(|result| Some((result, self.long_output(result)?)));
        if let Some((result, text)) = long_output {
            let name = Log::name_for(number, &result.tool_use_id);
            self.logs.insert(name.clone(), text);
            message.kind = Kind::ToolResult { log: Some(name) };
        }
        if let Kind::Compaction(compaction) = &mut message.kind {
            let Compaction { method, tokens_before, tokens_after, summary, history, .. } =
                std::mem::take(&mut **compaction);
            **compaction =
                Compaction { method, tokens_before, tokens_after, summary, history, ..what_lasts(self.session) };
        }
        let pin = pin_after(&message);
        self.session.push(message);
        if let Some(pin) = pin {
            self.session.push(pin);
        }
        number
    }

    fn long_output(&self, result: &ToolResult) -> Option<String> {
        let path = self.outputs.join(Path::new(saved_output(&result.content.text())?).file_name()?);
        Some(self.redaction.apply(&decode(&read_regular(&path, MAX_LOG_BYTES).ok()?)))
    }

    /// Adds a rewind, unless the conversation is at message `number` already. What follows that without a prompt stays.
    fn go_back_to(&mut self, number: usize, next: &Message) {
        let mut target = None;
        let mut reached = 0;
        for (own, message) in self.session.back_from(self.session.messages.len()) {
            if own <= number {
                reached = own;
                break;
            } else if message.is_prompt() {
                target = Some(own - 1);
            }
        }
        // It may be on a branch that qport has left.
        let target = if reached == number { target } else { Some(number) };
        if let Some(target) = target {
            let turn = self.session.turns().take_while(|(_, prompt)| *prompt <= number).count();
            let text = format!("In Claude Code, the conversation was rewound to turn {turn}.");
            self.session
                .push(Message { at: next.at, ..Message::of_text(Kind::Rewind { to_message: Some(target) }, text) });
        }
    }
}

/// A hook has Claude Code's variables, and so may know a secret that this process does not.
fn keep_placeholders(message: &mut Message, of_hooks: &HashMap<&str, ToolResult>) {
    for block in &mut message.content {
        if let Block::ToolResult(result) = block
            && saved_output(&result.content.text()).is_none()
            && let Some(of_hook) = of_hooks.get(result.tool_use_id.as_str())
            && placeholder_count(&of_hook.content.text()) > placeholder_count(&result.content.text())
        {
            result.content.clone_from(&of_hook.content);
        }
    }
}

/// The kind and the text of the pin or the unpin that a prompt asks for.
pub(crate) fn pin_in(typed: &str) -> Option<(Kind, &str)> {
    let (command, text) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    let kind = (command == PIN).then_some(Kind::Pin).or((command == UNPIN).then_some(Kind::Unpin))?;
    Some((kind, text.trim()))
}

fn pin_after(prompt: &Message) -> Option<Message> {
    let typed = prompt.is_prompt().then(|| prompt.typed())?;
    let (kind, text) = pin_in(&typed).filter(|(_, text)| !text.is_empty())?;
    Some(Message { at: prompt.at, ..Message::of_text(kind, text) })
}
