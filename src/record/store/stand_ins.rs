//! Fills the places of lost messages, so that the others keep their numbers.
//!
//! Checkpoints, rewinds, summaries and the handles of logs all refer to messages and turns by number.

use memchr::memmem;

use super::continuation::StoredMessage;
use super::file::CLOSING;
use crate::session::{Head, Kind, Message, PromptInfo};

/// Puts a stand-in in each place that the `gaps` held. There is a gap before each message, and one after the last.
///
/// If nothing in the session refers to a message, the gaps are simply closed.
pub(super) fn fill(head: &Head, intact: Vec<StoredMessage>, gaps: &[&[u8]]) -> Vec<StoredMessage> {
    let refers = |StoredMessage { message, .. }: &StoredMessage| {
        matches!(message.kind, Kind::Rewind { .. } | Kind::Compaction(_) | Kind::ToolResult { log: Some(_) })
    };
    let has_lost_rewind = gaps.iter().any(|gap| rewind_in(gap).is_some());
    if head.workspace_context.checkpoints.is_empty() && !intact.iter().any(refers) && !has_lost_rewind {
        return intact;
    }
    let prompts = intact.iter().filter(|stored| stored.message.is_prompt()).count();
    let mut lost_prompts = head.metadata.turn_count.saturating_sub(prompts);
    let remains = remains_in(gaps, head.metadata.message_count.checked_sub(intact.len()));

    let mut entries = Vec::<StoredMessage>::new();
    let mut intact = intact.into_iter();
    for lost in remains {
        let next = intact.next();
        let mut follows_turn = entries.last().is_none_or(|last| ends_turn(&last.message));
        for (place, remains) in lost.iter().enumerate() {
            let precedes_reply =
                place > 0 && place + 1 == lost.len() && next.as_ref().is_some_and(|next| next.message.is_reply());
            let is_prompt = match memmem::find(remains, br#""kind":""#) {
                Some(at) => remains[at..].starts_with(br#""kind":"prompt""#),
                None => follows_turn || precedes_reply,
            };
            let kind = if is_prompt && lost_prompts > 0 {
                lost_prompts -= 1;
                Kind::Prompt(PromptInfo::default())
            } else {
                rewind_in(remains).unwrap_or(Kind::Local)
            };
            follows_turn = false;
            entries.push(StoredMessage::of(Message::lost(kind)));
        }
        entries.extend(next);
    }
    entries
}

/// For each gap, what is left of each message that it held. `total` is their number, if the head knows it.
fn remains_in<'a>(gaps: &[&'a [u8]], total: Option<usize>) -> Vec<Vec<&'a [u8]>> {
    /// Bounds what a damaged count can make of a small file.
    const MAX_LOST: usize = 1_000_000;
    let lines = |gap: &&'a [u8]| -> Vec<&'a [u8]> {
        let lines = gap.strip_suffix(CLOSING.as_bytes()).unwrap_or(gap).split(|byte| *byte == b'\n');
        lines.filter(|line| line.iter().any(|byte| !b" \t\r,]}".contains(byte))).collect()
    };
    let mut remains: Vec<_> = gaps.iter().map(lines).collect();
    let Some(total) = total.map(|total| total.min(MAX_LOST)) else { return remains };
    // Damage can add line ends, and so can another layout. Then the gaps with the most lines give some up.
    let mut surplus = remains.iter().map(Vec::len).sum::<usize>().saturating_sub(total);
    while let Some(longest) = remains.iter_mut().max_by_key(|lines| lines.len()).filter(|_| surplus > 0) {
        let dropped = surplus.min(longest.len().div_ceil(2));
        longest.truncate(longest.len() - dropped);
        surplus -= dropped;
    }
    // It can also wipe line ends out, most likely in the largest gap.
    let missing = total - remains.iter().map(Vec::len).sum::<usize>();
    if let Some((_, lines)) = gaps.iter().zip(&mut remains).max_by_key(|(gap, _)| gap.len()) {
        let middle = lines.len().min(1);
        lines.splice(middle..middle, std::iter::repeat_n(&[][..], missing));
    }
    remains
}

fn ends_turn(message: &Message) -> bool {
    match message.kind {
        Kind::Reply(_) => message.calls().next().is_none(),
        Kind::Prompt(_) | Kind::ToolResult { .. } | Kind::Note | Kind::Command | Kind::Compaction(_) => false,
        _ => true,
    }
}

/// A rewind whose target can still be read. Without it, the turns that it dropped would be sent again.
fn rewind_in(remains: &[u8]) -> Option<Kind> {
    const KEY: &[u8] = br#""to_message":"#;
    let value = &remains[memmem::find(remains, KEY)? + KEY.len()..];
    let digits = value.iter().take_while(|byte| byte.is_ascii_digit()).count();
    Some(Kind::Rewind { to_message: Some(serde_json::from_slice(&value[..digits]).ok()?) })
}
