//! One file with many compressed objects. It is written once, synced, and only then given its name.
//!
//! A header line is followed by the objects, each after a label that names it. Then come the index, its length and
//! its checksum. If the index is damaged, the labels stand in for it. A pack of version 1 has no header and no labels.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::object_id::ObjectId;
use crate::error::SnapshotFault;
use crate::system::disk::{self, Stamp};
use crate::{Error, Result};

pub(super) const EXTENSION: &str = "pack";
/// The version and a line end follow it.
const MAGIC: &str = "qport pack ";
const VERSION: u64 = 2;
const TRAILER_BYTES: u64 = 16;
/// Neither a header nor a label is larger.
const MAX_LABEL_BYTES: u64 = 64;
/// Neither an object nor an index is larger.
pub(super) const MAX_PART_BYTES: usize = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Form {
    Content,
    /// The IDs of the pieces of a large content.
    Chunks,
    Record,
}

/// An object as it lies in a pack, still compressed.
#[derive(Debug)]
pub(super) struct Packed {
    pub form: Form,
    pub bytes: Vec<u8>,
}

/// Where an object lies in its pack.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Slot {
    form: Form,
    offset: u64,
    len: u32,
    checksum: u64,
}

#[derive(Serialize, Deserialize)]
struct Label {
    id: ObjectId,
    form: Form,
    len: u32,
    checksum: u64,
}

impl Label {
    fn slot_at(&self, offset: u64) -> Slot {
        Slot { form: self.form, offset, len: self.len, checksum: self.checksum }
    }
}

impl Slot {
    /// `None` if the object is damaged.
    fn read(self, file: &File) -> io::Result<Option<Packed>> {
        let bytes = read_at(file, self.offset, self.len.into())?;
        Ok(bytes.filter(|bytes| xxh3_64(bytes) == self.checksum).map(|bytes| Packed { form: self.form, bytes }))
    }
}

/// The index of a finished pack. The file is opened for each read, since there are dozens of packs and of subagents.
#[derive(Debug)]
pub(super) struct Pack {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub size: u64,
    is_damaged: AtomicBool,
    /// In the order of the IDs.
    index: Vec<(ObjectId, Slot)>,
}

impl Pack {
    /// `None` if the file is gone.
    pub(super) fn open(path: PathBuf) -> Result<Option<Self>> {
        let Some(file) = disk::open_if_present(&path)? else { return Ok(None) };
        let metadata = file.metadata().map_err(Error::io("read", &path))?;
        let size = metadata.len();
        let intact = read_index(&file, size).map_err(Error::io("read", &path))?;
        let is_damaged = AtomicBool::new(intact.is_none());
        let index = intact.map_or_else(|| rebuild_index(&file, size, &path), Ok)?;
        Ok(Some(Self { path, stamp: Stamp::of(&metadata), size, is_damaged, index }))
    }

    /// Whether its index had to be rebuilt from the labels, or a read has met a damaged object.
    pub(super) fn is_damaged(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed)
    }

    fn slot(&self, id: ObjectId) -> Option<Slot> {
        self.index.binary_search_by_key(&id, |(id, _)| *id).ok().map(|place| self.index[place].1)
    }

    pub(super) fn form(&self, id: ObjectId) -> Option<Form> {
        self.slot(id).map(|slot| slot.form)
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = ObjectId> {
        self.index.iter().map(|(id, _)| *id)
    }

    /// `None` unless the object is here and intact.
    pub(super) fn read(&self, id: ObjectId) -> io::Result<Option<Packed>> {
        let Some(slot) = self.slot(id) else { return Ok(None) };
        let packed = slot.read(&File::open(&self.path)?)?;
        self.is_damaged.fetch_or(packed.is_none(), Ordering::Relaxed);
        Ok(packed)
    }

    /// Copies the objects that `keeps` accepts, and tells whether all of them were intact.
    pub(super) fn copy_into(&self, draft: &mut Draft, mut keeps: impl FnMut(ObjectId) -> bool) -> Result<bool> {
        let file = disk::open(&self.path)?;
        let mut is_intact = !self.is_damaged();
        for (id, slot) in self.index.iter().filter(|(id, _)| keeps(*id)) {
            match slot.read(&file).map_err(Error::io("read", &self.path))? {
                Some(packed) => draft.add(*id, &packed)?,
                None => is_intact = false,
            }
        }
        Ok(is_intact)
    }
}

