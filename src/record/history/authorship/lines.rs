//! Lines as they are compared: by a hash of their text without blanks, and with how much they prove.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use similar::DiffTag;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::system::text::diff_ops;

/// A line with fewer letters and digits stands in many places, such as `} else {`.
const DISTINCTIVE_WEIGHT: usize = 10;
/// So many letters and digits in a row of equal lines show a move within a file. Git's `blame -M` asks for the same.
pub(super) const MOVE_WEIGHT: usize = 20;
/// And so many, one from another file, as for `blame -C`.
pub(super) const COPY_WEIGHT: usize = 40;
/// Comparing two unlike texts takes quadratic time.
const DIFF_TIMEOUT: Duration = Duration::from_secs(2);

/// The hash of a line. The lowest byte holds the line's weight: the bytes of its letters and digits, up to 255.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Line(#[serde(with = "postcard::fixint::le")] pub i64);

impl Line {
    fn new(hash: u64, weight: usize) -> Self {
        Self((hash << 8 | weight.min(255) as u64).cast_signed())
    }

    pub(super) fn all_in(text: &str) -> Vec<Self> {
        let mut squeezed = String::new();
        let of_line = |line: &str| {
            squeezed.clear();
            squeezed.extend(line.split_whitespace());
            let weight = squeezed.chars().filter(|c| c.is_alphanumeric()).map(char::len_utf8).sum();
            Self::new(xxh3_64(squeezed.as_bytes()), weight)
        };
        text.lines().map(of_line).collect()
    }

    /// The hash of a whole file, which is looked up like that of a line.
    pub(super) fn of_file(lines: &[Self]) -> Self {
        let mut hash = Xxh3::new();
        for line in lines {
            hash.update(&line.0.to_le_bytes());
        }
        Self::new(hash.digest(), weight_of(lines))
    }

    pub(super) fn weight(self) -> usize {
        (self.0 & 0xff) as usize
    }

    pub(super) fn is_distinctive(self) -> bool {
        self.weight() >= DISTINCTIVE_WEIGHT
    }
}

pub(super) fn weight_of(lines: &[Line]) -> usize {
    lines.iter().map(|line| line.weight()).sum()
}

/// One stretch in which two versions differ.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Hunk {
    /// Where it starts in the earlier version.
    pub start: usize,
    pub removed: Vec<Line>,
    pub added: Vec<Line>,
    /// The parts of `added` that may have come from elsewhere. Whoever made the change did not write those.
    pub moved: Vec<Range<usize>>,
}

pub(super) fn hunks_between(before: &[Line], after: &[Line]) -> Vec<Hunk> {
    let changes = diff_ops(before, after, DIFF_TIMEOUT);
    let mut hunks = Vec::new();
    // The place of an insertion follows from what precedes it.
    let mut passed = 0;
    for (tag, old, new) in changes.iter().map(similar::DiffOp::as_tag_tuple) {
        let old = passed..passed + old.len();
        passed = old.end;
        if tag != DiffTag::Equal {
            let start = old.start;
            hunks.push(Hunk { start, removed: before[old].to_vec(), added: after[new].to_vec(), moved: Vec::new() });
        }
    }
    hunks
}

/// The items of the later version. `added` makes those of a hunk's new lines.
pub(super) fn patched<T: Clone>(items: &[T], hunks: &[Hunk], mut added: impl FnMut(&Hunk) -> Vec<T>) -> Vec<T> {
    let mut result = Vec::with_capacity(items.len());
    let mut copied = 0;
    for hunk in hunks {
        result.extend_from_slice(items.get(copied..hunk.start).unwrap_or_default());
        result.extend(added(hunk));
        copied = hunk.start + hunk.removed.len();
    }
    result.extend_from_slice(items.get(copied..).unwrap_or_default());
    result
}

/// Each hunk, with the places of its new lines in the later version.
pub(super) fn with_new_places(hunks: &[Hunk]) -> impl Iterator<Item = (&Hunk, Range<usize>)> {
    hunks.iter().scan((0, 0), |(added, removed), hunk| {
        let start = hunk.start + *added - *removed;
        *added += hunk.added.len();
        *removed += hunk.removed.len();
        Some((hunk, start..start + hunk.added.len()))
    })
}
