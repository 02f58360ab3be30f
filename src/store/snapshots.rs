//! Finds out which snapshots the sessions still need, and has the others removed.

use std::path::Path;

use regex::bytes::Regex;
use tokio_util::sync::CancellationToken;

use super::folders::{Area, Folders, entries};
use super::master::Scope;
use super::{listing, reader};
use crate::session::{Checkpoint, SessionId, SnapshotId};
use crate::snapshot::Upkeep;
use crate::text::decode_piece;
use crate::{Error, Result, disk};

/// Merges packs or prunes them, if that is due and nobody else uses them.
pub(super) fn tidy(folders: &Folders, cancel: &CancellationToken) -> Result<()> {
    let Some(upkeep) = upkeep_if_due(folders)? else { return Ok(()) };
    if upkeep.is_pruning_due()? { upkeep.prune(needed(folders, &[])?, cancel) } else { upkeep.merge(cancel) }
}

/// Like [`tidy`], but it removes nothing, since a running turn's last scan is only in memory.
pub(super) fn merge(folders: &Folders, cancel: &CancellationToken) -> Result<()> {
    upkeep_if_due(folders)?.map_or(Ok(()), |upkeep| upkeep.merge(cancel))
}

fn upkeep_if_due(folders: &Folders) -> Result<Option<Upkeep>> {
    let upkeep = Upkeep::if_due(&folders.area(Area::Checkpoints))?;
    for pack in upkeep.iter().flat_map(|upkeep| &upkeep.set_aside) {
        folders
            .notices
            .add(format!("some snapshots are damaged, so their calls cannot be rewound; see {}", pack.display()));
    }
    Ok(upkeep)
}

/// Removes all that no session needs, apart from those that are being purged.
pub(super) fn erase_unneeded(folders: &Folders, purged: &[SessionId]) -> Result<()> {
    let Some(upkeep) = Upkeep::wait_for(&folders.area(Area::Checkpoints))? else { return Ok(()) };
    upkeep.forget_scans()?;
    upkeep.remove_damaged()?;
    upkeep.prune(needed(folders, purged)?, &CancellationToken::new())
}

/// The records that any session names, in the trash too.
fn needed(folders: &Folders, purged: &[SessionId]) -> Result<Vec<SnapshotId>> {
    let mut needed = Vec::new();
    // The trash twice: a session may move to it or from it meanwhile.
    for folders in [&folders.trash(), folders, &folders.trash()] {
        for id in listing::ids(folders)?.into_iter().filter(|id| !purged.contains(id)) {
            match reader::read(folders, &id, Scope::Live) {
                Ok((session, _)) => {
                    needed.extend(session.head.workspace_context.checkpoints.iter().flat_map(Checkpoint::records))
                }
                Err(Error::NoSuchSession { .. }) => {}
                Err(error) if disk::exists(&folders.master_path(&id)) => return Err(error),
                Err(_) => needed.extend(named_anywhere_in(&folders.copy_path(&id)).unwrap_or_default()),
            }
        }
    }
    // An earlier release may have a session open.
    for (_, journal) in entries(&folders.area(Area::Journals), ".jsonl")?.filter(|(id, _)| !purged.contains(id)) {
        needed.extend(named_anywhere_in(&journal.path())?);
    }
    Ok(needed)
}

/// All that looks like a record's name, for a file that is damaged or of a later release.
fn named_anywhere_in(path: &Path) -> Result<Vec<SnapshotId>> {
    let names = Regex::new("(?-u)[0-9a-f]{40}").map_err(|error| Error::Checkpoint(error.to_string()))?;
    let mut bytes = disk::read_if_present(path)?.unwrap_or_default();
    // The file may be in UTF-16.
    bytes.retain(|byte| *byte != 0);
    Ok(names.find_iter(&bytes).map(|name| SnapshotId(decode_piece(name.as_bytes()).into_owned())).collect())
}
