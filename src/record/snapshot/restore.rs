//! Plans how to take changes back out of the work tree, or bring them into it, and leave what others have changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use git2::{MergeFileInput, MergeFileOptions};

use super::object_id::ObjectId;
use super::objects::Objects;
use super::record::{Change, Entry, EntryKind, MAX_FILE_BYTES, Skip, Uncertainty};
use super::site::Site;
use crate::Result;

/// For a folder that a file needs, and whose permissions nobody recorded.
const PRIVATE_FOLDER: u16 = 0o700;

/// Why a change is not taken back.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Spared {
    Uncertain(Uncertainty),
    /// No copy was kept of it, or none could be kept now for an undo.
    Skipped(Skip),
    /// Its copy is gone from the store, or damaged.
    CopyLost,
    /// It was made in another work tree, which still exists.
    OtherTree,
}

/// What must happen to the files. Nothing has happened yet.
pub(crate) struct Restoration<'a> {
    site: &'a Site,
    /// Takes in the files as they are now, and the results of merges.
    objects: &'a Objects,
    plans: BTreeMap<PathBuf, Plan>,
    pub spared: BTreeMap<PathBuf, Spared>,
    pub conflicts: BTreeSet<PathBuf>,
    /// Whether a text whose lines are in conflict gets both versions between markers, as in git.
    pub writes_markers: bool,
    /// The texts that get them.
    pub marked: BTreeSet<PathBuf>,
}

/// An entry without its permissions.
fn content(entry: Option<Entry>) -> Option<(EntryKind, ObjectId)> {
    entry.map(|entry| (entry.kind, entry.id))
}

#[derive(Clone, Copy)]
struct Plan {
    now: Option<Entry>,
    planned: Option<Entry>,
}

impl<'a> Restoration<'a> {
    pub(crate) fn new(site: &'a Site, objects: &'a Objects) -> Self {
        Self {
            site,
            objects,
            plans: BTreeMap::new(),
            spared: BTreeMap::new(),
            conflicts: BTreeSet::new(),
            writes_markers: false,
            marked: BTreeSet::new(),
        }
    }

    fn plan(&mut self, path: &Path) -> Result<&mut Plan> {
        let known = self.plans.get(path).copied();
        let now = known.map_or_else(|| self.site.look(path, self.objects), |plan| Ok(plan.now))?;
        Ok(self.plans.entry(path.to_owned()).or_insert(Plan { now, planned: now }))
    }

    /// Drops the changes that someone has taken back already, by putting a file into one of its earlier states.
    /// Calls must come newest first.
    pub(crate) fn drop_undone(&mut self, calls: &mut [Vec<Change>]) -> Result<()> {
        let alters_file = |change: &Change| change.has_contents() && content(change.before) != content(change.after);
        let mut chains = BTreeMap::<PathBuf, Vec<_>>::new();
        for (index, changes) in calls.iter().enumerate() {
            for change in changes.iter().filter(|change| alters_file(change)) {
                chains.entry(change.path().to_owned()).or_default().push((index, change.before, change.after));
            }
        }
        let mut oldest_undone = BTreeMap::new();
        for (path, chain) in chains.into_iter().filter(|(path, chain)| chain.len() > 1 && self.site.covers(path)) {
            let now = content(self.plan(&path)?.now);
            let undone = chain.iter().find(|(_, before, _)| content(*before) == now);
            // With the newest change alone, `without` sees it, and also takes back its permissions.
            if let Some((index, ..)) = undone.filter(|(index, ..)| content(chain[0].2) != now && *index != chain[0].0) {
                oldest_undone.insert(path, *index);
            }
        }
        for (index, changes) in calls.iter_mut().enumerate() {
            changes.retain(|change| {
                !alters_file(change) || oldest_undone.get(change.path()).is_none_or(|oldest| index >= *oldest)
            });
        }
        Ok(())
    }

