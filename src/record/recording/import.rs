//! Takes in a transcript of Claude Code's that no hook has seen.

use std::path::Path;

use super::horizon::Stage;
use super::known::numbers_in;
use super::target::{Target, start_as_fork};
use crate::record::interop::claude_transcript::ClaudeTranscript;
use crate::record::interop::claude_transcript::places::subagents_of;
use crate::record::interop::{Imported, NOT_GROWN, not_added, place_in};
use crate::record::store::Store;
use crate::session::{Message, Session};
use crate::system::text::Redaction;
use crate::workspace::Workspace;
use crate::{Result, Warning, WarningKind};

/// Imports a transcript with its subagents, or what they have gained since.
pub(crate) fn import(
    source: &Path,
    mut transcript: ClaudeTranscript,
    workspace: &Workspace,
    store: &Store,
    redaction: &Redaction,
) -> Result<Imported> {
    transcript.draft.ensure_usable(source)?;
    let source_id = transcript.draft.source_id(source);
    let session_id = store.session_of_source(&source_id);
    let report = |added_messages, warnings| {
        let warnings = Warning::all(WarningKind::Import, warnings);
        Imported { session_id: session_id.clone(), source: source.to_owned(), added_messages, warnings }
    };
    let was_known = store.has(&session_id);
    start_as_fork(store, &session_id, &transcript)?;
    let mut target = Target::open(store, &session_id, source_id, redaction)?;
    if let new @ 1.. = messages_that_would_displace(&target.session, &transcript.draft.messages) {
        return Ok(report(0, vec![not_added(new)]));
    }
    if !target.writer.is_stored() {
        target.session.head.workspace_context.checkout = place_in(workspace, transcript.draft.folder.clone());
    }
    target.merge(&mut transcript, source, &[], Stage::Over);
    target.end_turn_if_answered();
    let added = if was_known { target.added() } else { target.session.messages.len() };
    target.store()?;
    if target.session.head.metadata.settings.parent.is_none() {
        for agent in subagents_of(source) {
            target.take_subagent(&agent, source, &[], Stage::Over)?;
        }
    }
    target.writer.sync()?;
    let secrets = redaction.take_count();
    Ok(match added {
        0 => report(0, vec![NOT_GROWN.to_owned()]),
        _ => report(added, transcript.draft.warnings(secrets)),
    })
}

/// How many `messages` are new, if the session has turns of qport's own that they would take the place of.
fn messages_that_would_displace(session: &Session, messages: &[Message]) -> usize {
    let numbers = numbers_in(session, messages);
    let last_shared = numbers.iter().flatten().copied().max().unwrap_or(0);
    let has_own_turn = session.messages[last_shared..].iter().any(|own| own.is_prompt() && own.claude_ids.is_none());
    if has_own_turn { numbers.iter().filter(|number| number.is_none()).count() } else { 0 }
}
