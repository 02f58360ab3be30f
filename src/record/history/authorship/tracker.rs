//! Follows files through their versions, and each line's author with them.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use super::lines::{COPY_WEIGHT, Hunk, Line, MOVE_WEIGHT, hunks_between, patched, weight_of, with_new_places};

/// So many lines on each side are kept with removed ones, to know them again by.
const CONTEXT_LINES: usize = 3;

/// Fewer distinctive lines than these, from one other file, are a common phrase and no moved block.
const LINES_FROM_ELSEWHERE: usize = 3;

/// The caller's number for a call, and for a file.
pub(super) type Author = u32;
pub(super) type FileId = usize;

/// A file, or a part of one.
#[derive(Debug, Default, Clone)]
pub(super) struct Version {
    pub lines: Vec<Line>,
    pub authors: Vec<Option<Author>>,
}

/// Where a distinctive line was last seen.
enum Sighting {
    /// It stands in this file.
    In(FileId),
    /// It was removed from this file, where it had this place among those lines.
    Removed(FileId, Rc<Version>, usize),
    /// It has stood in two places at once, so it tells nothing.
    Ambiguous,
}

/// Each file, with the place of each of its lines once it has been looked into.
type Sources = HashMap<FileId, Option<HashMap<Line, usize>>>;

#[derive(Default)]
pub(super) struct Tracker {
    files: HashMap<FileId, Version>,
    sightings: HashMap<Line, Sighting>,
    /// A version that comes back, by a rewind or a checkout, comes back with its authors.
    earlier: HashMap<Line, (FileId, Vec<Option<Author>>)>,
    /// Who has removed each line that a file no longer has.
    removers: HashMap<(FileId, Line), Author>,
}

impl Tracker {
    pub(super) fn version(&mut self, file: FileId) -> &Version {
        self.files.entry(file).or_default()
    }

    pub(super) fn remover(&self, file: FileId, line: Line) -> Option<Author> {
        self.removers.get(&(file, line)).copied()
    }

    /// Remembers a file as it is now.
    pub(super) fn remember(&mut self, file: FileId) {
        let Version { lines, authors } = self.files.entry(file).or_default();
        self.earlier.insert(Line::of_file(lines), (file, authors.clone()));
    }

    /// Takes in that someone else has given a file these lines. Any of them may have been moved or merged here.
    pub(super) fn observe(&mut self, file: FileId, lines: &[Line]) {
        if self.version(file).lines == lines {
            return;
        }
        self.remember(file);
        let mut hunks = hunks_between(&self.version(file).lines, lines);
        for hunk in &mut hunks {
            hunk.moved.push(0..hunk.added.len());
        }
        self.apply(file, &hunks, None);
        let whole = Line::of_file(lines);
        let known = self.earlier.get(&whole).filter(|(of, _)| *of == file || whole.weight() >= MOVE_WEIGHT);
        if let Some((_, authors)) = known {
            self.files.entry(file).or_default().authors.clone_from(authors);
        }
    }

    /// Takes in a change to a file as it is now.
    pub(super) fn apply(&mut self, file: FileId, hunks: &[Hunk], author: Option<Author>) {
        let old = self.files.remove(&file).unwrap_or_default();
        for hunk in hunks {
            self.retire(file, &old, hunk.start..hunk.start + hunk.removed.len(), author);
        }
        let mut new = Version {
            lines: patched(&old.lines, hunks, |hunk| hunk.added.clone()),
            authors: patched(&old.authors, hunks, |hunk| vec![author; hunk.added.len()]),
        };
        let mut sources = self.sources_of(file, hunks);
        for (hunk, added) in with_new_places(hunks) {
            for moved in hunk.moved.iter().map(|moved| added.start + moved.start..added.start + moved.end) {
                new.authors[moved.clone()].fill(None);
                self.inherit(file, &mut new, moved, &mut sources);
            }
        }
        for (_, added) in with_new_places(hunks) {
            for place in added.filter(|place| new.lines[*place].is_distinctive()) {
                self.sight(file, new.lines[place], new.authors[place]);
            }
        }
        self.files.insert(file, new);
    }