    /// Plans to undo the changes of one call. Calls must come newest first.
    /// An uncertain change is undone only if `includes_uncertain`.
    pub(crate) fn undo(&mut self, changes: &[Change], includes_uncertain: bool) -> Result<()> {
        let (removals, others): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.is_removal());
        // A file that cannot come back may live on under a name that the same call gave it.
        let mut may_hold_only_copy = false;
        for change in removals {
            may_hold_only_copy |=
                self.is_due(change, change.uncertainty.clone(), includes_uncertain) && !self.undo_one(change)?;
        }
        for change in others {
            let is_suspect = may_hold_only_copy && change.after.is_some_and(Entry::has_content);
            if self.is_due(
                change,
                change.uncertainty.clone().or(is_suspect.then_some(Uncertainty::MovedIn)),
                includes_uncertain,
            ) {
                self.undo_one(change)?;
            }
        }
        Ok(())
    }

    /// Plans to make the changes that one path went through elsewhere, oldest first.
    pub(crate) fn redo(&mut self, chain: &[Change]) -> Result<()> {
        let Some(first) = chain.first() else { return Ok(()) };
        let now = if self.site.covers(first.path()) { self.plan(first.path())?.now } else { first.before };
        // The file may be here in one of its later states already, as after a commit.
        let is_current =
            |change: &Change| content(change.after) == content(now) && content(change.before) != content(now);
        // Or it was, and others have changed it since.
        let committed = if chain.iter().any(is_current) || content(first.before) == content(now) {
            Vec::new()
        } else {
            self.site.workspace.committed_versions(first.path())
        };
        let was_committed = |change: &Change| {
            content(change.after) != content(first.before)
                && change.after.is_some_and(|after| committed.contains(&after.id.for_git()))
        };
        let is_done = |change: &Change| is_current(change) || was_committed(change);
        let done = chain
            .iter()
            .rposition(is_done)
            .filter(|_| content(first.before) != content(now))
            .map_or(0, |last| last + 1);
        // Between two runs, the file was changed by hand or is another machine's. That is not the session's change.
        for run in chain[done..].chunk_by(|a, b| a.after == b.before) {
            let is_absent = self.plans.get(first.path()).is_some_and(|plan| plan.planned.is_none());
            let start = run[0].before.filter(|_| !is_absent);
            let end = run[run.len() - 1].after;
            if start != end {
                self.undo_one(&Change { name: first.name.clone(), before: end, after: start, uncertainty: None })?;
            }
        }
        Ok(())
    }

    /// Whether a change is to be undone. If not, the plan says why.
    fn is_due(&mut self, change: &Change, uncertainty: Option<Uncertainty>, includes_uncertain: bool) -> bool {
        let uncertainty = uncertainty.filter(|_| !includes_uncertain).map(Spared::Uncertain);
        let Some(reason) = change.skip().map(Spared::Skipped).or(uncertainty) else { return true };
        // The plan names a folder's files, and not the folder.
        if !change.entries().all(Entry::is_folder) {
            self.spared.entry(change.path().to_owned()).or_insert(reason);
        }
        false
    }

    /// Tells whether the change is now undone, or in conflict.
    fn undo_one(&mut self, change: &Change) -> Result<bool> {
        let path = change.path();
        if self.site.covers(path) {
            let planned = self.plan(path)?.planned;
            if let Some(skip) = planned.and_then(Entry::skip) {
                self.spared.entry(path.to_owned()).or_insert(Spared::Skipped(skip));
            } else if let Some(earlier) = self.without(planned, change)? {
                self.plan(path)?.planned = earlier;
                return Ok(true);
            }
        }
        // It is no conflict if the plan says already why a later change to the file stays.
        let is_conflict = !path.ancestors().any(|name| self.spared.contains_key(name));
        self.conflicts.extend(is_conflict.then(|| path.to_owned()));
        Ok(is_conflict)
    }

    /// What `planned` is without the change, or `None` if someone else has changed the same thing since.
    fn without(&mut self, planned: Option<Entry>, change: &Change) -> Result<Option<Option<Entry>>> {
        let before = change.before;
        let after = change.after;
        let with_permissions = |earlier: Entry| match (planned, after, before) {
            (Some(now), Some(after), Some(before)) if now.kind == earlier.kind && after.kind == before.kind => {
                let gained = after.permissions & !before.permissions;
                let lost = before.permissions & !after.permissions;
                Entry { permissions: now.permissions & !gained | lost, ..earlier }
            }
            _ => earlier,
        };
        // Whether such a folder is empty is checked at the end.
        let is_folder_in_place =
            after.is_none() && planned.is_some_and(Entry::is_folder) && content(planned) != content(before);
        // A rewind that stopped half-way may have removed a file, and not yet made the folder for its place.
        let is_half_replaced =
            planned.is_none() && before.zip(after).is_some_and(|(a, b)| a.is_folder() != b.is_folder());
        Ok(if content(planned) == content(after) || is_folder_in_place || is_half_replaced {
            Some(before.map(with_permissions))
        } else if content(planned) == content(before) || content(before) == content(after) {
            Some(planned.map(|now| {
                if content(planned) == content(before) && after.is_some() { with_permissions(now) } else { now }
            }))
        } else if change.entries().all(Entry::is_folder) {
            Some(planned)
        } else {
            let merged = self.merge(change.path(), [after, planned, before])?;
            if merged.is_none()
                && change.entries().any(|entry| entry.has_content() && self.objects.content(entry.id).is_none())
            {
                self.spared.entry(change.path().to_owned()).or_insert(Spared::CopyLost);
            }
            merged.map(|merged| Some(with_permissions(merged)))
        })
    }

    /// The file `now` without the change from `before` to `after`, if the two do not overlap.
    fn merge(&mut self, path: &Path, [after, now, before]: [Option<Entry>; 3]) -> Result<Option<Entry>> {
        let text = |entry: Option<Entry>| {
            self.objects
                .content(entry.filter(|entry| entry.kind == EntryKind::File)?.id)
                .filter(|bytes| !bytes.contains(&0))
        };
        let ancestor = text(after).or_else(|| (self.writes_markers && after.is_none()).then(Vec::new));
        let (Some(ancestor), Some(ours), Some(theirs), Some(now)) = (ancestor, text(now), text(before), now) else {
            return Ok(None);
        };
        let [ancestor, ours, theirs] = [&ancestor, &ours, &theirs].map(|bytes| {
            let mut input = MergeFileInput::new();
            input.content(bytes);
            input
        });
        let merged = git2::merge_file(
            &ancestor,
            &ours,
            &theirs,
            Some(MergeFileOptions::new().our_label("here").their_label("session")),
        )
        .ok();
        let merged = merged.filter(|merged| {
            (self.writes_markers || merged.is_automergeable()) && merged.content().len() as u64 <= MAX_FILE_BYTES
        });
        self.marked.extend(merged.iter().filter(|merged| !merged.is_automergeable()).map(|_| path.to_owned()));
        let id =
            merged.map(|merged| self.objects.put_content(ObjectId::of_content(merged.content()), merged.content()));
        Ok(id.transpose()?.map(|id| Entry { id, ..now }))
    }

    fn leave(&mut self, path: &Path) {
        self.plans.entry(path.to_owned()).and_modify(|plan| plan.planned = plan.now);
    }

    /// Something that stays is in the file's way.
    fn give_up(&mut self, path: &Path) {
        self.leave(path);
        self.conflicts.insert(path.to_owned());
    }

    /// Completes the plan, and returns what it changes. A folder comes before what is in it.
    pub(crate) fn finish(&mut self) -> Result<Vec<Change>> {
        let changed = |plans: &BTreeMap<PathBuf, Plan>| -> Vec<_> {
            plans
                .iter()
                .filter(|(_, plan)| plan.now != plan.planned)
                .map(|(path, plan)| (path.clone(), *plan))
                .collect()
        };
        for (path, Plan { now, planned }) in changed(&self.plans) {
            let needed = planned.filter(|entry| entry.has_content() && now.is_none_or(|now| now.id != entry.id));
            if needed.is_some_and(|entry| self.objects.content(entry.id).is_none()) {
                self.spared.insert(path.clone(), Spared::CopyLost);
                self.leave(&path);
            } else if self.conflicts.contains(&path) {
                self.leave(&path);
            }
        }
        // From the inside out, so that a folder knows what stays in it.
        for (path, Plan { now, planned }) in changed(&self.plans).into_iter().rev() {
            if now.is_some_and(Entry::is_folder) && !planned.is_some_and(Entry::is_folder) && self.must_stay(&path) {
                match planned {
                    Some(_) => self.give_up(&path),
                    None => self.plan(&path)?.planned = now,
                }
            }
        }
        for (path, _) in changed(&self.plans).into_iter().filter(|(_, plan)| plan.planned.is_some()) {
            if !self.make_way_for(&path)? {
                self.give_up(&path);
            }
        }
        let change = |(path, plan): (PathBuf, Plan)| Change {
            name: path.into(),
            before: plan.now,
            after: plan.planned,
            uncertainty: None,
        };
        Ok(changed(&self.plans).into_iter().map(change).collect())
    }

    /// Whether a folder will still hold something, or is where the user stands.
    fn must_stay(&self, folder: &Path) -> bool {
        let full = self.site.root().join(folder);
        let goes = |name: PathBuf| self.plans.get(&name).is_some_and(|plan| plan.planned.is_none());
        let mut planned_inside =
            self.plans.range(folder.to_owned()..).skip(1).take_while(|(path, _)| path.starts_with(folder));
        self.site.workspace.cwd().starts_with(&full)
            || planned_inside.any(|(_, plan)| plan.planned.is_some())
            || !full.read_dir().is_ok_and(|entries| entries.flatten().all(|entry| goes(folder.join(entry.file_name()))))
    }

    /// Plans the folders above a path, and tells whether they can all be folders.
    fn make_way_for(&mut self, path: &Path) -> Result<bool> {
        let folders: Vec<_> = path.ancestors().skip(1).filter(|folder| *folder != "").collect();
        for folder in &folders {
            if self.plan(folder)?.planned.is_some_and(|entry| !entry.is_folder()) {
                return Ok(false);
            }
        }
        for folder in folders {
            self.plan(folder)?.planned.get_or_insert(Entry::folder(PRIVATE_FOLDER));
        }
        Ok(true)
    }
}
