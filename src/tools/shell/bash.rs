//! The `Bash` tool.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::permission::{Access, Policy, possible_commands};
use crate::policy::sandbox::Confined;
use crate::session::{Content, JobMark, handle};
use crate::system::blocking::unblock;
use crate::system::process::{Job, Script};
use crate::system::text::one_line;
use crate::tools::command_output::{Capture, Captured, MAX_RESULT_BYTES, Source};
use crate::tools::context::Context;
use crate::tools::jobs::MAX_RUNNING_JOBS;
use crate::tools::outcome::{CallError, CallResult, Effect, Outcome};
use crate::tools::running::{Ending, Finished, Running};
use crate::tools::tool::{Call, TypedTool};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
pub(crate) const NO_OUTPUT: &str = "(no output)";
const WAY_OUT: &str = "To ask the user to run a command outside, call Bash with dangerouslyDisableSandbox: true.";
/// The commands that can change the shell's folder.
const MOVERS: [&str; 6] = ["cd", "pushd", "popd", "source", ".", "eval"];

#[derive(Debug, Deserialize, JsonSchema)]
pub(in crate::tools) struct Bash {
    command: String,
    /// Milliseconds; default 120000, at most 3600000
    timeout: Option<u64>,
    /// For a server or a long job. You are told when it ends
    #[serde(default)]
    run_in_background: bool,
}

impl TypedTool for Bash {
    const NAME: &str = "Bash";
    const DESCRIPTION: &str = "Run a bash command in the working folder. A cd lasts, variables do not, and processes \
        started with & end with the call. Long output is condensed; Recall has all of it.";
    const KEYWORDS: &str = "run execute shell command script build compile test install lint commit git \
        ausführen starten befehl skript bauen kompilieren testen installieren";
}

#[async_trait]
impl Call for Bash {
    fn access(&self) -> Access {
        Access::Run(self.command.clone())
    }

    async fn run(self: Box<Self>, context: Context) -> CallResult {
        let confined = match context.sandbox.clone() {
            Some(sandbox) => {
                let policy = context.policy.clone();
                let confined = unblock(move || sandbox.confine(&policy)).await;
                Some(confined.map_err(|error| format!("Cannot set up the sandbox: {error}"))?)
            }
            None => None,
        };
        let profile = context.profile.clone();
        let reading = context.cancel.run_until_cancelled(profile.script(&context.workspace));
        let (profile, warning) = reading.await.ok_or_else(|| "Not run: the turn was interrupted first.".to_owned())?;
        let mut outcome = if self.run_in_background {
            self.start_job(context, confined, profile)?
        } else {
            self.run_to_end(context, confined, profile).await?
        };
        outcome.warnings.extend(warning);
        Ok(outcome)
    }
}

impl Bash {
    fn start(&self, context: &Context, confined: Option<&Confined>, profile: &str) -> Result<Running, CallError> {
        let may_move = || {
            let is_mover = |words: &Vec<String>| words.first().is_some_and(|name| MOVERS.contains(&name.as_str()));
            // A function of the user's may change the folder too.
            !profile.is_empty() || possible_commands(&self.command).iter().any(is_mover)
        };
        let script = Script {
            line: &self.command,
            wrapper: confined.map_or(&[], |confined| &confined.wrapper),
            profile,
            setup: &context.shell_setup,
            reports_folder: !self.run_in_background && may_move(),
        };
        let (job, output) = Job::start(&script, &context.workspace.env, &context.folder)
            .map_err(|error| format!("Cannot start the command: {error}"))?;
        let asked = self.timeout.filter(|ms| *ms > 0).map(Duration::from_millis);
        let (source, time_limit) = match self.run_in_background {
            // Its output is read from the log, so condensing it would be wasted.
            true => (Source::Viewer, asked.unwrap_or(Duration::MAX)),
            false => (Source::of(&self.command), asked.unwrap_or(DEFAULT_TIMEOUT).min(MAX_TIMEOUT)),
        };
        let limit = context.output_bytes.min(MAX_RESULT_BYTES);
        Ok(Running {
            job,
            output,
            time_limit,
            capture: Capture::new(source, &context.redaction, limit, Some(context.log.unopened())),
        })
    }