    /// Lines that were taken back are not looked for again. A whole version still comes back with its authors.
    pub(super) fn forget<'a>(&mut self, lines: impl Iterator<Item = &'a Line>) {
        for line in lines {
            if matches!(self.sightings.get(line), Some(Sighting::Removed(..))) {
                self.sightings.remove(line);
            }
        }
    }

    /// The files that the new lines may have come from, `file` itself among them.
    fn sources_of(&self, file: FileId, hunks: &[Hunk]) -> Sources {
        let mut counts = HashMap::from([(file, LINES_FROM_ELSEWHERE)]);
        for line in hunks.iter().filter(|hunk| !hunk.moved.is_empty()).flat_map(|hunk| &hunk.added) {
            if let Some(Sighting::In(from) | Sighting::Removed(from, ..)) = self.sightings.get(line) {
                *counts.entry(*from).or_default() += 1;
            }
        }
        counts.into_iter().filter(|(_, count)| *count >= LINES_FROM_ELSEWHERE).map(|(from, _)| (from, None)).collect()
    }

    fn retire(&mut self, file: FileId, old: &Version, removed: Range<usize>, remover: Option<Author>) {
        let kept = removed.start.saturating_sub(CONTEXT_LINES)..old.lines.len().min(removed.end + CONTEXT_LINES);
        let part =
            Rc::new(Version { lines: old.lines[kept.clone()].to_vec(), authors: old.authors[kept.clone()].to_vec() });
        for place in removed.filter(|place| old.lines[*place].is_distinctive()) {
            let line = old.lines[place];
            self.removers.extend(remover.map(|remover| ((file, line), remover)));
            if matches!(self.sightings.get(&line), Some(Sighting::In(of)) if *of == file) {
                self.sightings.insert(line, Sighting::Removed(file, Rc::clone(&part), place - kept.start));
            }
        }
    }

    fn sight(&mut self, file: FileId, line: Line, author: Option<Author>) {
        self.removers.remove(&(file, line));
        let sighting = match self.sightings.get(&line) {
            None | Some(Sighting::Removed(..)) => Sighting::In(file),
            // A file is seen under its new name before anyone sees that the old one is gone.
            Some(Sighting::In(other)) if *other != file && author.is_none() => return,
            Some(Sighting::In(other)) if *other != file && self.is_written_by(*other, author) => Sighting::In(file),
            Some(_) => Sighting::Ambiguous,
        };
        self.sightings.insert(line, sighting);
    }

    fn is_written_by(&self, file: FileId, author: Option<Author>) -> bool {
        self.files.get(&file).is_some_and(|version| version.authors.contains(&author))
    }

    /// Gives the `unknown` lines of `new` the authors that they had elsewhere, where a long enough run of lines agrees.
    fn inherit(&self, file: FileId, new: &mut Version, unknown: Range<usize>, sources: &mut Sources) {
        let mut next = unknown.start;
        let mut done = unknown.start;
        while next < unknown.end {
            let anchor = next;
            next += 1;
            let line = new.lines[anchor];
            let (from, source, place) = match self.sightings.get(&line) {
                Some(Sighting::Removed(from, part, place)) if sources.contains_key(from) => {
                    (*from, &**part, Some(*place))
                }
                // The file that is changing is not among them, since a line that stays in it was only repeated.
                Some(Sighting::In(from))
                    if let Some((source, places)) = self.files.get(from).zip(sources.get_mut(from)) =>
                {
                    let all = places.get_or_insert_with(|| source.lines.iter().copied().zip(0..).collect());
                    (*from, source, all.get(&line).copied())
                }
                _ => continue,
            };
            let Some(place) = place else { continue };
            let is_equal = |(a, b): &(&Line, &Line)| a == b;
            let before =
                new.lines[..anchor].iter().rev().zip(source.lines[..place].iter().rev()).take_while(is_equal).count();
            let after = new.lines[anchor..].iter().zip(&source.lines[place..]).take_while(is_equal).count();
            if weight_of(&new.lines[anchor - before..anchor + after])
                >= if from == file { MOVE_WEIGHT } else { COPY_WEIGHT }
            {
                let start = done.max(anchor - before);
                done = unknown.end.min(anchor + after);
                new.authors[start..done].copy_from_slice(&source.authors[place + start - anchor..][..done - start]);
                next = done;
            }
        }
    }
}
