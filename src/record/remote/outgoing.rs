//! Packs what a session has gained since its last exchange.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use super::exchange::Pace;
use super::link::{Link, digest_of_message};
use super::listing::Summary;
use super::project::{Project, author};
use super::segment::{self, Hash, HeadChange, Item, Segment, name_of, part_name};
use super::storage::{NewFile, Upload};
use crate::record::snapshot::sync_object::{self, SyncObject};
use crate::record::store::{SessionSummary, Store, StoredMessage, Writer};
use crate::session::{Checkpoint, Digest};
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Items move to a file of their own once they weigh this much. Git hosts refuse files from 100 MB on.
const PART_BYTES: usize = 8 << 20;
/// A content that only an older checkpoint has sent is sent again, so that a push costs the same in a long session.
const REMEMBERED_CHECKPOINTS: usize = 64;

/// A push that is ready to be sent.
pub(super) struct Outgoing {
    pub upload: Upload,
    pub messages: usize,
    /// The link once it has arrived, less the tag and the remote's address.
    pub link: Link,
}

/// Names this store in the segments that it writes.
pub(super) fn store_name(workspace: &Workspace, store: &Store) -> String {
    let vault = store.vault().metadata().ok();
    let inode = vault.as_ref().map_or(0, MetadataExt::ino);
    let born = vault.and_then(|vault| vault.created().ok()?.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let identity = format!("{} {} {inode} {}", author(workspace), store.directory().display(), born.as_nanos());
    Digest::of(identity.as_bytes()).as_str().to_owned()
}

/// Whether the remote has all of the session.
pub(super) fn is_pushed(writer: &Writer, link: &Link, sends_files: bool, pace: Pace) -> bool {
    let head = &writer.session().head;
    head.metadata.message_count == link.messages()
        && !(link.owes_summary && pace == Pace::Last)
        && !(link.owes_files && sends_files)
        && HeadChange::between(Some(&link.head), head).changes_nothing_of(&link.head)
}

pub(super) fn prepare(
    workspace: &Workspace,
    store: &Store,
    writer: &Writer,
    link: Option<Link>,
    sends_files: bool,
    pace: Pace,
) -> Result<Outgoing> {
    let own = &writer.session().head;
    let id = &own.session_id;
    let known = link.as_ref().map_or(0, Link::messages);
    let count = own.metadata.message_count;
    let number = link.as_ref().map_or(1, |link| link.number + 1);
    let mut packer = Packer { number, ..Packer::default() };
    for StoredMessage { message, line } in writer.stored_messages(known..count)? {
        packer.add(Item::Message(line))?;
        store.log_of(id, &message).map_or(Ok(()), |(name, text)| packer.add(Item::Log { name, text }))?;
    }
    let change = HeadChange::between(link.as_ref().map(|link| &link.head), own);
    let owes_files = link.as_ref().is_some_and(|link| link.owes_files);
    let (previous, before) = link.map(|link| (link.hash, link.head)).unzip();
    let head = change.clone().apply(before);
    let (sent, wanted) =
        head.workspace_context.checkpoints.split_at(if owes_files { 0 } else { change.kept_checkpoints });
    if sends_files && !wanted.is_empty() {
        let sent = &sent[sent.len().saturating_sub(REMEMBERED_CHECKPOINTS)..];
        let [wanted, sent] = [wanted, sent].map(|some| some.iter().flat_map(Checkpoint::records).collect::<Vec<_>>());
        sync_object::export(&store.snapshot_site(workspace)?.objects()?, &wanted, &sent, |object| {
            packer.add(match object {
                SyncObject::Content(bytes) => Item::Content(BASE64.encode(bytes)),
                SyncObject::Changes(bytes) => Item::Changes(BASE64.encode(bytes)),
            })
        })?;
    }

    let Packer { items, hashes, parts, .. } = packer;
    let (hash, bytes) =
        pack(&Segment { number, previous, store: store_name(workspace, store), head: change, parts: hashes, items })?;
    let session = SessionSummary::of(&head, false);
    let parent = head.metadata.settings.parent.as_ref().filter(|parent| parent.is_of_subagent());
    let started_by = parent.map(|parent| parent.session_id.clone());
    let (_, summary) =
        pack(&Summary { session, written_by: author(workspace), project: Project::of(workspace, store), started_by })?;
    // The first one makes the session known, also if its turn never ends.
    let summary = (pace == Pace::Last || number == 1).then_some(summary);
    let owes_summary = summary.is_none();
    Ok(Outgoing {
        upload: Upload { parts, segment: NewFile { name: name_of(number), bytes }, summary },
        messages: count - known,
        link: Link {
            remote: String::new(),
            number,
            hash,
            tag: String::new(),
            last_message: digest_of_message(writer, count),
            owes_files: !sends_files && !wanted.is_empty(),
            owes_summary,
            head,
        },
    })
}

fn pack(value: &impl Serialize) -> Result<(Hash, Vec<u8>)> {
    segment::pack(value).map_err(|error| Error::Io { action: "pack", path: "the session".into(), cause: error.into() })
}

/// Collects the items of one segment.
#[derive(Default)]
struct Packer {
    number: u64,
    items: Vec<Item>,
    item_bytes: usize,
    hashes: Vec<Hash>,
    parts: Vec<NewFile>,
}

impl Packer {
    fn add(&mut self, item: Item) -> Result<()> {
        self.item_bytes += item.len();
        self.items.push(item);
        if self.item_bytes >= PART_BYTES {
            let (hash, bytes) = pack(&std::mem::take(&mut self.items))?;
            self.parts.push(NewFile { name: part_name(self.number, &hash), bytes });
            self.hashes.push(hash);
            self.item_bytes = 0;
        }
        Ok(())
    }
}
