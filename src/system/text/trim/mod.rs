//! Condenses the output of test runners and compilers, in one pass and in bounded memory.
//!
//! Each line is classified by its shape. A failure's lines are collected into a block, where each
//! gets a rank; alike blocks are folded, and each is then cut from its lowest rank up.

mod block;
mod classify;
mod rare;
mod sorter;

use std::collections::VecDeque;

use self::block::{Block, Rank};
use self::classify::Class;
use self::rare::RareLines;
use self::sorter::{Batch, Sorter};
use super::one_line;

/// Output up to this size is left alone.
pub(crate) const THRESHOLD_BYTES: usize = 8 * 1024;

const TARGET_BYTES: usize = 2200;
/// With many distinct failures, the result grows so that each keeps its message and place.
const MIN_BLOCK_BYTES: usize = 320;
const MAX_BLOCKS: usize = 20;
const MAX_NAMED_BLOCKS: usize = 200;
const TOTALS_LINES: usize = 6;
const LAST_LINES: usize = 3;
const LAST_LINES_IF_UNEXPLAINED: usize = 15;
/// With this many messages and places outside any failure, the output has failures of an unknown form.
const MIN_STRAYS: u64 = 10;
const LEAD_LINES: usize = 4;
const MAX_LINE_BYTES: usize = 400;

#[derive(Debug, Default)]
pub(crate) struct Condenser {
    /// Started by the first lines, since most output never gets here.
    sorter: Option<Sorter>,
    open: Option<Block>,
    blocks: Vec<Block>,
    /// Failures beyond those that are kept.
    further_blocks: u64,
    /// Located lines just before a failure, as `go test -v` prints them.
    lead: VecDeque<String>,
    totals: VecDeque<String>,
    last: VecDeque<String>,
    first_warning: Option<String>,
    is_in_warning: bool,
    /// Whether anything had the shape that only a runner or a compiler prints.
    has_evidence: bool,
    lines: u64,
    /// The lines of no known shape, outside any failure.
    unexplained: u64,
    /// The lines that belong to no failure with a name, and how many of them have a message or a place.
    rare: RareLines,
    telling_strays: u64,
    passes: u64,
    warnings: u64,
}

/// Keeps the last `limit` lines, reusing their memory.
fn remember(lines: &mut VecDeque<String>, line: &str, limit: usize) {
    let mut slot = if lines.len() >= limit { lines.pop_front() } else { None }.unwrap_or_default();
    slot.clear();
    slot += line;
    lines.push_back(slot);
}

impl Condenser {
    /// Takes a run of whole lines.
    pub(crate) fn push(&mut self, text: &str) {
        for batch in self.sorter.get_or_insert_with(Sorter::start).push(text) {
            self.take_all(&batch);
        }
    }

    fn take_all(&mut self, batch: &Batch) {
        for (class, line) in batch.lines() {
            self.take(class, line);
        }
    }

    fn take(&mut self, class: Class, line: &str) {
        self.lines += 1;
        let shortened;
        let line = if line.len() > MAX_LINE_BYTES {
            shortened = one_line(line, MAX_LINE_BYTES);
            &shortened
        } else {
            line
        };
        let is_stray = self.open.as_ref().is_none_or(|block| block.is_full() && !block.has_heading);
        let is_nameless = self.open.as_ref().is_none_or(|block| !block.has_heading);
        if is_nameless && !self.is_in_warning && matches!(class, Class::Message | Class::Located | Class::Plain) {
            self.rare.push(line, class != Class::Plain);
            self.telling_strays += u64::from(is_stray && class != Class::Plain);
        }
        match class {
            Class::Pass | Class::Progress | Class::Warning | Class::Totals => self.take_other(class, line),
            Class::Heading | Class::Diagnostic | Class::Message => self.take_failure(class, line),
            Class::Blank => self.is_in_warning = false,
            Class::LibraryFrame => self.open.iter_mut().for_each(Block::fold_frame),
            // A warning goes on in indented or numbered lines, and in notes.
            Class::Located | Class::Plain
                if self.is_in_warning
                    && (line.starts_with(|c: char| c.is_whitespace() || c.is_ascii_digit())
                        || line.contains("note: ")
                        || line.starts_with("help: ")) => {}
            Class::Located | Class::Plain => {
                self.is_in_warning = false;
                self.unexplained += u64::from(self.open.is_none());
                match (&mut self.open, class) {
                    (Some(block), Class::Located) => block.push(line, Rank::Place),
                    (Some(block), _) => block.push(line, Rank::Context),
                    (None, Class::Located) => remember(&mut self.lead, line, LEAD_LINES),
                    (None, _) => {}
                }
                remember(&mut self.last, line, LAST_LINES_IF_UNEXPLAINED);
            }
        }
    }

