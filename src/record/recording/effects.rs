//! Turns what the hooks saw of the work tree into a session's checkpoints and its marks on files.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::entry::{Effects, FileUse, Watched};
use crate::Result;
use crate::record::store::{Change, Writer};
use crate::session::{Checkpoint, CheckpointState, Digest, FileMark, Session};

/// The start of the calls that ran, one overlapping the next, up to a moment that is not final yet.
/// A rewind can only untangle overlapping calls that were stored together.
pub(super) fn start_of_overlap<'a>(effects: impl Iterator<Item = &'a Effects>, mut unsettled: Timestamp) -> Timestamp {
    let mut watched: Vec<_> = effects.filter_map(|effects| effects.watched.as_ref()).collect();
    watched.sort_by_key(|watched| std::cmp::Reverse(watched.until));
    for Watched { at, until, .. } in watched {
        if *until >= unsettled {
            unsettled = unsettled.min(*at);
        }
    }
    unsettled
}

/// Records the effects, each with its time. `session` is the whole of the writer's.
pub(super) fn record(writer: &mut Writer, session: &Session, effects: &[(Timestamp, &Effects)]) -> Result<()> {
    if effects.is_empty() {
        return Ok(());
    }
    let numbered = (1..).zip(&session.messages);
    let replies: HashMap<_, _> =
        numbered.flat_map(|(number, message)| message.calls().map(move |call| (&call.id, number))).collect();
    // A subagent's call belongs to the turn during which it ran, even if that had been answered.
    let by_time = |at| session.messages.iter().rposition(|message| message.at <= Some(at)).unwrap_or(0);
    let place = |effects: &Effects, at| replies.get(&effects.call_id).copied().unwrap_or_else(|| by_time(at));
    let prompts: Vec<_> = session.turns().map(|(_, prompt)| prompt).collect();

    let known: HashSet<_> = session.head.workspace_context.checkpoints.iter().map(|checkpoint| checkpoint.at).collect();
    let mut calls: Vec<_> =
        effects.iter().filter_map(|(_, effects)| Some((*effects, effects.watched.as_ref()?))).collect();
    calls.sort_by_key(|(_, watched)| watched.at);
    let mut overlap = (Timestamp::MIN, 0, 0);
    for (effects, Watched { at, until, changes, .. }) in calls {
        let own = place(effects, *at);
        let turn =
            prompts.partition_point(|prompt| *prompt <= own + usize::from(!replies.contains_key(&effects.call_id)));
        let (earlier_until, earlier_turn, earlier_message) = overlap;
        // Calls that overlap are joined if they have one place in the transcript.
        let message = if earlier_until > *at && earlier_turn == turn { earlier_message } else { own };
        overlap = (earlier_until.max(*until), turn, message);
        if !known.contains(at) {
            let state = CheckpointState::Closed { changes: changes.clone() };
            let checkpoint = Checkpoint { turn: Some(turn), message, at: *at, until: Some(*until), state };
            writer.record(Change::Checkpoint(checkpoint))?;
        }
    }
    for (at, effects) in effects {
        for file in &effects.files {
            mark(writer, file, place(effects, *at) + 1)?;
        }
    }
    Ok(())
}

fn mark(writer: &mut Writer, file: &FileUse, message: usize) -> Result<()> {
    let earlier = writer.session().head.workspace_context.files.get(&file.name);
    let seen = file.content.clone().filter(|_| file.is_seen).or_else(|| earlier.map(|mark| mark.seen.clone()));
    let mark = FileMark {
        seen: seen.unwrap_or_else(|| Digest::of(b"")),
        left: file.content.clone(),
        written: file.is_written || earlier.is_some_and(|mark| mark.written),
        message,
    };
    writer.record(Change::File { name: file.name.clone(), mark })
}
