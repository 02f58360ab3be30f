//! Contents and records, each stored once under its hash. All sessions of a store share them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fastcdc::v2020::FastCDC;
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

use super::format_1;
use super::object_id::ObjectId;
use super::pack::{self, Form, MAX_PART_BYTES, Pack, encode};
use super::record::{MAX_FILE_BYTES, Record};
use crate::session::SnapshotId;
use crate::{Error, Result, disk};

/// A large content is cut where its bytes say, not at fixed places. Two versions then share most of their chunks.
const CHUNK_BYTES: usize = 32 * 1024;
const MAX_WHOLE_BYTES: usize = 4 * CHUNK_BYTES;
const FASTEST_COMPRESSION: u8 = 1;

/// The objects as they were when this was opened, and those added since. Nothing is pruned while it is open.
#[derive(Debug)]
pub(crate) struct Objects {
    folder: PathBuf,
    pub(super) packs: Vec<Pack>,
    /// What has been added, until [`Self::commit`].
    draft: Mutex<Option<Pack>>,
    _lock: Option<File>,
}

pub(super) fn missing() -> Error {
    Error::Checkpoint("a snapshot is not in this store; snapshots stay where they were taken".to_owned())
}

/// Compression leaves a short text as it is, and a `grep -r` through the project would then print a deleted secret.
/// Inverting the bytes prevents that. It is no encryption.
fn inverted(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
    bytes
}

pub(super) fn lock_path(folder: &Path) -> PathBuf {
    folder.join("lock")
}

pub(super) fn pack_folder(folder: &Path) -> PathBuf {
    folder.join("packs")
}

impl Objects {
    pub(super) fn open(folder: &Path) -> Result<Self> {
        // Where the lock cannot be created, nothing can be written that pruning might take away.
        let path = lock_path(folder);
        let lock = disk::open(&path).or_else(|_| disk::open_or_create(&path)).ok();
        lock.as_ref().map_or(Ok(()), File::lock_shared).map_err(Error::io("lock", &path))?;
        Self::open_locked(folder, lock)
    }

    pub(super) fn open_locked(folder: &Path, lock: Option<File>) -> Result<Self> {
        let paths = disk::entries(&pack_folder(folder))?.map(|entry| entry.path());
        let paths = paths.filter(|path| path.extension().is_some_and(|extension| extension == pack::EXTENSION));
        let packs = paths.filter_map(|path| Pack::open(path).transpose()).collect::<Result<_>>()?;
        Ok(Self { folder: folder.to_owned(), packs, draft: Mutex::default(), _lock: lock })
    }

    fn draft(&self) -> MutexGuard<'_, Option<Pack>> {
        self.draft.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first intact copy of an object, still compressed.
    fn stored(&self, id: ObjectId) -> Option<(Form, Vec<u8>)> {
        self.packs.iter().find_map(|pack| pack.read(id)).or_else(|| self.draft().as_ref()?.read(id))
    }

    fn load(&self, id: ObjectId) -> Option<(Form, Vec<u8>)> {
        let (form, stored) = self.stored(id)?;
        Some((form, decompress_to_vec_with_limit(&inverted(stored), MAX_PART_BYTES).ok()?))
    }

    fn form(&self, id: ObjectId) -> Option<Form> {
        let slot = |pack: &Pack| pack.index.get(&id).map(|slot| slot.form);
        self.packs.iter().find_map(slot).or_else(|| slot(self.draft().as_ref()?))
    }

    /// Whether an intact pack lists the object. Its bytes are not read.
    pub(super) fn has(&self, id: ObjectId) -> bool {
        match self.form(id) {
            Some(Form::Chunks) => self.chunks(id).is_some_and(|ids| ids.into_iter().all(|id| self.form(id).is_some())),
            form => form.is_some(),
        }
    }

    fn chunks(&self, id: ObjectId) -> Option<Vec<ObjectId>> {
        postcard::from_bytes(&self.load(id)?.1).ok()
    }