    fn take_other(&mut self, class: Class, line: &str) {
        self.close();
        self.lead.clear();
        self.is_in_warning = class == Class::Warning;
        self.has_evidence |= matches!(class, Class::Totals | Class::Warning);
        self.passes += u64::from(class == Class::Pass);
        if class == Class::Warning {
            self.warnings += 1;
            self.first_warning.get_or_insert_with(|| line.to_owned());
        } else if class == Class::Totals && !self.totals.iter().any(|earlier| earlier == line) {
            // Of many suites' totals, those that tell of a failure must not be the ones to go.
            let expendable = self.totals.iter().position(|line| !classify::tells_of_failure(line));
            if let Some(index) = expendable.filter(|_| self.totals.len() >= TOTALS_LINES) {
                self.totals.remove(index);
            }
            remember(&mut self.totals, line, TOTALS_LINES);
        }
    }

    fn take_failure(&mut self, class: Class, line: &str) {
        self.is_in_warning = false;
        self.has_evidence |= class != Class::Message;
        let joins = |block: &Block| class == Class::Message || (class == Class::Diagnostic && block.has_heading);
        if !self.open.as_ref().is_some_and(joins) {
            self.close();
        }
        let block = self.open.get_or_insert_with(|| Block::new(class == Class::Heading));
        let is_heading = class == Class::Heading;
        for line in self.lead.drain(..) {
            block.push(&line, Rank::Place);
        }
        block.push(line, if is_heading { Rank::Heading } else { Rank::Message });
    }

    fn close(&mut self) {
        let Some(block) = self.open.take() else { return };
        let signature = block.signature();
        let count = self.blocks.len();
        match self.blocks.iter_mut().find(|earlier| earlier.is_like(signature)) {
            Some(earlier) => earlier.absorb(&block),
            None if count < MAX_NAMED_BLOCKS => self.blocks.push(block.sealed(signature)),
            // The failure that ended the run may come after any number of expected ones.
            None => {
                self.further_blocks += 1;
                self.blocks[MAX_NAMED_BLOCKS - 1] = block.sealed(signature);
            }
        }
    }

    /// The condensed text, or `None` if this was no runner's output, or a failure has no explanation in it.
    /// Output that `fits` uncut also gives `None` if it may hold failures of an unknown form.
    pub(crate) fn finish(mut self, is_known_runner: bool, has_failed: bool, fits: bool) -> Option<String> {
        for batch in self.sorter.take()?.finish() {
            self.take_all(&batch);
        }
        self.close();
        // Data may hold a line or two that look like a runner's. A crash after much logging is another matter.
        let has_located_failure = self.blocks.iter().any(|block| block.weight() >= 2);
        let is_mostly_known = self.unexplained <= self.lines / 10 * 9;
        let is_understood = if is_known_runner {
            self.has_evidence || self.passes + self.warnings > 0 || !self.blocks.is_empty()
        } else {
            (self.has_evidence && is_mostly_known) || (has_failed && has_located_failure)
        };
        let is_unexplained = has_failed && self.blocks.is_empty() && self.passes + self.warnings < self.lines / 10;
        let has_strays = has_failed && self.telling_strays >= MIN_STRAYS;
        let is_unsure = has_strays || (has_failed && self.blocks.len() > MAX_BLOCKS);
        // In a failure that is too long to pass whole, the start and the end would miss the causes between them.
        if (is_unsure && fits) || ((!is_understood || is_unexplained) && !has_strays) {
            return None;
        }
        // Named failures and diagnostics come before what may be only a test's logging.
        self.blocks.sort_by_key(|block| std::cmp::Reverse(block.weight()));
        let shown = self.blocks.len().min(MAX_BLOCKS);
        let share = (TARGET_BYTES / shown.max(1)).max(MIN_BLOCK_BYTES);
        let mut parts: Vec<_> = self.blocks[..shown].iter().map(|block| block.render(share)).collect();
        if let more @ 1.. = (self.blocks.len() - shown) as u64 + self.further_blocks {
            parts.push(format!("[… and {more} more failures or errors]"));
        }
        parts.extend(self.first_warning.filter(|_| shown == 0).map(|line| format!("The first warning: {line}")));

        let rare = has_strays.then(|| self.rare.render(&parts.join("\n"))).filter(|lines| !lines.is_empty());
        parts.extend(rare.map(|lines| format!("One of each other sort of line:\n{lines}")));
        let keep = if has_failed && shown == 0 { LAST_LINES_IF_UNEXPLAINED } else { LAST_LINES };
        self.last.drain(..self.last.len().saturating_sub(keep));
        let said = parts.join("\n");
        let last: Vec<_> = self.last.into_iter().filter(|line| !said.contains(line.trim())).collect();
        parts.extend((!last.is_empty()).then(|| format!("The last other lines:\n{}", last.join("\n"))));
        parts.extend((!self.totals.is_empty()).then(|| Vec::from(self.totals).join("\n")));
        parts.push(format!(
            "[Condensed from {} lines; {} passes and {} warnings are left out.]",
            self.lines, self.passes, self.warnings
        ));
        Some(parts.join("\n\n"))
    }
}
