//! The `Bash` tool.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::command_output::{Capture, Captured, MAX_RESULT_BYTES, Source};
use super::context::Context;
use super::describe::handle;
use super::outcome::{CallResult, Outcome};
use super::tool::{Call, TypedTool};
use crate::blocking::unblock;
use crate::permission::Access;
use crate::process::Job;
use crate::session::Content;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// A process that escaped the watchdog may keep the output open for ever.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(200);
pub(crate) const NO_OUTPUT: &str = "(no output)";
const WAY_OUT: &str = "To ask the user to run a command outside, call Bash with dangerouslyDisableSandbox: true.";
const READ_BYTES: usize = 64 * 1024;

#[derive(Debug, Deserialize, JsonSchema)]
pub(super) struct Bash {
    command: String,
    /// Milliseconds; default 120000, at most 3600000
    timeout: Option<u64>,
}

enum Ending {
    Exited(std::io::Result<ExitStatus>),
    TimedOut(Duration),
    Interrupted,
}

impl TypedTool for Bash {
    const NAME: &str = "Bash";
    const DESCRIPTION: &str = "Run a bash command in the working folder. Each call is a fresh shell without input, and background \
        processes end with it. Long output is condensed; Recall has all of it.";
    const KEYWORDS: &str = "run execute shell command script build compile test install lint commit git \
        ausführen starten befehl skript bauen kompilieren testen installieren";
}

#[async_trait]
impl Call for Bash {
    fn access(&self) -> Access {
        Access::Run(self.command.clone())
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let (sandbox, policy) = (context.sandbox.clone(), context.policy.clone());
        let confined = match sandbox {
            Some(sandbox) => {
                let confined = unblock(move || sandbox.confine(&policy)).await;
                Some(confined.map_err(|error| format!("Cannot set up the sandbox: {error}"))?)
            }
            None => None,
        };
        let wrapper = confined.as_ref().map_or(&[][..], |confined| &confined.wrapper);
        let (mut job, mut output) = Job::start(&self.command, wrapper, &context.workspace.env, context.workspace.cwd())
            .map_err(|error| format!("Cannot start the command: {error}"))?;
        let limit = self.timeout.filter(|ms| *ms > 0).map_or(DEFAULT_TIMEOUT, Duration::from_millis).min(MAX_TIMEOUT);
        let deadline = Instant::now() + limit;
        let log = context.log;
        let log_name = log.name().to_owned();
        let pointer = format!("[Full output: Recall {}, or {}]", handle(log.number()), log.path().display());
        let mut capture = Capture::new(
            Source::of(&self.command),
            &context.redaction,
            context.output_bytes.min(MAX_RESULT_BYTES),
            Some(log),
        );
        let (mut buffer, mut is_open) = (vec![0; READ_BYTES], true);

        let ending = loop {
            tokio::select! {
                read = output.read(&mut buffer), if is_open => match read {
                    Ok(len @ 1..) => capture = take_output(capture, &buffer[..len]).await?,
                    _ => is_open = false,
                },
                status = job.exited() => break Ending::Exited(status),
                () = sleep_until(deadline) => break Ending::TimedOut(limit),
                () = context.cancel.cancelled() => break Ending::Interrupted,
            }
        };
        job.stop().await;
        let deadline = Instant::now() + DRAIN_TIMEOUT;
        while let Ok(Ok(len @ 1..)) = timeout_at(deadline, output.read(&mut buffer)).await {
            capture = take_output(capture, &buffer[..len]).await?;
        }

        let failure = ending.failure();
        let has_failed = failure.is_some();
        let Captured { text, is_whole } = unblock(move || capture.flush().map(|()| capture.finish(has_failed))).await?;
        let status = failure.as_deref().or((!is_whole).then_some("Exit code 0"));
        let output = if text.trim().is_empty() { NO_OUTPUT } else { text.trim_end() };
        let cause = confined.as_ref().and_then(|confined| confined.explain(output));
        let advice = cause.as_ref().map(|cause| format!("[{cause} {WAY_OUT}]"));
        let parts: Vec<_> =
            [status, Some(output), (!is_whole).then_some(&*pointer), advice.as_deref()].into_iter().flatten().collect();
        let made = confined
            .iter()
            .flat_map(|confined| confined.new_protected_names())
            .map(|name| context.workspace.name_of(name));
        let made =
            made.map(|name| format!("a command in the sandbox made {name}, which decides what runs later; look at it"));
        Ok(Outcome {
            content: Content::Text(parts.join("\n")),
            is_error: has_failed,
            log: (!is_whole).then_some(log_name),
            warnings: cause.filter(|_| has_failed).into_iter().chain(made).collect(),
            ..Outcome::default()
        })
    }
}

/// Redacting, condensing and logging a flood of output would hold up the runtime.
async fn take_output(mut capture: Capture, bytes: &[u8]) -> crate::Result<Capture> {
    let bytes = bytes.to_vec();
    unblock(move || capture.push(&bytes).map(|()| capture)).await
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
