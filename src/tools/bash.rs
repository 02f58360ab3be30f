//! The `Bash` tool.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::job::Job;
use super::{Context, Outcome, Spec};
use crate::Result;
use crate::output::{HeadAndTail, Redactor, placeholder_count};
use crate::session::Content;
use crate::store::Log;

pub(super) const SPEC: Spec = Spec {
    name: "Bash",
    description: "Run a bash command in the working folder. Each call is a fresh shell without input, and background \
                  processes end with it. Long output is cut in the middle; Recall has all of it.",
    keywords: "run execute shell command script build compile test install lint commit git \
               ausführen starten befehl skript bauen kompilieren testen installieren",
    parameters: &[("command", "string", ""), ("timeout", "integer", "Milliseconds; default 120000, at most 3600000")],
    required: &["command"],
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// A process that escaped the watchdog may keep the output open for ever.
const DRAIN_PATIENCE: Duration = Duration::from_millis(200);
const MAX_RESULT_BYTES: usize = 30_000;
const READ_BYTES: usize = 64 * 1024;
/// An unfinished line is redacted anew with each piece, so it must not grow without bound.
const MAX_LINE_BYTES: usize = 256 * 1024;

#[derive(Debug, Deserialize)]
pub(crate) struct Input {
    pub(super) command: String,
    timeout: Option<u64>,
}

enum Ending {
    Exited(std::io::Result<ExitStatus>),
    TimedOut(Duration),
    Interrupted,
}

impl Input {
    pub(super) async fn run(self, context: &Context, log: Log) -> Result<Outcome> {
        if context.has_redacted && placeholder_count(&self.command) > 0 {
            return Ok(Outcome::error(super::files::PLACEHOLDER_REFUSAL.to_owned()));
        }
        let (mut job, mut output) = match Job::start(&self.command, &context.workspace) {
            Ok(started) => started,
            Err(error) => return Ok(Outcome::error(format!("Cannot start the command: {error}"))),
        };
        let limit = self.timeout.filter(|ms| *ms > 0).map_or(DEFAULT_TIMEOUT, Duration::from_millis).min(MAX_TIMEOUT);
        let deadline = Instant::now() + limit;
        let mut capture = Capture::new(context, log);
        let (mut buffer, mut is_open) = (vec![0; READ_BYTES], true);

        let ending = loop {
            tokio::select! {
                read = output.read(&mut buffer), if is_open => match read {
                    Ok(len @ 1..) => capture.push(&buffer[..len])?,
                    _ => is_open = false,
                },
                status = job.exited() => break Ending::Exited(status),
                () = sleep_until(deadline) => break Ending::TimedOut(limit),
                () = context.cancel.cancelled() => break Ending::Interrupted,
            }
        };
        job.stop().await;
        let deadline = Instant::now() + DRAIN_PATIENCE;
        while let Ok(Ok(len @ 1..)) = timeout_at(deadline, output.read(&mut buffer)).await {
            capture.push(&buffer[..len])?;
        }
        capture.finish(ending.failure())
    }
}

impl Ending {
    fn failure(self) -> Option<String> {
        Some(match self {
            Self::Exited(Ok(status)) => match (status.code(), status.signal()) {
                (Some(0), _) => return None,
                (Some(code), _) => format!("Exit code {code}"),
                (None, signal) => format!("Killed by signal {}", signal.unwrap_or_default()),
            },
            Self::Exited(Err(error)) => format!("Lost track of the command: {error}"),
            Self::TimedOut(limit) => {
                format!("Timed out after {} ms and was killed. Its output until then:", limit.as_millis())
            }
            Self::Interrupted => "Interrupted: the command was killed. Its output until then:".to_owned(),
        })
    }
}

/// Takes output as it comes: redacts it, logs it, and keeps what the model will see.
struct Capture {
    unfinished: Vec<u8>,
    redactor: Redactor,
    kept: HeadAndTail,
    log: Log,
}

impl Capture {
    fn new(context: &Context, log: Log) -> Self {
        Self {
            unfinished: Vec::new(),
            redactor: context.redaction.stream(),
            kept: HeadAndTail::new(context.output_bytes.min(MAX_RESULT_BYTES)),
            log,
        }
    }

    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.unfinished.extend_from_slice(bytes);
        let pending = &self.unfinished;
        let end = match memchr::memrchr(b'\n', pending) {
            Some(newline) => newline + 1,
            // Cut where no secret and no character is likely to be split.
            None if pending.len() > MAX_LINE_BYTES => {
                let after = |is_gap: fn(&u8) -> bool| pending.iter().rposition(is_gap).filter(|at| *at > 0);
                after(|byte| b" ,\r".contains(byte))
                    .or_else(|| after(|byte| byte & 0xC0 != 0x80))
                    .unwrap_or(pending.len())
            }
            None => 0,
        };
        self.commit(end)
    }

    fn commit(&mut self, end: usize) -> Result<()> {
        let (lines, rest) = self.unfinished.split_at(end);
        let lines = String::from_utf8_lossy(lines);
        let lines = self.redactor.lines(&lines);
        self.kept.push(&lines);
        self.log.write(&lines, &self.redactor.preview(&String::from_utf8_lossy(rest)))?;
        self.unfinished.drain(..end);
        Ok(())
    }

    fn finish(mut self, failure: Option<String>) -> Result<Outcome> {
        if !self.unfinished.is_empty() {
            self.commit(self.unfinished.len())?;
        }
        let is_cut = self.kept.is_cut();
        let pointer = is_cut.then(|| {
            format!("[Full output: Recall {}, or {}]", super::handle(self.log.number()), self.log.path().display())
        });
        let output = self.kept.finish();
        let output = if output.trim().is_empty() { "(no output)" } else { output.trim_end() };
        let parts: Vec<_> = [failure.as_deref(), Some(output), pointer.as_deref()].into_iter().flatten().collect();
        let log = is_cut.then(|| self.log.name().to_owned());
        Ok(Outcome { content: Content::Text(parts.join("\n")), is_error: failure.is_some(), log, touched: None })
    }
}