/// `None` if the file is too short, or the length absurd.
fn read_at(file: &File, offset: u64, len: u64) -> io::Result<Option<Vec<u8>>> {
    if len > MAX_PART_BYTES as u64 {
        return Ok(None);
    }
    let mut bytes = vec![0; len as usize];
    match file.read_exact_at(&mut bytes, offset) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
        read => read.map(|()| Some(bytes)),
    }
}

/// `None` if it is damaged.
fn read_index(file: &File, size: u64) -> io::Result<Option<Vec<(ObjectId, Slot)>>> {
    let Some(end) = size.checked_sub(TRAILER_BYTES) else { return Ok(None) };
    let trailer = read_at(file, end, TRAILER_BYTES)?.unwrap_or_default();
    let ([len, checksum], []) = trailer.as_chunks() else { return Ok(None) };
    let len = u64::from_le_bytes(*len).min(end);
    let index = read_at(file, end - len, len)?.filter(|index| xxh3_64(index).to_le_bytes() == *checksum);
    Ok(index.and_then(|index| postcard::from_bytes(&index).ok()))
}

/// The index of the intact objects, as far as one label leads to the next.
fn rebuild_index(file: &File, size: u64, path: &Path) -> Result<Vec<(ObjectId, Slot)>> {
    let piece_at = |offset: u64| {
        let piece = read_at(file, offset, MAX_LABEL_BYTES.min(size.saturating_sub(offset)));
        piece.map(Option::unwrap_or_default).map_err(Error::io("read", path))
    };
    let version = |start: &[u8]| {
        let line = start.strip_prefix(MAGIC.as_bytes())?.split(|byte| *byte == b'\n').next()?;
        str::from_utf8(line).ok()?.parse().ok()
    };
    if let Some(version) = version(&piece_at(0)?).filter(|version| *version > VERSION) {
        return Err(Error::NewerFormat { path: path.to_owned(), version });
    }
    let mut index = BTreeMap::new();
    let mut offset = header().len() as u64;
    loop {
        let piece = piece_at(offset)?;
        // No object is empty, but a lost page reads as zeros.
        let Ok((label @ Label { len: 1.., .. }, rest)) = postcard::take_from_bytes(&piece) else { break };
        let slot = label.slot_at(offset + (piece.len() - rest.len()) as u64);
        offset = slot.offset + u64::from(slot.len);
        if offset <= size && slot.read(file).map_err(Error::io("read", path))?.is_some() {
            index.insert(label.id, slot);
        }
    }
    Ok(index.into_iter().collect())
}

fn header() -> String {
    format!("{MAGIC}{VERSION}\n")
}

/// A pack that is being written. It is removed again unless it is [finished](Self::finish).
#[derive(Debug)]
pub(super) struct Draft {
    file: File,
    path: PathBuf,
    pub len: u64,
    index: BTreeMap<ObjectId, Slot>,
}

