//! Plays sessions' steps in their order, and says who has written a file's lines at the end.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};

use git2::Repository;

use super::lines::{Line, patched};
use super::steps::{Call, Step};
use super::tracker::{Author, FileId, Tracker};
use super::versions::in_commit;
use crate::session::SessionId;

/// The file that is asked about.
const ASKED: FileId = 0;

/// One session's steps in one file.
pub(super) struct Steps {
    pub file: FileId,
    pub session: SessionId,
    pub steps: Vec<Step>,
}

/// A call's change to one file.
pub(super) struct Writer {
    pub session: SessionId,
    pub call: Call,
    file: FileId,
    /// The commit that was checked out.
    base: Option<String>,
}

pub(super) struct Replay {
    tracker: Tracker,
    /// By their IDs.
    names: Vec<OsString>,
    /// By their numbers.
    writers: Vec<Writer>,
    /// The call that has turned one whole version of the asked file into another.
    exact: HashMap<(Line, Line), Author>,
}

impl Replay {
    /// It stops at the first step that `is_too_late`. The first of the `names` is the asked file's.
    pub(super) fn of(names: Vec<OsString>, histories: &[Steps], mut is_too_late: impl FnMut(&Step) -> bool) -> Self {
        let places_in = |(history, own): (usize, &Steps)| (0..own.steps.len()).map(move |step| (history, step));
        let mut places: Vec<_> = histories.iter().enumerate().flat_map(places_in).collect();
        places.sort_by_key(|(history, step)| histories[*history].steps[*step].at);

        let mut replay = Self { tracker: Tracker::default(), names, writers: Vec::new(), exact: HashMap::new() };
        // Each history's file, as its last step has left it.
        let mut left = HashMap::<usize, Vec<Line>>::new();
        for (history, number) in places {
            let own = &histories[history];
            let (step, next) = (&own.steps[number], own.steps.get(number + 1));
            if is_too_late(step) {
                break;
            }
            let before = left.remove(&history);
            let after = replay.play(own, step, step.before.as_ref().or(before.as_ref()).map_or(&[], Vec::as_slice));
            if next.and_then(|next| next.call).map(|call| call.turn) != step.call.map(|call| call.turn) {
                replay.tracker.remember(own.file);
            }
            left.extend(next.map(|_| (history, after)));
        }
        replay
    }

    /// Returns the file after the step.
    fn play(&mut self, Steps { file, session, .. }: &Steps, step: &Step, before: &[Line]) -> Vec<Line> {
        let after = patched(before, &step.hunks, |hunk| hunk.added.clone());
        self.tracker.observe(*file, before);
        if let Some(call) = step.call {
            let author = self.writers.len() as Author;
            self.exact.extend((*file == ASKED).then(|| ((Line::of_file(before), step.result), author)));
            self.tracker.apply(*file, &step.hunks, Some(author));
            self.writers.push(Writer { session: session.clone(), call, file: *file, base: step.commit.clone() });
        } else {
            self.tracker.observe(*file, &after);
        }
        if step.is_rewind {
            self.tracker.forget(step.hunks.iter().flat_map(|hunk| &hunk.removed));
        }
        after
    }

    pub(super) fn writer(&self, number: Author) -> &Writer {
        &self.writers[number as usize]
    }

    pub(super) fn remover(&self, line: Line) -> Option<Author> {
        self.tracker.remover(ASKED, line)
    }

    /// The call that has made just this change. Each line stands for a whole file.
    pub(super) fn maker_of(&self, before: Line, after: Line) -> Option<Author> {
        self.exact.get(&(before, after)).copied()
    }

    /// The author of each line, if the asked file now has these. `beside` gives another file as it is at the same time.
    ///
    /// What was written into another file counts only if it has moved here. It has not if it still stands there, or
    /// if it stood here already.
    pub(super) fn authors(
        &mut self,
        lines: &[Line],
        repository: Option<&Repository>,
        beside: impl Fn(&OsStr) -> Vec<Line>,
    ) -> Vec<Option<Author>> {
        self.tracker.observe(ASKED, lines);
        let mut authors = self.tracker.version(ASKED).authors.clone();
        let mut still_there = HashMap::<FileId, HashSet<Line>>::new();
        let mut here_before = HashMap::<&Option<String>, HashSet<Line>>::new();
        let mut rest = lines;
        for run in authors.chunk_by_mut(|a, b| a == b) {
            let own;
            (own, rest) = rest.split_at(run.len());
            let Some(writer) = run[0].map(|author| self.writer(author)).filter(|writer| writer.file != ASKED) else {
                continue;
            };
            let there = still_there
                .entry(writer.file)
                .or_insert_with(|| beside(&self.names[writer.file]).into_iter().collect());
            let before = here_before.entry(&writer.base).or_insert_with(|| {
                let base = repository.zip(writer.base.as_deref());
                base.map(|(repository, base)| in_commit(repository, base, &self.names[ASKED]))
                    .into_iter()
                    .flatten()
                    .collect()
            });
            let has_distinctive = own.iter().any(|line| line.is_distinctive());
            let mut telling = own.iter().filter(|line| line.is_distinctive() || !has_distinctive);
            if telling.all(|line| there.contains(line) || before.contains(line)) {
                run.fill(None);
            }
        }
        authors
    }
}
