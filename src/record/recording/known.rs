//! Finds the messages of Claude Code's transcript among those that the store has already.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::record::interop::claude_transcript::message_of_line;
use crate::record::interop::is_same_message;
use crate::session::{Kind, Message, Role, Session};

#[derive(PartialEq, Eq, Hash)]
enum Key<'a> {
    Line(&'a str),
    Call(&'a str),
    Result(&'a str),
    /// A prompt or its answer, by the prompt's ID.
    Turn(&'a str, Role),
}

/// What a stand-in and the line that it stands for have in common.
fn keys_without_line(message: &Message) -> impl Iterator<Item = Key<'_>> {
    let prompt = message.claude_ids.as_ref().and_then(|ids| ids.prompt.as_deref());
    let calls = message.calls().map(|call| Key::Call(&call.id));
    let results = message.results().map(|result| Key::Result(&result.tool_use_id));
    calls.chain(results).chain(prompt.map(|id| Key::Turn(id, message.role)))
}

/// The number that each of these `messages` has in a whole session, if it is there.
pub(super) fn numbers_in(session: &Session, messages: &[Message]) -> Vec<Option<usize>> {
    let mut numbers = HashMap::new();
    for (number, message) in (1..).zip(&session.messages) {
        match message.claude_line() {
            Some(line) => numbers.extend([(Key::Line(line), number)]),
            None => numbers.extend(keys_without_line(message).map(|key| (key, number))),
        }
    }
    let find = |message: &Message| {
        let line = message.claude_line()?;
        let by_line = numbers.get(&Key::Line(line)).copied().or_else(|| message_of_line(line, session));
        let by_call = || keys_without_line(message).find_map(|key| numbers.get(&key).copied());
        by_line.or_else(by_call).or_else(|| compaction_without_line(session, message))
    };
    let mut found: Vec<_> = messages.iter().map(find).collect();
    find_unnamed_import(session, messages, &mut found);
    found
}

/// The number of the message in a whole session that starts at this line.
pub(crate) fn number_of_line(session: &Session, line: &str) -> Option<usize> {
    let index = session.messages.iter().position(|message| message.claude_line() == Some(line));
    index.map(|index| index + 1).or_else(|| message_of_line(line, session))
}

/// Claude Code writes a compaction's line within this time of its hook.
pub(super) fn is_same_compaction(message: &Message, at: Timestamp) -> bool {
    const MAX_GAP_SECONDS: u64 = 5;
    let is_near = |own: Timestamp| own.duration_since(at).as_secs().unsigned_abs() < MAX_GAP_SECONDS;
    matches!(message.kind, Kind::Compaction(_)) && message.at.is_some_and(is_near)
}

fn compaction_without_line(session: &Session, message: &Message) -> Option<usize> {
    let at = message.at.filter(|_| matches!(message.kind, Kind::Compaction(_)))?;
    let is_stand_in = |own: &Message| own.claude_ids.is_some() && own.claude_line().is_none();
    session.messages.iter().position(|own| is_stand_in(own) && is_same_compaction(own, at)).map(|index| index + 1)
}

/// An earlier release has imported messages without their lines' IDs. They are in the order of the file, which may
/// have others between them that it left out. Those stay out.
fn find_unnamed_import(session: &Session, messages: &[Message], found: &mut [Option<usize>]) {
    let imported = session.head.metadata.settings.import.as_ref().map_or(0, |import| import.messages);
    let unnamed = session.messages.iter().take(imported).take_while(|message| message.claude_ids.is_none());
    let mut next = 0;
    for (number, old) in (1..).zip(unnamed) {
        let Some(skipped) = messages[next..].iter().position(|new| is_same_message(old, new)) else { return };
        for place in &mut found[next..=next + skipped] {
            place.get_or_insert(number);
        }
        next += skipped + 1;
    }
}
