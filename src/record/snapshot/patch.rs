//! Writes changes as a patch that `git apply` takes.

use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;

use git2::{DiffOptions, FileMode, Index, IndexEntry, IndexTime, ObjectType, Odb, Repository};
use serde::Serialize;

use super::objects::{Objects, missing};
use super::record::{Change, Entry, EntryKind};
use crate::error::SnapshotFault;
use crate::workspace::patch_bytes;
use crate::{Error, Result};

/// Changes to files, as `git apply` takes them.
///
/// It serialises as a string. There, a text file that is not UTF-8 has a binary patch, so that no byte is lost.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct Patch {
    #[serde(skip)]
    bytes: Vec<u8>,
    text: String,
    #[serde(skip)]
    pub(crate) files: Vec<String>,
}

impl Patch {
    /// The patch with the lines of every text file as they are, in any encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The patch for people to read: binary files are only named, and bytes that are not UTF-8 become U+FFFD.
    pub fn readable(&self) -> String {
        let mut readable = String::new();
        let mut is_binary = false;
        for line in String::from_utf8_lossy(&self.bytes).split_inclusive('\n') {
            if line == "GIT binary patch\n" {
                is_binary = true;
                readable.push_str("Binary files differ\n");
            } else if !is_binary || line.starts_with("diff ") {
                is_binary = false;
                readable.push_str(line);
            }
        }
        readable
    }

    /// The patch for changes in the order in which they were made. Those that follow each other in one file are joined.
    pub(crate) fn of(objects: &Objects, changes: impl IntoIterator<Item = Change>) -> Result<Self> {
        let mut joined = Vec::<Change>::new();
        let mut last_of_name = HashMap::new();
        for change in changes.into_iter().filter(Change::has_contents) {
            match last_of_name.get(&change.name).filter(|place: &&usize| joined[**place].after == change.before) {
                Some(place) => joined[*place].after = change.after,
                None => {
                    last_of_name.insert(change.name.clone(), joined.len());
                    joined.push(change);
                }
            }
        }
        joined.sort_by(|a, b| a.name.cmp(&b.name));
        let mut patch = Self::default();
        joined.iter().try_for_each(|change| patch.add(objects, change))?;
        patch.files.dedup();
        Ok(patch)
    }

    fn add(&mut self, objects: &Objects, change: &Change) -> Result<()> {
        let side = |entry: Option<Entry>| {
            let entry = entry.filter(|entry| entry.has_content());
            entry.map(|entry| objects.content(entry.id).map(|content| (entry, content)).ok_or_else(missing)).transpose()
        };
        let sides = [side(change.before)?, side(change.after)?];
        let render = |is_binary| {
            render(change.name.as_bytes(), &sides, is_binary)
                .map_err(|error| Error::from(SnapshotFault::Other(error.message().to_owned())))
        };
        let bytes = render(false)?;
        if bytes.is_empty() {
            return Ok(());
        }
        match str::from_utf8(&bytes) {
            Ok(text) => self.text += text,
            Err(_) => self.text += &String::from_utf8_lossy(&render(true)?),
        }
        self.bytes.extend(bytes);
        self.files.push(change.path().display().to_string());
        Ok(())
    }
}

/// Has libgit2 compare two indexes with one file each, in a repository that exists only in memory.
fn render(name: &[u8], sides: &[Option<(Entry, Vec<u8>)>; 2], is_binary: bool) -> Result<Vec<u8>, git2::Error> {
    let contents = Odb::new()?;
    contents.add_new_mempack_backend(1)?;
    let mut indexes = [Index::new()?, Index::new()?];
    for (index, side) in indexes.iter_mut().zip(sides) {
        let Some((entry, content)) = side else { continue };
        let mode = match entry.permissions & 0o100 {
            _ if entry.kind == EntryKind::Link => FileMode::Link,
            0 => FileMode::Blob,
            _ => FileMode::BlobExecutable,
        };
        let entry = IndexEntry {
            ctime: IndexTime::new(0, 0),
            mtime: IndexTime::new(0, 0),
            dev: 0,
            ino: 0,
            mode: mode.into(),
            uid: 0,
            gid: 0,
            file_size: 0,
            id: contents.write(ObjectType::Blob, content)?,
            flags: 0,
            flags_extended: 0,
            path: name.to_vec(),
        };
        // Git would refuse a patch with a name that its index cannot hold.
        if index.add(&entry).is_err() {
            return Ok(Vec::new());
        }
    }
    let mut options = DiffOptions::new();
    options.old_prefix("a/").new_prefix("b/").show_binary(true).force_binary(is_binary);
    options.id_abbrev(if is_binary { 40 } else { 7 });
    let repository = Repository::from_odb(contents)?;
    patch_bytes(&repository.diff_index_to_index(&indexes[0], &indexes[1], Some(&mut options))?, &|_| false)
}
