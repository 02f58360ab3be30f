//! Marks the changes seen during a command that may not be the command's own.
//!
//! Each rule here can only add uncertainty. An uncertain change is left alone by a rewind, and is not the agent's in a blame.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use super::activity::Claim;
use super::changes;
use super::git_state::has_head_moved_since;
use super::object_id::ObjectId;
use super::objects::Objects;
use super::record::{Change, Entry, Skip, Uncertainty};
use super::scan::Scan;
use super::site::Site;
use crate::session::SessionId;
use crate::system::disk::Stamp;

fn mark(changes: &mut [Change], uncertainty: &Uncertainty, applies: impl Fn(&Change) -> bool) {
    for change in changes.iter_mut().filter(|change| change.uncertainty.is_none() && applies(change)) {
        change.uncertainty = Some(uncertainty.clone());
    }
}

pub(super) fn mark_all_uncertain(changes: &mut [Change], uncertainty: &Uncertainty) {
    mark(changes, uncertainty, |_| true);
}

/// What a call says of the files that it is about.
#[derive(Debug, Clone, Default)]
pub(crate) struct Naming {
    /// Its command line, or its input.
    pub text: String,
    /// The paths that its words were found to stand for.
    pub files: Vec<PathBuf>,
}

/// Marks the files that the call does not name. Naming a folder other than the root names all the files in it.
pub(super) fn doubt_unnamed(changes: &mut [Change], site: &Site, naming: &Naming, uncertainty: &Uncertainty) {
    let words = naming.text.split(|c: char| !c.is_alphanumeric() && !"._-/+@".contains(c));
    let words: HashSet<_> =
        words.map(|word| Path::new(word.trim_start_matches("./"))).filter(|word| *word != "").collect();
    let files: HashSet<_> = naming.files.iter().filter_map(|file| file.strip_prefix(site.root()).ok()).collect();
    mark(changes, uncertainty, |change| {
        let is_named = |path: &Path| path != "" && (words.contains(path) || files.contains(path));
        // A folder is removed only once it is empty, so its files decide.
        !change.entries().all(Entry::is_folder) && !change.path().ancestors().any(is_named)
    });
}

/// Marks the changes made before `ran_from`, while the call was still waiting for permission.
/// A file that is gone counts as changed when its folder last did.
pub(super) fn doubt_earlier(changes: &mut [Change], site: &Site, ran_from: Timestamp) {
    mark(changes, &Uncertainty::Dialog, |change| {
        let nearest = change.path().ancestors().find_map(|name| Stamp::at(&site.root().join(name)));
        nearest.is_none_or(|stamp| stamp.changed_at() < (ran_from.as_second(), ran_from.subsec_nanosecond().into()))
    });
}

/// A submodule, or another repository in the tree, has its own commits. They count as arrived if its HEAD has moved.
pub(super) fn doubt_inner_repositories(changes: &mut [Change], site: &Site, started: &Metadata) {
    let folders: HashSet<_> =
        changes.iter().flat_map(|change| change.path().ancestors().skip(1)).filter(|folder| *folder != "").collect();
    let has_moved = |folder: &&Path| {
        let full = site.root().join(folder);
        full.join(".git").exists() && has_head_moved_since(&full, &site.workspace, started)
    };
    let moved: Vec<_> = folders.into_iter().filter(has_moved).map(Path::to_owned).collect();
    mark(changes, &Uncertainty::Commit, |change| moved.iter().any(|folder| change.path().starts_with(folder)));
}