    pub(crate) fn content(&self, id: ObjectId) -> Option<Vec<u8>> {
        let whole = || {
            let (Form::Chunks, list) = self.load(id)? else { return None };
            let mut whole = Vec::new();
            for chunk in postcard::from_bytes::<Vec<ObjectId>>(&list).ok()? {
                whole.extend(self.load(chunk).filter(|_| whole.len() as u64 <= MAX_FILE_BYTES)?.1);
            }
            Some(whole)
        };
        let packed = if self.form(id) == Some(Form::Chunks) { whole() } else { self.load(id).map(|(_, bytes)| bytes) };
        packed.filter(|bytes| ObjectId::of_content(bytes) == id).or_else(|| format_1::content(&self.folder, id))
    }

    pub(super) fn record(&self, id: ObjectId) -> Option<Record> {
        match self.load(id) {
            Some((_, bytes)) => postcard::from_bytes(&bytes).ok(),
            None => format_1::tree(&self.folder, id).map(Record::Folder),
        }
    }

    pub(super) fn named_record(&self, id: &SnapshotId) -> Result<Record> {
        ObjectId::parse(&id.0).and_then(|id| self.record(id)).ok_or_else(missing)
    }

    pub(crate) fn has_record(&self, id: &SnapshotId) -> bool {
        self.named_record(id).is_ok()
    }

    /// The objects that this one needs.
    pub(super) fn references(&self, id: ObjectId) -> Vec<ObjectId> {
        let references = match self.form(id) {
            Some(Form::Content) => None,
            Some(Form::Chunks) => self.chunks(id),
            Some(Form::Record) | None => self.record(id).map(|record| record.references()),
        };
        references.unwrap_or_default()
    }

    /// Adds an object, unless an intact copy is here. A damaged one is thus written again.
    fn put(&self, id: ObjectId, form: Form, bytes: &[u8]) -> Result<ObjectId> {
        if self.stored(id).is_some() {
            return Ok(id);
        }
        if bytes.len() > MAX_PART_BYTES {
            return Err(Error::Checkpoint("the list of files is larger than 256 MiB".to_owned()));
        }
        let stored = inverted(compress_to_vec(bytes, FASTEST_COMPRESSION));
        let mut draft = self.draft();
        let draft = match &mut *draft {
            Some(draft) => draft,
            unopened => unopened.insert(self.new_pack()?),
        };
        draft.add(id, form, &stored).map(|()| id)
    }

    pub(super) fn new_pack(&self) -> Result<Pack> {
        disk::ensure_folder(&pack_folder(&self.folder))?;
        Pack::draft(&pack_folder(&self.folder))
    }

    /// Adds a content whose ID has been worked out already.
    pub(super) fn put_content(&self, id: ObjectId, bytes: &[u8]) -> Result<ObjectId> {
        if bytes.len() <= MAX_WHOLE_BYTES {
            return self.put(id, Form::Content, bytes);
        }
        let chunks = FastCDC::new(bytes, CHUNK_BYTES / 4, CHUNK_BYTES, MAX_WHOLE_BYTES)
            .map(|chunk| &bytes[chunk.offset..][..chunk.length])
            .map(|chunk| self.put(ObjectId::of_content(chunk), Form::Content, chunk));
        self.put(id, Form::Chunks, &encode(&chunks.collect::<Result<Vec<_>>>()?)?)
    }

    pub(crate) fn put_record(&self, record: &Record) -> Result<ObjectId> {
        let bytes = encode(record)?;
        self.put(ObjectId::of("record", &bytes), Form::Record, &bytes)
    }

    /// The size of what [`Self::commit`] would have to sync.
    pub(crate) fn uncommitted_bytes(&self) -> u64 {
        self.draft().as_ref().map_or(0, |draft| draft.len)
    }

    /// Makes all that was added survive a power cut. Without this, it is gone when the objects are dropped.
    pub(crate) fn commit(&mut self) -> Result<()> {
        let draft = self.draft().take();
        self.packs.extend(draft.map(Pack::finish).transpose()?);
        Ok(())
    }
}
