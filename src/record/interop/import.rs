//! Copies another agent's session into the store. Its files are only ever read.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::agents;
use super::claude_transcript::{self, NativeTranscript, Thread};
use crate::record::recording;
use crate::record::store::{Change, Scope, Store};
use crate::session::{Checkout, Head, Import, Message, SessionId, TurnStatus};
use crate::system::text::Redaction;
use crate::workspace::Workspace;
use crate::{Error, Result, Warning, WarningKind};

/// The warning for a source that has no new message.
pub(crate) const NOT_GROWN: &str = "it was imported before, and has not grown since";

/// The warning for a source with `count` new messages, when the session has new ones of its own.
pub(crate) fn not_added(count: usize) -> String {
    format!("its {count} newer messages were not added, because the session has gone on here too")
}

/// What an import did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Imported {
    /// The session in the store.
    pub session_id: SessionId,
    /// The file that it came from.
    pub source: PathBuf,
    /// The number of messages that this import added.
    pub added_messages: usize,
    /// What was skipped, joined or replaced.
    pub warnings: Vec<Warning>,
}

/// Imports a transcript, or what it has gained since it was last imported.
pub(crate) fn import_transcript(
    source: &Path,
    workspace: &Workspace,
    store: &Store,
    redaction: &Redaction,
) -> Result<Imported> {
    let text = claude_transcript::read_text(source)?;
    let Some(draft) = agents::parse(&text) else {
        return recording::import(source, claude_transcript::parse(&text, Thread::Main), workspace, store, redaction);
    };
    let NativeTranscript { mut id, title, created_at, updated_at, folder, mut messages, has_redacted, mut warnings } =
        draft.finish(source, redaction)?;
    let mut branch_note = None;
    while let Some(fork) = departure(store, &id, &messages) {
        branch_note = Some(format!(
            "it has left the course of {}, so this branch is a session of its own",
            SessionId::derived_from(&id)
        ));
        id = fork;
    }
    let session_id = SessionId::derived_from(&id);
    let import = Some(Import { source_id: id, messages: messages.len(), title: None });
    let added_messages = match store.open_writer(&session_id, false, Scope::Live) {
        Err(Error::NoSuchSession { .. }) => {
            let mut head = Head { title, updated_at, ..Head::new(session_id.clone(), created_at) };
            head.workspace_context.checkout = place_in(workspace, folder);
            head.metadata.settings.import = import;
            head.metadata.settings.has_redacted = has_redacted;
            let count = messages.len();
            store.store_new(head, messages)?;
            count
        }
        opened => {
            let mut writer = opened?;
            let metadata = &writer.session().head.metadata;
            let mut settings = metadata.settings.clone();
            let stored = metadata.message_count;
            let noted = settings.import.as_ref().map_or(0, |import| import.messages);
            // An import that stopped half-way has stored more than it has noted.
            let pairs = writer.stored_messages(noted.min(stored)..stored)?.into_iter().zip(messages.iter().skip(noted));
            let known =
                noted + pairs.take_while(|(old, new)| new.at.is_some() && is_same_message(&old.message, new)).count();
            let mut new = messages.split_off(known.min(messages.len()));
            if new.is_empty() {
                warnings = vec![NOT_GROWN.to_owned()];
            } else if stored != known {
                warnings = vec![not_added(new.len())];
                new.clear();
            }
            let count = new.len();
            if count > 0 || (known > noted && known == stored) {
                settings.import = import;
                settings.has_redacted |= has_redacted;
                new.into_iter().try_for_each(|message| writer.append(message))?;
                writer.record(Change::Settings(settings))?;
                writer.record(Change::Status(TurnStatus::Success))?;
                writer.save_copy()?;
            }
            count
        }
    };
    warnings.extend(branch_note);
    let warnings = Warning::all(WarningKind::Import, warnings);
    Ok(Imported { session_id, source: source.to_owned(), added_messages, warnings })
}

/// The checkout of a session that another agent has started in `folder`.
pub(crate) fn place_in(workspace: &Workspace, folder: String) -> Checkout {
    let is_here = Path::new(&folder).starts_with(workspace.root());
    Checkout { root: if is_here { workspace.root().display().to_string() } else { folder }, ..Checkout::default() }
}

/// The name for the branch that `messages` are on, if the source was taken back after its import as `id`, and went on.
fn departure(store: &Store, id: &str, messages: &[Message]) -> Option<String> {
    let (stored, _) = store.read(&SessionId::derived_from(id), Scope::Whole).ok()?;
    let known = stored.head.metadata.settings.import.as_ref()?.messages;
    let mut pairs = stored.messages.iter().take(known).zip(messages).enumerate();
    let (index, (_, new)) = pairs.find(|(_, (old, new))| !is_same_message(old, new))?;
    Some(format!("{id} {index} {:?}", new.at))
}

/// The texts are not compared, since only one of the two may be redacted.
pub(crate) fn is_same_message(old: &Message, new: &Message) -> bool {
    (old.at, old.role) == (new.at, new.role)
}
