//! What was said in the turn that wrote a line.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::blame::BlameLine;
use crate::Result;
use crate::record::history::turns::{end_of_turn, start_of_turn};
use crate::record::store::{Scope, Store};
use crate::session::{Message, Session, SessionId};

/// Why a turn changed a file, in the user's and the model's words.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reason {
    /// The turn's session.
    pub session_id: SessionId,
    /// That session's title.
    pub title: String,
    /// The turn's number.
    pub turn: usize,
    /// When it began.
    pub at: Option<Timestamp>,
    /// Its whole prompt.
    pub prompt: String,
    /// What the model said last before each of the calls that wrote the lines.
    pub said: Vec<String>,
    /// Its last words in the turn, unless those are among the others.
    pub answer: Option<String>,
    /// The model that made the first of these calls.
    pub model: Option<String>,
}

/// One for each turn that wrote some of the lines.
pub(crate) fn reasons(store: &Store, lines: &[BlameLine]) -> Result<Vec<Reason>> {
    let mut calls = BTreeMap::<&SessionId, BTreeMap<usize, Vec<usize>>>::new();
    for line in lines {
        if let Some((id, turn)) = line.session_id.as_ref().zip(line.turn) {
            calls.entry(id).or_default().entry(turn).or_default().push(line.message);
        }
    }
    let mut reasons = Vec::new();
    for (id, turns) in calls {
        let (session, _) = store.read(id, Scope::Whole)?;
        // A command in a template runs before its prompt is stored, and a crash may have come between them.
        reasons.extend(turns.into_iter().filter_map(|(turn, calls)| reason(&session, turn, calls).ok()));
    }
    Ok(reasons)
}

/// `calls` has the length of the transcript at the start of each.
fn reason(session: &Session, turn: usize, mut calls: Vec<usize>) -> Result<Reason> {
    let start = start_of_turn(session, turn)?;
    let replies_before = |end: usize| {
        let messages = session.messages.get(start..end).unwrap_or_default();
        messages.iter().rev().filter(|message| message.is_reply())
    };
    let words_before =
        |end| replies_before(end).map(|reply| reply.text().trim().to_owned()).find(|text| !text.is_empty());
    calls.sort_unstable();
    calls.dedup();
    let mut said: Vec<_> = calls.iter().copied().filter_map(words_before).collect();
    said.dedup();
    let prompt = &session.messages[start - 1];
    Ok(Reason {
        session_id: session.id().clone(),
        title: session.head.title.clone(),
        turn,
        at: prompt.at,
        prompt: prompt.typed(),
        answer: words_before(end_of_turn(session, turn)?).filter(|answer| !said.contains(answer)),
        model: calls
            .first()
            .and_then(|end| replies_before(*end).next())
            .and_then(Message::requests)
            .and_then(|info| info.model.clone()),
        said,
    })
}
