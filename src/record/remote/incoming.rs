//! Downloads the segments that a session lacks, and checks all of them before any is used.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use futures_util::{StreamExt, stream};
use serde::de::DeserializeOwned;

use super::link::Link;
use super::segment::{Hash, Item, MAX_FILE_BYTES, Segment, name_of, number_in, part_name, portable, unpack};
use super::storage::{RemoteFile, Storage};
use crate::record::snapshot::sync_object::SyncObject;
use crate::record::store::{Continuation, StoredMessage};
use crate::session::{Checkpoint, FORMAT_VERSION, Head, SessionId, SnapshotId};
use crate::system::blocking::unblock;

/// The most that one pull takes, unpacked.
const MAX_PULL_BYTES: usize = 4 << 30;
const AT_ONCE: usize = 8;

/// What a remote has of a session, beyond a link.
pub(super) enum Found {
    /// The session is not there.
    Absent,
    /// Nothing new. The linked segment has this tag.
    Same {
        tag: String,
    },
    New(Box<Incoming>),
}

pub(super) struct Incoming {
    pub copy: Continuation,
    pub sync_objects: Vec<SyncObject>,
    /// The changes to files that were made in other stores.
    pub made_elsewhere: HashSet<SnapshotId>,
    /// Of the last segment.
    pub number: u64,
    pub hash: Hash,
    pub tag: String,
    pub is_own: bool,
    pub bytes: u64,
}

/// `own_name` is what this store calls itself in its segments. If `checks_all`, the earlier ones must be there too.
pub(super) async fn fetch(
    storage: &dyn Storage,
    id: &SessionId,
    link: Option<&Link>,
    own_name: &str,
    checks_all: bool,
) -> io::Result<Found> {
    if let Some(link) = link {
        let files = storage.files(id, if checks_all { 1 } else { link.number }).await?;
        if checks_all {
            ensure_unbroken(&files, 1)?;
        }
        if let Some(linked) = files.iter().find(|file| file.name() == name_of(link.number))
            && (linked.tag == link.tag || download::<Segment>(storage, linked).await?.0 == link.hash)
        {
            let found = follow(storage, id, Some(link), &files, own_name).await?;
            return Ok(found.map_or_else(|| Found::Same { tag: linked.tag.clone() }, Found::New));
        }
        // The session was removed there, and may have been pushed again since.
    }
    let files = storage.files(id, 1).await?;
    Ok(follow(storage, id, None, &files, own_name).await?.map_or(Found::Absent, Found::New))
}

fn damaged(file: &RemoteFile, cause: impl std::fmt::Display) -> io::Error {
    broken(file, &format!("{} is damaged: {cause}", file.name()))
}

fn missing(beside: &RemoteFile, name: &str) -> io::Error {
    broken(beside, &format!("{name} is missing"))
}

/// `fault` starts with the name of a file in the same folder as this one.
fn broken(beside: &RemoteFile, fault: &str) -> io::Error {
    let id = beside.key.rsplit('/').nth(1).unwrap_or_default();
    let remedy = "purge the session from the remote, and push it from a machine that has all of it";
    io::Error::new(io::ErrorKind::InvalidData, format!("sessions/{id}/{fault}; {remedy}"))
}

/// The segments among a session's files, by their numbers.
pub(super) fn segments(files: &[RemoteFile]) -> BTreeMap<u64, &RemoteFile> {
    files.iter().filter_map(|file| Some((number_in(file.name())?, file))).collect()
}

/// It is an error if a segment is missing between the number `first` and the last one.
pub(super) fn ensure_unbroken(files: &[RemoteFile], first: u64) -> io::Result<()> {
    let numbers = segments(files).split_off(&first).into_keys();
    let gap = (first..).zip(numbers).find(|(expected, found)| expected != found);
    gap.zip(files.first()).map_or(Ok(()), |((number, _), file)| Err(missing(file, &name_of(number))))
}

async fn download<T: DeserializeOwned + Send + 'static>(
    storage: &dyn Storage,
    file: &RemoteFile,
) -> io::Result<(Hash, T)> {
    if file.size > MAX_FILE_BYTES {
        return Err(damaged(file, "it is larger than 512 MiB"));
    }
    let bytes = storage.read(file).await?;
    unblock(move || unpack(&bytes, MAX_FILE_BYTES)).await.map_err(|cause| damaged(file, cause))
}

