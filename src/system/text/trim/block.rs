//! The lines of one failure.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::system::text::one_line;

const MAX_LINES: usize = 120;
/// After a message come its details: the expected and the actual value, or the code.
const DETAIL_LINES: usize = 6;
/// Of many messages or places, the first and the last few tell the most.
const KEPT_AT_EACH_END: usize = 3;
const MAX_OTHER_NAMES: usize = 4;

/// What goes first when a block must shrink.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Context,
    Detail,
    Place,
    Message,
    Heading,
}

#[derive(Debug)]
pub(super) struct Block {
    pub has_heading: bool,
    lines: Vec<(Rank, String)>,
    since_message: usize,
    library_frames: usize,
    signature: u64,
    repeats: usize,
    /// The first lines of the repeats, where they differ.
    other_names: Vec<String>,
}

impl Block {
    pub(super) fn new(has_heading: bool) -> Self {
        Self {
            has_heading,
            lines: Vec::new(),
            since_message: 0,
            library_frames: 0,
            signature: 0,
            repeats: 0,
            other_names: Vec::new(),
        }
    }

    pub(super) fn push(&mut self, line: &str, rank: Rank) {
        self.since_message = if rank >= Rank::Message { 0 } else { self.since_message + 1 };
        let rank = if rank == Rank::Context && self.since_message <= DETAIL_LINES { Rank::Detail } else { rank };
        let is_full = self.is_full();
        if (is_full && rank == Rank::Context) || self.lines.last().is_some_and(|(_, last)| last == line) {
            return;
        }
        if is_full {
            let middle = self.lines.iter().enumerate().skip(MAX_LINES / 4).take(MAX_LINES / 2);
            let least = middle.min_by_key(|(_, (rank, _))| *rank).map_or(0, |(index, _)| index);
            self.lines.remove(least);
        }
        self.lines.push((rank, line.to_owned()));
    }

    /// Whether it has had to drop lines. It may then be several failures, whose headings were not known.
    pub(super) fn is_full(&self) -> bool {
        self.lines.len() >= MAX_LINES
    }

    pub(super) fn fold_frame(&mut self) {
        self.library_frames += 1;
        self.since_message = DETAIL_LINES;
    }

    /// What a failure says, whatever its test is called and whichever numbers it holds.
    pub(super) fn signature(&self) -> u64 {
        let has_message = self.has(Rank::Message);
        let has_place = self.has(Rank::Place);
        let is_telling = |rank: Rank| match rank {
            Rank::Heading => !has_message && !has_place,
            Rank::Detail => self.has_heading,
            Rank::Place => self.has_heading || !has_message,
            Rank::Message => true,
            Rank::Context => false,
        };
        let telling = self.lines.iter().filter(|(rank, _)| is_telling(*rank));
        telling.fold(0, |hash, (_, line)| xxh3_64_with_seed(&without_digits(line), hash))
    }

    fn has(&self, wanted: Rank) -> bool {
        self.lines.iter().any(|(rank, _)| *rank == wanted)
    }

    pub(super) fn sealed(self, signature: u64) -> Self {
        Self { signature, ..self }
    }

    pub(super) fn is_like(&self, signature: u64) -> bool {
        self.signature == signature
    }

    pub(super) fn absorb(&mut self, repeat: &Self) {
        self.repeats += 1;
        if self.other_names.len() < MAX_OTHER_NAMES {
            let differing = repeat.lines.iter().find(|line| line.0 >= Rank::Place && !self.lines.contains(line));
            self.other_names.extend(differing.map(|(_, line)| one_line(line.trim_matches(['_', '-', ' ']), 80)));
            self.other_names.dedup();
        }
    }

    /// How sure it is that this is a failure with a cause.
    pub(super) fn weight(&self) -> usize {
        [Rank::Message, Rank::Place, Rank::Heading].into_iter().filter(|rank| self.has(*rank)).count()
    }

    /// The lines of the highest ranks that fit into about `limit` bytes, in their order.
    pub(super) fn render(&self, limit: usize) -> String {
        let mut order: Vec<_> =
            (0..self.lines.len()).map(|index| (std::cmp::Reverse(self.urgency(index)), index)).collect();
        order.sort_unstable();
        let mut room = limit;
        let mut is_kept = vec![false; self.lines.len()];
        for (std::cmp::Reverse((is_essential, ..)), index) in order {
            let len = self.lines[index].1.len() + 1;
            is_kept[index] = is_essential || len <= room;
            room = room.saturating_sub(len);
        }
        let mut lines = Vec::new();
        for (index, (_, line)) in self.lines.iter().enumerate().filter(|(index, _)| is_kept[*index]) {
            lines.extend((index > 0 && !is_kept[index - 1]).then(|| "…".to_owned()));
            lines.push(line.clone());
        }
        lines.extend((self.library_frames > 0).then(|| format!("[{} lines of library frames]", self.library_frames)));
        if self.repeats > 0 {
            let names =
                if self.other_names.is_empty() { String::new() } else { format!(": {}", self.other_names.join("; ")) };
            lines.push(format!("[{} more like this{names}]", self.repeats));
        }
        lines.join("\n")
    }

    /// Whether a line stays at any cost, and otherwise how soon it is taken.
    fn urgency(&self, index: usize) -> (bool, bool, Rank) {
        let rank = self.lines[index].0;
        let count = |lines: &[(Rank, String)]| lines.iter().filter(|(other, _)| *other == rank).count();
        let from_an_end = count(&self.lines[..index]).min(count(&self.lines[index + 1..]));
        let is_near_an_end = from_an_end < if rank == Rank::Detail { DETAIL_LINES } else { KEPT_AT_EACH_END };
        (rank >= Rank::Place && from_an_end == 0, rank > Rank::Context && is_near_an_end, rank)
    }
}

/// This has no branch, since a processor cannot guess where the digits are.
pub(super) fn without_digits(line: &str) -> Vec<u8> {
    let mut kept = vec![0; line.len()];
    let mut len = 0;
    for byte in line.bytes() {
        kept[len] = byte;
        len += usize::from(!byte.is_ascii_digit());
    }
    kept.truncate(len);
    kept
}
