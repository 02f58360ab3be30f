//! Links commits and sessions by the lines that they change, so that a link outlasts rebases, squashes and cherry-picks.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use git2::{Commit, Delta, DiffFile, Oid, Repository, RevparseMode, Sort};
use jiff::Timestamp;
use serde::Serialize;

use super::index::{Index, with_index};
use super::lines::{Hunk, Line, MOVE_WEIGHT, hunks_between, with_new_places};
use super::steps::Step;
use super::versions::{in_blob, in_commit};
use crate::error::Input;
use crate::record::store::derived::Fault;
use crate::record::store::{Scope, Store};
use crate::session::SessionId;
use crate::workspace::Workspace;
use crate::{Error, Result};

const MAX_COMMITS_IN_RANGE: usize = 10_000;
/// So many of the commits after a session's start are looked at.
const MAX_LATER_COMMITS: usize = 2_000;
/// Another machine's clock may be this far behind.
const CLOCK_SLACK_SECONDS: i64 = 24 * 3600;
/// A change that was made this long after a commit is not in it, even if two machines' clocks differ.
const LATENESS_SECONDS: i64 = 3600;

/// Says that a commit holds changes of a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CommitLink {
    /// The commit's ID.
    pub commit: String,
    /// The first line of its message.
    pub subject: String,
    /// The session.
    pub session_id: SessionId,
    /// The turns whose changes it holds.
    pub turns: Vec<usize>,
}

/// What a commit does to one file.
struct FileChange {
    name: OsString,
    /// Stands for the whole file before it.
    before: Line,
    lines: Vec<Line>,
    hunks: Vec<Hunk>,
}

/// The links of a commit, or of each in a range such as `main..topic`.
pub(crate) fn sessions_of(workspace: &Workspace, store: &Store, revision: &str) -> Result<Vec<CommitLink>> {
    let unusable = |cause: &str| {
        Error::invalid(Input::Query, format!("cannot look at {revision:.200?}: {cause}; name a commit or a range"))
    };
    let repository = Repository::open(workspace.root()).map_err(|error| unusable(error.message()))?;
    let commits = commits_in(&repository, revision.trim()).map_err(|error| unusable(error.message()))?;
    if commits.len() > MAX_COMMITS_IN_RANGE {
        return Err(unusable(&format!("it has more than {MAX_COMMITS_IN_RANGE} commits")));
    }
    with_index(workspace, store, |index| {
        let mut links = Vec::new();
        for commit in &commits {
            let changes = changes_in(&repository, commit, |_| true).map_err(|error| unusable(error.message()))?;
            links.extend(links_of(index, &repository, commit, &changes)?);
        }
        Ok(links)
    })
}

/// The links of the commits on any branch that hold some of a session's changes, oldest first.
pub(crate) fn commits_of(workspace: &Workspace, store: &Store, id: &SessionId) -> Result<Vec<CommitLink>> {
    let head = store.read(id, Scope::Live)?.0.head;
    let repository = Repository::open(workspace.root()).ok().filter(|_| !head.workspace_context.checkpoints.is_empty());
    let Some(repository) = repository else { return Ok(Vec::new()) };
    let commits = commits_since(&repository, head.created_at);
    with_index(workspace, store, |index| {
        let histories = index.histories_of(id)?;
        let names: HashSet<_> = histories.iter().map(|(name, _)| name.as_bytes()).collect();
        let steps = || histories.iter().flat_map(|(_, history)| &history.steps);
        let changed = steps().flat_map(|step| &step.hunks).flat_map(|hunk| hunk.added.iter().chain(&hunk.removed));
        let own: HashSet<_> =
            changed.copied().chain(steps().map(|step| step.result)).filter(|line| line.is_distinctive()).collect();
        let may_hold = |change: &FileChange| {
            let mut lines = change.hunks.iter().flat_map(|hunk| hunk.added.iter().chain(&hunk.removed));
            lines.any(|line| own.contains(line)) || own.contains(&Line::of_file(&change.lines))
        };
        let mut links = Vec::new();
        for commit in &commits {
            // Someone may have renamed a file before committing it.
            let may_matter = |status, name: &[u8]| status == Delta::Added || names.contains(name);
            // A partial clone lacks some contents, and then that commit tells nothing.
            let changes = changes_in(&repository, commit, |delta| {
                may_matter(delta.status(), delta.new_file().path_bytes().unwrap_or_default())
            });
            if changes.is_ok_and(|changes| changes.iter().any(may_hold)) {
                let changes = changes_in(&repository, commit, |_| true).unwrap_or_default();
                links.extend(
                    links_of(index, &repository, commit, &changes)?.into_iter().filter(|link| link.session_id == *id),
                );
            }
        }
        Ok(links)
    })
}

/// A range leaves out its merges, since it has the commits that they bring.
fn commits_in<'r>(repository: &'r Repository, revision: &str) -> Result<Vec<Commit<'r>>, git2::Error> {
    let parsed = repository.revparse(revision)?;
    let [from, to] = [parsed.from(), parsed.to()].map(|end| end.map(git2::Object::peel_to_commit).transpose());
    let (from, to) = match (from?, to?) {
        (Some(from), Some(to)) => (from.id(), to.id()),
        (from, to) => return Ok(from.into_iter().chain(to).collect()),
    };
    let mut walk = repository.revwalk()?;
    walk.push(to)?;
    if parsed.mode().contains(RevparseMode::MERGE_BASE) {
        walk.push(from)?;
        walk.hide(repository.merge_base(from, to)?)?;
    } else {
        walk.hide(from)?;
    }
    let commits = walk.map(|id| repository.find_commit(id?));
    commits
        .filter(|commit| commit.as_ref().map_or(true, |commit| commit.parent_count() <= 1))
        .take(MAX_COMMITS_IN_RANGE + 1)
        .collect()
}

