//! Starts Claude Code for a turn, and keeps it running for the next.

use std::sync::Arc;

use async_trait::async_trait;
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::follower::TurnFollower;
use super::one_shot::OneShot;
use super::process::Process;
use super::protocol;
use crate::backend::claude_code::program::{ENV_FILE_VARIABLE, Program, SeedFolder};
use crate::backend::claude_code::project_agents::ProjectAgents;
use crate::backend::model::ModelClient;
use crate::backend::{Agent, AgentHost, AgentOutcome, AgentTask};
use crate::error::Input;
use crate::session::Block;
use crate::session::context::note_block;
use crate::session::models::Effort;
use crate::system::blocking::unblock;
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct ClaudeCli {
    program: Program,
    extra_args: Vec<String>,
    session_args: Vec<String>,
    agents: ProjectAgents,
    env_file: NamedTempFile,
    /// The running process, and the copy that it has open.
    live: Option<(Process, Uuid)>,
    started_with: Option<StartOptions>,
}

/// What can change only by starting Claude Code anew.
#[derive(Debug, Clone, PartialEq)]
struct StartOptions {
    model: String,
    effort: Option<Effort>,
    is_planning: bool,
    guard_args: Vec<String>,
}

impl ClaudeCli {
    pub(crate) fn new(
        program: Program,
        extra_args: Vec<String>,
        session_args: Vec<String>,
        agents: ProjectAgents,
    ) -> Result<Self> {
        let env_file = program.env_file()?;
        Ok(Self { program, extra_args, session_args, agents, env_file, live: None, started_with: None })
    }

    /// Asking Claude Code takes nearly as long as a short turn, so it is the last resort.
    #[tracing::instrument(name = "claude_code_sign_in", level = "debug", skip_all)]
    pub(crate) async fn ensure_signed_in(&self) -> Result<()> {
        if self.program.has_token() { Ok(()) } else { self.program.sign_in_method().await.map(drop) }
    }

    /// Starts Claude Code on its own copy of the history, or on one made from ours.
    async fn start(&self, task: &AgentTask, guard_args: &[String], seed_folder: &SeedFolder) -> Result<Process> {
        let mut command = self.program.command();
        command.env(ENV_FILE_VARIABLE, self.env_file.path()).mark_descendants();
        command.args([
            "-p",
            "--verbose",
            "--include-partial-messages",
            "--input-format",
            "stream-json",
            "--output-format",
            "stream-json",
        ]);
        // Without the project's settings, a checkout's hooks and servers do not start.
        command.args(["--permission-prompt-tool", "stdio", "--setting-sources", self.program.setting_sources()]);
        command.args(["--permission-mode", if task.is_planning { "plan" } else { "default" }]);
        command.args(["--max-turns", &task.max_turns.to_string(), &format!("--model={}", task.model)]);
        command.args(task.effort.map(|effort| format!("--effort={effort}")));
        if let Some(native) = &task.native {
            command.args(["--resume", &native.id.to_string()]);
            // Whatever was added to the copy since, by a crashed turn or by hand, is not ours.
            command.args(native.last_line.iter().flat_map(|line| ["--resume-session-at".to_owned(), line.to_string()]));
        } else {
            command.args(["--session-id", &task.session_id.new_native_copy().to_string()]);
            seed_folder.seed(&mut command, task.history.clone(), self.program.cwd()).await?;
        }
        command.args(guard_args).args(&self.session_args).args(&self.extra_args);
        let mut process = Process::start(command)?;
        process.request(&protocol::initialize(&task.instructions, &self.agents)).await;
        Ok(process)
    }
}

#[async_trait]
impl Agent for ClaudeCli {
    fn summariser(&self) -> Arc<dyn ModelClient> {
        Arc::new(OneShot { program: self.program.clone(), extra_args: self.extra_args.clone() })
    }

    #[tracing::instrument(name = "claude_code", level = "debug", skip_all)]
    async fn run_turn(&mut self, mut task: AgentTask, host: &mut dyn AgentHost) -> Result<AgentOutcome> {
        let guards = Arc::clone(&task.guards);
        let guard_args = unblock(move || guards.claude_args()).await;
        let has_settings = |args: &[String]| args.iter().any(|arg| arg.split('=').next() == Some("--settings"));
        if has_settings(&self.extra_args) && has_settings(&guard_args) {
            let cause = "further settings for Claude Code would replace the guards that qport hands it; put them into its settings file";
            return Err(Error::invalid(Input::Setting, cause));
        }
        // Claude Code runs a last block that starts with `/`, and inlines any `@path` in it unasked.
        if !task
            .input
            .last()
            .and_then(Block::as_text)
            .is_some_and(|text| !text.trim_start().starts_with('/') && !text.contains('@'))
        {
            task.input.push(note_block("prompt", "The user's prompt is above."));
        }
        let seed_folder = SeedFolder::create(&task.scratch_folder)?;
        let wanted =
            StartOptions { model: task.model.clone(), effort: task.effort, is_planning: task.is_planning, guard_args };
        let is_set_up_alike = self.started_with.replace(wanted.clone()).as_ref() == Some(&wanted);
        loop {
            let mut process = match self.live.take() {
                Some((process, id))
                    if is_set_up_alike && task.native.as_ref().is_some_and(|native| native.id == id) =>
                {
                    process
                }
                Some((outdated, _)) => {
                    outdated.close().await;
                    self.start(&task, &wanted.guard_args, &seed_folder).await?
                }
                None => self.start(&task, &wanted.guard_args, &seed_folder).await?,
            };
            let (outcome, has_begun) = TurnFollower::new(&mut process, &task, host).run().await?;
            if std::mem::take(&mut process.has_left_plan_mode) {
                self.started_with = Some(StartOptions { is_planning: false, ..wanted.clone() });
            }
            match &outcome.native {
                Some(native) => self.live = Some((process, native.id)),
                None => drop(task.cancel.run_until_cancelled(process.close()).await),
            }
            if has_begun || outcome.status.is_ok() || task.native.take().is_none() {
                return Ok(outcome);
            }
            host.warn(
                "Claude Code could not resume its copy of the session, so it gets a new one from the transcript"
                    .to_owned(),
            );
        }
    }
}
