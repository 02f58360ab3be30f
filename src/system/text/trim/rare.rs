//! Finds the lines that stand out in output whose form is not known: those of which there are few alike.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64;

use super::block::without_digits;

const MAX_SHAPES: usize = 2000;
const MAX_SHOWN: usize = 40;

/// Lines are alike if their first and last words are, numbers aside. A test's name usually stands between those.
#[derive(Debug, Default)]
pub(super) struct RareLines {
    /// The place in `lines` of each shape.
    shapes: HashMap<u64, usize>,
    lines: Vec<Kept>,
}

#[derive(Debug)]
struct Kept {
    first: String,
    count: u64,
    is_telling: bool,
}

impl RareLines {
    /// `is_telling` says whether the line has a message or a place.
    pub(super) fn push(&mut self, line: &str, is_telling: bool) {
        let mut words = line.split_ascii_whitespace();
        let first = words.next().unwrap_or_default();
        let last = words.next_back().unwrap_or_default();
        let shape = xxh3_64(&without_digits(first)).rotate_left(1) ^ xxh3_64(&without_digits(last));
        match self.shapes.get(&shape) {
            Some(place) => self.lines[*place].count += 1,
            None if self.lines.len() < MAX_SHAPES * if is_telling { 2 } else { 1 } => {
                self.shapes.insert(shape, self.lines.len());
                self.lines.push(Kept { first: line.to_owned(), count: 1, is_telling });
            }
            None => {}
        }
    }

    /// One line of each shape that `said` lacks, in their order. Of too many, the telling and the late ones stay.
    pub(super) fn render(self, said: &str) -> String {
        let mut lines: Vec<_> =
            self.lines.into_iter().filter(|kept| !said.contains(kept.first.trim())).enumerate().collect();
        lines.sort_by_key(|(place, kept)| std::cmp::Reverse((kept.is_telling, kept.count > 1, *place)));
        lines.truncate(MAX_SHOWN);
        lines.sort_by_key(|(place, _)| *place);
        let shown = |(_, Kept { first, count, .. })| {
            if count > 1 { format!("{first} [and {} alike]", count - 1) } else { first }
        };
        lines.into_iter().map(shown).collect::<Vec<_>>().join("\n")
    }
}