/// Reads the chain of segments after `link`. `None` if there are none.
async fn follow(
    storage: &dyn Storage,
    id: &SessionId,
    link: Option<&Link>,
    files: &[RemoteFile],
    own_name: &str,
) -> io::Result<Option<Box<Incoming>>> {
    let mut number = link.map_or(0, |link| link.number);
    let segments = segments(files).split_off(&(number + 1));
    let Some(last) = segments.values().last() else { return Ok(None) };
    ensure_unbroken(files, number + 1)?;
    let by_name: HashMap<_, _> = files.iter().map(|file| (file.name(), file)).collect();
    let (mut hash, mut head) = link.map(|link| (link.hash.clone(), link.head.clone())).unzip();
    let after = link.map_or(0, Link::messages);
    let mut load = Load::default();
    let mut is_own = false;

    let downloads: Vec<_> =
        segments.values().map(|file| async move { (*file, download::<Segment>(storage, file).await) }).collect();
    let mut downloads = stream::iter(downloads).buffered(AT_ONCE);
    let mut downloaded = Vec::new();
    // All are read before any part, since a request that nobody polls would run out of time.
    while let Some((file, segment)) = downloads.next().await {
        let segment = segment?;
        load.count(file, &segment.1.items)?;
        downloaded.push((file, segment));
    }
    for (file, (own_hash, segment)) in downloaded {
        number += 1;
        if (segment.number, &segment.previous, &segment.head.head.session_id) != (number, &hash, id) {
            return Err(damaged(file, "it does not follow the segment before it"));
        } else if segment.head.head.format_version > FORMAT_VERSION {
            return Err(io::Error::other(format!("a later release has written {}; upgrade qport", file.key)));
        }
        for part in &segment.parts {
            let name = part_name(number, part);
            let part_file = by_name.get(name.as_str()).ok_or_else(|| missing(file, &name))?;
            let (found, items) = download::<Vec<Item>>(storage, part_file).await?;
            if found != *part {
                return Err(damaged(part_file, "it does not match its name"));
            }
            load.count(part_file, &items)?;
            load = load.add(part_file, items).await?;
        }
        load = load.add(file, segment.items).await?;
        if segment.head.head.metadata.message_count != after + load.messages.len() {
            return Err(damaged(file, "it counts other messages than it has"));
        }
        is_own = segment.store == own_name;
        load.made_elsewhere
            .extend(segment.head.new_checkpoints().iter().filter(|_| !is_own).flat_map(Checkpoint::records));
        head = Some(segment.head.apply(head));
        hash = Some(own_hash);
    }
    let Load { messages, logs, sync_objects, made_elsewhere, packed_bytes: bytes, .. } = load;
    let incoming = |(head, hash): (Head, Hash)| {
        let copy = Continuation { head: portable(&head), after, messages, logs };
        Box::new(Incoming { copy, sync_objects, made_elsewhere, number, hash, tag: last.tag.clone(), is_own, bytes })
    };
    Ok(head.zip(hash).map(incoming))
}

/// The items that have arrived so far.
#[derive(Default)]
struct Load {
    messages: Vec<StoredMessage>,
    logs: BTreeMap<String, String>,
    sync_objects: Vec<SyncObject>,
    made_elsewhere: HashSet<SnapshotId>,
    packed_bytes: u64,
    unpacked_bytes: usize,
}

impl Load {
    fn count(&mut self, file: &RemoteFile, items: &[Item]) -> io::Result<()> {
        self.packed_bytes += file.size;
        self.unpacked_bytes += items.iter().map(Item::len).sum::<usize>();
        if self.unpacked_bytes > MAX_PULL_BYTES {
            Err(damaged(file, "with it, the session is larger than 4 GiB"))
        } else {
            Ok(())
        }
    }

    async fn add(mut self, file: &RemoteFile, items: Vec<Item>) -> io::Result<Self> {
        let parse = move || {
            for item in items {
                match item {
                    Item::Message(line) => self.messages.push(StoredMessage::parse(&line)?),
                    Item::Log { name, text } => drop(self.logs.insert(name, text)),
                    Item::Content(text) => self.sync_objects.push(SyncObject::Content(BASE64.decode(text).ok()?)),
                    Item::Changes(text) => self.sync_objects.push(SyncObject::Changes(BASE64.decode(text).ok()?)),
                }
            }
            Some(self)
        };
        unblock(parse).await.ok_or_else(|| damaged(file, "one of its items cannot be read"))
    }
}
