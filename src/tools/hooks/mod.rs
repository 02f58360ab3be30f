//! Command hooks, with Claude Code's protocol: JSON in, and an exit code or JSON out.

mod answer;

use std::io;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

pub(crate) use answer::{Decision, HookOutcome};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::Guard;
use crate::workspace::Workspace;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
pub(crate) enum HookEvent {
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    SessionStart,
    PreCompact,
    Stop,
}

/// Names separated by `|`, or a regular expression. Empty or `*` is everything.
#[derive(Debug, Clone)]
pub(crate) struct Matcher {
    pub text: String,
    regex: Option<fancy_regex::Regex>,
}

impl Matcher {
    pub(crate) fn parse(text: String) -> Result<Self, Box<fancy_regex::Error>> {
        let is_plain = text == "*" || text.chars().all(|c| c.is_alphanumeric() || "_|".contains(c));
        Ok(Self { regex: (!is_plain).then(|| fancy_regex::Regex::new(&text).map_err(Box::new)).transpose()?, text })
    }

    fn matches(&self, subject: &str) -> bool {
        match (&self.regex, self.text.as_str()) {
            (Some(regex), _) => regex.is_match(subject).unwrap_or(false),
            (None, "" | "*") => true,
            (None, names) => names.split('|').any(|name| name == subject),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Hook {
    pub event: HookEvent,
    pub matcher: Matcher,
    pub command: String,
    pub timeout: Option<Duration>,
    /// The settings file, for the user to find it in.
    pub source: String,
    pub is_from_project: bool,
}

impl Hook {
    /// `subject` is a tool's name, or how a session or a compaction began.
    pub(crate) fn applies_to(&self, event: HookEvent, subject: Option<&str>) -> bool {
        self.event == event && subject.is_none_or(|subject| self.matcher.matches(subject))
    }

    /// Runs the hook, and adds what it says to `outcome`.
    pub(crate) async fn run(&self, input: &Value, workspace: &Workspace, outcome: &mut HookOutcome) {
        let limit = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let fault = match tokio::time::timeout(limit, self.execute(input, workspace)).await {
            Ok(Ok((status, stdout, stderr))) => outcome.take(self.event, status, stdout.trim(), stderr.trim()).err(),
            Ok(Err(error)) => Some(format!("could not be run: {error}")),
            Err(_) => Some(format!("timed out after {} s", limit.as_secs_f64())),
        };
        let command = crate::text::one_line(&self.command, 80);
        outcome.warnings.extend(fault.map(|fault| format!("the {} hook `{command}` {fault}", self.event)));
    }

    async fn execute(&self, input: &Value, workspace: &Workspace) -> io::Result<(ExitStatus, String, String)> {
        let mut command = tokio::process::Command::new("bash");
        command.args(["-c", &self.command]).current_dir(workspace.cwd()).process_group(0);
        command.env_clear().envs(workspace.env.without_credentials()).env("CLAUDE_PROJECT_DIR", workspace.root());
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let guard = child.id().map(Guard::over).transpose()?;
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A hook need not read its input.
                let _ = stdin.write_all(format!("{input}\n").as_bytes()).await;
            }
        };
        // What the hook left in the background ends with it, and so lets go of its output.
        let exit = async { child.wait().await.inspect(|_| drop(guard)) };
        let (status, stdout, stderr, ()) = tokio::join!(exit, text_of(stdout), text_of(stderr), feed);
        Ok((status?, stdout?, stderr?))
    }
}

async fn text_of(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    pipe.ok_or(io::ErrorKind::BrokenPipe)?.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes).await?;
    Ok(crate::text::decode(&bytes).into_owned())
}
