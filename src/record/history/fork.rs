//! Starts a new session from an earlier point of another.

use jiff::Timestamp;

use super::turns::{end_of_turn, settings_after};
use crate::Result;
use crate::record::store::{SessionSummary, Store};
use crate::session::{Cost, Head, Parent, Session, SessionId, Settings, Usage};
use crate::system::text::one_line;

pub(crate) fn fork(
    store: &Store,
    id: &SessionId,
    new_id: SessionId,
    at_turn: Option<usize>,
    title: Option<String>,
) -> Result<SessionSummary> {
    let make_head = |parent: &Session| {
        let kept = at_turn.map_or(Ok(parent.messages.len()), |turn| end_of_turn(parent, turn))?;
        let mut head = fork_head(parent, new_id, kept);
        head.title = one_line(&title.unwrap_or(head.title), 500);
        Ok((head, kept))
    };
    store.fork(id, make_head).map(|head| SessionSummary::of(&head, false))
}

/// The head of a session that takes over the first `kept` messages of a whole `parent`.
pub(crate) fn fork_head(parent: &Session, session_id: SessionId, kept: usize) -> Head {
    let now = Timestamp::now();
    let title = format!("{} (fork)", parent.head.title);
    let mut head = Head { session_id, title, created_at: now, updated_at: now, ..parent.head.clone() };
    let turn = parent.turns().take_while(|(_, prompt)| *prompt <= kept).count();
    let lineage = Parent { session_id: parent.id().clone(), turn: Some(turn), messages: kept };
    let metadata = &mut head.metadata;
    metadata.settings = Settings { parent: Some(lineage), import: None, ..settings_after(parent, kept) };
    metadata.queued.clear();
    metadata.usage = Usage::default();
    metadata.total_cost_usd = Cost::default();
    metadata.last_status = metadata.last_status.filter(|_| kept == parent.messages.len());
    head.workspace_context.checkpoints.retain(|checkpoint| checkpoint.is_within(kept) && !checkpoint.is_open());
    head
}
