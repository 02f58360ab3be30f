//! Takes what calls have changed out of one store, and into another.

use std::collections::HashSet;

use super::object_id::ObjectId;
use super::objects::{Objects, missing};
use super::pack::encode;
use super::record::{Change, ChangeSet, MAX_FILE_BYTES, Record};
use crate::Result;
use crate::session::SnapshotId;

/// One thing that travels. It has no name: the receiver works that out from its bytes, so none can pass for another.
#[derive(Debug)]
pub(crate) enum SyncObject {
    Content(Vec<u8>),
    Changes(Vec<u8>),
}

/// Gives `take` the `wanted` change sets and their contents, less those of the sets that were `sent` before.
pub(crate) fn export(
    objects: &Objects,
    wanted: &[SnapshotId],
    sent: &[SnapshotId],
    mut take: impl FnMut(SyncObject) -> Result<()>,
) -> Result<()> {
    let change_set = |id: &SnapshotId| match objects.named_record(id) {
        Ok(Record::Changes(set)) => Some(set),
        _ => None,
    };
    let contents = |set: &ChangeSet| -> Vec<_> {
        set.changes.iter().flat_map(Change::entries).filter(|entry| entry.has_content()).map(|entry| entry.id).collect()
    };
    let mut known: HashSet<_> = sent.iter().filter_map(change_set).flat_map(|set| contents(&set)).collect();
    for set in wanted.iter().filter_map(change_set) {
        let new = contents(&set).into_iter().filter(|id| known.insert(*id));
        new.filter_map(|id| objects.content(id)).try_for_each(|content| take(SyncObject::Content(content)))?;
        take(SyncObject::Changes(encode(&Record::Changes(set))?))?;
    }
    Ok(())
}

/// Adds what has arrived. It is durable once the objects are committed.
pub(crate) fn import(objects: &Objects, object: &SyncObject) -> Result<()> {
    match object {
        SyncObject::Content(bytes) if bytes.len() as u64 <= MAX_FILE_BYTES => {
            objects.put_content(ObjectId::of_content(bytes), bytes)
        }
        SyncObject::Changes(bytes) if let Ok(record @ Record::Changes(_)) = postcard::from_bytes(bytes) => {
            objects.put_record(&record)
        }
        _ => Err(missing()),
    }
    .map(drop)
}
