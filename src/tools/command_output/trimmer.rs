//! Trimming for a command that runs outside any session.

use std::path::PathBuf;

use super::capture::{Capture, Captured, MAX_RESULT_BYTES};
use super::runners::Source;
use crate::Error;
use crate::record::store::Log;
use crate::system::text::{Redaction, THRESHOLD_BYTES};

/// Condenses the output of a test runner or a compiler, and caps any other.
#[derive(Debug)]
pub struct Trimmer {
    /// Output that is still short enough to pass unchanged, and to need no log.
    short: Option<Vec<u8>>,
    capture: Capture,
    redaction: Redaction,
    log_error: Option<Error>,
}

impl Trimmer {
    pub(crate) fn new(command: Option<&str>, redaction: Redaction, log: Log) -> Self {
        let capture =
            Capture::new(command.map_or(Source::Unknown, Source::of), &redaction, MAX_RESULT_BYTES, Some(log));
        Self { short: Some(Vec::new()), capture, redaction, log_error: None }
    }

    /// Takes the next piece of output. Memory does not grow with its length.
    pub fn push(&mut self, bytes: &[u8]) {
        let Some(short) = &mut self.short else { return self.capture(bytes) };
        short.extend_from_slice(bytes);
        if let Some(opening) = self.short.take_if(|short| short.len() > THRESHOLD_BYTES) {
            self.capture(&opening);
        }
    }

    /// A log that cannot be written must not cost the output.
    fn capture(&mut self, bytes: &[u8]) {
        if let Err(error) = self.capture.push(bytes) {
            self.log_error = Some(error);
            self.capture.log = None;
        }
    }

    /// The text to show. If anything was left out, it starts with the exit code, if that is
    /// known, and ends with the path of the full log.
    pub fn finish(mut self, exit_code: Option<i32>) -> String {
        if let Some(short) = self.short {
            return self.redaction.apply(&String::from_utf8_lossy(&short));
        }
        let log_error = self.capture.flush().err().or(self.log_error);
        let log = self.capture.log.take();
        let Captured { text, is_whole } = self.capture.finish(exit_code.is_some_and(|code| code != 0));
        if is_whole {
            if let Some(log) = log {
                log.discard();
            }
            return text;
        }
        let path: Option<PathBuf> = log.map(|log| log.path());
        let pointer = match log_error {
            Some(error) => format!("[The full output was not kept: {error}]"),
            None => format!("[Full output: {}]", path.unwrap_or_default().display()),
        };
        let status = exit_code.map(|code| format!("Exit code {code}\n")).unwrap_or_default();
        format!("{status}{}\n{pointer}\n", text.trim_end())
    }
}