/// Git has brought in commits. It stages what it writes, so all that differs from the earlier `commit` in the index came with them.
pub(super) fn doubt_commits(changes: &mut [Change], site: &Site, commit: Option<&str>) {
    let Ok(staged) = site.workspace.staged_since(commit) else {
        return mark_all_uncertain(changes, &Uncertainty::Commit);
    };
    let files: HashSet<_> = staged.iter().map(Path::new).collect();
    let folders: HashSet<_> = files.iter().flat_map(|file| file.ancestors()).collect();
    mark(changes, &Uncertainty::Commit, |change| {
        let path = PathBuf::from(change.path().display().to_string());
        // A submodule is staged as one name, which stands for all the files in it.
        let is_submodule = |folder: &Path| files.contains(folder) && site.root().join(folder).join(".git").exists();
        folders.contains(path.as_path()) || path.ancestors().any(is_submodule)
    });
}

/// Marks the changes that the calls of other sessions claim. `after` is the tree as the command left it.
pub(super) fn doubt_rivals(
    changes: &mut [Change],
    objects: &Objects,
    after: ObjectId,
    rivals: Vec<(SessionId, Claim)>,
) {
    let name = |change: &Change| change.path().display().to_string();
    for (session, claim) in rivals {
        let claimed: Option<HashSet<_>> = match claim {
            Claim::Paths(paths) => Some(paths.into_iter().collect()),
            Claim::Since(tree) => {
                changes::between(objects, tree, after).ok().map(|found| found.iter().map(name).collect())
            }
        };
        let is_claimed = |change: &Change| claimed.as_ref().is_none_or(|claimed| claimed.contains(&name(change)));
        mark(changes, &Uncertainty::OtherSession(session), is_claimed);
    }
}

/// A file that was moved to its place looks new. Unless a rewind puts it back where it came from, removing it
/// would remove the only copy. So it must come from a file whose own change is certain, which is why this comes last.
///
/// `started` is a file that was created just before the command. Times are compared with it alone.
pub(super) fn doubt_moved_in(changes: &mut [Change], site: &Site, before: Option<&Scan>, started: &Metadata) {
    let sources = |is_in_doubt: bool| -> (HashSet<_>, HashSet<_>) {
        let had_content = changes.iter().filter(|change| change.before.is_some_and(Entry::has_content));
        let sources =
            had_content.filter(|change| (change.uncertainty.is_some() || change.skip().is_some()) == is_in_doubt);
        sources
            .map(|change| (change.before.map(|entry| entry.id), before.and_then(|scan| scan.inode_of(change.path()))))
            .unzip()
    };
    let (known_contents, known_inodes) = sources(false);
    let (doubted_contents, _) = sources(true);
    let mut vanished = changes.iter().filter(|change| change.after.is_none()).filter_map(Change::skip);
    let has_uncopied_vanished = vanished.any(|skip| skip != Skip::Special);

    mark(changes, &Uncertainty::MovedIn, |change| {
        let Some(after) = change.after.filter(|after| after.has_content()) else { return false };
        let Ok(file) = site.root().join(change.path()).symlink_metadata() else { return false };
        let is_comparable = file.dev() == started.dev() || shows_change_since(site, change.path(), started);
        let births = file.created().ok().zip(started.created().ok()).filter(|_| is_comparable);
        let is_older = births.map(|(file, started)| file < started);
        let was_moved = is_older == Some(true) && !known_inodes.contains(&Some(file.ino()));
        let may_be_copy = change.before.is_none() && has_uncopied_vanished;
        let has_doubted_source = file.len() > 0 && doubted_contents.contains(&Some(after.id));
        !known_contents.contains(&Some(after.id)) && (was_moved || may_be_copy || has_doubted_source)
    });
}

/// Whether a path that has just changed, or a folder above it, has a time after `started`.
/// If not, its file system has a slower or coarser clock than the store's, and a new file would look old.
fn shows_change_since(site: &Site, path: &Path, started: &Metadata) -> bool {
    let Some(start) = started.created().ok().and_then(|start| Timestamp::try_from(start).ok()) else { return false };
    let mut stamps = path.ancestors().filter_map(|name| Stamp::at(&site.root().join(name)));
    stamps.any(|stamp| stamp.changed_at() >= (start.as_second(), start.subsec_nanosecond().into()))
}
