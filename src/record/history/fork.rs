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
        let title = title.unwrap_or_else(|| format!("{} (fork)", parent.head.title));
        let now = Timestamp::now();
        let mut head = Head {
            session_id: new_id,
            title: one_line(&title, 500),
            created_at: now,
            updated_at: now,
            ..parent.head.clone()
        };
        let metadata = &mut head.metadata;
        let lineage =
            Parent { session_id: id.clone(), turn: Some(at_turn.unwrap_or(metadata.turn_count)), messages: kept };
        metadata.settings = Settings { parent: Some(lineage), import: None, ..settings_after(parent, kept) };
        metadata.queued.clear();
        metadata.usage = Usage::default();
        metadata.total_cost_usd = Cost::default();
        metadata.last_status = metadata.last_status.filter(|_| kept == parent.messages.len());
        head.workspace_context.checkpoints.retain(|checkpoint| checkpoint.is_within(kept) && !checkpoint.is_open());
        Ok((head, kept))
    };
    store.fork(id, make_head).map(|head| SessionSummary::of(&head, false))
}