fn commits_since(repository: &Repository, start: Timestamp) -> Vec<Commit<'_>> {
    let Ok(mut walk) = repository.revwalk() else { return Vec::new() };
    // A new repository has no HEAD yet. Sorting would read the whole history first, and the walk goes by time anyway.
    let _ =
        (walk.set_sorting(Sort::NONE), walk.push_head(), walk.push_glob("refs/heads"), walk.push_glob("refs/remotes"));
    let commits = walk.map_while(|id| repository.find_commit(id.ok()?).ok());
    let recent = commits.take_while(|commit| commit.time().seconds() >= start.as_second() - CLOCK_SLACK_SECONDS);
    let mut commits: Vec<_> = recent.filter(|commit| commit.parent_count() <= 1).collect();
    commits.reverse();
    let earlier = commits.iter().take_while(|commit| commit.time().seconds() < start.as_second()).count();
    commits.truncate(earlier + MAX_LATER_COMMITS);
    commits
}

/// Compares a commit with its first parent, in the files for which `matters` holds.
fn changes_in(
    repository: &Repository,
    commit: &Commit<'_>,
    matters: impl Fn(&git2::DiffDelta<'_>) -> bool,
) -> Result<Vec<FileChange>, git2::Error> {
    let parent = commit.parents().next().map(|parent| parent.tree()).transpose()?;
    let diff = repository.diff_tree_to_tree(parent.as_ref(), Some(&commit.tree()?), None)?;
    let lines_of = |file: DiffFile<'_>| match file.mode() {
        git2::FileMode::Unreadable | git2::FileMode::Commit => Ok(Vec::new()),
        _ => repository.find_blob(file.id()).map(|blob| in_blob(&blob)),
    };
    let change = |delta: git2::DiffDelta<'_>| {
        let lines = lines_of(delta.new_file())?;
        let name = OsStr::from_bytes(delta.new_file().path_bytes().unwrap_or_default()).to_owned();
        let old = lines_of(delta.old_file())?;
        Ok(FileChange { name, before: Line::of_file(&old), hunks: hunks_between(&old, &lines), lines })
    };
    diff.deltas().filter(matters).map(change).collect()
}

fn links_of(
    index: &Index<'_>,
    repository: &Repository,
    commit: &Commit<'_>,
    changes: &[FileChange],
) -> Result<Vec<CommitLink>, Fault> {
    let hunks = || changes.iter().flat_map(|change| &change.hunks);
    // A line that is both removed and added was only moved, as by a rename.
    let mut balance = HashMap::<Line, isize>::new();
    for (line, count) in hunks()
        .flat_map(|hunk| hunk.added.iter().map(|line| (line, 1)).chain(hunk.removed.iter().map(|line| (line, -1))))
    {
        *balance.entry(*line).or_default() += count;
    }
    let mut came_after = HashMap::new();
    let mut turns = BTreeMap::<SessionId, BTreeSet<usize>>::new();
    for FileChange { name, before, lines, hunks } in changes {
        let is_too_late = |step: &Step| {
            let is_late =
                |base: &String| *came_after.entry(base.clone()).or_insert_with(|| includes(repository, base, commit));
            step.at / 1_000_000_000 > i128::from(commit.time().seconds() + LATENESS_SECONDS)
                || step.commit.as_ref().is_some_and(is_late)
        };
        let mut replay = index.replay(name, lines, is_too_late)?;
        let removed = hunks.iter().flat_map(|hunk| &hunk.removed).filter(|line| balance[line] < 0);
        let mut authors: Vec<_> = removed.filter_map(|line| replay.remover(*line)).collect();
        // Trivial lines prove nothing, unless one call has made just this change to just this file.
        let whole = Line::of_file(lines);
        let is_new = hunks.iter().flat_map(|hunk| &hunk.added).all(|line| balance[line] > 0);
        authors.extend(replay.maker_of(*before, whole).filter(|_| is_new && whole.weight() >= MOVE_WEIGHT));
        let is_proof = |place: &usize| balance[&lines[*place]] > 0 && lines[*place].is_distinctive();
        let beside = |other: &OsStr| in_commit(repository, &commit.id().to_string(), other);
        let of_lines = replay.authors(lines, Some(repository), beside);
        let added = with_new_places(hunks).flat_map(|(_, added)| added);
        authors.extend(added.filter(is_proof).filter_map(|place| of_lines[place]));
        for writer in authors.into_iter().map(|author| replay.writer(author)) {
            turns.entry(writer.session.clone()).or_default().insert(writer.call.turn);
        }
    }
    let link = |(session_id, turns): (SessionId, BTreeSet<usize>)| CommitLink {
        commit: commit.id().to_string(),
        subject: String::from_utf8_lossy(commit.summary_bytes().unwrap_or_default()).into_owned(),
        session_id,
        turns: turns.into_iter().collect(),
    };
    Ok(turns.into_iter().map(link).collect())
}

/// Whether the history of `base` has `commit`. A change that was made on top of that cannot be in it.
fn includes(repository: &Repository, base: &str, commit: &Commit<'_>) -> bool {
    let base = base.parse::<Oid>().ok().and_then(|id| repository.find_commit(id).ok());
    let base = base.filter(|base| base.time().seconds() >= commit.time().seconds() - CLOCK_SLACK_SECONDS);
    base.is_some_and(|base| {
        base.id() == commit.id() || repository.graph_descendant_of(base.id(), commit.id()).unwrap_or(false)
    })
}
