//! Packs what a session has gained since its last exchange.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::Serialize;

use super::link::{Link, digest_of_message};
use super::listing::Summary;
use super::project::{Project, author};
use super::segment::{self, Hash, HeadChange, Item, Segment, name_of, part_name, portable};
use super::storage::{NewFile, Upload};
use crate::session::{Checkpoint, Digest};
use crate::snapshot::parcel::{self, Parcel};
use crate::store::{SessionSummary, Store, Writer};
use crate::workspace::Workspace;
use crate::{Error, Result};

/// Items move to a file of their own once they weigh this much. Git hosts refuse files from 100 MB on.
const PART_BYTES: usize = 8 << 20;

/// A push that is ready to be sent.
pub(super) struct Outgoing {
    pub upload: Upload,
    pub messages: usize,
    /// The link once it has arrived, less the tag.
    pub link: Link,
}

/// Names this store in the segments that it writes.
pub(super) fn store_name(workspace: &Workspace, store: &Store) -> String {
    let inode = crate::disk::Stamp::at(&store.vault()).map(|stamp| stamp.inode());
    let born = store.vault().metadata().and_then(|metadata| metadata.created()).ok();
    Digest::of(format!("{} {:?}", author(workspace), (store.directory(), inode, born)).as_bytes()).as_str().to_owned()
}

/// `None` if the remote has all of it.
pub(super) fn prepare(
    workspace: &Workspace,
    store: &Store,
    writer: &mut Writer,
    link: Option<&Link>,
    sends_files: bool,
) -> Result<Option<Outgoing>> {
    let head = portable(&writer.session().head);
    let owes_files = link.is_some_and(|link| link.owes_files);
    if link.is_some_and(|link| link.head == head && !link.owes_summary && !(owes_files && sends_files)) {
        return Ok(None);
    }
    let (id, known) = (head.session_id.clone(), link.map_or(0, Link::messages));
    let mut packer = Packer { number: link.map_or(1, |link| link.number + 1), ..Packer::default() };
    for (message, line) in writer.entries_from(known) {
        packer.add(Item::Message(line.clone()))?;
        store.log_of(&id, message).map_or(Ok(()), |(name, text)| packer.add(Item::Log { name, text }))?;
    }
    let change = HeadChange::between(link.map(|link| &link.head), head.clone());
    let (sent, wanted) =
        head.workspace_context.checkpoints.split_at(if owes_files { 0 } else { change.kept_checkpoints });
    if sends_files && !wanted.is_empty() {
        let [wanted, sent] = [wanted, sent].map(|some| some.iter().flat_map(Checkpoint::records).collect::<Vec<_>>());
        parcel::load(&store.snapshot_site(workspace)?.objects()?, &wanted, &sent, |parcel| {
            packer.add(match parcel {
                Parcel::Content(bytes) => Item::Content(BASE64.encode(bytes)),
                Parcel::Changes(bytes) => Item::Changes(BASE64.encode(bytes)),
            })
        })?;
    }

    let Packer { number, items, hashes, parts, .. } = packer;
    let previous = link.map(|link| link.hash.clone());
    let (hash, bytes) =
        pack(&Segment { number, previous, store: store_name(workspace, store), head: change, parts: hashes, items })?;
    let session = SessionSummary::of(&head, false);
    let (_, summary) =
        pack(&Summary { session, written_by: author(workspace), project: Project::of(workspace, store) })?;
    let count = head.metadata.message_count;
    Ok(Some(Outgoing {
        upload: Upload { parts, segment: NewFile { name: name_of(number), bytes }, summary },
        messages: count - known,
        link: Link {
            number,
            hash,
            tag: String::new(),
            last_message: digest_of_message(writer, count),
            owes_files: !sends_files && !wanted.is_empty(),
            owes_summary: false,
            head,
        },
    }))
}

fn pack(value: &impl Serialize) -> Result<(Hash, Vec<u8>)> {
    segment::pack(value).map_err(|error| Error::Remote(format!("cannot pack the session: {error}")))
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
