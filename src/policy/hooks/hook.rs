//! One hook: when it applies, and how it is run.

use std::collections::BTreeMap;
use std::io;
use std::process::{ExitStatus, Output};
use std::time::Duration;

use serde_json::Value;

use super::answer::{Decision, HookOutcome};
use super::event::HookEvent;
use super::host::{HookAnswer, HookRequest, HostHook};
use super::matcher::Matcher;
use super::plugin_variables::{fill_options, fill_variables};
use crate::policy::permission::Rule;
use crate::system::callback::Callback;
use crate::system::disk::read_regular;
use crate::system::process::Launch;
use crate::system::text::{decode, one_line};
use crate::workspace::Workspace;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// The user is waiting for this one before anything happens.
const PROMPT_TIMEOUT: Duration = Duration::from_secs(30);
/// It is handed on in one variable, and Linux takes none over 128 KiB.
const MAX_SETUP_BYTES: u64 = 100 * 1024;

#[derive(Debug, Clone)]
pub(crate) struct Hook {
    pub event: HookEvent,
    pub matcher: Matcher,
    /// It runs only for the calls that this rule is about.
    pub condition: Option<Rule>,
    pub(super) action: Action,
    pub(super) timeout: Option<Duration>,
    /// Whether a failure counts as a refusal.
    pub(super) blocks_on_failure: bool,
    /// Nobody waits for such a hook, so its answer has no effect.
    pub is_async: bool,
    /// As it was written, for Claude Code.
    pub definition: Value,
    /// The settings file, for the user to find it in.
    pub source: String,
    pub is_from_project: bool,
    /// The subagent whose file defines it. It runs for that one alone.
    pub agent: Option<String>,
    /// Whether it is from settings that were given for this run. Claude Code would not find it by itself.
    pub is_given: bool,
    /// A guard that the user has not trusted does not run. What it would see counts as doubtful instead.
    pub is_trusted: bool,
    /// What a plugin's hook gets beside the usual variables.
    pub(super) variables: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub(super) enum Action {
    Shell(String),
    /// No shell sees the program or its arguments.
    Program(String, Vec<String>),
    Host(Callback<HookRequest, HookAnswer>),
    /// With the name of its type.
    Unsupported(String),
}

impl Hook {
    pub(crate) fn of_host(HostHook { event, matcher, timeout, blocks_on_failure, callback }: HostHook) -> Self {
        Self {
            event,
            matcher: Matcher::parse(matcher),
            condition: None,
            action: Action::Host(callback),
            timeout,
            blocks_on_failure,
            is_async: false,
            definition: Value::Null,
            source: "the host".to_owned(),
            is_from_project: false,
            agent: None,
            is_given: false,
            is_trusted: true,
            variables: BTreeMap::new(),
        }
    }

    /// The hook as a plugin has it. The plugin's folders are filled in, and without a shell its options too.
    pub(crate) fn with_variables(mut self, variables: &BTreeMap<String, String>) -> Self {
        match &mut self.action {
            Action::Shell(command) => fill_variables(command, variables),
            Action::Program(program, args) => {
                for word in args.iter_mut().chain([program]) {
                    fill_options(word, variables);
                    fill_variables(word, variables);
                }
            }
            Action::Host(_) | Action::Unsupported(_) => {}
        }
        Self { variables: variables.clone(), ..self }
    }

    /// What is left of a hook that the user has not trusted. `None` unless it could keep something from happening.
    /// A subagent with such a hook does not run at all.
    pub(crate) fn untrusted(self) -> Option<Self> {
        let is_guard = self.event.guards_an_action() && self.event != HookEvent::PostToolBatch;
        (is_guard && !self.is_async && self.agent.is_none()).then_some(Self { is_trusted: false, ..self })
    }

    /// Its definition for Claude Code's settings, where a plugin's hook has to set its variables itself.
    pub(crate) fn definition_for_settings(&self) -> Value {
        let words = match &self.action {
            _ if self.variables.is_empty() => return self.definition.clone(),
            Action::Shell(command) => ["bash", "-c", command].map(str::to_owned).to_vec(),
            Action::Program(program, args) => [program].into_iter().chain(args).cloned().collect(),
            Action::Host(_) | Action::Unsupported(_) => return self.definition.clone(),
        };
        let mut definition = self.definition.clone();
        definition["command"] = "env".into();
        definition["args"] =
            self.variables.iter().map(|(name, value)| format!("{name}={value}")).chain(words).collect();
        definition
    }

    /// What it runs, for the user to judge.
    pub(crate) fn command(&self) -> String {
        match &self.action {
            Action::Shell(command) => command.clone(),
            Action::Program(program, args) => format!("{program} {}", serde_json::json!(args)),
            Action::Host(callback) => format!("{callback:?}"),
            Action::Unsupported(_) => self.definition.to_string(),
        }
    }

