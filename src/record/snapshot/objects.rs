//! Contents and records, each stored once under its hash. All sessions of a store share them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, RwLockReadGuard};

use fastcdc::v2020::FastCDC;
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

use super::object_id::ObjectId;
use super::pack::{Draft, Form, MAX_PART_BYTES, Pack, Packed, encode};
use super::packs::{Lock, PackCache, pack_folder};
use super::record::{MAX_FILE_BYTES, Record};
use super::{format_1, merge};
use crate::error::SnapshotFault;
use crate::session::SnapshotId;
use crate::{Error, Result};

/// A large content is cut where its bytes say, not at fixed places. Two versions then share most of their chunks.
const CHUNK_BYTES: usize = 32 * 1024;
const MAX_WHOLE_BYTES: usize = 4 * CHUNK_BYTES;
const FASTEST_COMPRESSION: u8 = 1;

/// The objects as they were when this was opened, and those added since. Nothing is pruned while it is open.
#[derive(Debug)]
pub(crate) struct Objects {
    folder: PathBuf,
    cache: PackCache,
    /// The threads of a scan read this for every file.
    packs: RwLock<Vec<Arc<Pack>>>,
    /// What has been added, until [`Self::commit`].
    draft: Mutex<Option<Draft>>,
    /// A read that the system has refused. Unlike damage, that may pass.
    read_error: OnceLock<Error>,
    _lock: Option<File>,
}

pub(super) fn missing() -> Error {
    SnapshotFault::Missing.into()
}

/// Compression leaves a short text as it is, and a `grep -r` through the project would then print a deleted secret.
/// Inverting the bytes prevents that. It is no encryption.
fn inverted(mut bytes: Vec<u8>) -> Vec<u8> {
    for byte in &mut bytes {
        *byte = !*byte;
    }
    bytes
}

impl Objects {
    pub(super) fn open(folder: &Path, cache: PackCache) -> Result<Self> {
        Self::open_locked(folder, cache, Lock::Use.shared(folder)?)
    }

    pub(super) fn open_locked(folder: &Path, cache: PackCache, lock: Option<File>) -> Result<Self> {
        let packs = RwLock::new(cache.list(folder)?);
        Ok(Self {
            folder: folder.to_owned(),
            cache,
            packs,
            draft: Mutex::default(),
            read_error: OnceLock::new(),
            _lock: lock,
        })
    }

    fn draft(&self) -> MutexGuard<'_, Option<Draft>> {
        self.draft.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn packs(&self) -> RwLockReadGuard<'_, Vec<Arc<Pack>>> {
        self.packs.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// The packs in which damage has been met so far.
    pub(crate) fn damaged_packs(&self) -> Vec<PathBuf> {
        self.packs().iter().filter(|pack| pack.is_damaged()).map(|pack| pack.path.clone()).collect()
    }

    pub(crate) fn is_merge_due(&self) -> bool {
        merge::is_due(&self.packs())
    }

    /// Whether every read so far has met neither damage nor a refusal.
    pub(crate) fn is_intact(&self) -> bool {
        self.read_error.get().is_none() && self.damaged_packs().is_empty()
    }

    /// It is an error if a read has failed. What seemed to be missing may then be here, and nothing must be removed.
    pub(super) fn ensure_readable(&mut self) -> Result<()> {
        self.read_error.take().map_or(Ok(()), Err)
    }

    /// The first intact copy of an object.
    fn packed(&self, id: ObjectId) -> Option<Packed> {
        let holders: Vec<_> = self.packs().iter().filter(|pack| pack.form(id).is_some()).cloned().collect();
        for pack in holders {
            let failure = match pack.read(id) {
                Ok(None) => continue,
                Ok(found) => return found,
                // A merge has moved its objects to another pack.
                Err(error) if error.kind() == io::ErrorKind::NotFound => match self.cache.list(&self.folder) {
                    Ok(packs) => {
                        *self.packs.write().unwrap_or_else(PoisonError::into_inner) = packs;
                        return self.packed(id);
                    }
                    Err(error) => error,
                },
                Err(error) => Error::io("read", &pack.path)(error),
            };
            self.read_error.get_or_init(|| failure);
        }
        self.draft().as_ref()?.read(id)
    }

    fn load(&self, id: ObjectId) -> Option<(Form, Vec<u8>)> {
        let Packed { form, bytes } = self.packed(id)?;
        Some((form, decompress_to_vec_with_limit(&inverted(bytes), MAX_PART_BYTES).ok()?))
    }

    fn form(&self, id: ObjectId) -> Option<Form> {
        let packed = self.packs().iter().find_map(|pack| pack.form(id));
        packed.or_else(|| self.draft().as_ref()?.form(id))
    }

    /// Whether a pack lists the object. Its bytes are not read.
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
        if self.packed(id).is_some() {
            return Ok(id);
        }
        if bytes.len() > MAX_PART_BYTES {
            return Err(SnapshotFault::BeyondLimit("the list of files is larger than 256 MiB").into());
        }
        let packed = Packed { form, bytes: inverted(compress_to_vec(bytes, FASTEST_COMPRESSION)) };
        let mut draft = self.draft();
        let draft = match &mut *draft {
            Some(draft) => draft,
            unopened => unopened.insert(Draft::create(&pack_folder(&self.folder))?),
        };
        draft.add(id, &packed).map(|()| id)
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
        if let Some(draft) = draft {
            self.packs.get_mut().unwrap_or_else(PoisonError::into_inner).push(Arc::new(draft.finish()?));
        }
        Ok(())
    }
}
