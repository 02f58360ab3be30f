//! Classifies lines on threads of their own. That is most of the work, and needs no state.

use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};

use super::classify::{Class, Classifier};

const LANES: usize = 2;
/// How many runs of lines may wait in a lane, which bounds the memory.
const BACKLOG: usize = 4;
const ESCAPE: u8 = 0x1b;

/// A run of lines, without colour and trailing blanks.
#[derive(Debug)]
pub(super) struct Batch {
    text: String,
    lines: Vec<(Class, Range<usize>)>,
}

impl Batch {
    fn of(text: String, classifier: &mut Classifier) -> Self {
        let is_decorated = memchr::memchr2(ESCAPE, b'\r', text.as_bytes()).is_some();
        let text = if is_decorated { undecorated(&text) } else { text };
        let classified = |range: Range<usize>| {
            let line = text[range.clone()].trim_end();
            (classifier.classify(line), range.start..range.start + line.len())
        };
        Self { lines: line_ranges(&text).map(classified).collect(), text }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = (Class, &str)> {
        self.lines.iter().map(|(class, range)| (*class, &self.text[range.clone()]))
    }
}

/// What `str::lines` does, at several times its speed.
fn line_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let unfinished = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain(unfinished);
    ends.scan(0, |start, end| Some(std::mem::replace(start, end + 1)..end))
}

fn undecorated(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in line_ranges(text).map(|range| text[range].trim_end_matches('\r')) {
        // A progress bar rewrites its line, and only the last state counts.
        let mut rest = &line[memchr::memrchr(b'\r', line.as_bytes()).map_or(0, |at| at + 1)..];
        while let Some(at) = memchr::memchr(ESCAPE, rest.as_bytes()) {
            let Some(after) = after_colour(&rest[at + 1..]) else { break };
            plain += &rest[..at];
            rest = after;
        }
        // The general parser is ten times slower, so it gets only the rare codes.
        match memchr::memchr(ESCAPE, rest.as_bytes()) {
            Some(_) => plain += &console::strip_ansi_codes(rest),
            None => plain += rest,
        }
        plain.push('\n');
    }
    plain
}

/// The text after a code such as `[1;31m` or `[K`.
fn after_colour(text: &str) -> Option<&str> {
    text.strip_prefix('[')?.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').strip_prefix(['m', 'K'])
}

/// Texts go to the lanes in turn, so their batches come back in order.
#[derive(Debug)]
pub(super) struct Sorter {
    texts: Vec<SyncSender<String>>,
    batches: Vec<Receiver<Batch>>,
}

impl Sorter {
    /// Without its threads no batch comes back, and the output is only capped.
    pub(super) fn start() -> Self {
        let lane = |_| {
            let (texts, unsorted) = sync_channel(BACKLOG);
            let (sorted, batches) = channel();
            let thread = std::thread::Builder::new().spawn(move || {
                let mut classifier = Classifier::new();
                unsorted.iter().try_for_each(|text| sorted.send(Batch::of(text, &mut classifier)))
            });
            thread.ok().map(|_| (texts, batches))
        };
        let (texts, batches) = (0..LANES).filter_map(lane).unzip();
        Self { texts, batches }
    }

    /// Hands over a run of whole lines, and returns the batches that are ready.
    pub(super) fn push(&mut self, text: &str) -> Vec<Batch> {
        if self.texts.first().is_some_and(|lane| lane.send(text.to_owned()).is_ok()) {
            self.texts.rotate_left(1);
        }
        std::iter::from_fn(|| self.next(|lane| lane.try_recv().ok())).collect()
    }

    /// Waits for the remaining batches.
    pub(super) fn finish(mut self) -> impl Iterator<Item = Batch> {
        self.texts.clear();
        std::iter::from_fn(move || self.next(|lane| lane.recv().ok()))
    }

    fn next(&mut self, receive: fn(&Receiver<Batch>) -> Option<Batch>) -> Option<Batch> {
        let batch = receive(self.batches.first()?)?;
        self.batches.rotate_left(1);
        Some(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_come_back_in_order_and_without_decoration() {
        let decorated = ["\x1b[1;31mö\x1b[0m\x1b[K {}", "10%\r99%\rö {}\r", "\x1b[32mö\x1b[2A\x1b[0m {} ", "ö {}"];
        let mut sorter = Sorter::start();
        let mut batches = Vec::new();
        for (number, line) in (0..1000).zip(decorated.iter().cycle()) {
            let ending = if number % 3 == 0 { "" } else { "\n" };
            batches.extend(sorter.push(&format!("\n{}{ending}", line.replace("{}", &number.to_string()))));
        }
        batches.extend(sorter.finish());
        let lines: Vec<_> = batches.iter().flat_map(Batch::lines).map(|(_, line)| line).collect();
        assert_eq!(lines, (0..1000).flat_map(|number| [String::new(), format!("ö {number}")]).collect::<Vec<_>>());
    }
}
