//! Takes a command's output as it comes: redacts it, logs it, and keeps what is worth reading.

use super::runners::Source;
use crate::Result;
use crate::record::store::Log;
use crate::system::text::{Condenser, HeadAndTail, Redaction, Redactor, StreamDecoder, THRESHOLD_BYTES, cap};

/// An unfinished line is redacted anew with each piece, so it must not grow without bound.
const MAX_LINE_BYTES: usize = 256 * 1024;
pub(in crate::tools) const MAX_RESULT_BYTES: usize = 30_000;

#[derive(Debug)]
pub(in crate::tools) struct Capture {
    decoder: StreamDecoder,
    /// The text after the last line break.
    unfinished: String,
    redactor: Redactor,
    limit: usize,
    kept: HeadAndTail,
    source: Source,
    /// The first lines wait here, since output that stays short needs no condenser.
    opening: Option<String>,
    condenser: Condenser,
    pub log: Option<Log>,
}

/// What is left of the output.
pub(in crate::tools) struct Captured {
    pub text: String,
    pub is_whole: bool,
}

impl Capture {
    pub(in crate::tools) fn new(source: Source, redaction: &Redaction, limit: usize, log: Option<Log>) -> Self {
        Self {
            decoder: StreamDecoder::new(),
            unfinished: String::new(),
            redactor: redaction.stream(),
            limit,
            kept: HeadAndTail::new(limit),
            source,
            opening: Some(String::new()),
            condenser: Condenser::default(),
            log,
        }
    }

    /// Takes more output. An error means only that the log could not be written.
    pub(in crate::tools) fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.decoder.decode(bytes, &mut self.unfinished);
        let pending = &self.unfinished;
        let end = match pending.rfind('\n') {
            Some(newline) => newline + 1,
            // Cut where no secret is likely to be split.
            None if pending.len() > MAX_LINE_BYTES => {
                pending.rfind([' ', ',', '\r']).filter(|at| *at > 0).unwrap_or(pending.len())
            }
            None => 0,
        };
        self.commit(end)
    }

    /// The end of the output so far, redacted.
    pub(in crate::tools) fn last_lines(&self) -> String {
        const BYTES: usize = 2000;
        let text = self.kept.end(BYTES) + &self.redactor.preview(&self.unfinished);
        text[text.ceil_char_boundary(text.len().saturating_sub(BYTES))..].to_owned()
    }

    pub(in crate::tools) fn flush(&mut self) -> Result<()> {
        self.decoder.finish(&mut self.unfinished);
        if self.unfinished.is_empty() { Ok(()) } else { self.commit(self.unfinished.len()) }
    }

    fn commit(&mut self, end: usize) -> Result<()> {
        let (lines, rest) = self.unfinished.split_at(end);
        let lines = self.redactor.lines(lines);
        self.kept.push(&lines);
        if self.source != Source::Viewer {
            let threshold = THRESHOLD_BYTES.min(self.limit);
            match &mut self.opening {
                Some(opening) => *opening += &lines,
                None => self.condenser.push(&lines),
            }
            if let Some(opening) = self.opening.take_if(|text| text.len() > threshold) {
                self.condenser.push(&opening);
            }
        }
        let open_log = self.log.as_mut().filter(|log| !log.is_full());
        let logged = open_log.map_or(Ok(()), |log| log.write(&lines, &self.redactor.preview(rest)));
        self.unfinished.drain(..end);
        logged
    }

    pub(in crate::tools) fn finish(self, has_failed: bool) -> Captured {
        let is_whole = !self.kept.is_cut();
        let text = self.kept.finish();
        let is_long_log = self.opening.is_none()
            && !text.starts_with("diff ")
            && !text.starts_with("--- a/")
            && !text.starts_with("commit ");
        match is_long_log.then(|| self.condenser.finish(self.source == Source::Runner, has_failed, is_whole)).flatten()
        {
            Some(condensed) => Captured { text: cap(&condensed, self.limit), is_whole: false },
            None => Captured { text, is_whole },
        }
    }
}
