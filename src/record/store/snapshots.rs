//! Finds out which snapshots the sessions still need, and has the others removed.

use std::path::{Path, PathBuf};

use regex::bytes::Regex;
use tokio_util::sync::CancellationToken;

use super::folders::{Area, Folders, entries};
use super::journal::Journal;
use super::master::Scope;
use super::{listing, reader};
use crate::error::SnapshotFault;
use crate::record::snapshot::{PackCache, Pruning, merge_packs};
use crate::session::{Checkpoint, SessionId, SnapshotId};
use crate::system::disk;
use crate::{Error, Result};

/// Prunes the snapshots, if that is due and nobody else uses them.
pub(super) fn prune(folders: &Folders, cancel: &CancellationToken) -> Result<()> {
    let Some(pruning) = Pruning::if_due(&folders.area(Area::Checkpoints))? else { return Ok(()) };
    report_damage(folders, &pruning.prune(&needed(folders, &[])?, cancel)?);
    Ok(())
}

pub(super) fn merge(folders: &Folders, cache: &PackCache, cancel: &CancellationToken) -> Result<()> {
    report_damage(folders, &merge_packs(&folders.area(Area::Checkpoints), cache, cancel)?);
    Ok(())
}

fn report_damage(folders: &Folders, set_aside: &[PathBuf]) {
    for pack in set_aside {
        let pack = pack.display();
        folders.notices.add(format!(
            "some snapshots are damaged; what could be read of them is saved, and the file is now {pack}"
        ));
    }
}

/// Removes all that no session needs, apart from those that are being purged.
pub(super) fn erase_unneeded(folders: &Folders, purged: &[SessionId]) -> Result<()> {
    let Some(pruning) = Pruning::wait_for(&folders.area(Area::Checkpoints))? else { return Ok(()) };
    pruning.erase_all_but(&needed(folders, purged)?)
}

/// The records that any session names, in the trash too.
fn needed(folders: &Folders, purged: &[SessionId]) -> Result<Vec<SnapshotId>> {
    let mut needed = Vec::new();
    // These come first, since what leaves a journal is in a master by then.
    for journal in Journal::all(folders) {
        for text in journal.texts()? {
            needed.extend(names_in(text)?);
        }
    }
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
    names_in(disk::read_if_present(path)?.unwrap_or_default())
}

fn names_in(mut bytes: Vec<u8>) -> Result<Vec<SnapshotId>> {
    let names = Regex::new("(?-u)[0-9a-f]{40}").map_err(|error| SnapshotFault::Other(error.to_string()))?;
    // The file may be in UTF-16.
    bytes.retain(|byte| *byte != 0);
    Ok(names.find_iter(&bytes).map(|name| SnapshotId(String::from_utf8_lossy(name.as_bytes()).into_owned())).collect())
}
