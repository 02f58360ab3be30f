//! Finds the text that an edit means, although the model has typed it a little differently.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use similar::DiffTag;

use crate::system::text::diff_ops;

const MAX_SHOWN_LINES: usize = 30;
/// A line that is less like the wanted one is no help.
const MIN_LIKENESS: f64 = 0.6;
const MAX_COMPARED_LINES: usize = 20_000;
const MAX_COMPARED_BYTES: usize = 500;
/// Comparing two unlike texts takes quadratic time.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

/// Where `wanted` stands in `text`. The model sees no carriage returns, so they are ignored.
/// If it stands nowhere, a typographic quote also counts as a straight one.
pub(super) fn places(text: &str, wanted: &str) -> Vec<Range<usize>> {
    let exact = Folded::of(text, |c| c).places(wanted);
    if exact.is_empty() {
        Folded::of(text, straight).places(&wanted.chars().map(straight).collect::<String>())
    } else {
        exact
    }
}

fn straight(c: char) -> char {
    match c {
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        other => other,
    }
}

/// A text without its carriage returns, and with some characters replaced by shorter ones.
struct Folded {
    text: String,
    /// For each change: the offset after it in `text`, and how many bytes are gone by then.
    shifts: Vec<(usize, usize)>,
}

impl Folded {
    fn of(original: &str, fold: impl Fn(char) -> char) -> Self {
        let mut folded = Self { text: String::with_capacity(original.len()), shifts: Vec::new() };
        for (at, c) in original.char_indices().filter(|(at, _)| !original[*at..].starts_with("\r\n")) {
            folded.text.push(fold(c));
            let gone = at + c.len_utf8() - folded.text.len();
            if gone != folded.shifts.last().map_or(0, |(_, gone)| *gone) {
                folded.shifts.push((folded.text.len(), gone));
            }
        }
        folded
    }

    fn places(&self, wanted: &str) -> Vec<Range<usize>> {
        let in_original = |offset: usize| {
            let passed = self.shifts.partition_point(|(after, _)| *after <= offset);
            offset + passed.checked_sub(1).map_or(0, |last| self.shifts[last].1)
        };
        self.text
            .match_indices(wanted)
            .map(|(start, _)| in_original(start)..in_original(start + wanted.len()))
            .collect()
    }
}

/// `new`, with the file's own quotes wherever it keeps a part of `old`. `found` is `old` as the file has it.
pub(super) fn with_quotes_of(found: &str, old: &str, new: &str) -> String {
    let found = found.replace("\r\n", "\n");
    if found == old {
        return new.to_owned();
    }
    let in_file: Vec<_> = found.chars().collect();
    let typed: Vec<_> = new.chars().collect();
    let steps = diff_ops(&old.chars().collect::<Vec<_>>(), &typed, DIFF_TIMEOUT);
    let piece = |op: &similar::DiffOp| match op.as_tag_tuple() {
        (DiffTag::Equal, kept, _) => &in_file[kept],
        (_, _, added) => &typed[added],
    };
    steps.iter().flat_map(piece).collect()
}

/// The lines of `text` that come nearest to `wanted`, with their numbers as `Read` shows them.
pub(super) fn near_match(text: &str, wanted: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().collect();
    let wanted: Vec<_> = wanted.lines().take(MAX_SHOWN_LINES).collect();
    let start = start_by_equal_lines(&lines, &wanted).or_else(|| start_by_likeness(&lines, &wanted))?;
    let numbered = lines.iter().enumerate().skip(start).take(wanted.len());
    let line = |(place, line): (usize, &&str)| {
        format!("{}\t{}", place + 1, &line[..line.floor_char_boundary(MAX_COMPARED_BYTES)])
    };
    Some(numbered.map(line).collect::<Vec<_>>().join("\n"))
}

/// The start at which the most text agrees, blanks aside.
fn start_by_equal_lines(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    /// A closing bracket stands anywhere.
    const MIN_AGREEING_BYTES: usize = 4;
    let squeezed = |line: &&str| line.split_whitespace().collect::<String>();
    let wanted: Vec<_> = wanted.iter().map(squeezed).collect();
    let mut agreeing = HashMap::<usize, usize>::new();
    for (place, line) in lines.iter().map(squeezed).enumerate() {
        for (offset, _) in wanted.iter().enumerate().filter(|(_, wanted)| **wanted == line) {
            *agreeing.entry(place.saturating_sub(offset)).or_default() += line.len();
        }
    }
    let best = agreeing.into_iter().max_by_key(|(start, bytes)| (*bytes, std::cmp::Reverse(*start)));
    best.filter(|(_, bytes)| *bytes >= MIN_AGREEING_BYTES).map(|(start, _)| start)
}

/// The start that puts the longest wanted line on the line that is most like it.
fn start_by_likeness(lines: &[&str], wanted: &[&str]) -> Option<usize> {
    let comparable = |(_, line): &(usize, &&str)| line.len() <= MAX_COMPARED_BYTES;
    let (offset, longest) = wanted.iter().enumerate().filter(comparable).max_by_key(|(_, line)| line.trim().len())?;
    let candidates = lines.iter().enumerate().take(MAX_COMPARED_LINES).filter(comparable);
    let scored = candidates.map(|(place, line)| (place, strsim::sorensen_dice(line, longest)));
    let (place, likeness) = scored.max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    (likeness >= MIN_LIKENESS).then(|| place.saturating_sub(offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_those_of_the_file_whatever_was_folded() {
        let text = "“a”\r\nl’b\r\nl’b\r\n";
        let found = |wanted| places(text, wanted).into_iter().map(|place| &text[place]).collect::<Vec<_>>();
        assert_eq!(found("l'b"), ["l’b", "l’b"]);
        assert_eq!(found("\"\nl'"), ["”\r\nl’"]);
        assert_eq!(found("\nl’b\nl"), ["\r\nl’b\r\nl"]);
        assert_eq!(places("it's it’s", "it's").len(), 1);
    }

    #[test]
    fn only_the_quotes_that_were_there_stay_typographic() {
        assert_eq!(with_quotes_of("f('l’eau')", "f('l'eau')", "g('l'eau', 'x')"), "g('l’eau', 'x')");
    }

    #[test]
    fn the_near_match_is_found_by_its_lines_or_by_its_likeness() {
        let text = "all:\n\tcc main.c\n\nclean:\n\trm -f main.o\n";
        assert_eq!(near_match(text, "clean:\n    rm -f main.o").unwrap(), "4\tclean:\n5\t\trm -f main.o");
        assert_eq!(near_match(text, "rm -rf main.o").unwrap(), "5\t\trm -f main.o");
        assert_eq!(near_match(text, "something else"), None);
    }
}
