//! Works out the changes that a stored checkpoint stands for.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::object_id::ObjectId;
use super::objects::{Objects, missing};
use super::record::{Change, ChangeSet, Origin, Record, Uncertainty};
use super::scan::Scan;
use super::site::Site;
use super::walk::{Occasion, Phase};
use super::watch::{copy_from_git, paths_changed};
use super::{attribution, changes, scan_cache};
use crate::session::{Checkout, CheckpointState, SnapshotId};
use crate::{Error, Result};

/// For a checkpoint that was never closed, they are all that differs now, marked as uncertain.
///
/// `checkout` is the session's, since format 1 has none for each checkpoint.
pub(crate) fn changes_of(
    site: &Site,
    objects: &Objects,
    state: &CheckpointState,
    checkout: &Checkout,
    cancel: &CancellationToken,
) -> Result<ChangeSet> {
    let since = |origin: Origin, root: ObjectId| {
        let changes = if site.can_rewind(&origin) { changed_since(site, objects, root, cancel)? } else { Vec::new() };
        Ok::<_, Error>(ChangeSet { origin, changes })
    };
    let mut unfinished = match state {
        CheckpointState::Closed { changes: record } | CheckpointState::Open { opening: record } => {
            match objects.named_record(record)? {
                Record::Changes(set) => return Ok(set),
                Record::TreeBefore { origin, root } => since(origin, root)?,
                Record::PathsBefore { origin, mut entries } => {
                    entries.retain(|_| site.can_rewind(&origin));
                    ChangeSet { origin, changes: paths_changed(site, objects, entries)? }
                }
                Record::Folder(_) => return Err(missing()),
            }
        }
        CheckpointState::Format1 { before, after, left_out, private } => {
            let tree = |id: &SnapshotId| ObjectId::parse(&id.0).ok_or_else(missing);
            let origin = Origin { root: checkout.root.clone().into(), inode: 0, commit: checkout.head.clone() };
            let mut set = match after {
                Some(after) => ChangeSet { origin, changes: changes::between(objects, tree(before)?, tree(after)?)? },
                None => since(origin, tree(before)?)?,
            };
            adapt_format_1(&mut set.changes, after.is_none(), left_out, private);
            if after.is_some() {
                return Ok(set);
            }
            set
        }
        CheckpointState::Subagent { .. } => return Err(missing()),
    };
    attribution::mark_all_uncertain(&mut unfinished.changes, &Uncertainty::Unfinished);
    Ok(unfinished)
}

fn changed_since(site: &Site, objects: &Objects, root: ObjectId, cancel: &CancellationToken) -> Result<Vec<Change>> {
    // Any older time will do, since this scan is not kept.
    let started = site.folder.metadata().map_err(Error::io("read", &site.folder))?;
    let occasion = Occasion { site, objects, started: &started, phase: Phase::Before, cancel };
    let now = Scan::take(&occasion, scan_cache::read(site).as_ref())?;
    let changes = changes::between(objects, root, now.root_id())?;
    copy_from_git(site, objects, &changes, cancel).map(|()| changes)
}

/// The trees of format 1 know no permissions, no ignored names and no empty folders.
fn adapt_format_1(changes: &mut Vec<Change>, is_open: bool, left_out: &[String], private: &[String]) {
    let is_in = |names: &[String], change: &Change| names.iter().any(|name| change.path() == name);
    changes.retain(|change| {
        let [before, after] = [change.before, change.after].map(|side| side.map(|entry| (entry.kind, entry.id)));
        let was_unknown = before.is_none() && (change.skip().is_some() || is_in(left_out, change));
        !is_open || (before != after && !was_unknown)
    });
    for change in changes.iter_mut().filter(|change| change.after.is_none()) {
        let holds_private = private.iter().any(|name| Path::new(name).starts_with(change.path()));
        if let Some(before) = change.before.as_mut().filter(|_| holds_private) {
            before.permissions &= 0o700;
        }
    }
}
