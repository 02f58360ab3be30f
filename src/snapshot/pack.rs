//! One file with many compressed objects. It is written once, synced, and only then given its name.
//!
//! The objects are followed by their index, the index's length and its checksum. A pack whose index does not
//! check out counts as empty, and each object has a checksum of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::object_id::ObjectId;
use crate::{Error, Result, disk};

pub(super) const EXTENSION: &str = "pack";
const TRAILER_BYTES: u64 = 16;
/// Neither an object nor an index is larger.
pub(super) const MAX_PART_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Form {
    Content,
    /// The IDs of the pieces of a large content.
    Chunks,
    Record,
}

/// Where an object lies in its pack.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Slot {
    pub form: Form,
    offset: u64,
    len: u32,
    checksum: u64,
}

#[derive(Debug)]
pub(super) struct Pack {
    /// Only a draft stays open. There may be hundreds of packs, for each of dozens of subagents.
    draft: Option<File>,
    path: PathBuf,
    pub index: BTreeMap<ObjectId, Slot>,
    /// The size of its objects.
    pub len: u64,
    /// The code with which the system has refused a read. Unlike damage, that may pass.
    read_error: OnceLock<i32>,
}

impl Pack {
    /// `None` if it is damaged.
    pub(super) fn open(path: PathBuf) -> Result<Option<Self>> {
        let file = disk::open(&path)?;
        let size = file.metadata().map_err(Error::io("read", &path))?.len();
        let mut pack = Self::empty(None, path);
        let read_index = || {
            let end = size.checked_sub(TRAILER_BYTES)?;
            let trailer = pack.read_at(end, TRAILER_BYTES)?;
            let [index_len, checksum] =
                [trailer.first_chunk()?, trailer.last_chunk()?].map(|part| u64::from_le_bytes(*part));
            let len = end.checked_sub(index_len)?;
            let index = pack.read_at(len, index_len).filter(|index| xxh3_64(index) == checksum)?;
            Some((postcard::from_bytes::<Vec<(ObjectId, Slot)>>(&index).ok()?.into_iter().collect(), len))
        };
        let Some((index, len)) = read_index() else { return pack.ensure_readable().map(|()| None) };
        pack.index = index;
        pack.len = len;
        Ok(Some(pack))
    }

    fn empty(draft: Option<File>, path: PathBuf) -> Self {
        Self { draft, path, index: BTreeMap::new(), len: 0, read_error: OnceLock::new() }
    }

    fn append(&self, bytes: &[u8]) -> Result<&File> {
        disk::change("write", &self.path, || {
            let file = self.draft.as_ref().ok_or(io::ErrorKind::ReadOnlyFilesystem)?;
            file.write_all_at(bytes, self.len).map(|()| file)
        })
    }

    fn read_at(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; usize::try_from(len).ok().filter(|len| *len <= MAX_PART_BYTES)?];
        let read = match &self.draft {
            Some(file) => file.read_exact_at(&mut bytes, offset),
            None => File::open(&self.path).and_then(|file| file.read_exact_at(&mut bytes, offset)),
        };
        if let Some(code) = read.as_ref().err().and_then(io::Error::raw_os_error) {
            self.read_error.get_or_init(|| code);
        }
        read.ok().map(|()| bytes)
    }

    /// It is an error if a read has failed. What seemed to be missing may then be here, and nothing must be removed.
    pub(super) fn ensure_readable(&self) -> Result<()> {
        self.read_error
            .get()
            .map_or(Ok(()), |code| Err(Error::io("read", &self.path)(io::Error::from_raw_os_error(*code))))
    }

    /// Starts a pack. It is removed again unless it is [finished](Self::finish).
    pub(super) fn draft(folder: &Path) -> Result<Self> {
        let path = folder.join(format!("{:016x}.draft", rand::random::<u64>()));
        Ok(Self::empty(Some(disk::create(&path)?), path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn remove(&self) -> Result<()> {
        disk::remove(&self.path)
    }

    /// An object as it is stored, if it is here and intact.
    pub(super) fn read(&self, id: ObjectId) -> Option<(Form, Vec<u8>)> {
        let slot = self.index.get(&id)?;
        let stored = self.read_at(slot.offset, slot.len.into())?;
        (xxh3_64(&stored) == slot.checksum).then_some((slot.form, stored))
    }

    pub(super) fn add(&mut self, id: ObjectId, form: Form, stored: &[u8]) -> Result<()> {
        if !self.index.contains_key(&id) {
            self.append(stored)?;
            self.index.insert(id, Slot { form, offset: self.len, len: stored.len() as u32, checksum: xxh3_64(stored) });
            self.len += stored.len() as u64;
        }
        Ok(())
    }

    /// Makes the pack durable under its final name.
    pub(super) fn finish(mut self) -> Result<Self> {
        let mut tail = encode(&self.index.iter().collect::<Vec<_>>())?;
        tail.extend([tail.len() as u64, xxh3_64(&tail)].map(u64::to_le_bytes).as_flattened());
        disk::sync(self.append(&tail)?, &self.path)?;
        let named = self.path.with_extension(EXTENSION);
        disk::rename(&self.path, &named)?;
        self.path = named;
        self.draft = None;
        Ok(self)
    }
}

impl Drop for Pack {
    fn drop(&mut self) {
        if self.draft.is_some() {
            // A leftover costs only its space, until the next pruning.
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|error| Error::Checkpoint(error.to_string()))
}