    /// `subjects` are a tool's names, or how a session or a compaction began.
    /// A guard whose matcher cannot be understood applies to everything.
    pub(crate) fn applies_to(&self, event: HookEvent, subjects: &[&str]) -> bool {
        let matches = |subject: &&str| self.matcher.matches(subject).unwrap_or(event.guards_an_action());
        self.event == event && (subjects.is_empty() || subjects.iter().any(matches))
    }

    /// Runs the hook, and returns what it says.
    #[tracing::instrument(name = "hook", level = "debug", skip_all, fields(event = %self.event, source = self.source))]
    pub(crate) async fn run(&self, input: &Value, workspace: &Workspace) -> HookOutcome {
        if !self.is_trusted {
            return self.strictest_outcome();
        }
        let mut outcome = HookOutcome::default();
        let default_limit = if self.event == HookEvent::UserPromptSubmit { PROMPT_TIMEOUT } else { DEFAULT_TIMEOUT };
        let limit = self.timeout.unwrap_or(default_limit);
        let ran = async {
            let mut launch = match &self.action {
                Action::Host(callback) => {
                    let answer = tokio::time::timeout(limit, callback.call(HookRequest::of(input))).await?;
                    let stdout = answer.map_err(io::Error::other)?.into_json().to_string().into_bytes();
                    return Ok(Output { status: ExitStatus::default(), stdout, stderr: Vec::new() });
                }
                Action::Shell(command) => launch("bash", &["-c".to_owned(), command.clone()], workspace),
                Action::Program(program, args) => {
                    let fill =
                        |text: &String| text.replace("${CLAUDE_PROJECT_DIR}", &workspace.root().display().to_string());
                    launch(&fill(program), &args.iter().map(fill).collect::<Vec<_>>(), workspace)
                }
                Action::Unsupported(kind) => {
                    return Err(io::Error::other(format!(
                        "only Claude Code runs {kind} hooks; use its backend, or a command hook"
                    )));
                }
            };
            for (name, value) in &self.variables {
                launch.env(name, value);
            }
            self.variables.get("CLAUDE_PLUGIN_DATA").map_or(Ok(()), std::fs::create_dir_all)?;
            let setup_file = (self.event == HookEvent::SessionStart).then(tempfile::NamedTempFile::new).transpose()?;
            if let Some(file) = &setup_file {
                launch.env("CLAUDE_ENV_FILE", file.path());
            }
            let output = launch.output(format!("{input}\n").as_bytes(), limit).await?;
            let setup = setup_file.map(|file| read_regular(file.path(), MAX_SETUP_BYTES)).transpose()?;
            outcome
                .shell_setup
                .extend(setup.filter(|bytes| !bytes.is_empty()).map(|bytes| decode(&bytes).into_owned()));
            io::Result::Ok(output)
        };
        let ran = ran.await;
        let (fault, is_failure) = match ran {
            Ok(Output { status, stdout, stderr }) => {
                match outcome.take(self.event, status, decode(&stdout).trim(), decode(&stderr).trim()) {
                    Ok(()) => (None, false),
                    Err(fault) => (Some(fault.to_string()), fault.is_failure()),
                }
            }
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                (Some(format!("timed out after {} s", limit.as_secs_f64())), true)
            }
            Err(error) => (Some(format!("could not be run: {error}")), true),
        };
        if let Some(fault) = fault {
            let report = format!("the {} hook `{}` {fault}", self.event, one_line(&self.command(), 80));
            let must_pass = self.blocks_on_failure || matches!(self.action, Action::Unsupported(_));
            if is_failure && must_pass && self.event.guards_an_action() {
                outcome.refuse(report);
            } else {
                outcome.warnings.push(report);
            }
        }
        if !self.matcher.is_valid() {
            outcome.withdraw_approval();
        }
        outcome
    }

    /// The user can answer for a guard of calls. A prompt has no such question, so it is refused.
    fn strictest_outcome(&self) -> HookOutcome {
        let reason = format!("{} has a {} hook that you have not trusted yet", self.source, self.event);
        let mut outcome = HookOutcome::default();
        if self.event.is_about_calls() {
            outcome.decision = Some(Decision::Ask);
            outcome.reason_to_ask = Some(reason);
        } else {
            outcome.refuse(reason);
        }
        outcome
    }
}

fn launch(program: &str, args: &[String], workspace: &Workspace) -> Launch {
    let mut launch = Launch::new(program, &workspace.env.for_tools(), workspace.cwd());
    launch.args(args).env("CLAUDE_PROJECT_DIR", workspace.root());
    launch
}