impl Draft {
    pub(super) fn create(folder: &Path) -> Result<Self> {
        disk::ensure_folder(folder)?;
        let path = folder.join(format!("{:016x}.draft", rand::random::<u64>()));
        let mut draft = Self { file: disk::create(&path)?, path, len: 0, index: BTreeMap::new() };
        draft.append(header().as_bytes())?;
        Ok(draft)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        disk::change("write", &self.path, || self.file.write_all_at(bytes, self.len))?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    pub(super) fn form(&self, id: ObjectId) -> Option<Form> {
        self.index.get(&id).map(|slot| slot.form)
    }

    pub(super) fn read(&self, id: ObjectId) -> Option<Packed> {
        self.index.get(&id)?.read(&self.file).ok()?
    }

    pub(super) fn add(&mut self, id: ObjectId, Packed { form, bytes }: &Packed) -> Result<()> {
        if self.index.contains_key(&id) {
            return Ok(());
        }
        let label = Label { id, form: *form, len: bytes.len() as u32, checksum: xxh3_64(bytes) };
        let mut labelled = encode(&label)?;
        let slot = label.slot_at(self.len + labelled.len() as u64);
        labelled.extend(bytes);
        self.append(&labelled)?;
        self.index.insert(id, slot);
        Ok(())
    }

    /// Makes the pack durable under its final name.
    pub(super) fn finish(mut self) -> Result<Pack> {
        let index: Vec<_> = std::mem::take(&mut self.index).into_iter().collect();
        let mut tail = encode(&index)?;
        tail.extend([tail.len() as u64, xxh3_64(&tail)].map(u64::to_le_bytes).as_flattened());
        self.append(&tail)?;
        disk::sync(&self.file, &self.path)?;
        let path = self.path.with_extension(EXTENSION);
        disk::rename(&self.path, &path)?;
        let metadata = self.file.metadata().map_err(Error::io("read", &path))?;
        Ok(Pack { path, stamp: Stamp::of(&metadata), size: self.len, is_damaged: AtomicBool::new(false), index })
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // A finished one has another name by now. A leftover costs only its space, until the next pruning.
        let _ = std::fs::remove_file(&self.path);
    }
}

pub(super) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|error| SnapshotFault::Other(error.to_string()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    const OBJECTS: u8 = 5;

    fn id(number: u8) -> ObjectId {
        ObjectId::of_content(&[number])
    }

    fn sample(folder: &Path) -> (PathBuf, Vec<u8>) {
        let mut draft = Draft::create(folder).unwrap();
        for number in 0..OBJECTS {
            draft.add(id(number), &Packed { form: Form::Content, bytes: vec![number; 20] }).unwrap();
        }
        let path = draft.finish().unwrap().path;
        (path.clone(), std::fs::read(path).unwrap())
    }

    fn readable(path: &Path, bytes: &[u8]) -> usize {
        std::fs::write(path, bytes).unwrap();
        let pack = Pack::open(path.to_owned()).unwrap().unwrap();
        let found = (0..OBJECTS).filter_map(|number| Some((number, pack.read(id(number)).unwrap()?)));
        found.inspect(|(number, packed)| assert_eq!(packed.bytes, [*number; 20])).count()
    }

    #[test]
    fn a_flipped_bit_costs_at_most_the_object_that_it_is_in() {
        let folder = tempfile::tempdir().unwrap();
        let (path, bytes) = sample(folder.path());
        let mut lost = 0;
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            lost += usize::from(OBJECTS) - readable(&path, &flipped);
        }
        assert_eq!(lost, usize::from(OBJECTS) * 20 * 8);
    }

    #[test]
    fn a_pack_that_is_cut_short_keeps_the_objects_before_the_cut() {
        let folder = tempfile::tempdir().unwrap();
        let (path, bytes) = sample(folder.path());
        let mut counts: Vec<_> = (0..bytes.len()).map(|len| readable(&path, &bytes[..len])).collect();
        counts.dedup();
        assert_eq!(counts, [0, 1, 2, 3, 4, 5]);
    }

    #[test]
    fn a_pack_of_a_later_version_is_not_taken_for_a_damaged_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("later.pack");
        std::fs::write(&path, format!("{MAGIC}3\nin some other layout")).unwrap();
        assert!(matches!(Pack::open(path), Err(Error::NewerFormat { version: 3, .. })));
    }
}
