//! A running Claude Code, as a stream of JSON lines in each direction.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::time::timeout;

use super::protocol::Line;
use crate::backend::claude_code::wire::{Control, ToCli};
use crate::session::Block;
use crate::system::process::{Child, Launch};
use crate::system::text::{mend_surrogates, parse_json};
use crate::{Error, Result};

const MAX_LINE_BYTES: u64 = 256 << 20;
/// How long it may take to end after its input is closed, and again after SIGTERM.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Process {
    /// It comes first, so that a dropped process is killed before it can take its closed input for an answer.
    child: Child,
    stdin: Option<ChildStdin>,
    stdout: BufReader<ChildStdout>,
    /// The line that is being read. It is kept here so that a read can be cancelled.
    line: Vec<u8>,
    requests: u64,
    /// Whether it is starting, or a prompt awaits its result.
    is_busy: bool,
    /// Claude Code leaves plan mode by itself when a plan is approved.
    pub has_left_plan_mode: bool,
}

impl Process {
    pub(super) fn start(mut command: Launch) -> Result<Self> {
        let program = command.program().display().to_string();
        // It must not get the terminal's Ctrl-C: qport passes that on through the protocol.
        command.detach();
        let (child, stdin, stdout) =
            command.spawn().map_err(|error| Error::backend_because(&format!("cannot start {program}"), error))?;
        let stdout = BufReader::new(stdout);
        Ok(Self {
            child,
            stdin: Some(stdin),
            stdout,
            line: Vec::new(),
            requests: 0,
            is_busy: true,
            has_left_plan_mode: false,
        })
    }

    /// A process that no longer reads has ended, and reading from it will tell how.
    async fn send(&mut self, line: Value) {
        if let Some(stdin) = &mut self.stdin {
            let _ = stdin.write_all(format!("{line}\n").as_bytes()).await;
        }
    }

    pub(super) async fn prompt(&mut self, content: &[Block]) {
        self.is_busy = true;
        self.send(json!({"type": "user", "message": {"role": "user", "content": content}})).await;
    }

    pub(super) async fn request(&mut self, request: &ToCli) {
        self.requests += 1;
        self.send(json!(Control::Request { request_id: format!("qport_{}", self.requests), request })).await;
    }

    /// Answers one of its control requests; `None` declines it.
    pub(super) async fn answer(&mut self, request_id: &str, answer: Option<Value>) {
        let outcome = answer.ok_or_else(|| "qport does not support this request".to_owned());
        self.send(json!(Control::answer(request_id.to_owned(), outcome))).await;
    }

    /// The next line, `Some(None)` for one that cannot be understood, or `None` at the end.
    pub(super) async fn next_line(&mut self) -> Option<Option<Line>> {
        (&mut self.stdout).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line).await.ok()?;
        let mut line = Some(std::mem::take(&mut self.line)).filter(|line| !line.is_empty())?;
        mend_surrogates(&mut line);
        let line = if line.trim_ascii().is_empty() {
            Some(Line::Ignored)
        } else {
            parse_json(&String::from_utf8_lossy(&line)).ok()
        };
        self.is_busy &= !matches!(line, Some(Line::Result(_)));
        Some(line)
    }

    /// Why the output ended before a result.
    pub(super) async fn early_exit(&mut self) -> Error {
        let status = timeout(EXIT_TIMEOUT, self.child.wait()).await.ok().and_then(Result::ok);
        let stderr = timeout(EXIT_TIMEOUT, self.child.take_stderr()).await.unwrap_or_default();
        let status = status.map(|status| format!(" ({status})")).unwrap_or_default();
        Error::backend(format!("Claude Code ended before its turn did{status}: {stderr}"))
    }

    /// Ends the process. One that is idle first gets time to save its copy of the session.
    pub(super) async fn close(mut self) {
        if self.begin_closing() && timeout(EXIT_TIMEOUT, self.child.wait()).await.is_err() {
            self.child.terminate();
            let _ = timeout(EXIT_TIMEOUT, self.child.wait()).await;
        }
    }

    /// Closes its input, and tells whether it is worth waiting for its end.
    fn begin_closing(&mut self) -> bool {
        !self.is_busy && self.stdin.take().is_some()
    }

    fn ends_in_time(&mut self) -> bool {
        let deadline = Instant::now() + EXIT_TIMEOUT;
        while self.child.is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        !self.child.is_running()
    }
}

impl Drop for Process {
    /// The blocking form of [`Self::close`], for the idle process that an engine holds when it is dropped.
    fn drop(&mut self) {
        if self.begin_closing() && !self.ends_in_time() {
            self.child.terminate();
            self.ends_in_time();
        }
    }
}