    fn start_job(&self, context: Context, confined: Option<Confined>, profile: &str) -> CallResult {
        if context.jobs.running().len() >= MAX_RUNNING_JOBS {
            return Err(format!("{MAX_RUNNING_JOBS} jobs are running already. Stop one with TaskStop.").into());
        }
        let id = handle(context.log.number());
        let command = one_line(&context.redaction.stream().preview(&self.command), 160);
        let mark = JobMark { id: id.clone(), command };
        let running = self.start(&context, confined.as_ref(), profile)?;
        // The sandbox's temporary folder must outlive the job.
        context.jobs.adopt(&mark, context.log.path(), running, context.sandbox);
        let isolation = if confined.is_some_and(|confined| !confined.has_network) {
            " In the sandbox, other commands cannot reach its ports."
        } else {
            ""
        };
        let text = format!(
            "Started the job {id}. TaskOutput reads its output or waits for its end, and TaskStop ends it.{isolation}"
        );
        Ok(Outcome {
            log: Some(context.log.name().to_owned()),
            effect: Some(Effect::StartedJob(mark)),
            ..Outcome::text(text)
        })
    }

    async fn run_to_end(&self, context: Context, confined: Option<Confined>, profile: &str) -> CallResult {
        let running = self.start(&context, confined.as_ref(), profile)?;
        let Finished { ending, capture, folder } =
            running.finish(&context.cancel, context.on_output.as_deref(), || ()).await?;
        let has_failed = !ending.is_success();
        let log = context.log.unopened();
        let finishing = unblock(move || {
            let captured = capture.finish(has_failed);
            if !captured.is_whole {
                // Without the copy, the log itself is read.
                let _ = log.seal();
            }
            captured
        });
        let Captured { text, is_whole } = finishing.await;
        let output = if text.trim().is_empty() { NO_OUTPUT } else { text.trim_end() };

        let status = match ending {
            Ending::Exited(_) => (has_failed || !is_whole).then(|| ending.describe()),
            _ => Some(format!("{}. Its output until then:", ending.describe())),
        };
        let log = &context.log;
        let pointer =
            (!is_whole).then(|| format!("[Full output: Recall {}, or {}]", handle(log.number()), log.path().display()));
        let cause = confined.as_ref().and_then(|confined| confined.explain(output));
        let advice = cause.as_ref().map(|cause| format!("[{cause} {WAY_OUT}]"));
        let moved = folder
            .filter(|folder| *folder != context.folder)
            .map(|folder| next_folder(folder, has_failed, &context.folder, &context.policy));
        let whereabouts = moved.as_ref().map(|folder| format!("[The working folder is {}]", folder.display()));
        let parts: Vec<_> =
            [status, Some(output.to_owned()), pointer, advice, whereabouts].into_iter().flatten().collect();

        let made = confined.iter().flat_map(Confined::new_protected_names).map(|name| context.workspace.name_of(name));
        let made =
            made.map(|name| format!("a command in the sandbox made {name}, which decides what runs later; look at it"));
        Ok(Outcome {
            content: Content::Text(parts.join("\n")),
            is_error: has_failed,
            log: (!is_whole).then(|| log.name().to_owned()),
            warnings: cause.filter(|_| has_failed).into_iter().chain(made).collect(),
            effect: moved.map(Effect::MovedTo),
            ..Outcome::default()
        })
    }
}

/// Where the next command starts. As in Claude Code, only a command that succeeds moves it, and not out of the workspace.
fn next_folder(reported: PathBuf, has_failed: bool, before: &std::path::Path, policy: &Policy) -> PathBuf {
    match has_failed {
        true => before.to_owned(),
        false if reported.is_absolute() && policy.is_inside(&reported) => reported,
        false => policy.workspace.cwd().to_owned(),
    }
}
