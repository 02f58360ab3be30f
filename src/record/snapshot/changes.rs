//! Compares two snapshots of the work tree.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use super::object_id::ObjectId;
use super::objects::{Objects, missing};
use super::record::{Change, Entry, MAX_DEPTH, Record};
use super::walk::MAX_ENTRIES;
use crate::Result;
use crate::error::SnapshotFault;

/// Every name whose entry differs. Folders with the same ID are not opened.
pub(super) fn between(objects: &Objects, before: ObjectId, after: ObjectId) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut visited = 0;
    let mut folders = vec![(OsString::new(), Some(before), Some(after), 0)];
    while let Some((folder, before, after, depth)) = folders.pop() {
        let mut pairs = BTreeMap::<OsString, [Option<Entry>; 2]>::new();
        for (side, id) in [before, after].into_iter().enumerate().filter(|_| before != after) {
            for (name, entry) in id.map_or(Ok(Vec::new()), |id| entries(objects, id))? {
                pairs.entry(name).or_default()[side] = Some(entry);
            }
        }
        // A store can arrive with a checkout, and a few records can describe any number of files.
        visited += pairs.len() as u64;
        if depth > MAX_DEPTH || visited > 2 * MAX_ENTRIES {
            return Err(SnapshotFault::BeyondLimit("a snapshot is beyond the limits on files and depth").into());
        }
        for (name, sides) in pairs.into_iter().filter(|(_, [before, after])| before != after) {
            let name = Path::new(&folder).join(name).into_os_string();
            let is_skipped = sides.iter().flatten().any(|entry| entry.skip().is_some());
            let [inner_before, inner_after] =
                sides.map(|side| side.filter(|entry| entry.is_folder()).map(|entry| entry.id));
            if inner_before != inner_after && !is_skipped {
                folders.push((name.clone(), inner_before, inner_after, depth + 1));
            }
            let [before, after] = sides
                .map(|side| side.map(|entry| if entry.is_folder() { Entry::folder(entry.permissions) } else { entry }));
            changes.extend((before != after).then_some(Change { name, before, after, uncertainty: None }));
        }
    }
    changes.sort_by(|a, b| a.path().cmp(b.path()));
    Ok(changes)
}

fn entries(objects: &Objects, folder: ObjectId) -> Result<Vec<(OsString, Entry)>> {
    if let Some(Record::Folder(entries)) = objects.record(folder) { Ok(entries) } else { Err(missing()) }
}
