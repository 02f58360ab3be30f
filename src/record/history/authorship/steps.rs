//! Works out a session's steps from its checkpoints.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsString;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::lines::{Hunk, Line, MOVE_WEIGHT, hunks_between, weight_of};
use super::versions::lines_in;
use crate::record::history::overlap::join_overlapping;
use crate::record::history::recorded::Recorded;
use crate::record::snapshot::{Change, ChangeSet, Entry, Origin};
use crate::session::{Checkpoint, Head, Session};

/// A command that fills files with what git has.
static RESTORING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"\bgit (?:-C \S+ )?(?:restore |checkout (?:[^-]|-[^bB])|reset .*--hard|show \S*:)";
    Regex::new(pattern).expect("the pattern is fixed")
});

/// What one session did to one file.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FileHistory {
    /// The checkout of its first step.
    pub origin: Origin,
    pub steps: Vec<Step>,
}

/// What one call, or a rewind, did to a file.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Step {
    /// In nanoseconds. Within a session it never goes back, even if the clock did.
    pub at: i128,
    /// The commit that was checked out.
    pub commit: Option<String>,
    /// `None` for a rewind, and for a change whose lines may not be the session's.
    pub call: Option<Call>,
    pub is_rewind: bool,
    /// The file before it, unless that is as the step before has left it.
    pub before: Option<Vec<Line>>,
    pub hunks: Vec<Hunk>,
    /// Stands for the whole file after it.
    pub result: Line,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Call {
    pub turn: usize,
    /// The length of the transcript when it began.
    pub message: usize,
}

impl FileHistory {
    /// The lines by which its file can be found again under another name.
    pub(super) fn marks(&self) -> HashSet<Line> {
        let of_calls = self.steps.iter().filter(|step| step.call.is_some());
        let added = of_calls.clone().flat_map(|step| &step.hunks).flat_map(|hunk| &hunk.added).copied();
        added.chain(of_calls.map(|step| step.result)).filter(|line| line.is_distinctive()).collect()
    }
}

/// Each file's history, by its name. A change whose snapshots are gone is left out.
pub(super) fn histories(
    recorded: &Recorded,
    session: &Session,
    checkpoints: &[Checkpoint],
) -> BTreeMap<OsString, FileHistory> {
    let mut files = BTreeMap::<OsString, FileHistory>::new();
    let mut last_lines = HashMap::<OsString, (Option<Entry>, Vec<Line>)>::new();
    let mut at = Timestamp::MIN;
    for calls in checkpoints.chunk_by(|a, b| a.turn == b.turn) {
        let mut steps = Vec::new();
        for (checkpoint, ChangeSet { origin, changes }) in with_changes(recorded, &session.head, calls) {
            let is_restoring = restores_from_git(session, checkpoint.message);
            at = at.max(checkpoint.at);
            for Change { name, before, after, uncertainty } in changes.into_iter().filter(Change::has_contents) {
                let last = last_lines.remove(&name).filter(|(entry, _)| *entry == before).map(|(_, lines)| lines);
                let is_known = last.is_some();
                let Some((old, new)) = last.or_else(|| lines_of(recorded, before)).zip(lines_of(recorded, after))
                else {
                    continue;
                };
                let turn = checkpoint.turn.filter(|_| uncertainty.is_none() && !is_restoring);
                let step = Step {
                    at: at.as_nanosecond(),
                    commit: origin.commit.clone(),
                    call: turn.map(|turn| Call { turn, message: checkpoint.message }),
                    is_rewind: checkpoint.turn.is_none(),
                    hunks: hunks_between(&old, &new),
                    result: Line::of_file(&new),
                    before: (!is_known).then_some(old),
                };
                last_lines.insert(name.clone(), (after, new));
                files.entry(name.clone()).or_insert_with(|| FileHistory { origin: origin.clone(), steps: Vec::new() });
                steps.push((name, step));
            }
        }
        mark_moves(&mut steps);
        for (name, step) in steps {
            files.entry(name).and_modify(|history| history.steps.push(step));
        }
    }
    files
}

/// Whether a call that began when the transcript had this `length` may have run such a command.
fn restores_from_git(session: &Session, length: usize) -> bool {
    let reply = session.messages.iter().take(length).rev().find(|message| message.is_reply());
    let mut commands =
        reply.into_iter().flat_map(|reply| reply.calls()).filter_map(|call| call.input.get("command")?.as_str());
    commands.any(|command| RESTORING.is_match(command))
}

/// The calls with their changes, of which those that ran together are joined.
fn with_changes(recorded: &Recorded, head: &Head, calls: &[Checkpoint]) -> Vec<(Checkpoint, ChangeSet)> {
    let mut all = Vec::new();
    for calls in calls.chunk_by(|a, b| a.message == b.message) {
        let known = |call: &Checkpoint| Some((call.clone(), recorded.changes(head, call).ok()?));
        let (calls, mut sets): (Vec<_>, Vec<_>) = calls.iter().filter_map(known).unzip();
        join_overlapping(&calls, &mut sets);
        all.extend(calls.into_iter().zip(sets));
    }
    all
}

/// `None` if the content is gone. A binary file has no lines.
fn lines_of(recorded: &Recorded, entry: Option<Entry>) -> Option<Vec<Line>> {
    let Some(entry) = entry.filter(|entry| entry.has_content()) else { return Some(Vec::new()) };
    recorded.objects.content(entry.id).map(|bytes| lines_in(&bytes))
}

/// Marks the lines that a turn adds in one place and removes in another, in whichever order. It has only moved those.
fn mark_moves(steps: &mut [(OsString, Step)]) {
    let mut own = HashSet::new();
    let mut taken = HashSet::new();
    for (name, step) in steps.iter() {
        let removed = step.hunks.iter().flat_map(|hunk| &hunk.removed);
        taken.extend(removed.filter(|line| !own.contains(&(name, **line))).copied());
        own.extend(step.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| (name, *line)));
    }
    for hunk in steps.iter_mut().flat_map(|(_, step)| &mut step.hunks) {
        let mut start = 0;
        for run in hunk.added.chunk_by(|a, b| taken.contains(a) == taken.contains(b)) {
            if taken.contains(&run[0]) && weight_of(run) >= MOVE_WEIGHT {
                hunk.moved.push(start..start + run.len());
            }
            start += run.len();
        }
    }
}
