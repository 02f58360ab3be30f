//! Finds out which snapshots the sessions still need, and has the others removed.

use std::collections::HashSet;
use std::os::unix::fs::DirEntryExt;
use std::path::Path;

use regex::bytes::Regex;
use tokio_util::sync::CancellationToken;

use super::folders::{Area, Folders, entries, file_in};
use super::layout;
use crate::session::{Checkpoint, Head, SnapshotId};
use crate::snapshot::Upkeep;
use crate::text::decode_piece;
use crate::{Error, Result, disk};

/// Merges packs or prunes them, if that is due and nobody else uses them.
pub(super) fn tidy(folders: &Folders, cancel: &CancellationToken) -> Result<()> {
    let Some(upkeep) = Upkeep::if_due(&folders.area(Area::Checkpoints))? else { return Ok(()) };
    if upkeep.is_pruning_due()? { upkeep.prune(needed(folders)?, cancel) } else { upkeep.merge(cancel) }
}

/// Like [`tidy`], but it removes nothing, since a running turn's last scan is only in memory.
pub(super) fn merge(folders: &Folders, cancel: &CancellationToken) -> Result<()> {
    Upkeep::if_due(&folders.area(Area::Checkpoints))?.map_or(Ok(()), |upkeep| upkeep.merge(cancel))
}

/// Removes all that no session needs, now.
pub(super) fn erase_unneeded(folders: &Folders) -> Result<()> {
    let Some(upkeep) = Upkeep::wait_for(&folders.area(Area::Checkpoints))? else { return Ok(()) };
    upkeep.forget_scans()?;
    upkeep.prune(needed(folders)?, &CancellationToken::new())
}

/// The records that any session names, in the trash too.
fn needed(folders: &Folders) -> Result<Vec<SnapshotId>> {
    // Journals first: a fold in between then costs nothing. Twins twice: a session may move to or from the trash.
    let mut needed = Vec::new();
    for (_, journal) in entries(&folders.area(Area::Journals), ".jsonl")? {
        needed.extend(named_anywhere_in(&journal.path())?);
    }
    let [twins, trash] = [Area::Sessions, Area::Trash].map(|area| folders.area(area));
    let mut seen = HashSet::new();
    for folder in [folders.directory(), &twins, &trash, &twins] {
        for (id, entry) in
            entries(folder, ".json")?.filter(|(_, entry)| entry.file_type().is_ok_and(|kind| kind.is_file()))
        {
            let (path, key) = (entry.path(), (id, entry.ino()));
            if seen.contains(&key) {
                continue;
            }
            match layout::unchecked_head(&path) {
                Some(head) if is_orphan(folders, &head) => {}
                Some(head) => needed.extend(head.workspace_context.checkpoints.iter().flat_map(Checkpoint::records)),
                None => needed.extend(named_anywhere_in(&path)?),
            }
            seen.extend(disk::exists(&path).then_some(key));
        }
    }
    Ok(needed)
}

/// Whether it is a subagent whose parent was purged. Its changes were the parent's.
fn is_orphan(folders: &Folders, head: &Head) -> bool {
    let parent = head.metadata.settings.parent.as_ref().filter(|parent| parent.is_of_subagent());
    parent.is_some_and(|parent| {
        let id = &parent.session_id;
        ![folders.path(id), folders.twin_path(id), file_in(&folders.area(Area::Trash), id)]
            .iter()
            .any(|path| path.exists())
    })
}

/// All that looks like a record's name, for a file that is damaged or in another layout.
fn named_anywhere_in(path: &Path) -> Result<Vec<SnapshotId>> {
    let names = Regex::new("(?-u)[0-9a-f]{40}").map_err(|error| Error::Checkpoint(error.to_string()))?;
    let mut bytes = disk::read_if_present(path)?.unwrap_or_default();
    // The file may be in UTF-16.
    bytes.retain(|byte| *byte != 0);
    Ok(names.find_iter(&bytes).map(|name| SnapshotId(decode_piece(name.as_bytes()).into_owned())).collect())
}
